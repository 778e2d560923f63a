"""Small operations on triangle meshes."""

import numpy as np
from numpy.typing import ArrayLike

from dl3dmm.arrays import Floats, Ints


def checked_triangles(triangles: ArrayLike, n_vertices: int) -> Ints:
    """Triangles as the kernels need them. They do not check bounds, so this does."""
    array = np.asarray(triangles)
    if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "iu":
        raise ValueError(f"expected whole-number triangles of shape (T, 3), got {array.dtype} {array.shape}")
    if array.size and not 0 <= array.min() <= array.max() < n_vertices:
        raise ValueError(f"triangles use vertices {array.min()} to {array.max()}, but there are {n_vertices}")
    return np.require(array, np.int32, ("C", "W"))  # A read-only array would be compiled for separately.


def vertex_normals(vertices: ArrayLike, triangles: Ints) -> Floats:
    """Outward unit normals (V, 3) of one mesh (V, 3), weighted by triangle area."""
    points = np.asarray(vertices)
    a, b, c = points[triangles.T]
    faces = np.repeat(np.cross(b - a, c - a), 3, axis=0)
    sums = np.stack([np.bincount(triangles.ravel(), axis, len(points)) for axis in faces.T], axis=1)
    return np.asarray(sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30))
