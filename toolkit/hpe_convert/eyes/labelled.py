"""What thermal pictures say of their landmarks: whether glasses cover the canthi, and whether the eyes are there."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

import dl3dmm
from dl3dmm.offsets import direction_words
from hpe_convert.eyes.bare import eyes_offset_mm, head_view, match_eyes
from hpe_convert.eyes.glasses import behind_glasses, lens_unevenness
from hpe_convert.eyes.polarity import is_darker_than_its_surroundings
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import decode_image
from hpe_datasets.io.radiometric import fill_padding, one_channel
from hpe_datasets.landmarks import CANTHI

SURVEYED_FRAMES = 48
MIN_BARE_FRAMES = 5
_FAR_EYE_TURN = np.sin(np.radians(20))  # Further round, the background shows beside the far eye.
# A thermal lens is under 0.12, and the dark eye of a photograph mostly over 0.4.
_UNEVEN, _PHOTOGRAPHS_SHARE = 0.25, 0.3
_LEAST_FACING = np.cos(np.radians(35))
_MOST_TILT = np.sin(np.radians(20))  # Seen from below, the warm hollow lies 10 mm above the canthus.
_LEAST_MEAN_MATCH = 0.42  # Bare eyes reach 0.48 to 0.68, and glasses at most 0.37.
# The warm corners lie a little above the labelled ones. A few people's may lie further off.
_USUAL_MM, _LIMIT_MM, _ONE_PERSON_MM = np.array([0.0, -2.0]), 6.0, 2.0


class Survey(NamedTuple):
    """Of a sample of a set's pictures.

    is_thermal: False for photographs, in which every eye is dark.
    offset_mm: where the labels lie from the bare eyes of `frames` pictures; None unless those show them plainly.
    """

    is_thermal: bool
    frames: int = 0
    offset_mm: Floats | None = None
    limit_mm: float = _LIMIT_MM

    @property
    def mistake(self) -> str:
        """Empty if there is none."""
        if self.offset_mm is None or (distance_mm := np.hypot(*self.offset_mm)) <= self.limit_mm:
            return ""
        return (
            f"landmarks 39 and 42 (the inner canthi) lie {distance_mm:.1f} mm "
            f"{direction_words(self.offset_mm.tolist())} the warm eye corners in {self.frames} pictures, "
            f"and habits explain {self.limit_mm:.1f} mm"
        )


def frame_of(image: bytes) -> Array | None:
    """An image file as one channel; None if it is broken, or has colours that are no palette's."""
    try:
        return fill_padding(one_channel(decode_image(image)))
    except BadSample:
        return None


def covered_canthi(frame: Array, fit: dl3dmm.Fit) -> Array:
    """(2,) whether glasses cover the canthi of the one head of `fit`."""
    return _look(frame, fit)[1]


def survey_pictures(faces: Iterable[tuple[bytes, Floats, str]]) -> Survey:
    """Look at faces given as their image file, their landmarks (68, 2) and their subject."""
    count, unlike_thermal, views, subjects = 0, 0, [], set()
    for image, landmarks, subject in faces:
        count += 1
        if (frame := frame_of(image)) is None:
            unlike_thermal += 1
            continue
        fit = dl3dmm.fit_landmarks(dl3dmm.builtin_head(), landmarks)
        if not fit.ok:
            continue
        frame, covered = _look(frame, fit)
        if covered.any():
            unlike_thermal += frame.dtype == np.uint8 and not _shows_lens(frame, fit)
        elif _faces_the_camera(fit.rotation) and np.isfinite(landmarks[CANTHI, :]).all():
            views.append(head_view(frame, landmarks[CANTHI, :], fit.rotation, float(fit.scale)))
            subjects.add(subject)
    if unlike_thermal > _PHOTOGRAPHS_SHARE * count:
        return Survey(False)
    if len(views) < MIN_BARE_FRAMES:
        return Survey(True, len(views))
    eyes_mm, match = eyes_offset_mm(views)
    offset_mm = _USUAL_MM - eyes_mm if match >= _LEAST_MEAN_MATCH else None
    return Survey(True, len(views), offset_mm, _LIMIT_MM + _ONE_PERSON_MM / len(subjects))


def _faces_the_camera(rotation: Floats) -> bool:
    return bool(rotation[2, 2] > _LEAST_FACING and abs(rotation[2, 1]) < _MOST_TILT)


def _look(frame: Array, fit: dl3dmm.Fit) -> tuple[Array, Array]:
    """The frame with more for warmer, and which canthi are covered.

    A face is dark in a black-hot picture, and also before a hot wall, where bare eyes still look warm.
    """
    place = fit.landmarks[CANTHI, :], fit.rotation, float(fit.scale)
    if frame.dtype != np.uint8 or not is_darker_than_its_surroundings(frame, *place):
        return frame, _covered(frame, fit)
    negative = 255 - frame
    own, inverse = (match_eyes(head_view(one, *place)).here for one in (frame, negative))
    if own > inverse and not _shows_lens(negative, fit):  # Bright lenses would match warm eyes too.
        return frame, np.zeros(2, bool)
    return negative, _covered(negative, fit)


def _shows_lens(frame: Array, fit: dl3dmm.Fit) -> bool:
    """Whether an eye is not only dark, but evenly so."""
    unevenness = lens_unevenness(frame, dl3dmm.eye_centres(fit.landmarks), fit.rotation, float(fit.scale))
    return bool((_covered(frame, fit) & (unevenness <= _UNEVEN)).any())


def _covered(frame: Array, fit: dl3dmm.Fit) -> Array:
    covered = behind_glasses(frame, dl3dmm.eye_centres(fit.landmarks), fit.rotation, float(fit.scale))
    turn = fit.rotation[2, 0]  # How much further from the camera the left eye is.
    return np.full(2, covered[int(turn < 0)]) if abs(turn) > _FAR_EYE_TURN else covered
