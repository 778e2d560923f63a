"""Files that may hold many frames beside videos: `.npy` arrays, TIFFs and matrices of text."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, raise_if_passing
from hpe_datasets.io.images import MAX_PIXELS, ImageHeader, as_float32, decode_pixels, require_memory
from hpe_datasets.io.matrices import read_matrices
from hpe_datasets.io.tiff import Page, show_only, tiff_pages

NPY = b"\x93NUMPY"
_CHANNEL_COUNTS = (1, 3, 4)
_NATIVE_TYPES = tuple(map(np.dtype, ("uint8", "uint16", "float32")))
_MAX_DOUBLES_BYTES = 2**31 - 1  # OpenCV decodes from no larger a buffer.


class Stack(NamedTuple):
    """`read` gives a frame by its number, while the file is open. It raises `BadSample`.

    A file that `is_image` can be stored as it is, if it has one frame.
    """

    length: int
    read: Callable[[int], Array]
    is_image: bool = False


def as_picture(pixels: Array, name: str) -> Array:
    """An array as (h, w) or (h, w, 3), of uint8, uint16 or float32. Raises `BadSample` if it is no picture."""
    is_picture = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in _CHANNEL_COUNTS)
    if not is_picture or pixels.dtype.kind not in "uif" or min(pixels.shape[:2]) < 2:
        raise BadSample(
            "not_a_frame", f"{name}: expected numbers of shape (h, w), got {pixels.dtype} {pixels.shape}"
        )
    if pixels.ndim == 3:
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
    dtype = pixels.dtype.newbyteorder("=")
    return np.ascontiguousarray(pixels, dtype) if dtype in _NATIVE_TYPES else as_float32(pixels)


def read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is in Fortran's order, and its type. Raises `ValueError`."""
    try:
        if np.lib.format.read_magic(stream) == (1, 0):
            return np.lib.format.read_array_header_1_0(stream)
        return np.lib.format.read_array_header_2_0(stream)
    except (EOFError, SyntaxError, TokenError, TypeError) as error:
        raise ValueError(f"a broken header: {error}") from error


def npy_stack(stream: IO[bytes], size_bytes: int, name: str) -> Stack:
    """The frames of an array (n, h, w) or (n, h, w, channels). Any other array is one frame."""
    try:
        shape, is_fortran, dtype = read_npy_header(stream)
        start = stream.tell()
        # Checked here, so that a false header never passes for a lack of memory.
        if (
            dtype.hasobject
            or dtype.subdtype
            or min(shape, default=1) < 1
            or not 0 < math.prod(shape) * dtype.itemsize <= size_bytes - start
        ):
            raise ValueError(f"{size_bytes:,} bytes for {dtype} {shape}")
    except ValueError as error:
        raise BadSample("broken_image", f"{name}: not a whole array of numbers ({error})") from error
    shape = tuple(side for side in shape if side != 1)
    if len(shape) < 3 or (len(shape) == 3 and shape[2] in _CHANNEL_COUNTS):
        shape = (1, *shape)
    if math.prod(shape[1:3]) > MAX_PIXELS:
        raise BadSample("too_large", f"{name}: frames of {shape[1:]}; the limit is {MAX_PIXELS:,} pixels")

    def values(offset_bytes: int, count: int) -> Array:
        stream.seek(start + offset_bytes)
        return np.frombuffer(bytearray(stream.read(count * dtype.itemsize)), dtype)

    if is_fortran:  # Its frames do not lie one after another.
        whole = values(0, math.prod(shape)).reshape(shape, order="F")
        return Stack(len(whole), lambda number: as_picture(whole[number], name))
    count = math.prod(shape[1:])
    return Stack(
        shape[0],
        lambda number: as_picture(values(number * count * dtype.itemsize, count).reshape(shape[1:]), name),
    )


def tiff_stack(stream: IO[bytes], name: str) -> Stack:
    """The pages of a TIFF, upright, without its thumbnails."""
    from PIL import Image

    try:
        pages = list(tiff_pages(stream))
    except ValueError as error:
        raise BadSample("broken_image", f"{name}: {error}") from error
    numbers = [number for number, page in enumerate(pages) if not page.is_thumbnail]
    if any(page.bits == 64 for page in pages):
        return _stack_of_doubles(stream, [pages[number] for number in numbers], name)
    with _pillow_faults(name):
        image = Image.open(stream, formats=["TIFF"])

    def read(number: int) -> Array:
        with _pillow_faults(f"{name}#{number}"):
            image.seek(numbers[number])
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"over the limit of {MAX_PIXELS:,} pixels")
            require_memory(image.width * image.height)
            is_grey = image.mode[0] in "IF" or image.mode == "L"
            pixels = np.array(image) if is_grey else np.array(image.convert("RGB"))[..., ::-1]
        return as_picture(pixels, name)

    return Stack(len(numbers), read, is_image=True)


def _stack_of_doubles(stream: IO[bytes], pages: list[Page], name: str) -> Stack:
    """Pillow reads no 64-bit pixels. OpenCV does, but only from a whole file in memory."""
    if (size_bytes := stream.seek(0, io.SEEK_END)) > _MAX_DOUBLES_BYTES:
        raise BadSample("too_large", f"{name}: {size_bytes:,} bytes of 64-bit pixels. Save them with 32 bits")
    whole = bytearray()

    def read(number: int) -> Array:
        page, shown = pages[number], f"{name}#{number}"
        if math.prod(page.size_wh) > MAX_PIXELS:
            raise BadSample("too_large", f"{shown}: over the limit of {MAX_PIXELS:,} pixels")
        if not whole:
            stream.seek(0)
            whole.extend(stream.read())
        show_only(whole, page)
        return as_picture(decode_pixels(whole, shown, ImageHeader("tiff", page.size_wh)), shown)

    return Stack(len(pages), read, is_image=True)


def matrix_stack(data: bytes, name: str) -> Stack:
    matrices = read_matrices(data, name)
    return Stack(len(matrices), lambda number: as_picture(matrices[number], name))


@contextmanager
def _pillow_faults(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # Pillow has no one error for a broken page.
        raise_if_passing(error)
        raise BadSample(
            "broken_image", f"{name}: a TIFF that is damaged, or of a rare type or compression"
        ) from error
