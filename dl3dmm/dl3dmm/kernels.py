"""Compiled loops over triangles. Importing Numba takes a while, so import this module where it is used."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from dl3dmm.arrays import Floats, Ints

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiled(function: _Function) -> _Function:
    try:
        kernel = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # Neither the install nor the home folder is writable: compile in each process.
        kernel = numba.njit(nogil=True, error_model="numpy")(function)
    return cast(_Function, kernel)


@_compiled
def draw_triangles(points: Floats, triangles: Ints, attributes: Floats, image: Floats, depth: Floats) -> None:
    """Z-buffer the triangles into `image` (H, W, C) and `depth` (H, W), sampling at pixel centres."""
    height, width = depth.shape
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        ax, ay, bx, by, cx, cy = (
            points[a, 0],
            points[a, 1],
            points[b, 0],
            points[b, 1],
            points[c, 0],
            points[c, 1],
        )
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area == 0 or not np.isfinite(area):
            continue
        left, right = max(np.ceil(min(ax, bx, cx)), 0.0), min(np.floor(max(ax, bx, cx)), width - 1.0)
        top, bottom = max(np.ceil(min(ay, by, cy)), 0.0), min(np.floor(max(ay, by, cy)), height - 1.0)
        if left > right or top > bottom:
            continue
        scale = 1 / area
        for y in range(int(top), int(bottom) + 1):
            for x in range(int(left), int(right) + 1):
                # Neighbours compute their shared edge with opposite signs exactly, so no pixel falls between.
                wa = ((bx - x) * (cy - y) - (by - y) * (cx - x)) * scale
                wb = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) * scale
                wc = ((ax - x) * (by - y) - (ay - y) * (bx - x)) * scale
                if min(wa, wb, wc) < 0:
                    continue
                z = wa * points[a, 2] + wb * points[b, 2] + wc * points[c, 2]
                if z < depth[y, x]:
                    depth[y, x] = z
                    for k in range(attributes.shape[1]):
                        image[y, x, k] = wa * attributes[a, k] + wb * attributes[b, k] + wc * attributes[c, k]
