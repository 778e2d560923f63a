"""Encoded images: a check that needs no decoding, and the one way to decode and encode them."""

import io
import struct
import warnings
import zlib
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample
from hpe_datasets.io.tiff import tiff_pages

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
)
MAX_PIXELS = 150_000_000
JPEG_QUALITY = 95

# How the files start.
JPEG, PNG, TIFF = b"\xff\xd8", b"\x89PNG\r\n\x1a\n", (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
JPEG_SCAN_MARKER = 0xDA
_DECODER_BYTES, _DECODER_BYTES_PER_PIXEL = 16 << 20, 16  # More than any decoder was seen to need.


class ImageHeader(NamedTuple):
    """`kind` is `jpeg`, `png` or another format's name in lower case."""

    kind: str
    size_wh: tuple[int, int]


def check_image(data: bytes, name: str = "image", *, whole: bool = True) -> ImageHeader:
    """The header of a sound image. Raises `BadSample` for a broken header, a cut file or too many pixels.

    JPEG and PNG are checked by header and end marker; other formats have no marker and are decoded.
    With `whole=False`, `data` may be just the start of a file, and only the header is read.
    Their headers are read by hand in 1 microsecond. Pillow takes 10 to 23, of the 55 that `relabel` spends.
    """
    try:
        if data.startswith(JPEG):
            header, ends = _jpeg_header(data)
        elif data.startswith(PNG):
            header, ends = _png_header(data)
        elif data.startswith(TIFF):
            header, ends = ImageHeader("tiff", next(tiff_pages(io.BytesIO(data))).size_wh), None
        else:
            header, ends = _other_header(data), None
    except (IndexError, struct.error) as error:
        raise BadSample("truncated_image", f"{name}: the file ends inside its header") from error
    except (ValueError, OSError) as error:
        raise BadSample("broken_image", f"{name}: {error if data else 'the file is empty'}") from error
    width, height = header.size_wh
    if width == 0 or height == 0:
        raise BadSample("broken_image", f"{name}: the header gives a size of {width} x {height}")
    if width * height > MAX_PIXELS:
        raise BadSample("too_large", f"{name}: {width} x {height} pixels; the limit is {MAX_PIXELS:,}")
    if whole and ends is None:
        decode_pixels(data, name, header)
    elif whole and not ends:
        raise BadSample("truncated_image", f"{name}: no {header.kind.upper()} end marker")
    return header


def _jpeg_header(data: bytes) -> tuple[ImageHeader, bool]:
    at, size_wh = 2, None
    while True:
        if data[at] != 0xFF:
            raise ValueError(f"no JPEG segment at byte {at}")
        marker = data[at + 1]
        if marker == JPEG_SCAN_MARKER:
            break
        if marker in _JPEG_FRAME_MARKERS:
            height, width = struct.unpack_from(">HH", data, at + 5)
            size_wh = (width, height)
        at += 1 if marker == 0xFF else 2 + (data[at + 2] << 8) + data[at + 3]
    if size_wh is None:
        raise ValueError("the JPEG header gives no size")
    # Cameras append data after the marker, and a thumbnail before the scan has a marker of its own.
    return ImageHeader("jpeg", size_wh), data.rfind(b"\xff\xd9", at) >= 0


def _png_header(data: bytes) -> tuple[ImageHeader, bool]:
    chunk, width, height, checksum = struct.unpack_from(">4sII5xI", data, 12)
    if chunk != b"IHDR" or zlib.crc32(data[12:29]) != checksum:
        raise ValueError("the PNG header fails its checksum")
    return ImageHeader("png", (width, height)), data.rfind(b"IEND\xaeB`\x82") >= 0


def _other_header(data: bytes) -> ImageHeader:
    from PIL import Image, UnidentifiedImageError

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=["BMP", "WEBP", "PPM"]) as image,
        ):
            return ImageHeader(str(image.format).lower(), image.size)
    except UnidentifiedImageError as error:
        raise ValueError("not a JPEG, PNG, BMP, TIFF, WebP or PPM image") from error
    except OSError:
        # Opening a WebP makes room for its pixels, and fails alike for a broken file and for lack of memory.
        if data.startswith(b"WEBP", 8) and len(data) >= 8 + int.from_bytes(data[4:8], "little"):
            require_memory(MAX_PIXELS // 2)
        raise
    except Image.DecompressionBombError as error:
        raise ValueError(f"over the limit of {MAX_PIXELS:,} pixels") from error


def decode_image(data: bytes, name: str = "image") -> Array:
    """Pixels as stored: (h, w) grey or (h, w, 3) BGR, at the file's bit depth. No EXIF turn is made."""
    return decode_pixels(data, name, check_image(data, name, whole=False))


def require_memory(pixel_count: int) -> None:
    """Raises `MemoryError` unless there is room to decode this many pixels.

    Decoders fail alike on a broken file and when memory runs out. This tells which it was.
    """
    np.empty(_DECODER_BYTES + _DECODER_BYTES_PER_PIXEL * pixel_count, np.uint8)


def decode_pixels(data: bytes | bytearray, name: str, header: ImageHeader) -> Array:
    """`decode_image` for a file whose header has been checked."""
    import cv2

    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError(f"no memory to decode {name}") from error
        pixels = None
    if pixels is None:
        require_memory(header.size_wh[0] * header.size_wh[1])
        cause = ": it is damaged, or of a rare type or compression" if header.kind == "tiff" else ""
        raise BadSample("broken_image", f"{name}: the pixels cannot be decoded{cause}")
    return as_float32(pixels) if pixels.dtype == np.float64 else pixels


def as_float32(values: Array) -> Array:
    """What is too large for it becomes infinite, and so counts as missing."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(values, np.float32)


def encode_image(pixels: Array, *, lossless: bool = False) -> bytes:
    """Grey or BGR pixels as a JPEG; as a PNG if `lossless` or of 16 bits; as a TIFF if of any other type."""
    import cv2

    suffix, options = ".png" if pixels.dtype in (np.uint8, np.uint16) else ".tiff", []
    if pixels.dtype == np.uint8 and not lossless:
        suffix, options = ".jpg", [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
    try:
        done, data = cv2.imencode(suffix, pixels, options)
    except cv2.error:
        require_memory(pixels.shape[0] * pixels.shape[1])
        raise
    if not done:
        require_memory(pixels.shape[0] * pixels.shape[1])
        raise BadSample(
            "too_large", f"{pixels.shape[1]} x {pixels.shape[0]} pixels do not fit a {suffix} file"
        )
    return data.tobytes()
