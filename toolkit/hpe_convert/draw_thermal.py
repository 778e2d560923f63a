"""The overlay for a thermal store: the mesh, its hidden vertices and the canthus regions."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

import dl3dmm
from hpe_convert import draw
from hpe_convert.jobs.thermal import MODEL_FILE
from hpe_convert.store import Store
from hpe_convert.transforms import transform_points
from hpe_datasets.arrays import Array

MESH, HIDDEN = (210, 170, 40), (200, 60, 200)
CANTHUS, HIDDEN_CANTHUS = (40, 40, 255), (255, 90, 255)
RINGS = ((30, 60, 255), (0, 120, 255), (0, 180, 255), (0, 235, 255))
_MESH_OPACITY = 0.45
_FACE_MM = 22.0


@lru_cache(maxsize=4)
def _face(path: Path, stamp: int) -> tuple[Array, Array]:
    """A model's edges (E, 2) and vertices around the face. The rest of a head is not fitted to anything."""
    model = dl3dmm.load_model(path)
    marks = model.mean_landmarks[dl3dmm.INNER][model.landmarks.valid[dl3dmm.INNER]]
    jaw_depth = np.nanmax(model.mean_landmarks[:, 2])
    top, bottom = marks[:, 1].min(), np.nanmax(model.mean_landmarks[:, 1])
    y, z = model.mean[:, 1], model.mean[:, 2]
    shown = (y > top - _FACE_MM) & (y < bottom + 3) & (z < jaw_depth - _FACE_MM) & ~model.eyeball
    edges = np.unique(np.sort(model.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
    return edges[shown[edges].all(axis=1)], shown


def draw_thermal(canvas: Array, store: Store, head_row: int, affine: ArrayLike) -> None:
    """Draw one head's ground truth on a BGR canvas; `affine` (2, 3) maps the stored image to the canvas.

    The visible mesh is blue and hidden vertices are magenta. A visible canthus has a red dot and its four
    hulls, from red to yellow; a hidden one has a magenta dot and only its outer hull.
    """
    vertices, packed, hulls, canthi, canthi_visible = (
        store.take(f"thermal/{name}", [head_row])[0]
        for name in ("vertices", "visible", "hull", "canthus", "canthus_visible")
    )
    if not np.isfinite(canthi).all():  # A head of a merged store, from a source that is not thermal.
        return
    path = store.path / MODEL_FILE
    edges, shown = _face(path, path.stat().st_mtime_ns)
    points = transform_points(vertices[:, :2], affine)
    visible = np.unpackbits(packed, count=len(points)).astype(bool)

    layer = canvas.copy()
    draw.draw_points(layer, points[shown & ~visible], HIDDEN, 0.5)
    lines = (16 * points[edges[visible[edges].all(axis=1)]]).round().astype(np.int32)
    cv2.polylines(layer, list(lines), False, MESH, 1, cv2.LINE_AA, shift=4)
    cv2.addWeighted(layer, _MESH_OPACITY, canvas, 1 - _MESH_OPACITY, 0, canvas)
    for rings, canthus, seen in zip(hulls, transform_points(canthi, affine), canthi_visible, strict=True):
        for ring, colour in zip(rings, RINGS, strict=True) if seen else [(rings[-1], HIDDEN_CANTHUS)]:
            draw.draw_polygon(canvas, transform_points(ring, affine), colour)
        draw.draw_points(canvas, canthus, CANTHUS if seen else HIDDEN_CANTHUS, 1.5)
