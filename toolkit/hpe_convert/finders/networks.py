"""MediaPipe's face box and face mesh networks, shown a photograph or one thermal channel."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hpe_convert.finders.litert import LiteModel
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.radiometric import stretch
from hpe_datasets.landmarks import LANDMARK_COUNT, MIRROR_ORDER
from hpe_datasets.readers.landmarks.schemes import load_schemes

_SLOTS = load_schemes("mediapipe468")[0].slots
_IBUG = np.array(sorted(_SLOTS, key=_SLOTS.__getitem__)[:LANDMARK_COUNT])  # The vertex of each landmark.
_MESH_PX, _VERTICES = 192, 468
_NEAR_GRIDS, _FAR_GRIDS = ((8, 2), (16, 6)), ((4, 1),)  # The stride of each, and its anchors in a cell.
_DETAIL_SIGMA_PX = 2.5
_DETAIL_GAIN = 2.0


class Tones(Enum):
    """How a thermal crop is shown to networks that were trained on photographs."""

    POSITIVE = "as it is, which suits glasses"
    NEGATIVE = "inverted, so that warm eye sockets look shadowed"
    SHARP = "inverted but for fine lines, which suits a crisp picture"


# A crop's side in face sizes. More of the outline helps to find a face; less places its eyes better.
_MARGINS = {Tones.POSITIVE: 1.7, Tones.NEGATIVE: 1.65, Tones.SHARP: 1.55}
_PHOTO_MARGIN = 1.5


class Crop(NamedTuple):
    """A turned square of the frame that just holds a face."""

    x: float
    y: float
    side: float
    roll_rad: float = 0.0

    @classmethod
    def around(cls, landmarks: Floats) -> Crop:
        """The square from forehead to chin, level with the eyes."""
        points = landmarks[:, 0] + 1j * landmarks[:, 1]
        roll = float(np.angle(points[45] - points[36]))
        forehead = points[27] + 0.28 * (points[27] - points[8])
        upright = np.append(points, forehead) * np.exp(-1j * roll)
        low = complex(upright.real.min(), upright.imag.min())
        high = complex(upright.real.max(), upright.imag.max())
        centre, size = (low + high) / 2 * np.exp(1j * roll), high - low
        return cls(centre.real, centre.imag, max(size.real, size.imag), roll)

    def covers(self, other: Crop, reach: float = 1) -> bool:
        """Whether the middle of `other` lies on this crop's face, enlarged `reach` times."""
        return math.hypot(self.x - other.x, self.y - other.y) < 0.5 * reach * self.side


@dataclass(frozen=True)
class Face:
    """iBUG landmarks (68, 3) in pixels, the logit of their being a face, and the tones that showed it."""

    landmarks: Floats
    logit: float
    tones: Tones

    @cached_property
    def crop(self) -> Crop:
        return Crop.around(self.landmarks)


