"""Decoding at a reduced size, cropping, resampling and masks. Colour pixels are BGR.

Transforms are those of `transforms`. OpenCV is imported on first use, since most commands never need it.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.transforms import scale_of
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import check_image, require_memory
from hpe_datasets.io.radiometric import to_grey8

MAX_JPEG_SHRINK = 8
SUBPIXEL_BITS = 4
_FURTHEST_PX = 1e6
_ROUNDING = 1e-9  # A scale of exactly a half must count as one.


def to_bgr8(pixels: Array) -> Array:
    """Any decoded image as 8-bit BGR; not a copy if it is that already. Deeper ones fill the range."""
    import cv2

    if pixels.ndim == 2:
        return cv2.cvtColor(to_grey8(pixels), cv2.COLOR_GRAY2BGR)
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
    return cv2.convertScaleAbs(pixels, alpha=255 / max(pixels.max(), 1e-9))


def is_jpeg(image: bytes | Array) -> bool:
    return isinstance(image, bytes) and image.startswith(b"\xff\xd8")


def decode_jpeg(data: bytes, shrink: int, name: str = "image") -> Array:
    """8-bit BGR pixels as stored, 1, 2, 4 or 8 times smaller. The decoder then skips most of its work."""
    import cv2

    mode = {
        1: cv2.IMREAD_COLOR,
        2: cv2.IMREAD_REDUCED_COLOR_2,
        4: cv2.IMREAD_REDUCED_COLOR_4,
        8: cv2.IMREAD_REDUCED_COLOR_8,
    }[shrink]
    with suppress(cv2.error):
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), mode | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is not None:
            return pixels
    require_memory(math.prod(check_image(data, name, whole=False).size_wh))
    raise BadSample("broken_image", f"{name}: the pixels cannot be decoded")


def shrink_factors(affine: ArrayLike) -> Array:
    """The largest powers of two (...) by which images can shrink and still have a pixel for each of their views'."""
    return np.asarray(1 << np.log2(1 / scale_of(affine) + _ROUNDING).clip(0).astype(int))


def from_shrunk(affine: Floats, shrink: ArrayLike) -> Floats:
    """The transforms (..., 2, 3) that give the same views of images that are `shrink` (...) times smaller."""
    linear, factor = affine[..., :2], np.asarray(shrink)[..., None, None]
    shift = affine[..., 2:] + linear.sum(axis=-1, keepdims=True) * (factor - 1) / 2
    return np.concatenate([linear * factor, shift], axis=-1)


def shrink_pixels(pixels: Array, factor: int) -> Array:
    """The mean of each block of `factor` x `factor` pixels. Rows and columns that are left over are dropped."""
    import cv2

    height, width = (side // factor for side in pixels.shape[:2])
    whole = pixels[: factor * height, : factor * width]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def warp_pixels(pixels: Array, affine: Floats, size_px: int, outside: float | Sequence[float] = 0) -> Array:
    """The square view of pixels of any type, averaged first where the warp alone would alias."""
    import cv2

    # Most views shrink by less than two, which plain numbers tell several times faster than arrays.
    (a, b, _), (c, d, _) = affine.tolist()
    if 0 < math.sqrt(abs(a * d - b * c)) <= 0.5 + _ROUNDING:
        factor = min(int(shrink_factors(affine)), *pixels.shape[:2])
        pixels, affine = shrink_pixels(pixels, factor), from_shrunk(affine, factor)
    return cv2.warpAffine(pixels, affine, (size_px, size_px), borderValue=outside)


def cut_square(pixels: Array, left: int, top: int, side_px: int, size_px: int) -> Array:
    """A window of whole pixels, black where it leaves the image, scaled to `size_px`. Unscaled, it is exact."""
    import cv2

    x, y = max(left, 0), max(top, 0)
    inside = pixels[y : max(top + side_px, 0), x : max(left + side_px, 0)]
    if not inside.size:
        raise BadSample("outside_image", "the head box does not touch the image")
    window = inside
    if inside.shape[:2] != (side_px, side_px):
        window = np.zeros((side_px, side_px, *pixels.shape[2:]), pixels.dtype)
        window[y - top : y - top + inside.shape[0], x - left : x - left + inside.shape[1]] = inside
    # Linear sampling reads every pixel down to half size, and is several times as fast as averaging areas.
    method = cv2.INTER_AREA if side_px > 2 * size_px else cv2.INTER_LINEAR
    return cv2.resize(window, (size_px, size_px), interpolation=method)


def stretch_box(pixels: Array, box_xyxy: Floats, size_px: int) -> Array | None:
    """FSA-Net's crop: the whole pixels of a box that are in the image, stretched. None if there are none."""
    import cv2

    left, top, right, bottom = np.ceil(box_xyxy).astype(int).clip(0)
    window = pixels[top:bottom, left:right]
    return cv2.resize(window, (size_px, size_px)) if window.size else None


def fixed_points(points_xy: ArrayLike) -> Array:
    """The known ones of points (..., 2) as OpenCV draws them: (N, 2) integers with `SUBPIXEL_BITS`."""
    points = np.asarray(points_xy).reshape(-1, 2)
    if not np.abs(points).max(initial=0) <= _FURTHEST_PX:
        points = points[np.isfinite(points[:, 0] + points[:, 1])].clip(-_FURTHEST_PX, _FURTHEST_PX)
    return np.ascontiguousarray(np.rint(points * (1 << SUBPIXEL_BITS)), np.int32)


def fill_hull(mask: Array, hull_xy: ArrayLike) -> None:
    """Set to 1 the pixels of a uint8 mask in a convex polygon (P, 2) or on its outline. NaN corners are padding."""
    import cv2

    if len(corners := fixed_points(hull_xy)):
        cv2.fillConvexPoly(mask, corners, (1,), cv2.LINE_8, SUBPIXEL_BITS)


def values_at(frame: Array, points: Floats) -> Array:
    """The known values, sorted, at those points (N, 2) that lie in the frame."""
    x, y = np.rint(points).astype(np.int64).T
    inside = (np.minimum(x, y) >= 0) & (x < frame.shape[1]) & (y < frame.shape[0])
    values: Array = frame[y[inside], x[inside]]
    if frame.dtype.kind == "f":
        values = values[np.isfinite(values)]
    values.sort()
    return values
