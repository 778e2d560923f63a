"""The directories of a TIFF, which list its pages whatever type their pixels have."""

import struct
import warnings
from collections.abc import Iterator
from typing import IO, NamedTuple

from hpe_datasets.errors import raise_if_passing

_SUBFILE_TYPE, _WIDTH, _HEIGHT, _BITS, _ORIENTATION = 254, 256, 257, 258, 274
_IS_THUMBNAIL = 1
_BIG_TIFF = 43


class Page(NamedTuple):
    """`size_wh` is upright. The directory lies from `start` to `end`, and ends in the place of the next."""

    size_wh: tuple[int, int]
    bits: int
    is_thumbnail: bool
    start: int
    end: int


def tiff_pages(stream: IO[bytes]) -> Iterator[Page]:
    """Raises `ValueError` at a damaged directory."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    stream.seek(0)
    header, seen = stream.read(16), set()
    try:
        with warnings.catch_warnings(action="ignore"):
            tags = ImageFileDirectory_v2(header if _BIG_TIFF in header[2:4] else header[:8])
        while (start := tags.next) and start not in seen:
            seen.add(start)
            stream.seek(start)
            with warnings.catch_warnings(action="ignore"):
                tags.load(stream)
                size_wh = int(tags[_WIDTH]), int(tags[_HEIGHT])
                page = Page(
                    size_wh[::-1] if tags.get(_ORIENTATION) in (5, 6, 7, 8) else size_wh,
                    int(tags.get(_BITS, (1,))[0]),
                    bool(tags.get(_SUBFILE_TYPE, 0) & _IS_THUMBNAIL),
                    start,
                    stream.tell(),
                )
            yield page
    except Exception as error:  # Pillow has no one error for a broken directory.
        raise_if_passing(error)
        raise ValueError("a TIFF whose list of pages is damaged or cut short") from error
    if not seen:
        raise ValueError("a TIFF without pages")


def show_only(tiff: bytearray, page: Page) -> None:
    """Rewrite a TIFF's links so that this is its only page."""
    order, kind = "<" if tiff.startswith(b"II") else ">", "Q" if _BIG_TIFF in tiff[2:4] else "I"
    link = struct.Struct(order + kind)
    link.pack_into(tiff, link.size, page.start)
    link.pack_into(tiff, page.end - link.size, 0)
