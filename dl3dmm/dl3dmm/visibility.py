"""Which vertices a camera sees."""

import numpy as np
from numpy.typing import ArrayLike

from dl3dmm.arrays import Bools, Floats
from dl3dmm.mesh import checked_triangles


def visible_vertices(
    vertices_px: ArrayLike,
    triangles: ArrayLike,
    only: ArrayLike | None = None,
    *,
    tolerance: ArrayLike = 1e-3,
) -> Bools:
    """Exact visibility (..., V) of projected meshes (..., V, 3), whose depth grows away from the camera.

    A vertex is hidden when a triangle, facing either way, crosses its viewing ray more than `tolerance`
    in front of it; that is a number, or an array that broadcasts against the result.
    Listing a few vertices in `only` is quicker, and gives (..., len(only)).
    Nothing is visible in a mesh that holds NaN.
    """
    from dl3dmm.kernels import mark_visible

    meshes, batch = _as_batch(vertices_px)
    wanted = np.arange(meshes.shape[1], dtype=np.int32)
    if only is not None:
        wanted = wanted[np.asarray(only, np.intp).ravel()]
    faces = checked_triangles(triangles, meshes.shape[1])
    slack = np.empty((len(meshes), len(wanted)), np.float32)
    slack.reshape(*batch, len(wanted))[...] = tolerance
    visible = np.zeros((len(meshes), len(wanted)), bool)
    if len(wanted):
        mark_visible(np.require(meshes, np.float32, ("C", "W")), faces, wanted, slack, visible)
    return visible.reshape(*batch, len(wanted))


def hidden_point_removal(
    vertices_mm: ArrayLike, *, exponent: float = 4.0, distance_mm: float = 700.0
) -> Bools:
    """Approximate visibility (..., V) of point clouds (..., V, 3) that are turned to the camera's frame.

    This is Katz, Tal and Basri's operator with the settings of the DL-3DMM demo: mirror the points in a large
    sphere around the viewpoint, and keep those on the convex hull. It suits a face mask, not a whole head.
    """
    from scipy.spatial import ConvexHull

    clouds, batch = _as_batch(vertices_mm)
    visible = np.zeros(clouds.shape[:2], bool)
    for cloud, mask in zip(clouds, visible, strict=True):
        if np.isfinite(cloud).all():
            rays = cloud - cloud.mean(axis=0, dtype=np.float64) + (0, 0, distance_mm)
            lengths = np.linalg.norm(rays, axis=1, keepdims=True)
            mirrored = rays * (2 * lengths.max() * 10**exponent / lengths - 1)
            hull = ConvexHull(np.vstack([mirrored, np.zeros(3)])).simplices
            mask[hull[hull < len(cloud)]] = True
    return visible.reshape(*batch, clouds.shape[1])


def _as_batch(vertices: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
    meshes = np.asarray(vertices)
    if meshes.ndim < 2 or meshes.shape[-1] != 3 or not meshes.shape[-2]:
        raise ValueError(f"expected vertices of shape (..., V, 3), got {meshes.shape}")
    return meshes.reshape(-1, *meshes.shape[-2:]), meshes.shape[:-2]
