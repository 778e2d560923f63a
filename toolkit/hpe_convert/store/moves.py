"""How each kind of column follows its image through a crop, flip or turn.

A move takes values (..., *row), the number of axes in a row, and affines whose batch shape broadcasts with theirs.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hpe_convert import transforms
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles

type Move = Callable[[Array, int, Affines], Array]


class Affines:
    """Transforms (..., 2, 3) from old pixels to new, with what several columns need to know of them."""

    def __init__(self, matrix: ArrayLike) -> None:
        self.matrix: Floats = np.asarray(matrix, float)

    @cached_property
    def determinant(self) -> Floats:
        matrix = self.matrix
        return np.asarray(matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0])

    @cached_property
    def mirrored(self) -> Array:
        return np.asarray(self.determinant < 0)

    @cached_property
    def turned(self) -> Array:
        """Whether up is no longer up."""
        return np.asarray((np.abs(self.matrix[..., 0, 1]) > 0) | (self.matrix[..., 1, 1] < 0))


def known_affine(affine: Floats | None) -> Floats:
    """The identity in place of what is unknown, as for whole images, which have no map to the source."""
    return np.eye(2, 3) if affine is None else np.where(np.isfinite(affine), affine, np.eye(2, 3))


def fixed(values: Array, row_axes: int, affines: Affines) -> Array:
    return values


def points(values: Array, row_axes: int, affines: Affines) -> Array:
    """Pixel positions (..., 2), in any arrangement."""
    batch, row = values.shape[:-row_axes], values.shape[-row_axes:]
    moved = transforms.transform_points(values.reshape(*batch, math.prod(row) // 2, 2), affines.matrix)
    return moved.reshape(*moved.shape[:-2], *row)


def box(values: Array, row_axes: int, affines: Affines) -> Array:
    return transforms.transform_box(values, affines.matrix)


def rotation(values: Array, row_axes: int, affines: Affines) -> Array:
    if affines.mirrored.any() or affines.turned.any():
        return transforms.transform_rotation(values, affines.matrix)
    return values


def angles(values: Array, row_axes: int, affines: Affines) -> Array:
    """Yaw, pitch and roll in degrees. A source's own solution survives all but a turn."""
    own: Array = values * np.where(affines.mirrored[..., None], (-1.0, 1.0, -1.0), 1.0)
    if not affines.turned.any():
        return own
    turned = matrix_to_angles(transforms.transform_rotation(angles_to_matrix(values), affines.matrix))
    return np.where(affines.turned[..., None], turned, own)


def camera(values: Array, row_axes: int, affines: Affines) -> Array:
    """An affine camera (2, 4) from a model's frame to pixels."""
    moved: Array = affines.matrix[..., :2] @ values
    moved[..., 3] += affines.matrix[..., 2]
    return moved


def vertices(values: Array, row_axes: int, affines: Affines) -> Array:
    """Pixels with a depth in the same unit (V, 3). They keep their numbers, so a flip mirrors the mesh."""
    linear = np.zeros((*affines.matrix.shape[:-2], 3, 3), values.dtype)
    linear[..., :2, :2] = affines.matrix[..., :2].mT
    linear[..., 2, 2] = np.sqrt(np.abs(affines.determinant))
    moved: Array = values @ linear
    moved[..., :2] += affines.matrix[..., None, :, 2]
    return moved


def map_to_source(values: Array, row_axes: int, affines: Affines) -> Array:
    return transforms.compose(transforms.invert(known_affine(affines.matrix)), known_affine(values))
