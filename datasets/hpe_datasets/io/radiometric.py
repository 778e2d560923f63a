"""Thermal frames as one channel in which more is warmer, and the units that turn it into degrees."""

import io
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.files import split_suffix
from hpe_datasets.io.flir import ZERO_CELSIUS_K, is_r_jpeg, read_flir
from hpe_datasets.io.images import IMAGE_SUFFIXES, JPEG, check_image
from hpe_datasets.io.matrices import MATRIX_SUFFIXES
from hpe_datasets.io.orientation import decode_upright, grid_orientation, turn
from hpe_datasets.io.stacks import NPY, as_picture, matrix_stack, npy_stack, tiff_stack

THERMAL_SUFFIXES = IMAGE_SUFFIXES | {".npy"}
_KELVIN = -ZERO_CELSIUS_K
# Distances between 8-bit colours. JPEG moves a palette's colours by less; two hues lie further apart.
_SAME_COLOUR = 45
_OTHER_HUE = 90


@dataclass(frozen=True)
class Unit:
    """Degrees Celsius are `value * scale + offset`."""

    scale: float
    offset: float

    def celsius(self, value: float) -> float:
        return value * self.scale + self.offset


UNITS = {
    "celsius": Unit(1, 0),
    "decicelsius": Unit(0.1, 0),
    "centicelsius": Unit(0.01, 0),
    "fahrenheit": Unit(5 / 9, -32 * 5 / 9),
    "kelvin": Unit(1, _KELVIN),
    "decikelvin": Unit(0.1, _KELVIN),
    "centikelvin": Unit(0.01, _KELVIN),
    "millikelvin": Unit(0.001, _KELVIN),
    "kelvin/25": Unit(0.04, _KELVIN),
    "kelvin/64": Unit(1 / 64, _KELVIN),
}


class ThermalImage(NamedTuple):
    """`values` is (h, w). `unit` is a key of `UNITS` if the file itself says what they are."""

    values: Array
    unit: str | None = None


def rescale_points(points_xy: Array, scale_xy: ArrayLike) -> Floats:
    """Zero-based points (..., 2) on a grid that shows the same view with `scale_xy` times as many pixels."""
    scale = np.asarray(scale_xy, float)
    return np.asarray(points_xy * scale + (scale - 1) / 2)


def get_unit(name: str) -> Unit:
    if name.lower() not in UNITS:
        raise InputError(f"unknown unit {name!r}; choose from {', '.join(UNITS)}")
    return UNITS[name.lower()]


def decode_thermal(data: bytes, name: str = "image", emissivity: float | None = None) -> ThermalImage:
    """An image file of any bit depth, a `.npy` array or a FLIR R-JPEG, upright. Raises `BadSample`.

    An R-JPEG gives its temperature grid, which is often smaller than its picture, at its own
    `emissivity` or the given one.
    """
    if data.startswith(NPY):
        if (stack := npy_stack(io.BytesIO(data), len(data), name)).length > 1:
            raise BadSample("not_a_frame", f"{name}: a stack of {stack.length} frames; save one frame a file")
        return ThermalImage(one_channel(stack.read(0), name))
    kind = check_image(data, name, whole=data.startswith(JPEG)).kind
    if is_r_jpeg(data):
        celsius = turn(read_flir(data, name, emissivity), grid_orientation(data))
        return ThermalImage(one_channel(celsius, name), "celsius")
    if kind == "tiff" and tiff_stack(io.BytesIO(data), name).length > 1:
        raise BadSample("several_frames", f"{name}: a TIFF with several pages; save one frame a file")
    return ThermalImage(one_channel(decode_upright(data, name), name))


def decode_thermal_file(data: bytes, path: str) -> ThermalImage:
    """As `decode_thermal`, and a matrix of text too, which only its path tells."""
    if split_suffix(path)[1] not in MATRIX_SUFFIXES:
        return decode_thermal(data, path)
    if (stack := matrix_stack(data, path)).length > 1:
        raise BadSample("several_frames", f"{path}: holds {stack.length} frames; save one frame a file")
    return ThermalImage(stack.read(0))


