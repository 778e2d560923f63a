"""The painted meshes that people and things are made of, and ways to make them."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hpe_datasets.arrays import Array, Floats

type Random = np.random.Generator


@dataclass(frozen=True)
class Part:
    """A mesh in millimetres. `colour` (BGR, 0 to 255) and `celsius` are for each vertex, or one for all.

    `pattern` is a tile (T, T, 3) that multiplies the colour, and `uv` says where each vertex is on it, in pixels.
    """

    vertices: Floats
    normals: Floats
    triangles: Array
    colour: ArrayLike
    celsius: ArrayLike
    gloss: float = 0.0
    pattern: Floats | None = None
    uv: Floats | None = None
    of_head: ArrayLike = False  # What belongs to a head does not hide it.

    def moved(self, rotation: Floats, shift: ArrayLike, scale: float = 1.0) -> Part:
        turn = rotation.T.astype(np.float32)
        vertices = self.vertices.astype(np.float32) @ (turn * np.float32(scale))
        normals = self.normals.astype(np.float32) @ turn
        return replace(self, vertices=vertices + np.asarray(shift, np.float32), normals=normals)


class Sight(NamedTuple):
    """How the camera sees a head: along which direction of the head's frame, and how much a pixel spans."""

    direction: Floats
    pixel_mm: float


def length(vectors: Floats) -> Floats:
    """(..., 1)"""
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None])


def unit(vectors: Floats) -> Floats:
    return vectors / (length(vectors) + 1e-9)


def ramp(values: Floats, zero: ArrayLike, one: ArrayLike) -> Floats:
    """0 at one value and beyond it, 1 at the other and beyond it."""
    return np.asarray((np.subtract(values, zero) / np.subtract(one, zero)).clip(0, 1))


def any_colour(rng: Random) -> Floats:
    """As of clothes and things: mostly dull or dark, and sometimes vivid."""
    grey = rng.choice([rng.uniform(12, 60), rng.uniform(40, 200), rng.uniform(190, 245)], p=(0.3, 0.52, 0.18))
    vivid = rng.uniform(0, 1, 3) ** 1.5 * rng.uniform(80, 255)
    return np.asarray(grey + rng.random() ** 1.5 * (vivid - grey))


@cache
def _grid_triangles(rows: int, columns: int) -> Array:
    corner = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1, 1)
    return np.asarray(corner + np.array([(0, 1, columns), (1, columns + 1, columns)]), np.int32).reshape(
        -1, 3
    )


def sheet(grid_mm: Floats, colour: ArrayLike, celsius: float, gloss: float = 0.0) -> Part:
    """The surface through a grid of points (R, C, 3), lit as seen from its convex side."""
    normals = unit(np.cross(*np.gradient(grid_mm, axis=(0, 1)))).reshape(-1, 3)
    points = grid_mm.reshape(-1, 3)
    normals *= np.copysign(1, (normals * (points - points.mean(axis=0))).sum())
    uv = np.column_stack([points[:, 0] + 0.7 * points[:, 2], points[:, 1] + 0.3 * points[:, 2]])
    return Part(points, normals, _grid_triangles(*grid_mm.shape[:2]), colour, celsius, gloss, uv=uv)


def lathe(radii: ArrayLike, heights: ArrayLike, from_deg: float = 0, to_deg: float = 360) -> Floats:
    """The grid of an outline that is turned about the y axis. The angle is 0 at the front."""
    angle = np.radians(np.linspace(from_deg, to_deg, 25))
    radius, height = np.asarray(radii, float)[:, None], np.asarray(heights, float)[:, None]
    return np.stack([radius * np.sin(angle), height + 0 * angle, -radius * np.cos(angle)], axis=-1)


def ball(radii_mm: ArrayLike, from_top_deg: float = 180) -> Floats:
    """The grid of an ellipsoid, or of its upper part."""
    angle = np.radians(np.linspace(0.5, from_top_deg - 0.5, 12))
    return np.asarray(np.multiply(lathe(np.sin(angle), -np.cos(angle)), radii_mm))


def ribbons(
    lines_mm: Floats, normals: ArrayLike, width_mm: ArrayLike, colour: ArrayLike, celsius: float, sight: Sight
) -> Part:
    """Lines (N, K, 3) as strips that face the camera. Normals, widths and colours broadcast against them."""
    lines = lines_mm.astype(np.float32)
    turn = np.cross(np.eye(3), sight.direction).astype(np.float32)
    side = unit(np.gradient(lines, axis=1) @ turn) * (np.asarray(width_mm, np.float32) / 2)
    count, steps = lines.shape[:2]
    triangles = _grid_triangles(2, steps) + 2 * steps * np.arange(count, dtype=np.int32)[:, None, None]

    def on_both_edges(values: ArrayLike) -> Floats:
        return np.broadcast_to(np.asarray(values, np.float32), lines.shape).repeat(2, axis=0).reshape(-1, 3)

    vertices = np.stack([lines - side, lines + side], axis=1).reshape(-1, 3)
    return Part(vertices, on_both_edges(normals), triangles.reshape(-1, 3), on_both_edges(colour), celsius)
