"""Compiled loops over pixels. Importing Numba takes a while, so import this module where it is used."""

import numpy as np

from dl3dmm.kernels import compiled
from hpe_datasets.arrays import Array

# A parabola has 1, but a warm spot is more pointed than that. The more this is, the more noise it predicts too.
_POINTEDNESS = 1.25
_MOST_RISE = 2.0  # Above the highest neighbour, against how far that is above the second highest corner.


@compiled
def mend_peaks_and_pits(values: Array) -> None:
    """Move each pixel that is outside the range of its neighbours towards what they predict.

    `values` are float32, with -inf for unknown ones. Their outermost pixels only serve as neighbours.
    """
    height, width = values.shape
    low, high, excess = np.empty_like(values), np.empty_like(values), np.zeros_like(values)
    for is_first in (True, False):
        for y in range(1, height - 1):
            above, row, below = values[y - 1], values[y], values[y + 1]
            for x in range(1, width - 1):
                around = (*_three(above, x), row[x - 1], row[x + 1], *_three(below, x))
                low[y, x], high[y, x] = min(around), max(around)
                outside = max(row[x] - high[y, x], low[y, x] - row[x], np.float32(0))
                excess[y, x] = outside if low[y, x] > -np.inf else 0
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                # A bad pixel spoils the prediction of its neighbours, which therefore wait for the second turn.
                if excess[y, x] > 0 and _is_highest(excess, y, x):
                    own, predicted = values[y, x], _predicted(values, y, x, low[y, x], high[y, x])
                    if own < low[y, x]:
                        values[y, x] = predicted
                    else:  # Without the floor, the two turns would wear a sound peak down.
                        values[y, x] = min(own, predicted if is_first else max(predicted, high[y, x]))


@compiled
def _three(row: Array, x: int) -> tuple[float, float, float]:
    return row[x - 1], row[x], row[x + 1]


@compiled
def _is_highest(values: Array, y: int, x: int) -> bool:
    return bool(
        values[y, x] >= max((*_three(values[y - 1], x), *_three(values[y], x), *_three(values[y + 1], x)))
    )


@compiled
def _predicted(values: Array, y: int, x: int, low: float, high: float) -> float:
    """From the corners to the edges the values rise by some amount, and from the edges to the middle as much again."""
    (a, top, b), (left, _, right), (c, bottom, d) = (
        _three(values[y - 1], x),
        _three(values[y], x),
        _three(values[y + 1], x),
    )
    edges = (top + left + right + bottom) / 4
    rise = edges - (a + b + c + d) / 4
    # Cold corners, as at a rim of hair or glasses, would make a peak of level skin. A true one has four.
    second_corner = max(min(a, b), min(c, d), min(max(a, b), max(c, d)))
    most = high + _MOST_RISE * (high - second_corner)
    return float(max(min(edges + max(rise, _POINTEDNESS * rise), most), low))


@compiled
def hold_within(values: Array, low: Array, high: Array, median: Array, is_whole: bool) -> Array:
    """Each of the flat `values` within its range, and the nearer its `median` the further it was outside."""
    mended = np.empty_like(values)
    for at in range(len(values)):
        own, least, most = np.float32(values[at]), np.float32(low[at]), np.float32(high[at])
        held = min(max(own, least), most)
        # The change is gradual, so that no small change of a pixel makes a large one here.
        doubt = min(np.float32(2) * abs(own - held) / (most - least + np.float32(1e-9)), np.float32(1))
        value = held + doubt * (np.float32(median[at]) - held)
        mended[at] = np.rint(value) if is_whole else value
    return mended


@compiled
def middle_of_plateau(values: Array, mask: Array, least: np.float32) -> tuple[int, int]:
    """x and y of the most central of the masked pixels that reach `least`."""
    height, width = values.shape
    counts, sum_x, sum_y = np.zeros(height, np.int64), 0, 0
    for y in range(height):
        count = 0
        for x in range(width):
            is_on = (values[y, x] >= least) & (mask[y, x] > 0)  # Without a branch, the loop is vectorised.
            count, sum_x = count + is_on, sum_x + is_on * x
        counts[y], sum_y = count, sum_y + count * y
    middle_x, middle_y = sum_x / counts.sum(), sum_y / counts.sum()
    best, nearest = (0, 0), np.inf
    for y in range(height):
        for x in range(width if counts[y] else 0):
            apart = (x - middle_x) ** 2 + (y - middle_y) ** 2
            if values[y, x] >= least and mask[y, x] and apart < nearest:
                best, nearest = (x, y), apart
    return best
