"""Thermal frames as cameras and their programs save them."""

import struct

import cv2
import numpy as np

_R1, _R2, _B, _OFFSET = 17000.0, 0.05, 1440.0, -4000
_ROOM_K = 293.15


def _counts(kelvin):
    return _R1 / (_R2 * (np.exp(_B / kelvin) - 1)) - _OFFSET


def r_jpeg(celsius, zoom=1.0, order="<", png=False, emissivity=1.0, true_emissivity=None):
    """A FLIR R-JPEG of a scene at no distance, whose picture is `zoom` times its grid."""
    height, width = celsius.shape
    share = true_emissivity or emissivity
    counts = share * _counts(celsius.astype(float) + 273.15) + (1 - share) * _counts(_ROOM_K)
    counts = counts.round().astype(np.uint16)
    pixels = cv2.imencode(".png", counts.byteswap())[1] if png else counts.astype(order + "u2")
    raw = struct.pack(order + "3H26x", 2, width, height) + pixels.tobytes()
    camera = bytearray(1024)
    struct.pack_into(order + "H30x6f4xf", camera, 0, 2, emissivity, 0, *[_ROOM_K] * 3, 1, 0.5)
    struct.pack_into(order + "3f12x5f", camera, 88, _R1, _B, 1, 0.0066, 0.0126, -0.0023, -0.0067, 1.9)
    struct.pack_into(order + "if", camera, 776, _OFFSET, _R2)
    block = struct.pack(">4s16x3I32x", b"FFF", 100, 64, 2)
    block += struct.pack(">H10x2I12xH10x2I12x", 32, 128, 1024, 1, 128 + 1024, len(raw)) + camera + raw
    chunks = [block[at : at + 60_000] for at in range(0, len(block), 60_000)]
    segments = b"".join(
        struct.pack(">2sH6s2B", b"\xff\xe1", len(chunk) + 10, b"FLIR\0\1", number, len(chunks) - 1) + chunk
        for number, chunk in enumerate(chunks)
    )
    grey = cv2.normalize(celsius, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    picture = cv2.imencode(".jpg", cv2.resize(grey, None, fx=zoom, fy=zoom))[1].tobytes()
    return picture[:2] + segments + picture[2:]


def matrix_text(values, separator=",", decimal_mark="."):
    rows = (separator.join(f"{value:.2f}".replace(".", decimal_mark) for value in row) for row in values)
    return "\n".join(rows) + "\n"
