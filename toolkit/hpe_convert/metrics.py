"""Errors between poses and between landmarks, for any batch shape."""

import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.cube import bounding_box
from hpe_datasets.arrays import Floats
from hpe_datasets.landmarks import JAW
from hpe_datasets.rotations import nearest_rotation, wrap_deg


def geodesic_deg(first: ArrayLike, second: ArrayLike) -> Floats:
    """The angle (...) of the turn between rotations (..., 3, 3)."""
    turn = np.asarray(first, float).swapaxes(-1, -2) @ np.asarray(second, float)
    # The arc cosine of the trace alone would lose half the digits near 0.
    sine = np.linalg.norm(turn - turn.swapaxes(-1, -2), axis=(-1, -2)) / np.sqrt(8)
    angle: Floats = np.degrees(np.arctan2(sine, (np.trace(turn, axis1=-2, axis2=-1) - 1) / 2))
    return angle


def angle_error_deg(first_deg: ArrayLike, second_deg: ArrayLike) -> Floats:
    """The absolute difference of angles, wrapped at 360 degrees and never at 180."""
    return np.abs(wrap_deg(np.subtract(first_deg, second_deg)))


def constant_offset(predicted: ArrayLike, true: ArrayLike) -> Floats:
    """The turn (3, 3) of the head's zero pose for which `predicted @ offset` is closest to `true` (N, 3, 3)."""
    turns = np.asarray(predicted, float).swapaxes(-1, -2) @ np.asarray(true, float)
    return nearest_rotation(np.nansum(turns.reshape(-1, 3, 3), axis=0))


def face_size_px(landmarks: ArrayLike) -> Floats:
    """The normaliser of NME (...): the root of the area of the box around the jaw of landmarks (..., 68, 2)."""
    box = bounding_box(np.asarray(landmarks)[..., JAW, :])
    size: Floats = np.sqrt((box[..., 2:] - box[..., :2]).prod(axis=-1))
    return size


def nme_percent(points_xy: ArrayLike, reference_xy: ArrayLike, size_px: ArrayLike) -> Floats:
    """The mean distance (...) between the points (..., N, 2) known in both sets, in percent of `size_px`."""
    distance = np.linalg.norm(np.subtract(points_xy, reference_xy, dtype=float), axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        nme: Floats = 100 * np.nansum(distance, axis=-1) / np.isfinite(distance).sum(axis=-1) / size_px
    return nme
