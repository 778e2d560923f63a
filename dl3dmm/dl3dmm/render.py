"""A small orthographic rasteriser."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dl3dmm.arrays import Floats
from dl3dmm.mesh import checked_triangles


class Raster(NamedTuple):
    """`attributes` (H, W, C) and `depth` (H, W), float32. The background has zeros and infinite depth."""

    attributes: Floats
    depth: Floats


def rasterise(
    vertices_px: ArrayLike, triangles: ArrayLike, attributes: ArrayLike, size_wh: tuple[int, int]
) -> Raster:
    """Interpolate per-vertex `attributes` (V, C) over the nearest surface at each pixel.

    `vertices_px` (V, 3) holds x and y in zero-based pixels, and depth growing away from the camera.
    """
    from dl3dmm.kernels import draw_triangles

    points = np.ascontiguousarray(vertices_px, np.float64)
    values = np.ascontiguousarray(attributes, np.float32)
    if values.ndim != 2 or points.shape != (len(values), 3):
        raise ValueError(
            f"expected vertices (V, 3) and attributes (V, C), got {points.shape} and {values.shape}"
        )
    width, height = size_wh
    raster = Raster(
        np.zeros((height, width, values.shape[1]), np.float32), np.full((height, width), np.inf, np.float32)
    )
    draw_triangles(points, checked_triangles(triangles, len(points)), values, *raster)
    return raster
