"""Hot and dead pixels. Optics blur all that is real over several, so a pixel unlike all its neighbours is wrong."""

import cv2
import numpy as np

from hpe_datasets.arrays import Array

_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_SMALL_FRAME_PIXELS = 100_000


def without_spikes(values: Array) -> Array:
    """Each pixel held within the range of its neighbours. One far outside it, or a lone NaN, takes their median."""
    from hpe_convert.jobs.canthus.kernels import hold_within

    if values.dtype.kind == "f" and not cv2.checkRange(values)[0]:
        return _between_gaps(values)
    low, high = cv2.erode(values, _NEIGHBOURS), cv2.dilate(values, _NEIGHBOURS)
    median = cv2.medianBlur(values, 3)
    return hold_within(
        values.ravel(), low.ravel(), high.ravel(), median.ravel(), values.dtype.kind != "f"
    ).reshape(values.shape)


def with_true_peaks(values: Array) -> Array:
    """As `without_spikes`, but a peak stays as high as its neighbours bear out. A small face's canthus is one."""
    from hpe_convert.jobs.canthus.kernels import mend_peaks_and_pits

    padded = cv2.copyMakeBorder(values, 1, 1, 1, 1, cv2.BORDER_REFLECT_101).astype(np.float32, copy=False)
    if values.dtype.kind == "f":
        padded[~np.isfinite(padded)] = -np.inf
    mend_peaks_and_pits(padded)
    mended = padded[1:-1, 1:-1]
    if values.dtype.kind == "f":
        return np.where(mended > -np.inf, mended, np.float32(np.nan))
    return np.asarray(np.minimum(mended.round(), np.iinfo(values.dtype).max), values.dtype)


def for_finding(frame: Array) -> Array:
    """A frame without gaps or spikes. In a large one, only the spikes that would take all contrast are mended."""
    if frame.dtype.kind == "f" and not cv2.checkRange(frame)[0]:
        frame = _between_gaps(frame)
        known = np.isfinite(frame)
        frame = np.where(known, frame, frame[known].min() if known.any() else 0).astype(np.float32)
    if frame.size <= _SMALL_FRAME_PIXELS:
        return without_spikes(frame)
    for x, y in cv2.minMaxLoc(frame)[2:]:
        patch = np.s_[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        around = sorted(frame[patch].ravel().tolist())
        if around[-1] - around[0] > 20 * (around[-2] - around[1]) + 1:
            frame = frame.copy()
            frame[y, x] = around[len(around) // 2]
    return frame


def _between_gaps(values: Array) -> Array:
    missing = ~np.isfinite(values)
    gaps = missing & (cv2.dilate(missing.view(np.uint8), _NEIGHBOURS) > 0)
    lowest = values[~missing].min() if not missing.all() else 0
    filled = np.where(missing, np.float32(lowest), values)
    mended = without_spikes(np.where(missing, cv2.medianBlur(filled, 3), values))
    return np.where(gaps, np.float32(np.nan), mended)
