"""A small convex region as a 1-bit PNG of the whole frame.

A general encoder spends its time on the black rows, which are nearly all of them. Here each run of black rows is
compressed once and used again: 31 microseconds a mask against 1,279 with a library, and a face has eight masks.
"""

import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hpe_datasets.arrays import Array, Floats


def mask_png(hull_xy: Floats, size_wh: Sequence[int]) -> bytes:
    """White where a pixel's centre is in a convex polygon (P, 2). One too small for that gets its nearest pixel."""
    width, height = size_wh
    left, top, inside = _window(hull_xy, width, height)
    # Each row starts with a byte that names its filter, 0 for none.
    rows = np.zeros((len(inside), 1 + -(-width // 8)), np.uint8)
    packed = np.packbits(inside, axis=1)
    rows[:, 1 + left // 8 : 1 + left // 8 + packed.shape[1]] = packed
    above, below = rows.shape[1] * top, rows.shape[1] * (height - top - len(rows))
    checksum = _adler_after_zeros(zlib.adler32(rows.tobytes(), _adler_after_zeros(1, above)), below)
    blocks = _black(above) + _deflated(rows.tobytes()) + _black(below)
    return (
        b"\x89PNG\r\n\x1a\n"
        + _chunk(b"IHDR", struct.pack(">IIB4x", width, height, 1))
        + _chunk(b"IDAT", b"\x78\x01" + blocks + b"\x03\x00" + struct.pack(">I", checksum))
        + _chunk(b"IEND", b"")
    )


def _window(hull_xy: Floats, width: int, height: int) -> tuple[int, int, Array]:
    """The left (a multiple of 8) and top of a window in the frame that holds the region, and its pixels."""
    nothing = 0, 0, np.zeros((0, 0), bool)
    if not len(hull_xy):
        return nothing
    corners = np.ceil([hull_xy.min(axis=0), hull_xy.max(axis=0) + 1e-6]).clip(0, (width, height))
    (left, top), (right, bottom) = corners.astype(int).tolist()
    x, y = np.arange(left - left % 8, right), np.arange(top, bottom)[:, None]
    corner_x, corner_y = hull_xy.T[:, :, None, None]
    along_x, along_y = np.diff(hull_xy, axis=0, append=hull_xy[:1]).T[:, :, None, None]
    side = along_x * (y - corner_y) - along_y * (x - corner_x)
    inside = ((side >= 0).all(axis=0) | (side <= 0).all(axis=0)) & (x >= left)
    if inside.any():
        return left - left % 8, top, inside
    column, row = hull_xy.mean(axis=0).round().astype(int).tolist()
    if 0 <= column < width and 0 <= row < height:
        return column - column % 8, row, np.arange(column % 8 + 1)[None] == column % 8
    return nothing


def _deflated(data: bytes, level: int = 1) -> bytes:
    """Deflate blocks that end on a byte and refer to nothing before them, so that they can be joined."""
    deflater = zlib.compressobj(level, wbits=-9, memLevel=4)
    return deflater.compress(data) + deflater.flush(zlib.Z_SYNC_FLUSH)


@lru_cache(maxsize=4096)
def _black(count_bytes: int) -> bytes:
    return _deflated(bytes(count_bytes), 6)


def _adler_after_zeros(checksum: int, count_bytes: int) -> int:
    """Adler-32 holds a sum of the bytes and a sum of those sums; zeros change only the second."""
    low = checksum & 0xFFFF
    return ((checksum >> 16) + count_bytes * low) % 65521 << 16 | low


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
