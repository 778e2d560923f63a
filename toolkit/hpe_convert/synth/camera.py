"""From meshes to a picture: light, shadows, and what a lens and a sensor add."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

import dl3dmm
from hpe_convert.synth.parts import Part, Random, unit
from hpe_convert.synth.patterns import TILE_PX, clutter
from hpe_convert.synth.thermal import ROOM_C, to_counts
from hpe_datasets.arrays import Array, Floats

_SHADOW_PX, _SHADOW_SPAN_MM = 112, 620.0
_GAMMA = 0.62  # Light adds up in proportion, and pixels do not.


class Light(NamedTuple):
    """Two lamps and the sky, in the camera's axes."""

    directions: Floats  # (2, 3) towards the lamps; the first casts shadows.
    colours: Floats  # (3, 3) of the lamps and the sky.

    @classmethod
    def random(cls, rng: Random) -> Light:
        directions = unit(rng.normal([(0, -0.6, -0.6), (0, -0.2, -0.2)], [(0.7, 0.4, 0.5), (1, 0.5, 0.8)]))
        strengths = rng.uniform((0.15, 0, 0.1), (1.1, 0.45, 0.65))
        colours = strengths[:, None] * (1 + rng.normal(0, 0.1, (3, 1)) * (-1, 0, 1))
        return cls(directions.astype(np.float32), (colours / strengths.sum() ** 0.6).astype(np.float32))


class Figure(NamedTuple):
    """The parts of one person or thing as one mesh, lit, in pixels.

    `attributes` (V, 7) holds the colour, the place on a tile, the tile's number and 1 for what is of a head.
    """

    vertices: Floats
    triangles: Array
    attributes: Floats
    tiles: list[Floats]
    pixel_mm: float


def _joined(parts: Sequence[Part], values: Sequence[ArrayLike], *shape: int) -> Floats:
    joined, start = np.empty((sum(len(part.vertices) for part in parts), *shape), np.float32), 0
    for part, value in zip(parts, values, strict=True):
        joined[start : (start := start + len(part.vertices))] = value
    return joined


def _unshadowed(points_mm: Floats, normals: Floats, triangles: Array, lamp: Floats) -> Floats:
    """Which vertices the lamp reaches, from 0 to 1. Only those near the origin cast shadows."""
    across = unit(np.cross(lamp, np.array([0.1, 0.2, 1], np.float32)))
    axes = np.stack([across, np.cross(lamp, across), -lamp], axis=1) * (_SHADOW_PX / _SHADOW_SPAN_MM)
    seen = points_mm @ axes + _SHADOW_PX / 2
    depth = dl3dmm.rasterise(seen, triangles, np.empty((len(seen), 0)), (_SHADOW_PX, _SHADOW_PX)).depth
    x, y, z = (seen + 6 * normals @ axes).T
    column, row = ((axis + 1.5).astype(np.int32).clip(0, _SHADOW_PX + 1) for axis in (x, y))
    return np.asarray(((np.pad(depth, 1, constant_values=np.inf)[row, column] - z + 3) / 2.5).clip(0, 1))


def figure(parts: Sequence[Part], origin_px: Floats, pixel_mm: float, light: Light | None) -> Figure:
    """Light parts that lie about the origin, and put it at a pixel and depth. With no light they show their heat."""
    if light:
        parts = [part for part in parts if np.isfinite(np.ravel(part.colour)[0])]
    starts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])], dtype=np.int32)
    triangles = np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=True)])
    points, normals = (np.concatenate(x) for x in zip(*((p.vertices, p.normals) for p in parts), strict=True))
    attributes, tiles = np.zeros((len(points), 7), np.float32), []
    attributes[:, 6] = _joined(parts, [part.of_head for part in parts])
    if light:
        facing = (normals @ light.directions.T + 0.15).clip(0)
        reached = _unshadowed(points, normals, triangles, light.directions[0])
        sky = 0.8 - 0.25 * normals[:, 1] - 0.15 * normals[:, 2]
        lit = np.column_stack([facing[:, 0] * reached, facing[:, 1], sky]) @ light.colours
        glint = (normals @ unit(light.directions[0] - np.array([0, 0, 1], np.float32))).clip(0.01, 1) ** 18
        glint *= 255 * reached * light.colours[0, 1] * _joined(parts, [part.gloss for part in parts])
        attributes[:, :3] = _joined(parts, [part.colour for part in parts], 3) * lit**_GAMMA
        for part, start in zip(parts, starts, strict=True):
            if part.pattern is not None:
                own = slice(start, start + len(part.vertices))
                tiles.append(part.pattern)
                attributes[own, 3:5], attributes[own, 5] = part.uv, len(tiles)
                glint[own] /= max(part.pattern[::16, ::16].mean(), 1)
        attributes[:, :3] += glint[:, None]
    else:  # Skin emits less at a grazing angle.
        warmth = _joined(parts, [part.celsius for part in parts]) - ROOM_C
        attributes[:, :3] = (ROOM_C + warmth * (1 - 0.3 * (1 - np.abs(normals[:, 2])) ** 2))[:, None]
    return Figure(
        points / np.float32(pixel_mm) + origin_px.astype(np.float32), triangles, attributes, tiles, pixel_mm
    )


