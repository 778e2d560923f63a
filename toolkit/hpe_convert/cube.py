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


def _as_cubes(cube: ArrayLike) -> Floats:
    points = np.asarray(cube, float)
    if points.shape[-2:] != (8, 2):
        raise InputError(f"expected cubes of shape (..., 8, 2), got {points.shape}")
    return points


def edge_vectors(cube: ArrayLike) -> Floats:
    """The diagonals (..., 3, 2) of the octahedron of face centres, which are the least-squares x, y, z edges."""
    edges: Floats = _CENTRED_CUBE.T @ _as_cubes(cube) / 2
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


def slopes2euler(cube: ArrayLike) -> Floats:
    """Yaw, pitch, roll in degrees (..., 3) by the cube paper's method: from the slopes of vertex 0's three edges.

    It is here for the paper's ablations; `cube2euler` is the better one. Every angle comes out within 90 degrees,
    so a yaw of 120 reads as 60. Slopes that fix no pose, as those of a head with no pitch and no roll, give NaN.
    """
    points = _as_cubes(cube)
    edges = points[..., [1, 3, 4], :] - points[..., :1, :]
    with np.errstate(invalid="ignore", divide="ignore"):
        across, down, deep = np.moveaxis(edges[..., 1] / edges[..., 0], -1, 0)
        sin_yaw_squared = (1 + across * down) / ((across - deep) * (down - deep))
        # Noise can carry a sine out of its range. A slope has no sign, so the yaw takes that of the deep edge.
        yaw = np.copysign(np.arcsin(np.sqrt(sin_yaw_squared.clip(0, 1))), edges[..., 2, 0])
        pitch = np.arcsin((deep * np.tan(yaw)).clip(-1, 1))
        roll = np.arctan2(across * np.cos(yaw) + np.sin(pitch) * np.sin(yaw), np.cos(pitch))
    return np.degrees(np.stack([yaw, pitch, roll], axis=-1))
