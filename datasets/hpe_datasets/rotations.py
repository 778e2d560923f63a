"""Rotation matrices, for any batch shape.

The camera has x right, y down and z forward. A rotation maps head to camera, and is the identity
for an upright face that looks at the camera. NaN passes through every function.
"""

import numpy as np
from numpy.typing import ArrayLike

from hpe_datasets.arrays import Array, Floats

# Six printed digits leave 1e-6 and three leave 1e-3; anything worse is not a rotation.
ROTATION_TOLERANCE = 1e-2


def axis_rotation(axis: int, angle_rad: ArrayLike) -> Floats:
    """Right-handed rotations (..., 3, 3) about axis 0, 1 or 2."""
    angle = np.asarray(angle_rad, float)
    j, k = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*angle.shape, 3, 3))
    matrix[..., axis, axis] = 1
    with np.errstate(invalid="ignore"):
        matrix[..., j, j] = matrix[..., k, k] = np.cos(angle)
        matrix[..., k, j] = np.sin(angle)
    matrix[..., j, k] = -matrix[..., k, j]
    return matrix


def is_rotation(matrix: ArrayLike) -> Array:
    """Whether each (..., 3, 3) matrix is a proper rotation, up to the rounding of a text file."""
    m = np.asarray(matrix, float)
    with np.errstate(invalid="ignore", over="ignore"):
        error = np.abs(m @ m.swapaxes(-1, -2) - np.eye(3)).max(axis=(-1, -2))
        return np.asarray((error < ROTATION_TOLERANCE) & (np.linalg.det(m) > 0))


def nearest_rotation(matrix: ArrayLike) -> Floats:
    """The rotation closest to each (..., 3, 3) matrix in the Frobenius norm."""
    m = np.asarray(matrix, float)
    known = np.isfinite(m).all(axis=(-1, -2), keepdims=True)
    u, _, vt = np.linalg.svd(np.where(known, m, 0))
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]
    return np.where(known, u @ vt, np.nan)


def turn_to_ray(rotation_camera: ArrayLike, position_xyz: ArrayLike) -> Floats:
    """The rotation (..., 3, 3) seen by a camera turned straight at `position_xyz` (..., 3).

    The camera takes the shortest turn, which adds no roll about the ray and so keeps
    directions in the picture as they are.
    """
    position = np.asarray(position_xyz, float)
    x, y, z = np.moveaxis(position / np.linalg.norm(position, axis=-1, keepdims=True), -1, 0)
    k = 1 / (1 + z)
    rows = [1 - k * x * x, -k * x * y, -x, -k * x * y, 1 - k * y * y, -y, x, y, z]
    turn = np.stack(rows, axis=-1).reshape(*z.shape, 3, 3)
    return np.asarray(turn @ np.asarray(rotation_camera, float))


def wrap_deg(angle_deg: ArrayLike) -> Floats:
    """The same angles within (-180, 180]."""
    return np.asarray(180 - (180 - np.asarray(angle_deg, float)) % 360)
