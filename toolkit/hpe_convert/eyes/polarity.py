"""Whether dark is warm in an 8-bit picture, told from a face in it."""

import numpy as np

from hpe_convert.pixels import values_at
from hpe_datasets.arrays import Array, Floats

_FACE_MM = np.array([(x, y) for x in range(-40, 41, 10) for y in range(-50, 61, 10)], float)
_BESIDE_MM = np.array([(x, y) for x in (-150, -125, 125, 150) for y in range(-120, 61, 20)], float)
_LEAST_LEVELS = 15


def is_darker_than_its_surroundings(
    frame: Array, canthi_xy: Floats, rotation: Floats, px_per_mm: float
) -> bool:
    """So is a face in a black-hot picture, and one in front of a wall that is hotter than skin."""
    middle, axes = canthi_xy.mean(axis=0), px_per_mm * rotation[:2, :2].T
    skin, beside = (values_at(frame, middle + points @ axes) for points in (_FACE_MM, _BESIDE_MM))
    if not (len(skin) and len(beside)):
        return False
    return float(skin[len(skin) // 2]) + _LEAST_LEVELS < float(beside[len(beside) // 3])
