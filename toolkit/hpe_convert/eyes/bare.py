"""Whether a face's points lie on bare eyes, judged by the frame alone.

Bare eyes show two warm inner corners under cooler brows, with a cooler nose and cheeks below. That holds with a
mask or a beard too, and nowhere else on a head.
"""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.radiometric import stretch

SURE_SCORE = 0.5  # A finder doubts a face with a lower score.
MIN_PX_PER_MM = 0.21  # A face about 30 pixels wide, on which a canthus region has about ten.
_LEAST_FAR_SCORE = 0.3
_STEP_MM = 3.0
_REACH = 40  # Of the view from between the canthi, in steps. So are the next four.
_SEARCH, _PATTERN_SIDE, _PATTERN_UP, _PATTERN_DOWN = 20, 12, 12, 14
_NEAR_MM = 9.1  # Further off, the warm corner would leave the region that is read.
_RAISED_MM = 3.0  # The warmest skin lies above the corner that people mark, most of all on a raised face.
_ELSEWHERE_WEIGHT = 2.0
_LEAST_MATCH, _LEAST_FOR_KEYPOINTS, _PLAIN_MATCH, _PLAIN_ELSEWHERE = 0.25, 0.35, 0.52, 0.55
_LENS_CONTRAST = 0.25
_SKIN_POWER = 5  # Gives the contrast to the warmest tones.
# Against skin at 0.7: the warmth, place and spread in millimetres of each part of one half of a face.
_PARTS = {
    "canthus": (0.35, (15, -1), (9, 11)),
    "brow": (-0.3, (30, -20), (20, 6)),
    "nose": (-0.3, (0, 32), (14, 20)),
    "cheek": (-0.2, (45, 35), (22, 22)),
}


class EyeMatch(NamedTuple):
    """Correlations with the pattern of bare eyes: `here` at the face's points, and the `best` within 60 mm.

    `offset_mm` leads, in the head's own axes, from the points to where `here` was found. `contrast` is the view's.
    """

    here: float
    best: float
    offset_mm: tuple[float, float]
    shows_lenses: bool
    contrast: float

    @property
    def score(self) -> float:
        """From 0 to 1. A better match nearby counts against the points."""
        return max(0.0, self.here - _ELSEWHERE_WEIGHT * (self.best - self.here))

    @property
    def is_plain(self) -> bool:
        return self.score >= _PLAIN_MATCH

    @property
    def is_elsewhere(self) -> bool:
        """Whether bare eyes show plainly, but not at the points."""
        return self.score < _LEAST_MATCH and self.best >= _PLAIN_ELSEWHERE

    def is_a_face(self, face_score: float) -> bool:
        """What its finder doubts, and shows neither bare eyes nor glasses, is an ear, a brow or a fold of cloth."""
        return face_score >= SURE_SCORE or self.is_plain or self.shows_lenses

    def bears_out(self, face_score: float) -> bool:
        """A face that its finder doubts needs the best match. Given keypoints have NaN for a score."""
        if math.isnan(face_score):
            return self.score >= _LEAST_FOR_KEYPOINTS
        return self.is_plain if face_score < SURE_SCORE else self.score >= _LEAST_MATCH


def is_a_far_face(face_score: float, px_per_mm: float) -> bool:
    """A face that is too small to show its eyes has only its finder's word. It is listed, and never read."""
    return px_per_mm < MIN_PX_PER_MM and face_score >= _LEAST_FAR_SCORE


class HeadView(NamedTuple):
    """A head upright and at one scale. `tones` are 1 at the value `skin`, and 0 at `contrast` below that."""

    tones: Array
    skin: float
    contrast: float


