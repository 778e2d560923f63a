"""What a flip, crop or in-plane turn of the image does to its labels.

A transform is an affine matrix (..., 2, 3) from old pixels to new, as `cv2.warpAffine` takes it. It must keep
shapes: a stretched picture shows no rotation at all. Batch shapes of labels and transforms broadcast.
"""

import numpy as np
from numpy.typing import ArrayLike

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.landmarks import MIRROR_ORDER
from hpe_datasets.rotations import axis_rotation

_MIRRORED_VERTICES = np.array([1, 0, 3, 2, 5, 4, 7, 6])


def _affine(linear: Floats, old_xy: ArrayLike, new_xy: ArrayLike) -> Floats:
    """The transform with this linear part that takes one point to another."""
    shift = np.asarray(new_xy, float)[..., None] - linear @ np.asarray(old_xy, float)[..., None]
    return np.concatenate([np.broadcast_to(linear, (*shift.shape[:-1], 2)), shift], axis=-1)


def flip_affine(width_px: ArrayLike) -> Floats:
    """Mirror an image of this width left to right."""
    return _affine(np.diag([-1.0, 1.0]), (0, 0), np.multiply.outer(np.subtract(width_px, 1), (1, 0)))


def turn_affine(clockwise_deg: ArrayLike, centre_xy: ArrayLike) -> Floats:
    """Turn an image about a point."""
    return _affine(axis_rotation(2, np.radians(clockwise_deg))[..., :2, :2], centre_xy, centre_xy)


def crop_affine(centre_xy: ArrayLike, side_px: ArrayLike, size_px: ArrayLike) -> Floats:
    """Cut the square of side `side_px` around a point, and scale it to `size_px` pixels."""
    linear = np.multiply.outer(np.divide(size_px, side_px), np.eye(2))
    return _affine(linear, centre_xy, np.multiply.outer(np.subtract(size_px, 1) / 2, (1, 1)))


def compose(first: ArrayLike, *then: ArrayLike) -> Floats:
    """One transform that does these in order."""
    affine = np.asarray(first, float)
    for step in map(np.asarray, then):
        affine = step[..., :2] @ affine + step * (0, 0, 1)
    return affine


def invert(affine: ArrayLike) -> Floats:
    matrix = np.asarray(affine, float)
    return _affine(np.linalg.inv(matrix[..., :2]), matrix[..., 2], (0, 0))


def scale_of(affine: ArrayLike) -> Floats:
    """New pixels per old pixel (...)."""
    scale: Floats = np.sqrt(np.abs(np.linalg.det(np.asarray(affine, float)[..., :2])))
    return scale


def is_mirror(affine: ArrayLike) -> Array:
    return np.asarray(np.linalg.det(np.asarray(affine, float)[..., :2]) < 0)


def transform_points(points_xy: ArrayLike, affine: ArrayLike) -> Floats:
    """Move points (..., N, 2), keeping their order."""
    matrix = np.asarray(affine, float)
    moved: Floats = np.asarray(points_xy, float) @ matrix[..., :2].swapaxes(-1, -2) + matrix[..., None, :, 2]
    return moved


def transform_paired(points_xy: ArrayLike, affine: ArrayLike, mirror_order: ArrayLike) -> Floats:
    """Move points (..., N, 2) that have a left and a right: a mirror also puts them in `mirror_order`."""
    moved = transform_points(points_xy, affine)
    return np.where(is_mirror(affine)[..., None, None], moved[..., np.asarray(mirror_order), :], moved)


def transform_cube(cube: ArrayLike, affine: ArrayLike) -> Floats:
    return transform_paired(cube, affine, _MIRRORED_VERTICES)


def transform_landmarks(landmarks: ArrayLike, affine: ArrayLike) -> Floats:
    return transform_paired(landmarks, affine, MIRROR_ORDER)


def transform_rotation(rotation: ArrayLike, affine: ArrayLike) -> Floats:
    """The rotation (..., 3, 3) that the new image shows. A turn changes all three Euler angles."""
    linear = np.asarray(affine, float)[..., :2] / scale_of(affine)[..., None, None]
    camera = np.tile(np.eye(3), (*linear.shape[:-2], 1, 1))
    camera[..., :2, :2] = linear
    # A mirrored head is read as a proper one, whose x axis runs the other way.
    handedness = np.where(is_mirror(affine)[..., None, None], (-1.0, 1.0, 1.0), 1.0)
    turned: Floats = camera @ np.asarray(rotation, float) * handedness
    return turned


def transform_box(box_xyxy: ArrayLike, affine: ArrayLike) -> Floats:
    """Move boxes (..., 4). Each bounds the turned ellipse inside it, as a head is round: squares keep their size."""
    box = np.asarray(box_xyxy, float)
    centre = transform_points((box[..., None, :2] + box[..., None, 2:]) / 2, affine)[..., 0, :]
    half = np.linalg.norm(
        np.asarray(affine)[..., :2] * (box[..., None, 2:] - box[..., None, :2]) / 2, axis=-1
    )
    return np.concatenate([centre - half, centre + half], axis=-1)
