"""The overlay for a thermal store: the mesh, its hidden vertices and the canthus regions."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

import dl3dmm
from hpe_convert.boxes import bounding_box, box_centre
from hpe_convert.cube import cube2pose
from hpe_convert.drawing import draw
from hpe_convert.drawing.landmarks import draw_landmarks, hidden_landmarks
from hpe_convert.pixels import SUBPIXEL_BITS, fixed_points
from hpe_convert.store import Store
from hpe_convert.store.format import MODEL_FILE
from hpe_convert.transforms import crop_affine, transform_points
from hpe_datasets.arrays import Array

MESH, HIDDEN = (200, 120, 10), (220, 60, 220)
CANTHUS, HIDDEN_CANTHUS = (40, 40, 255), (255, 90, 255)
RINGS = ((20, 20, 230), (0, 110, 255), (0, 200, 170), (40, 190, 20))
MESH_KEY = (("fitted mesh", MESH), ("mesh that the face itself hides", HIDDEN))
KEY = (
    ("given landmarks, faint if hidden", draw.POINTS),
    ("inner canthus, in its four regions", CANTHUS),
    ("hidden canthus, in one outline", HIDDEN_CANTHUS),
)
_MESH_OPACITY = 0.4
_FOREHEAD_MM = 30.0
_VIEW_EDGES = 1.05


@lru_cache(maxsize=4)
def _face(path: Path, stamp: int) -> tuple[Array, Array]:
    """The edges (E, 2) of a model's face, and a mask of the vertices there that a frontal view shows.

    The rest of a head is fitted to nothing, and the inside of its mouth and eyes is always hidden.
    """
    model = dl3dmm.load_model(path)
    _, top, _ = np.nanmin(model.mean_landmarks, axis=0)
    _, chin, back = np.nanmax(model.mean_landmarks, axis=0)
    _, y, z = model.mean.T
    face = (y > top - _FOREHEAD_MM) & (y < chin + 3) & (z < back - 8) & ~model.eyeball
    edges = np.unique(np.sort(model.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
    return edges[face[edges].all(axis=1)], face & dl3dmm.visible_vertices(model.mean, model.triangles)


def face_mesh(store: Store) -> tuple[Array, Array] | None:
    """The edges and mask of `_face` for a store's model; None if its file is missing or damaged."""
    path = store.path / MODEL_FILE
    try:
        return _face(path, path.stat().st_mtime_ns)
    except dl3dmm.ModelError, OSError:
        return None


def thermal_key(store: Store) -> list[tuple[str, draw.Colour]]:
    """What each colour of `draw_thermal` means."""
    return [
        *(MESH_KEY if face_mesh(store) else [(f"no mesh: {MODEL_FILE} cannot be read", draw.IGNORED)]),
        *KEY,
    ]


def _draw_mesh(canvas: Array, points: Array, visible: Array, edges: Array, shown: Array) -> None:
    drawn = visible & np.isfinite(points).all(axis=1)
    lines = fixed_points(points[edges[drawn[edges].all(axis=1)]]).reshape(-1, 2, 2)
    with draw.faint(canvas, _MESH_OPACITY) as layer:
        cv2.polylines(layer, list(lines), False, MESH, 1, cv2.LINE_AA, shift=SUBPIXEL_BITS)
        draw.draw_points(layer, points[shown & ~visible], HIDDEN, 0.6)


def draw_thermal(canvas: Array, store: Store, head_row: int, affine: ArrayLike) -> None:
    """Draw one head's ground truth on a BGR canvas; `affine` (2, 3) maps the stored image to the canvas.

    The visible mesh is blue, hidden vertices are magenta and the given landmarks white. A visible canthus has a
    red dot and its four hulls, from red to green; a hidden or covered one has a magenta dot and only its outer hull.
    """
    truth, head = store.thermal.at(head_row), store.heads.at(head_row)
    canthi = truth.canthus
    if not np.isfinite(canthi).all():  # A head of a merged store, from a source that is not thermal.
        return
    points, mesh = transform_points(truth.vertices[:, :2], affine), face_mesh(store)
    if mesh and len(mesh[1]) == len(points):
        _draw_mesh(canvas, points, np.unpackbits(truth.visible, count=len(points)).astype(bool), *mesh)
    if (landmarks := head.landmarks) is not None:
        draw_landmarks(canvas, transform_points(landmarks, affine), hidden_landmarks(head.rotation), 1.6)
    sides = zip(truth.hull, transform_points(canthi, affine), truth.canthus_in_sight, strict=True)
    for rings, canthus, seen in sides:
        for ring, colour in zip(rings, RINGS, strict=True) if seen else [(rings[-1], HIDDEN_CANTHUS)]:
            draw.draw_polygon(canvas, transform_points(ring, affine), colour)
        draw.draw_points(canvas, canthus, CANTHUS if seen else HIDDEN_CANTHUS, 1.5)


def thermal_view(store: Store, head_row: int, size_px: int) -> Array:
    """The transform (2, 3) to a square view of the face. In a view of the whole cube, hulls are specks."""
    box = bounding_box(store.thermal.at(head_row).landmarks_fit)
    edge_px = cube2pose(store.heads.at(head_row).cube).edge_px
    return crop_affine(box_centre(box) - np.array([0, 0.04]) * edge_px, _VIEW_EDGES * edge_px, size_px)
