"""The temperatures in a FLIR R-JPEG, from its sensor counts and the camera's constants.

The layout is the one that ExifTool documents. Older cameras write big-endian records, which flyr does not read.
"""

import struct
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import JPEG, PNG, decode_image
from hpe_datasets.io.orientation import FLIR, jpeg_segments

ZERO_CELSIUS_K = 273.15
_SEGMENT_HEADER_BYTES, _ENTRY_BYTES, _COUNTS_AT = 12, 32, 32
_COUNTS_RECORD, _CAMERA_RECORD = 1, 32
_CAMERA_LAYOUT = "32x 6f 4x f 24x 3f 12x 5f 644x i f"
# The logarithm of the water that saturated air holds, as a polynomial in degrees Celsius.
_LOG_WATER = (6.8455e-7, -2.7816e-4, 6.939e-2, 1.5587)


class _Camera(NamedTuple):
    emissivity: float
    distance_m: float
    reflected_k: float
    air_k: float
    window_k: float
    window_transmission: float
    humidity: float
    planck_r1: float
    planck_b: float
    planck_f: float
    alpha1: float
    alpha2: float
    beta1: float
    beta2: float
    air_mix: float
    planck_o: int
    planck_r2: float

    def counts_of(self, kelvin: float) -> float:
        glow = self.planck_r2 * (np.exp(self.planck_b / kelvin) - self.planck_f)
        return float(self.planck_r1 / glow - self.planck_o)

    def celsius(self, counts: Array) -> Floats:
        """Light passes half of the air, a window and the other half, and each adds its own glow."""
        humidity = self.humidity / 100 if self.humidity > 2 else self.humidity
        water = np.sqrt(humidity * np.exp(np.polyval(_LOG_WATER, self.air_k - ZERO_CELSIUS_K)))
        losses = np.array([self.alpha1 + self.beta1 * water, self.alpha2 + self.beta2 * water])
        air = np.exp(-np.sqrt(self.distance_m / 2) * losses) @ (self.air_mix, 1 - self.air_mix)
        signal = counts.astype(float)
        for share, kelvin in (
            (air, self.air_k),
            (self.window_transmission, self.window_k),
            (air, self.air_k),
            (self.emissivity, self.reflected_k),
        ):
            signal = (signal - (1 - share) * self.counts_of(kelvin)) / share
        ratio = self.planck_r1 / (self.planck_r2 * (signal + self.planck_o))
        return np.asarray(self.planck_b / np.log(ratio + self.planck_f) - ZERO_CELSIUS_K)


def is_r_jpeg(data: bytes) -> bool:
    return data.startswith(JPEG) and any(jpeg_segments(data, FLIR))


def read_flir(data: bytes, name: str, emissivity: float | None = None) -> Floats:
    """Degrees Celsius (h, w), at the file's own emissivity unless one is given. Raises `BadSample`."""
    try:
        records = _records(b"".join(data[at][_SEGMENT_HEADER_BYTES:] for at in jpeg_segments(data, FLIR)))
        if missing := {_COUNTS_RECORD, _CAMERA_RECORD} - records.keys():
            raise ValueError(f"it has no {'sensor counts' if _COUNTS_RECORD in missing else 'calibration'}")
        record = records[_CAMERA_RECORD]
        camera = _Camera(*struct.unpack_from(_byte_order(record) + _CAMERA_LAYOUT, record))
        counts = _counts(records[_COUNTS_RECORD])
        with np.errstate(all="ignore"):
            celsius = camera._replace(emissivity=emissivity or camera.emissivity).celsius(counts)
        if not np.isfinite(celsius).any():
            raise ValueError("its calibration gives no temperatures")
    except (struct.error, ZeroDivisionError) as error:
        raise BadSample("broken_image", f"{name}: its FLIR data is cut short or damaged") from error
    except ValueError as error:
        raise BadSample("broken_image", f"{name}: its FLIR data cannot be read: {error}") from error
    return celsius


def _records(block: bytes) -> dict[int, memoryview]:
    order = ">" if block[20:22] == b"\0\0" else "<"  # Of a version number near 100.
    start, count = struct.unpack_from(order + "II", block, 24)
    entries = struct.iter_unpack(order + "H10xII12x", block[start : start + count * _ENTRY_BYTES])
    return {kind: memoryview(block)[at : at + size] for kind, at, size in entries}


def _byte_order(record: memoryview) -> str:
    """Each record starts with the number 2."""
    return ">" if bytes(record[:2]) == b"\0\2" else "<"


def _counts(record: memoryview) -> Array:
    order, pixels = _byte_order(record), bytes(record[_COUNTS_AT:])
    width, height = struct.unpack_from(order + "2xHH", record)
    if not pixels.startswith(PNG):
        if not 0 < 2 * width * height <= len(pixels):
            raise ValueError(f"too few bytes for {width} x {height} sensor counts")
        return np.frombuffer(pixels, order + "u2", width * height).reshape(height, width)
    counts = decode_image(pixels, "the sensor counts")
    if counts.shape != (height, width) or counts.dtype != np.uint16:
        raise ValueError(f"the sensor counts are not {width} x {height} numbers of 16 bits")
    # Most cameras write this PNG in the wrong byte order, and no field says which do. That order is noise.
    return min(counts, counts.byteswap(), key=lambda each: np.abs(np.diff(each.astype(np.int32))).sum())
