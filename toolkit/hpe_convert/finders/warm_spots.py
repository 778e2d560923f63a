"""Where to look for faces in a thermal frame: patches of a head's shape that are warmer than what is round them."""

import math

import cv2
import numpy as np

from hpe_convert.finders.networks import Crop
from hpe_datasets.arrays import Array

LEAST_FACE_PX, _LEAST_FACE_SHARE = 24, 1 / 25  # The second is of the frame's longer side.
_FACE_PX = 7.5  # The frame is shrunk until a face has this size, and gives the strongest answer.
_SIGMA_PX, _BESIDE_PX, _ABOVE_PX = 1.4, 5, 6
_STEP = math.sqrt(2)
_LEAST_SHARE = 0.25  # Of the strongest answer.
_MOST_SPOTS = 256
_SIZE_POWER = 0.4  # A head comes before the parts of it that stand out more.


def warm_spots(frame: Array) -> list[Crop]:
    """The likeliest first."""
    height, width = frame.shape
    side_px = max(LEAST_FACE_PX, _LEAST_FACE_SHARE * max(height, width))
    small, found = frame, []
    while side_px < 1.2 * min(height, width):
        size_wh = [round(side * _FACE_PX / side_px) for side in (width, height)]
        small = cv2.resize(small, size_wh, interpolation=cv2.INTER_LINEAR).astype(np.float32)
        warmth = _standing_out(small)
        rows, columns = np.nonzero(warmth == cv2.dilate(warmth, np.ones((5, 5), np.uint8)))
        x, y = (columns + 0.5) * width / size_wh[0] - 0.5, (rows + 0.5) * height / size_wh[1] - 0.5
        found.append(np.column_stack([warmth[rows, columns], x, y, np.full(len(x), side_px)]))
        side_px *= _STEP
    if not found:
        return []
    spots = np.vstack(found)
    spots = spots[spots[:, 0] > max(_LEAST_SHARE * spots[:, 0].max(), 1e-5 * float(np.abs(small).max()))]
    kept: list[Crop] = []
    for _, x, y, side in spots[np.argsort(-spots[:, 0] * spots[:, 3] ** _SIZE_POWER)][:_MOST_SPOTS].tolist():
        crop = Crop(x, y, side)
        if not any(0.45 < side / other.side < 2.2 and other.covers(crop, 1.2) for other in kept):
            kept.append(crop)
    return kept


def _standing_out(small: Array) -> Array:
    """How much warmer each place is than both its sides, and than above and below. An edge is not."""
    height, width = small.shape
    smooth = cv2.GaussianBlur(small, (0, 0), _SIGMA_PX)
    padded = cv2.copyMakeBorder(smooth, _ABOVE_PX, _ABOVE_PX, _BESIDE_PX, _BESIDE_PX, cv2.BORDER_REPLICATE)
    level, upright = padded[_ABOVE_PX:-_ABOVE_PX], padded[:, _BESIDE_PX:-_BESIDE_PX]
    sides = np.maximum(level[:, :width], level[:, -width:])
    return np.asarray(smooth - np.maximum(sides, (upright[:height] + upright[-height:]) / 2))
