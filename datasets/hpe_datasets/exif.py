"""EXIF orientation. Some decoders apply it and some do not, so no stored image may carry one."""

import io
import warnings

from hpe_datasets.io.images import check_image, decode_image, encode_image

_ORIENTATION_TAG = 0x0112
_JPEG, _PNG = b"\xff\xd8", b"\x89PNG"
_TIFF = (b"II*\0", b"MM\0*")
_JPEG_EXIF_SEGMENT, _JPEG_SCAN = 0xE1, 0xDA


def _jpeg_exif(data: bytes) -> slice | None:
    """Where the first EXIF segment is, with its marker."""
    at = 2
    while at + 4 < len(data) and data[at + 1] != _JPEG_SCAN:
        end = at + (1 if data[at + 1] == 0xFF else 2 + (data[at + 2] << 8) + data[at + 3])
        if data[at + 1] == _JPEG_EXIF_SEGMENT and data.startswith(b"Exif\0\0", at + 4):
            return slice(at, end)
        at = end
    return None


def _exif_block(data: bytes) -> bytes:
    if data.startswith(_JPEG):
        return data[segment][4:] if (segment := _jpeg_exif(data)) else b""
    if data.startswith(_PNG):
        at = 8
        while at < len(data):
            end = at + 8 + int.from_bytes(data[at : at + 4])
            if data.startswith(b"eXIf", at + 4):
                return data[at + 8 : end]
            at = end + 4
    return data if data.startswith(_TIFF) else b""


def orientation_of(data: bytes) -> int:
    """The EXIF orientation, 1 to 8, of an image or of the start of one. 1 is upright, or no tag."""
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
    except Exception:  # Pillow has no one error for a broken block, and viewers pass over those too.
        return 1
    return int(orientation) if orientation in range(2, 9) else 1


def upright_size(data: bytes, stored_wh: tuple[int, int]) -> tuple[int, int]:
    """The size at which viewers show an image. A TIFF's header is read that way already."""
    return stored_wh[::-1] if orientation_of(data) > 4 and not data.startswith(_TIFF) else stored_wh


def turn_upright(data: bytes, name: str = "image") -> bytes:
    """The picture that viewers show, with no tag. An image that needs no turn keeps its bytes."""
    if (orientation := orientation_of(data)) == 1:
        return data
    pixels = decode_image(data, name)
    if not data.startswith(_TIFF):  # OpenCV turns those whatever it is told.
        pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
        pixels = pixels[
            :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
        ]
    return encode_image(pixels, lossless=not data.startswith(_JPEG))


def drop_orientation(data: bytes, name: str = "image") -> bytes:
    """The pixels that `decode_image` gives, without loss and with no tag."""
    if orientation_of(data) == 1:
        return data
    if check_image(data, name, whole=False).kind != "jpeg":
        return encode_image(decode_image(data, name), lossless=True)
    while segment := _jpeg_exif(data):
        data = data[: segment.start] + data[segment.stop :]
    return data