def head_view(frame: Array, canthi_xy: Floats, rotation: Floats, px_per_mm: float) -> HeadView:
    (a, b), (c, d) = (_STEP_MM * px_per_mm * rotation[:2, :2]).tolist()
    x, y = ((canthi_xy[0] + canthi_xy[1]) / 2).tolist()
    view = cv2.warpAffine(
        frame,
        np.array([[a, b, x - _REACH * (a + b)], [c, d, y - _REACH * (c + d)]]),
        (2 * _REACH + 1,) * 2,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    around, middle = np.sort(view[::3, ::3], None), np.sort(view[20:65:2, 20:61:2], None)
    room, skin = float(around[len(around) // 20]), float(middle[-len(middle) // 100])
    return HeadView(stretch(view, room, skin), skin, skin - room)


def match_eyes(view: HeadView) -> EyeMatch:
    pattern, is_near = _pattern()
    matches = cv2.matchTemplate(
        _window(_detail(cv2.pow(view.tones, _SKIN_POWER)), _SEARCH), pattern, cv2.TM_CCOEFF_NORMED
    )
    _, here, _, (x, y) = cv2.minMaxLoc(matches, is_near)
    offset_mm = _STEP_MM * (x - _SEARCH), _STEP_MM * (y - _SEARCH)
    return EyeMatch(here, float(matches.max()), offset_mm, _shows_lenses(view), view.contrast)


def _shows_lenses(view: HeadView) -> bool:
    """Whether both eyes are colder than the forehead above them and the face below."""
    tones = cv2.blur(view.tones, (5, 5))

    def warmest(y_mm: float, *xs_mm: float) -> float:
        return float(max(tones[_REACH + round(y_mm / _STEP_MM), _REACH + round(x / _STEP_MM)] for x in xs_mm))

    above, below = (warmest(y_mm, -24, 0, 24) for y_mm in (-42, 42))
    return warmest(0, -30, 30) + _LENS_CONTRAST < min(above, below + _LENS_CONTRAST)


def _detail(tones: Array) -> Array:
    """Shapes of about an eye corner's size, with strong edges held down."""
    fine, broad = (cv2.GaussianBlur(tones, (0, 0), sigma_mm / _STEP_MM) for sigma_mm in (3, 8))
    return np.asarray(np.tanh(4 * (fine - broad)))


def eyes_offset_mm(views: list[HeadView]) -> tuple[Floats, float]:
    """Where these views together show bare eyes, from their middle, and the mean correlation there."""
    details = (_window(_detail(cv2.pow(view.tones, _SKIN_POWER)), _SEARCH) for view in views)
    mean = np.mean([cv2.matchTemplate(one, _pattern()[0], cv2.TM_CCOEFF_NORMED) for one in details], axis=0)
    fine = cv2.resize(mean, None, fx=2 * _STEP_MM, fy=2 * _STEP_MM, interpolation=cv2.INTER_CUBIC)
    _, best, _, place_xy = cv2.minMaxLoc(fine)
    return (np.array(place_xy) - (len(fine) - 1) / 2) / 2, best


def _window(view: Array, margin: int) -> Array:
    rows = slice(_REACH - _PATTERN_UP - margin, _REACH + _PATTERN_DOWN + margin + 1)
    columns = slice(_REACH - _PATTERN_SIDE - margin, _REACH + _PATTERN_SIDE + margin + 1)
    return np.ascontiguousarray(view[rows, columns])


@cache
def _pattern() -> tuple[Array, Array]:
    """The pattern, and which of its places in the search are near the face's points."""
    y, x = _STEP_MM * np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]
    face = np.full(x.shape, 0.7)
    for warmth, (at_x, at_y), (wide, high) in _PARTS.values():
        face += warmth * np.exp(-(((np.abs(x) - at_x) / wide) ** 2) - ((y - at_y) / high) ** 2)
    searched = (slice(_REACH - _SEARCH, _REACH + _SEARCH + 1),) * 2
    apart_mm = np.minimum(np.hypot(x, y), np.hypot(x, y + _RAISED_MM))
    return _window(_detail(face.astype(np.float32)), 0), (apart_mm[searched] <= _NEAR_MM).astype(np.uint8)