def expose(figures: Sequence[Figure], canvas: Array, shaded: bool) -> Array:
    """Draw figures on a canvas (H, W, 3), the last in front. Gives the number of the head at each pixel, or -1."""
    heads = np.full(canvas.shape[:2], -1, np.int16)
    for number, each in enumerate(figures):
        x, y = each.vertices[:, 0], each.vertices[:, 1]
        left, top = max(int(x.min()), 0), max(int(y.min()), 0)
        window = slice(top, max(int(y.max()) + 1, 0)), slice(left, max(int(x.max()) + 1, 0))
        height, width = heads[window].shape
        if not height * width:
            continue
        corner = np.array([left, top, 0], np.float32)
        drawn, depth = dl3dmm.rasterise(
            each.vertices - corner, each.triangles, each.attributes, (width, height)
        )
        covered = np.isfinite(depth)
        colour: Array = cv2.merge([drawn[..., n] for n in range(3)])
        if each.tiles:
            atlas = np.ones((len(each.tiles) + 1, TILE_PX, TILE_PX, 3), np.float32)
            for place, tile in zip(atlas[1:], each.tiles, strict=True):
                place[...] = tile
            v = drawn[..., 4] - (TILE_PX - 1) * np.floor(drawn[..., 4] / (TILE_PX - 1))
            v += drawn[..., 5].round() * TILE_PX
            u = np.ascontiguousarray(drawn[..., 3])
            colour *= cv2.remap(
                atlas.reshape(-1, TILE_PX, 3), u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
            )
        if shaded:  # What lies deeper than its surroundings gets less light.
            reach = (2 * int(14 / each.pixel_mm) + 3,) * 2
            known = np.where(covered, depth, 0)
            around = cv2.blur(known, reach) / (cv2.blur(covered.astype(np.float32), reach) + 1e-6)
            shade = 1 - ((known - around) * (each.pixel_mm / 45)).clip(0, 0.35)
            colour *= cv2.cvtColor(shade, cv2.COLOR_GRAY2BGR)
        canvas[window] = cv2.copyTo(colour, covered.view(np.uint8), canvas[window].copy())
        np.copyto(heads[window], np.where(drawn[..., 6] > 0.5, number, -1), "unsafe", covered)
    return heads


def background(size_wh: tuple[int, int], thermal: bool, rng: Random) -> Floats:
    canvas = clutter(size_wh, rng).astype(np.float32)
    return ROOM_C + (canvas - 128) * np.float32(rng.uniform(0.003, 0.04)) if thermal else canvas


def photograph(canvas: Array, rng: Random) -> bytes:
    """A JPEG, as some camera would make it: with its own tones, colours, blur and noise."""
    saturation = 0 if rng.random() < 0.07 else rng.uniform(0.6, 1.25)
    mix = (saturation * np.eye(3) + (1 - saturation) / 3) * rng.normal(1, 0.05 * saturation, (3, 1))
    exposure = (220 / np.maximum(np.percentile(canvas[::4, ::4], 97), 40)) ** 0.6
    canvas = cv2.transform(canvas, mix * exposure * rng.uniform(0.75, 1.25))
    canvas = cv2.GaussianBlur(canvas, (0, 0), 0.3 + 1.6 * rng.random() ** 4)
    canvas = canvas + cv2.merge(
        [7 * rng.random() ** 2 * rng.standard_normal(canvas.shape[:2], np.float32)] * 3
    )
    veil = 30 * rng.random() ** 3
    tones = veil + (255 - veil) * np.linspace(0, 1, 256) ** rng.uniform(0.7, 1.25)
    pixels = cv2.LUT(cv2.convertScaleAbs(canvas.clip(0)), tones.round().astype(np.uint8))
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))])[1].tobytes()


def thermogram(canvas: Array, rng: Random) -> Array:
    """16-bit counts of a canvas of degrees."""
    celsius = cv2.GaussianBlur(canvas[..., 0], (0, 0), rng.uniform(0.5, 1.2))
    return to_counts(celsius + rng.uniform(0.02, 0.12) * rng.standard_normal(celsius.shape, np.float32))
