"""Images as a trainer must get them: in 8 bits, and with no head that lacks a label."""

import numpy as np

from hpe_convert.boxes import scale_boxes
from hpe_convert.pixels import is_jpeg, to_bgr8
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.images import PNG, check_image, decode_image, encode_image
from hpe_datasets.io.radiometric import to_grey8

COVER_GREY = 114  # What YOLO trainers pad with.
_COVER_SCALE = 1.25  # Hair reaches past a head's box.
_PNG_DEPTH_AT = 24


def plain_image(data: bytes, name: str) -> bytes:
    """A file that every trainer's decoder shows as we do. They keep only the high byte of 16 bits, and list no PGM."""
    if is_jpeg(data) or (data.startswith(PNG) and data[_PNG_DEPTH_AT] <= 8):
        return data
    pixels = decode_image(data, name)
    if pixels.dtype == np.uint8 and check_image(data, name, whole=False).kind != "ppm":
        return data
    return encode_image(to_grey8(pixels) if pixels.ndim == 2 else to_bgr8(pixels), lossless=True)


def covered_image(data: bytes, name: str, hidden_xyxy: Floats, kept_xyxy: Floats) -> bytes:
    """The image with the `hidden` boxes (N, 4) painted over, but for what they share with `kept` ones."""
    pixels = decode_image(data, name)
    mask = _inside(scale_boxes(hidden_xyxy, _COVER_SCALE), pixels) & ~_inside(kept_xyxy, pixels)
    if not mask.any():
        return data
    pixels[mask] = COVER_GREY if pixels.dtype == np.uint8 else np.nanmedian(pixels)
    return encode_image(pixels, lossless=not is_jpeg(data))


def _inside(boxes_xyxy: Floats, pixels: Array) -> Array:
    mask = np.zeros(pixels.shape[:2], bool)
    for left, top, right, bottom in np.nan_to_num(boxes_xyxy).clip(-1, max(mask.shape)).round().astype(int):
        mask[max(top, 0) : bottom + 1, max(left, 0) : right + 1] = True
    return mask