def one_channel(pixels: Array, name: str = "frame") -> Array:
    """A grey or BGR frame as (h, w) of uint8, uint16 or float32. A palette's colours become its levels."""
    pixels = as_picture(np.asarray(pixels), name)
    if pixels.ndim == 3:
        sample = pixels[:: max(1, len(pixels) // 48), :: max(1, pixels.shape[1] // 48)].astype(np.float32)
        if pixels.dtype == np.uint8:
            return _palette_levels(pixels, sample.reshape(-1, 3), name)
        if (np.ptp(sample, axis=-1) > 0).any():
            raise BadSample("not_thermal", f"{name}: colour channels of {pixels.dtype}; expected one channel")
        pixels = pixels[..., 0]
    return np.ascontiguousarray(pixels)


def fill_padding(values: Array) -> Array:
    """A frame with the zeros that pad a crop raised to its lowest value. At 0 K they would swamp all contrast.

    Zeros are left alone where they are most of the frame or near its other values, as a clipped background is.
    """
    if values.dtype == np.uint8 or values[[0, 0, -1, -1], [0, -1, 0, -1]].all():
        return values
    sample = values[:: 1 + len(values) // 64, :: 1 + values.shape[1] // 64]
    rest = np.sort(sample[(sample != 0) & np.isfinite(sample)])
    if rest.size < 0.4 * sample.size:
        return values
    # Resizing blends the padding's edge, so whatever lies far below the scene goes with it.
    limit = 2 * float(rest[len(rest) // 10]) - float(rest[-1])
    if limit <= 0:
        return values
    scene = rest[rest >= limit]
    return np.where(values < limit, scene[len(scene) // 100], values)


def to_grey8(values: Array) -> Array:
    """A frame for the eye: 8 bits as they are, anything else stretched over its 1st to 99.9th percentile."""
    if values.dtype == np.uint8:
        return values
    values = fill_padding(values)
    known = values[np.isfinite(values)]
    black, white = np.percentile(known[:: 1 + known.size // 100_000], [1, 99.9]) if known.size else (0, 1)
    return np.asarray((255 * np.nan_to_num(stretch(values, float(black), float(white)))).round(), np.uint8)


def stretch(values: Array, black: float, white: float) -> Array:
    """Values as float32, from 0 at `black` to 1 at `white` and clipped there."""
    tones = values.astype(np.float32)
    tones -= black
    tones /= max(white - black, 1e-6)
    return tones.clip(0, 1, out=tones)


def _palette_levels(bgr: Array, sample: Array, name: str) -> Array:
    import cv2

    if np.ptp(sample, axis=1).max() < _SAME_COLOUR / 2:
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    # Each colour counts once, or the background would outvote the face.
    cells, first = np.unique((sample // 8) @ (1024, 32, 1), return_index=True)
    colours = sample[first]
    by_luminance = colours[np.argsort(colours @ (0.114, 0.587, 0.299))]
    # Iron and its kin brighten steadily, so colours of like luminance are alike.
    if len(cells) < 8 or np.mean(np.linalg.norm(np.diff(by_luminance, axis=0), axis=1) > _OTHER_HUE) < 0.1:
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    tables = [_palette_table(code) for code in (cv2.COLORMAP_JET, cv2.COLORMAP_TURBO)]
    misses = [distance[tuple((colours // 8).astype(int).T)] for _, distance in tables]
    best = int(np.argmin(np.mean(misses, axis=1)))
    if np.mean(misses[best] > _SAME_COLOUR) <= 0.25:
        return np.asarray(tables[best][0][bgr[..., 0] >> 3, bgr[..., 1] >> 3, bgr[..., 2] >> 3])
    # Text and edges drawn over iron blur its order. Unlike a rainbow, it still has no green.
    blue, green, red = colours.T
    if np.mean((green > red + _SAME_COLOUR) & (green > blue - _SAME_COLOUR)) < 0.02:
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    raise BadSample(
        "not_thermal",
        f"{name}: its colours have no known order from cold to warm. "
        "Export the frame as radiometric data, or in a grey, iron, jet or turbo palette",
    )


@cache
def _palette_table(colormap: int) -> tuple[Array, Array]:
    """For each colour of 5 bits a channel, the nearest level of a palette and the distance to it."""
    import cv2
    from scipy.spatial import KDTree

    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8), colormap).reshape(256, 3)
    distance, level = KDTree(palette).query(np.moveaxis(np.mgrid[4:256:8, 4:256:8, 4:256:8], 0, -1))
    return np.asarray(level, np.uint8), np.asarray(distance)
