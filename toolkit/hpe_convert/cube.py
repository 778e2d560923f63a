"""The 2D cube: a head's position, size and rotation as eight points. All functions take any batch shape.

Vertices 0-3 are the front face (top left, top right, bottom right, bottom left in a frontal view), centred on
the nose tip. Vertices 4-7 are the back face in the same order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles
from hpe_datasets.errors import InputError

UNIT_CUBE = np.array(
    [(x, y, z) for z in (0.0, 1.0) for x, y in ((-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5))]
)
_CENTRED_CUBE = UNIT_CUBE - UNIT_CUBE.mean(axis=0)


class Pose(NamedTuple):
    rotation: Floats  # (..., 3, 3)
    nose_xy: Floats  # (..., 2)
    edge_px: Floats  # (...)


def project(points_edges: ArrayLike, rotation: ArrayLike, nose_xy: ArrayLike, edge_px: ArrayLike) -> Floats:
    """Pixels (..., N, 2) of head-frame points (N, 3), given in edges from the nose tip."""
    offsets = np.asarray(points_edges) @ np.asarray(rotation, float)[..., :2, :].swapaxes(-1, -2)
    edge = np.asarray(edge_px, float)[..., None, None]
    points: Floats = np.asarray(nose_xy, float)[..., None, :] + edge * offsets
    return points


def pose2cube(rotation: ArrayLike, nose_xy: ArrayLike, edge_px: ArrayLike) -> Floats:
    """Cubes (..., 8, 2) from rotations (..., 3, 3), nose tips (..., 2) and edge lengths (...)."""
    return project(UNIT_CUBE, rotation, nose_xy, edge_px)


def euler2cube(yaw_pitch_roll_deg: ArrayLike, nose_xy: ArrayLike, edge_px: ArrayLike) -> Floats:
    """Cubes (..., 8, 2) from standard angles (..., 3), nose tips (..., 2) and edge lengths (...)."""
    return pose2cube(angles_to_matrix(yaw_pitch_roll_deg), nose_xy, edge_px)


def edge_vectors(cube: ArrayLike) -> Floats:
    """The diagonals (..., 3, 2) of the octahedron of face centres, which are the least-squares x, y, z edges."""
    points = np.asarray(cube, float)
    if points.shape[-2:] != (8, 2):
        raise InputError(f"expected cubes of shape (..., 8, 2), got {points.shape}")
    edges: Floats = _CENTRED_CUBE.T @ points / 2
    return edges


def relative_dimensions(cube: ArrayLike) -> Floats:
    """The three projected edge lengths (..., 3), scaled so that their squares add up to 2.

    For a true cube these are the lengths over the edge: (1, 1, 0) in a frontal view.
    """
    lengths = np.linalg.norm(edge_vectors(cube), axis=-1)
    with np.errstate(invalid="ignore"):
        dimensions: Floats = lengths * np.sqrt(2) / np.linalg.norm(lengths, axis=-1, keepdims=True)
    return dimensions


def adjust_edges(cube: ArrayLike, dimensions: ArrayLike | None = None) -> Floats:
    """Repair eight noisy points (..., 8, 2), so that opposite edges are parallel and equally long.

    With `dimensions` (..., 3), the three edges also take those lengths relative to each other.
    """
    edges = edge_vectors(cube)
    if dimensions is not None:
        wanted = np.asarray(dimensions, float)
        lengths = np.linalg.norm(edges, axis=-1)
        scale = (lengths * wanted).sum(-1, keepdims=True) / np.maximum(
            (wanted**2).sum(-1, keepdims=True), 1e-12
        )
        # An edge seen end-on has no direction, and stays a point.
        edges = edges * np.where(lengths > 1e-9, scale * wanted / np.maximum(lengths, 1e-9), 1)[..., None]
    adjusted: Floats = np.asarray(cube, float).mean(axis=-2, keepdims=True) + _CENTRED_CUBE @ edges
    return adjusted


def cube2pose(cube: ArrayLike) -> Pose:
    """The true cube nearest to eight points (..., 8, 2). Points on one line give NaN."""
    edges = edge_vectors(cube)
    top, bottom = edges[..., 0], edges[..., 1]
    normal = np.cross(top, bottom)
    # The polar decomposition of a 2 x 3 matrix, in closed form through the square root of its 2 x 2 Gram matrix.
    area = np.linalg.norm(normal, axis=-1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        normal = normal / area
        twice_edge = np.sqrt((edges**2).sum(axis=(-1, -2))[..., None] + 2 * area)
        first = (top + np.cross(bottom, normal)) / twice_edge
    rotation = np.stack([first, np.cross(normal, first), normal], axis=-2)
    nose_xy = np.asarray(cube, float).mean(axis=-2) - twice_edge / 4 * rotation[..., :2, 2]
    return Pose(rotation, nose_xy, twice_edge[..., 0] / 2)


def cube2euler(cube: ArrayLike) -> Floats:
    """Standard yaw, pitch, roll in degrees (..., 3) of cubes (..., 8, 2), at any yaw."""
    return matrix_to_angles(cube2pose(cube).rotation)
