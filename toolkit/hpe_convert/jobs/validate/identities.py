"""What tells heads and images apart: duplicates within a store, and overlap with another."""

from typing import Self

import numpy as np

from hpe_convert.jobs.validate.findings import Flag
from hpe_convert.store import HeadColumns, Shard, split_head_id
from hpe_convert.store.groups import group_by_name
from hpe_datasets.arrays import Array, Floats

_KEPT = (
    HeadColumns.id,
    HeadColumns.group,
    HeadColumns.ignore,
    HeadColumns.rotation,
    HeadColumns.euler_deg,
    HeadColumns.placement,
    HeadColumns.origin,
)


class ScannedHeads(HeadColumns):
    """The columns that checks of a whole store need, and a few more. Unread heads have empty ids."""

    @classmethod
    def of(cls, shard: Shard, first_image: int, edge_px: Floats, digests: Array) -> Self:
        image = shard.heads.image
        more = {
            "image": image + first_image,
            "image_id": shard.image_columns.id[image],
            "digest": digests[image].astype(object),
            "edge_px": edge_px,
            "by_annotate": by_annotate(shard.heads),
        }
        kept = {column.name: shard.columns[column.name] for column in _KEPT}
        return cls(kept | {cls.prefix + name: values for name, values in more.items()})

    @property
    def image_id(self) -> Array:
        return self["image_id"]

    @property
    def digest(self) -> Array:
        """Of the image's file; empty where there is none."""
        return self["digest"]

    @property
    def edge_px(self) -> Floats:
        return self["edge_px"]

    @property
    def by_annotate(self) -> Array:
        return self["by_annotate"]


def by_annotate(heads: HeadColumns) -> Array:
    """Which poses are the word of `annotate`'s models, whose landmarks and sight could only repeat it."""
    if heads.expected_error_deg is None:
        return np.zeros(len(heads.id), bool)
    return np.asarray(np.isfinite(heads.expected_error_deg) & ~heads.corrected)


def duplicates(heads: ScannedHeads) -> list[Flag]:
    """Each head that repeats an earlier id, or whose image repeats an earlier one's bytes."""
    flags = []
    for reason, keys, owners, detail in (
        ("duplicate_id", heads.id, np.arange(len(heads.id)), "an earlier head has this id"),
        ("duplicate_id", heads.image_id, heads.image, "an earlier image has the same id"),
        ("duplicate_image", heads.digest, heads.image, "the same file as the image of {}"),
    ):
        first: dict[object, int] = {}
        for row, key in enumerate(keys.tolist()):
            if key and owners[earlier := first.setdefault(key, row)] != owners[row]:
                flags.append(Flag(row, reason, detail.format(heads.id[earlier])))
    return flags


def overlap(heads: ScannedHeads, other: ScannedHeads, name: str) -> list[Flag]:
    """Each head whose image or group is also in the store called `name`."""
    files, labels = set(other.digest.tolist()) - {b""}, set(_labels(other))
    same = [a in files or b in labels for a, b in zip(heads.digest.tolist(), _labels(heads), strict=True)]
    images = np.isin(heads.image, heads.image[same])
    names = [split_head_id(head)[0] for head in (*heads.id, *other.id)]
    sides = [""] * len(heads.id) + [name] * len(other.id)
    both = group_by_name([*heads.group, *other.group], names, names, sides).of_head
    own, groups = both[: len(heads.id)], set(both[len(heads.id) :]) - {""}
    flags = [
        Flag(row, "shared_image", f"the image is also in {name}") for row in np.flatnonzero(images).tolist()
    ]
    for row, (head, group) in enumerate(zip(heads.id, own, strict=True)):
        # A group that is only an image's name, such as 0001, says nothing unless the image is the same.
        if group in groups and (images[row] or split_head_id(head)[0] != group):
            flags.append(Flag(row, "shared_group", f"its group {group} is also in {name}"))
    return flags


def _labels(heads: HeadColumns) -> list[tuple[str, bytes]]:
    """A head's id with its rotation, which survive cropping and `--no-images`. Ids alone recur by chance."""
    rounded = np.nan_to_num(heads.rotation * 100, posinf=0, neginf=0).round().astype(np.int8)
    return [(name, matrix.tobytes()) for name, matrix in zip(heads.id, rounded, strict=True)]
