"""Rings of vertices around the inner canthi, and their outlines in the image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dl3dmm.arrays import Floats, Ints
from dl3dmm.model import FaceModel
from dl3dmm.protocols import is_paper

RINGS = 4
RING_MM = 2.8  # Gives the areas of the rings on the paper's mesh, whose edges are about 3 mm long.


@dataclass(frozen=True, eq=False)
class Regions:
    """`rings[side][k - 1]` lists the vertices within k steps of the right (0) or left (1) canthus.

    A step is `ring_mm` along the mesh's edges, or one edge where that is None.
    """

    rings: tuple[tuple[Ints, ...], ...]
    ring_mm: float | None

    @property
    def hull_points(self) -> int:
        """The most corners that a hull can have."""
        return max(len(side[-1]) for side in self.rings)

    def hulls(self, vertices_px: ArrayLike) -> Floats:
        """Each ring's convex hull (..., 2, 4, P, 2) on projected meshes (..., V, 2 or 3), padded with NaN."""
        from dl3dmm.kernels import convex_hulls

        meshes = np.asarray(vertices_px)
        flat = meshes.reshape(-1, *meshes.shape[-2:])
        hulls = np.full((len(self.rings), RINGS, len(flat), self.hull_points, 2), np.nan, np.float32)
        for side, rings in enumerate(self.rings):
            for k, ring in enumerate(rings):
                points = np.ascontiguousarray(flat[:, ring, :2], np.float32)
                # NumPy sorts complex numbers by x and then y, which is the order that the kernel needs.
                convex_hulls(np.sort(points.view(np.complex64), axis=1).view(np.float32), hulls[side, k])
        hulls = np.ascontiguousarray(np.moveaxis(hulls, 2, 0))
        return hulls.reshape(*meshes.shape[:-2], *hulls.shape[1:])


def canthus_regions(model: FaceModel, *, ring_mm: float | None = None, protocol: str = "default") -> Regions:
    """The k-rings of both canthi, for k = 1 to 4.

    Counting edges gives a size that depends on the mesh, so it is done only on the paper's mesh and under
    the paper's protocol. Elsewhere, and whenever `ring_mm` is given, a ring is a distance on the mean shape.
    """
    if ring_mm is None:
        ring_mm = None if is_paper(protocol) or model.rings_by_edges else RING_MM
    elif not 0 < ring_mm < np.inf:
        raise ValueError(f"a ring must be more than 0 mm wide, got {ring_mm}")
    edges = model.triangles[:, [0, 1, 1, 2, 2, 0, 1, 0, 2, 1, 0, 2]].reshape(-1, 2).T
    steps = np.ones(edges.shape[1])
    if ring_mm is not None:
        steps = np.linalg.norm(model.mean[edges[0]] - model.mean[edges[1]], axis=1) / ring_mm
    distances = [_distances(edges, steps, len(model.mean), canthus) for canthus in model.canthi]
    return Regions(tuple(tuple(np.flatnonzero(d <= k + 1) for k in range(RINGS)) for d in distances), ring_mm)


def _distances(edges: Ints, lengths: Floats, n_vertices: int, source: int) -> Floats:
    """Shortest paths as far as the last ring. This takes 2 ms; importing SciPy's graphs takes a hundred."""
    distance = np.full(n_vertices, np.inf)
    distance[source] = 0
    while True:
        reached = distance[edges[0]] + lengths
        shorter = (reached < distance[edges[1]]) & (reached <= RINGS)
        if not shorter.any():
            return distance
        np.minimum.at(distance, edges[1, shorter], reached[shorter])