class MeshNetwork:
    """Landmarks of the face in a crop."""

    def __init__(self, path: Path) -> None:
        self._net = LiteModel(path, (3 * _VERTICES, 1))

    def __call__(self, frame: Array, crop: Crop, tones: Tones, mirror: bool = False) -> Face:
        pixels, to_frame = _mesh_view(frame, crop, _MARGINS[tones], mirror)
        # White is set by the face alone, so that something hot beside it takes no contrast away.
        around, face = np.sort(pixels[::6, ::6], None), np.sort(pixels[48:144:3, 56:136:3], None)
        tone = stretch(pixels, float(around[len(around) // 50]), float(face[-len(face) // 100]))
        tone = cv2.pow(tone, 1 if tones is Tones.SHARP else 3)  # Skin gets most of the contrast.
        if tones is not Tones.POSITIVE:
            tone = 1 - tone if tones is Tones.NEGATIVE else _sharp_negative(tone)
        return Face(*self._landmarks(_in_three_channels(tone), to_frame, mirror), tones)

    def in_photo(self, pixels_bgr: Array, crop: Crop, mirror: bool = False) -> tuple[Floats, float]:
        """Landmarks (68, 3) in 8-bit pixels, and the logit of their being a face."""
        pixels, to_frame = _mesh_view(pixels_bgr, crop, _PHOTO_MARGIN, mirror)
        return self._landmarks(_as_rgb(pixels, 1 / 255), to_frame, mirror)

    def _landmarks(self, view_rgb: Array, to_frame: Floats, mirror: bool) -> tuple[Floats, float]:
        vertices, logit = self._net(view_rgb)
        points = vertices.reshape(-1, 3)[_IBUG[MIRROR_ORDER] if mirror else _IBUG].astype(np.float64)
        points[:, :2] = (points[:, :2] - 0.5) @ to_frame[:, :2].T + to_frame[:, 2]
        points[:, 2] *= math.hypot(*to_frame[0, :2])
        return points, float(logit[0])


def _mesh_view(frame: Array, crop: Crop, margin: float, mirror: bool) -> tuple[Array, Floats]:
    """The pixels that the mesh sees, and the transform from them to the frame."""
    step = margin * crop.side / _MESH_PX
    cos, sin, flip = step * math.cos(crop.roll_rad), step * math.sin(crop.roll_rad), -1 if mirror else 1
    rows = (cos * flip, -sin, crop.x), (sin * flip, cos, crop.y)
    to_frame = np.array([(a, b, middle - (a + b) * (_MESH_PX - 1) / 2) for a, b, middle in rows])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(frame, to_frame, (_MESH_PX, _MESH_PX), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return view, to_frame


class BoxNetwork:
    """Places that may hold a face. It is fully convolutional, so a larger input finds smaller faces."""

    def __init__(self, path: Path) -> None:
        self._net = lru_cache(maxsize=8)(partial(_box_model, path))  # One for each shape of input.

    def __call__(self, picture: Array, scale: float, min_logit: float) -> list[tuple[float, Crop]]:
        """Logit and crop of each place in `picture` (0 to 1), which is the frame resized by `scale`."""
        height, width = picture.shape
        padded = cv2.copyMakeBorder(picture, 0, -height % 16, 0, -width % 16, cv2.BORDER_REPLICATE)
        offsets, logits = self._net(*padded.shape)(_in_three_channels(2 * padded - 1))
        return [
            (logit, Crop(x / scale - 0.5, y / scale - 0.5, side / scale))
            for logit, (x, y, side, *_) in _merged_boxes(offsets, logits, _anchors(*padded.shape), min_logit)
        ]


class PhotoBoxNetwork:
    """Places that may hold a face, in an 8-bit BGR square of `size_px`. The `far` model sees smaller faces."""

    def __init__(self, path: Path, far: bool) -> None:
        self.size_px = 192 if far else 128
        self._anchors = _anchors(self.size_px, self.size_px, _FAR_GRIDS if far else _NEAR_GRIDS)
        self._net = LiteModel(path, (16 * len(self._anchors), len(self._anchors)))

    def __call__(self, view_bgr: Array, min_logit: float) -> list[tuple[float, Crop]]:
        offsets, logits = self._net(_as_rgb(view_bgr, 2 / 255) - 1)
        found = []
        for logit, (x, y, side, _, *eyes_xy) in _merged_boxes(offsets, logits, self._anchors, min_logit):
            roll_rad = math.atan2(eyes_xy[3] - eyes_xy[1], eyes_xy[2] - eyes_xy[0])
            found.append((logit, Crop(x - 0.5, y - 0.5, side, roll_rad)))
        return found


def _merged_boxes(
    offsets: Array, logits: Array, anchors: Floats, min_logit: float
) -> Iterator[tuple[float, list[float]]]:
    """The best logit and the mean of each cluster of boxes: centre, width, height, and both eyes' offsets."""
    likely = np.flatnonzero(logits >= min_logit)
    likely = likely[np.argsort(-logits[likely])]
    scores, boxes = logits[likely], offsets.reshape(-1, 16)[likely, :8].astype(np.float64)
    boxes[:, :2] += anchors[likely]
    while len(boxes):
        same = np.abs(boxes[:, :3] - boxes[0, :3]).max(axis=1) <= 0.3 * abs(boxes[0, 2])
        weights = np.exp(scores[same] - scores[0])
        yield float(scores[0]), (weights @ boxes[same] / weights.sum()).tolist()
        scores, boxes = scores[~same], boxes[~same]


def _box_model(path: Path, height: int, width: int) -> LiteModel:
    count = len(_anchors(height, width))
    return LiteModel(path, (16 * count, count), (height, width))


@lru_cache(maxsize=16)
def _anchors(height: int, width: int, layout: tuple[tuple[int, int], ...] = _NEAR_GRIDS) -> Floats:
    grids = []
    for stride, per_cell in layout:
        y, x = np.mgrid[stride / 2 : height : stride, stride / 2 : width : stride]
        grids.append(np.repeat(np.column_stack([x.ravel(), y.ravel()]), per_cell, axis=0))
    return np.vstack(grids)


def _sharp_negative(tone: Array) -> Array:
    """The negative of the broad shapes under the positive of the fine ones.

    Warm eye sockets then look shadowed, while cold lashes, brows and nostrils stay dark lines. In a plain
    negative the mesh takes the hot spots beside the nose for the eyes.
    """
    broad = cv2.GaussianBlur(tone, (0, 0), _DETAIL_SIGMA_PX)
    skin = float(np.median(tone[60:130:3, 66:126:3]))
    return np.asarray(np.clip(0.55 + skin - broad + _DETAIL_GAIN * (tone - broad), 0, 1))


def _as_rgb(pixels_bgr: Array, scale: float) -> Array:
    return np.multiply(cv2.cvtColor(pixels_bgr, cv2.COLOR_BGR2RGB), np.float32(scale), dtype=np.float32)


def _in_three_channels(picture: Array) -> Array:
    return cv2.cvtColor(picture.astype(np.float32, copy=False), cv2.COLOR_GRAY2RGB)
