"""From the heads that a reader or a fit gives to the columns that every store has."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.boxes import head_box
from hpe_convert.cube import Pose, pose2cube
from hpe_convert.store.schema import HeadColumns, split_head_id
from hpe_convert.store.shard import Shard, text_array
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import Skip
from hpe_datasets.records import Heads, Item


def pose_columns(pose: Pose) -> dict[str, Array]:
    """The columns that follow from a head's pose."""
    columns: dict[str, Array] = {}
    heads = HeadColumns(columns)
    heads.cube, heads.box_xyxy = pose2cube(*pose), head_box(*pose)
    heads.rotation, heads.euler_deg = pose.rotation, matrix_to_angles(pose.rotation)
    return columns


def _preferring(own: Floats | None, usual: Floats) -> Floats:
    return usual if own is None else np.where(np.isfinite(own).all(axis=-1, keepdims=True), own, usual)


def head_columns(heads: Heads) -> dict[str, Array]:
    """The columns of these heads, but for their ids and images."""
    count = len(heads.item)
    columns = pose_columns(Pose(heads.rotation, heads.nose_xy, heads.edge_px))
    labels = HeadColumns(columns)
    labels.euler_deg = _preferring(heads.euler_deg, labels.euler_deg)
    labels.box_xyxy = _preferring(heads.box_xyxy, labels.box_xyxy)
    labels.group = text_array(heads.group)
    labels.note = text_array([""] * count if heads.note is None else heads.note)
    labels.ignore, labels.corrected = _or_zero(heads.ignore, count, bool), np.zeros(count, bool)
    labels.placement = _or_zero(heads.placement, count, np.uint8)
    labels.origin = _or_zero(heads.origin, count, np.uint8)
    return columns | {labels.prefix + name: column for name, column in heads.extra.items()}


def _or_zero(values: ArrayLike | None, count: int, dtype: type) -> Array:
    return np.full(count, 0 if values is None else values, dtype)


def make_shard(
    items: Sequence[Item],
    images: Sequence[bytes | Array],
    sizes_wh: ArrayLike,
    heads: Heads,
    skipped: Sequence[Skip] = (),
    columns: Mapping[str, Array] | None = None,
) -> Shard:
    """A shard of these heads and the items they are in, with any further `columns`, such as `thermal/nme`.

    `columns` may also be the `head_columns` themselves, if the caller has them.
    An item with no head is left out; unless `skipped` accounts for it, it is listed as `no_heads`.
    """
    columns = dict(columns or {})
    labels = columns if HeadColumns.cube.name in columns else head_columns(heads) | columns
    whole = Shard(labels, list(images), list(skipped))
    pictures = whole.image_columns
    pictures.id = text_array([item.id for item in items])
    pictures.path = text_array([item.path for item in items])
    pictures.size_wh = np.asarray(sizes_wh, int).reshape(-1, 2)
    people = "0" if heads.person is None else text_array(heads.person)
    whole.heads.id = pictures.id[heads.item] + "#" + people

    image_rows, head_image = np.unique(heads.item, return_inverse=True)
    shard = whole.take(image_rows, np.arange(len(head_image)), head_image)
    listed = {name for skip in skipped if skip.images for name in (skip.id, split_head_id(skip.id)[0])}
    shard.skipped += [
        Skip(name, "no_heads", "no usable head in this image", heads=0)
        for name in np.delete(pictures.id, image_rows)
        if name not in listed
    ]
    return shard
