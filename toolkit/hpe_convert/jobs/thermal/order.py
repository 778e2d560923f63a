"""Find parts of a face whose points are not in iBUG order.

A deforming fit bends far enough to follow even exchanged eyes, so points are compared with a rigid one.
"""

import numpy as np

from hpe_datasets.arrays import Array, Floats

# Each part's points, and whether they form a loop.
_PARTS = {
    "right eye": (range(36, 42), True),
    "left eye": (range(42, 48), True),
    "right brow": (range(17, 22), False),
    "left brow": (range(22, 27), False),
    "nose bridge": (range(27, 31), False),
    "nose base": (range(31, 36), False),
    "outer lips": (range(48, 60), True),
    "inner lips": (range(60, 68), True),
    "jaw": (range(17), False),
}
_MOVING_PARTS = ("outer lips", "inner lips", "jaw")
_AWAY_MM = 32.0
# How much better another order must match. Lips move, and annotators space their points loosely.
_FIXED_GAIN_MM, _MOVING_GAIN_MM = 3.0, 8.0


def misordered_parts(given_mm: Floats, expected_mm: Floats) -> dict[int, str]:
    """For each faulty row of landmarks (H, 68, 2), what is wrong, judged by where the mean face has them."""
    found: dict[int, str] = {}
    for name, (points, loop) in reversed(_PARTS.items()):
        given, expected = given_mm[:, points], expected_mm[:, points]
        what = f"points {points[0]} to {points[-1]} ({name})"
        whole = np.isfinite(given).all(axis=(1, 2))
        shapes = [part - part.mean(axis=1, keepdims=True) for part in (given, expected)]
        costs = np.linalg.norm(shapes[0][:, _orders(len(points), loop)] - shapes[1][:, None], axis=3).mean(
            axis=2
        )
        best, gain = costs.min(axis=1), _MOVING_GAIN_MM if name in _MOVING_PARTS else _FIXED_GAIN_MM
        turned = whole & (costs[:, 0] > np.maximum(2 * best, best + gain))
        found |= dict.fromkeys(
            np.flatnonzero(turned).tolist(), f"{what} start elsewhere or run the other way"
        )
        if name not in _MOVING_PARTS:
            away = (np.linalg.norm(given - expected, axis=2) > _AWAY_MM).mean(axis=1) > 0.5
            found |= dict.fromkeys(np.flatnonzero(away).tolist(), f"{what} are not where a face has them")
    return found


def _orders(count: int, loop: bool) -> Array:
    """The ways to number a line or a loop (ways, count), the usual one first."""
    forward = (np.arange(count if loop else 1)[:, None] + np.arange(count)) % count
    return np.concatenate([forward, forward[:, ::-1]])
