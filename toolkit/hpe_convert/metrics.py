"""Errors between poses and between landmarks, for any batch shape; their means; and who is who."""

import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.boxes import bounding_box, box_area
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


def face_size_px(landmarks: ArrayLike, fitted: ArrayLike | None = None) -> Floats:
    """The normaliser of NME (...): the root of the area of the box around the jaw of landmarks (..., 68, 2).

    Each jaw point that is missing is taken from the `fitted` landmarks.
    """
    jaw = np.asarray(landmarks)[..., JAW, :]
    if fitted is not None:
        jaw = np.where(np.isfinite(jaw), jaw, np.asarray(fitted)[..., JAW, :])
    return np.sqrt(box_area(bounding_box(jaw)))


def nme_percent(points_xy: ArrayLike, reference_xy: ArrayLike, size_px: ArrayLike) -> Floats:
    """The mean distance (...) between the points (..., N, 2) known in both sets, in percent of `size_px`."""
    distance = np.linalg.norm(np.subtract(points_xy, reference_xy, dtype=float), axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        nme: Floats = 100 * mean_known(distance, axis=-1) / np.asarray(size_px)
    return nme


def mean_known(values: ArrayLike, axis: int | None = None) -> Floats:
    """The mean of the finite values; NaN where there are none."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        mean: Floats = np.where(known, values, 0).sum(axis, dtype=float) / known.sum(axis)
    return mean


def mean_or_none(values: ArrayLike) -> float | None:
    """`mean_known` as a value for JSON."""
    mean = float(mean_known(values))
    return None if np.isnan(mean) else mean


def match_nearest(
    pairs: ArrayLike, distances: ArrayLike, limit: float, rank: ArrayLike | None = None
) -> dict[int, int]:
    """A one-to-one choice among candidate pairs (N, 2) of numbers, nearest first, as first to second.

    Pairs further apart than `limit` are left out. All pairs of a lower `rank` (N,) choose before any of a higher.
    """
    apart = np.asarray(distances)
    order = np.lexsort((apart,) if rank is None else (apart, np.asarray(rank)))
    firsts, seconds = np.asarray(pairs).reshape(-1, 2)[order[apart[order] <= limit]].T.tolist()
    matches: dict[int, int] = {}
    taken = set()
    for first, second in zip(firsts, seconds, strict=True):
        if first not in matches and second not in taken:
            matches[first] = second
            taken.add(second)
    return matches
