"""Closed-form cameras for batches of weighted point pairs.

Shapes throughout: model points (N, 3) or (B, N, 3), image points (B, N, 2), weights (B, N).
A missing point has a weight of zero and any finite position.
"""

import numpy as np

from dl3dmm.arrays import Floats


def centre(points: Floats, weights: Floats) -> Floats:
    """The weighted mean (B, 1, D) of points (..., N, D)."""
    return np.asarray(weights[:, None] @ points / weights.sum(axis=1)[:, None, None])


def scatter(left: Floats, right: Floats, weights: Floats) -> Floats:
    """The weighted sum (B, D, E) of outer products of two point sets, each about its centre."""
    return ((left - centre(left, weights)) * weights[..., None]).mT @ (right - centre(right, weights))


def affine_camera(model: Floats, image: Floats, weights: Floats) -> Floats:
    """The least-squares affine camera (B, 2, 4). It ignores depth where the model points are coplanar."""
    spread = scatter(model, model, weights)
    spread += 1e-10 * np.trace(spread, axis1=1, axis2=2)[:, None, None] * np.eye(3)
    linear = np.linalg.solve(spread, scatter(model, image, weights))
    shift = centre(image, weights) - centre(model, weights) @ linear
    return np.concatenate([linear, shift], axis=1).mT


def apply_camera(camera: Floats, points: Floats) -> Floats:
    """Points (..., N, 3) through affine maps (..., D, 4), giving (..., N, D)."""
    return points @ camera[..., :3].mT + camera[..., None, :, 3]


def camera_rotation(linear: Floats) -> Floats:
    """The rotations (..., 3, 3) whose top rows are nearest to cameras (..., 2, 3), up to scale."""
    u, _, vt = np.linalg.svd(linear, full_matrices=False)
    return _complete(u @ vt)


def qr_rotation(linear: Floats) -> Floats:
    """The rotation R in `linear = S R`, with S lower triangular, as in the paper.

    QR leaves the signs open. Making the diagonal of S positive is what keeps R from being half a turn off.
    """
    q, triangle = np.linalg.qr(linear.mT)
    signs = np.where(np.diagonal(triangle, axis1=-2, axis2=-1) < 0, -1.0, 1.0)
    return _complete(q.mT * signs[..., None])


def planar_rotations(model: Floats, linear: Floats, weights: Floats) -> Floats:
    """The two rotations (2, B, 3, 3), mirror images in depth, that explain the points' best-fitting plane."""
    axes = np.linalg.eigh(scatter(model, model, weights)).eigenvectors
    normal, plane = axes[..., :1], axes[..., 1:]
    u, stretch, _ = np.linalg.svd(linear @ plane)
    lean = u[..., 1:] * np.sqrt(stretch[:, 0] ** 2 - stretch[:, 1] ** 2)[:, None, None] @ normal.mT
    flat = linear @ plane @ plane.mT
    return camera_rotation(np.stack([flat + lean, flat - lean]))


def turn(rotation: Floats, step: Floats) -> Floats:
    """Rotations (B, 3, 3) turned by small rotation vectors (B, 3). Cayley's map damps a large step."""
    half = np.cross(np.eye(3), step[:, None] / 2)
    gain = 2 / (1 + np.square(step / 2).sum(axis=1))
    return np.asarray((np.eye(3) + gain[:, None, None] * (half + half @ half)) @ rotation)


def _complete(rows: Floats) -> Floats:
    return np.concatenate([rows, np.cross(rows[..., :1, :], rows[..., 1:, :])], axis=-2)
