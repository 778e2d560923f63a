"""How far a face has shifted since an earlier frame, where it has hardly changed otherwise."""

import cv2
import numpy as np

from hpe_convert.finders.networks import Crop
from hpe_datasets.arrays import Array, Floats

_FACE_PX, _REACH_PX = 40, 4
_LEAST_LIKENESS = 0.98


def patch_of(frame: Array, crop: Crop, margin_px: int = 0) -> Array:
    """A small picture of the face in a crop."""
    size, step = _FACE_PX + 2 * margin_px, crop.side / _FACE_PX
    left, top = (middle - step * (size - 1) / 2 for middle in (crop.x, crop.y))
    to_frame, flags = np.array([[step, 0, left], [0, step, top]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpAffine(frame, to_frame, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    # Without its level, float32 sums keep their precision. The blur forgives a shift by part of a pixel.
    level = patch[size // 2, size // 2]
    return np.asarray(cv2.GaussianBlur(np.subtract(patch, level, dtype=np.float32), (5, 5), 1))


def shift_px(frame: Array, crop: Crop, patch: Array) -> Floats | None:
    """From `crop` to where this frame shows `patch`. None if it is not near, or has turned or changed."""
    match = cv2.matchTemplate(patch_of(frame, crop, _REACH_PX), patch, cv2.TM_CCOEFF_NORMED)
    _, likeness, _, (x, y) = cv2.minMaxLoc(match)
    if likeness < _LEAST_LIKENESS or max(abs(x - _REACH_PX), abs(y - _REACH_PX)) == _REACH_PX:
        return None
    peak = np.array(
        [x + _peak(*match[y, x - 1 : x + 2].tolist()), y + _peak(*match[y - 1 : y + 2, x].tolist())]
    )
    return np.asarray((peak - _REACH_PX) * crop.side / _FACE_PX)


def _peak(before: float, at: float, after: float) -> float:
    """Of the parabola through three samples."""
    return (after - before) / max(2 * (2 * at - before - after), 1e-9)
