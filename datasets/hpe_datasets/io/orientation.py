"""Which way up a picture is. Decoders disagree about EXIF tags, so an image loses its tag when it is loaded.

An orientation is EXIF's number, 1 to 8, for videos too. 1 is upright.
"""

import io
import re
import warnings
from collections.abc import Iterator

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.io.images import JPEG, JPEG_SCAN_MARKER, PNG, TIFF, decode_image, encode_image

# What shows each orientation upright: whether to transpose, then to mirror x, then to mirror y.
_STEPS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
CLOCKWISE = {0: 1, 90: 6, 180: 3, 270: 8}  # The orientation that a turn of so many degrees shows upright.
_ORIENTATION_TAG = 0x0112
_APP1_MARKER = 0xE1
_EXIF, FLIR = b"Exif\0\0", b"FLIR\0"
# A JPEG comment, in an R-JPEG whose picture was turned while its temperatures were left as they were.
_GRID_NOTE = b"\xff\xfe\x00\x19FLIR grid orientation "


def turn(pixels: Array, orientation: int) -> Array:
    """Stored pixels (h, w, ...) as viewers show them."""
    transpose, mirror_x, mirror_y = _STEPS[orientation]
    if transpose:
        pixels = pixels.swapaxes(0, 1)
    return np.ascontiguousarray(pixels[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1])


def display_orientation(matrix: Array) -> int:
    """The orientation nearest to a video's display matrix (3, 3), which maps row vectors (x, y, 1)."""
    (x_to_x, x_to_y), (y_to_x, y_to_y) = matrix[:2, :2].tolist()
    transpose = abs(x_to_y) > abs(x_to_x)
    steps = (True, y_to_x < 0, x_to_y < 0) if transpose else (False, x_to_x < 0, y_to_y < 0)
    return next(orientation for orientation in _STEPS if _STEPS[orientation] == steps)


def jpeg_segments(data: bytes, kind: bytes) -> Iterator[slice]:
    """Where the APP1 segments of one kind are, with their markers."""
    at = 2
    while at + 4 < len(data) and data[at + 1] != JPEG_SCAN_MARKER:
        end = at + (1 if data[at + 1] == 0xFF else 2 + (data[at + 2] << 8) + data[at + 3])
        if data[at + 1] == _APP1_MARKER and data.startswith(kind, at + 4):
            yield slice(at, end)
        at = end


def _exif_block(data: bytes) -> bytes:
    """Found by hand in 2 microseconds. Pillow takes 20 or more, of the 55 that `relabel` spends on an image."""
    if data.startswith(JPEG):
        for segment in jpeg_segments(data, _EXIF):
            return data[segment][4:]
    elif data.startswith(PNG):
        at = len(PNG)
        while at < len(data):
            end = at + 8 + int.from_bytes(data[at : at + 4])
            if data.startswith(b"eXIf", at + 4):
                return data[at + 8 : end]
            at = end + 4
    return data if data.startswith(TIFF) else b""


def orientation_of(data: bytes) -> int:
    """The orientation that the tag of an image, or of the start of one, gives."""
    is_webp = data.startswith(b"WEBP", 8)
    if not (block := _exif_block(data)) and not is_webp:
        return 1
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            exif = Image.open(io.BytesIO(data), formats=["WEBP"]).getexif() if is_webp else Image.Exif()
            if block:
                exif.load(block)
            orientation = exif.get(_ORIENTATION_TAG, 1)
    except MemoryError:
        raise
    except Exception:  # Pillow has no one error for a broken block, and viewers pass over those too.
        return 1
    return int(orientation) if orientation in _STEPS else 1


def _turn_left_to_do(data: bytes) -> int:
    """OpenCV and Pillow turn a TIFF whatever they are told."""
    return 1 if data.startswith(TIFF) else orientation_of(data)


def grid_orientation(data: bytes) -> int:
    """The orientation of the temperatures in a FLIR R-JPEG."""
    note = re.search(re.escape(_GRID_NOTE) + b"([1-8])", data)
    return int(note[1]) if note else orientation_of(data)


def upright_size(data: bytes, header_wh: tuple[int, int]) -> tuple[int, int]:
    """The size at which viewers show an image of which `check_image` gave this size."""
    return header_wh[::-1] if _turn_left_to_do(data) > 4 else header_wh


def decode_upright(data: bytes, name: str = "image") -> Array:
    """As `decode_image`, and as viewers show it."""
    return turn(decode_image(data, name), _turn_left_to_do(data))


def turn_upright(data: bytes, name: str = "image", *, lossless: bool = False) -> bytes:
    """The picture that viewers show, with no tag. An image that needs no turn keeps its bytes.

    A colour JPEG stays a JPEG unless `lossless`. An R-JPEG always does, and keeps its temperatures exactly.
    """
    if (orientation := orientation_of(data)) == 1:
        return data
    pixels, is_jpeg = decode_upright(data, name), data.startswith(JPEG)
    if is_jpeg and (flir := b"".join(data[segment] for segment in jpeg_segments(data, FLIR))):
        return JPEG + flir + _GRID_NOTE + b"%d" % orientation + encode_image(pixels)[len(JPEG) :]
    return encode_image(pixels, lossless=lossless or not is_jpeg or pixels.ndim == 2)


def drop_orientation(data: bytes, name: str = "image") -> bytes:
    """The pixels that `decode_image` gives, without loss and with no tag."""
    if orientation_of(data) == 1:
        return data
    if not data.startswith(JPEG):
        return encode_image(decode_image(data, name), lossless=True)
    for segment in reversed(list(jpeg_segments(data, _EXIF))):
        data = data[: segment.start] + data[segment.stop :]
    return data
