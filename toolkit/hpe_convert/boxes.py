"""Boxes (..., 4) as x1, y1, x2, y2 in pixels, for any batch shape. An unknown box is NaN."""

import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.cube import Pose, project
from hpe_datasets.arrays import Array, Floats

# The sides of two squares, and their centres in the head frame, in edges of the cube. The first holds the whole
# head. The second is the box around a face's 68 landmarks, on average.
BOX_SIDE_EDGES, BOX_CENTRE_EDGES = 1.25, np.array([0.0, -0.15, 0.5])
FACE_BOX_EDGES, FACE_CENTRE_EDGES = 2 / 3, np.array([0.0, 0.05, 0.3])


def box_centre(box_xyxy: Array) -> Floats:
    """(..., 2)"""
    return np.asarray((box_xyxy[..., :2] + box_xyxy[..., 2:]) / 2)


def box_size(box_xyxy: Array) -> Floats:
    """Width and height (..., 2)."""
    return np.asarray(box_xyxy[..., 2:] - box_xyxy[..., :2])


def box_side(box_xyxy: Array) -> Floats:
    """The longer side (...)."""
    return np.asarray(box_size(box_xyxy).max(axis=-1))


def box_area(box_xyxy: Array) -> Floats:
    return np.asarray(box_size(box_xyxy).prod(axis=-1))


def square_box(centre_xy: Floats, side_px: ArrayLike) -> Floats:
    """The squares with these centres (..., 2) and sides (...)."""
    half = np.asarray(side_px, float)[..., None] / 2
    return np.concatenate([centre_xy - half, centre_xy + half], axis=-1)


def bounding_box(points_xy: ArrayLike) -> Floats:
    """The box around the known ones of points (..., N, 2); NaN where none is known."""
    points = np.asarray(points_xy, float)
    return np.concatenate([np.fmin.reduce(points, axis=-2), np.fmax.reduce(points, axis=-2)], axis=-1)


def image_box(size_wh: Array) -> Floats:
    """The boxes around whole images (..., 2), whose first pixel has its centre at 0, 0."""
    return np.concatenate([np.zeros_like(size_wh), size_wh], axis=-1, dtype=float) - 0.5


def scale_boxes(box_xyxy: ArrayLike, factor: ArrayLike) -> Floats:
    """Boxes grown about their centres. `factor` broadcasts against their sizes (..., 2)."""
    box = np.asarray(box_xyxy, float)
    growth = box_size(box) * (np.asarray(factor) - 1) / 2
    return np.asarray(box + np.concatenate([-growth, growth], axis=-1))


def clip_boxes(box_xyxy: Floats, size_wh: Array) -> Floats:
    """Boxes kept between 0 and their images' sizes (..., 2), as other tools want them. A size of 0 is unknown."""
    limit = np.tile(size_wh, 2)
    return np.where(limit > 0, box_xyxy.clip(0, limit), box_xyxy)


def shared_area(first: Floats, second: Floats) -> Floats:
    """The area (...) in which boxes overlap. They broadcast."""
    low, high = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    return np.asarray((high - low).clip(0).prod(axis=-1))


def box_iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union (...) of boxes, which broadcast; 0 where one is unknown."""
    shared = shared_area(first, second)
    return np.asarray(np.nan_to_num(shared / np.maximum(box_area(first) + box_area(second) - shared, 1e-9)))


def distinct_rows(is_same: Array, most: int) -> Array:
    """Up to `most` rows, from the first, that are not the same (N, N) as one that is kept before them."""
    kept: list[int] = []
    for row, same in enumerate(is_same):
        if len(kept) < most and not same[kept].any():
            kept.append(row)
    return np.array(kept, int)


def head_box(rotation: ArrayLike, nose_xy: ArrayLike, edge_px: ArrayLike) -> Floats:
    """The square that holds the whole head. It is not clipped to the image."""
    centre = project(BOX_CENTRE_EDGES[None], rotation, nose_xy, edge_px)[..., 0, :]
    return square_box(centre, np.asarray(edge_px, float) * BOX_SIDE_EDGES)


def face_box(rotation: ArrayLike, nose_xy: ArrayLike, edge_px: ArrayLike) -> Floats:
    """The square that a face's landmarks roughly fill."""
    centre = project(FACE_CENTRE_EDGES[None], rotation, nose_xy, edge_px)[..., 0, :]
    return square_box(centre, np.asarray(edge_px, float) * FACE_BOX_EDGES)


def box2pose(rotation: ArrayLike, box_xyxy: ArrayLike) -> Pose:
    """The inverse of `head_box`: the pose of a head that fills a box, by the mean of its sides."""
    return _filling(rotation, box_xyxy, BOX_SIDE_EDGES, BOX_CENTRE_EDGES)


def face_box2pose(rotation: ArrayLike, box_xyxy: ArrayLike) -> Pose:
    """The inverse of `face_box`."""
    return _filling(rotation, box_xyxy, FACE_BOX_EDGES, FACE_CENTRE_EDGES)


def _filling(rotation: ArrayLike, box_xyxy: ArrayLike, side_edges: float, centre_edges: Floats) -> Pose:
    box = np.asarray(box_xyxy, float)
    edge_px = box_size(box).mean(axis=-1) / side_edges
    nose_xy = project(-centre_edges[None], rotation, box_centre(box), edge_px)[..., 0, :]
    return Pose(np.asarray(rotation, float), nose_xy, edge_px)
