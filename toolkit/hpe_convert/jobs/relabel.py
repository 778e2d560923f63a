"""A pose-labelled dataset to a store of cube labels."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np

from hpe_convert.cube import bounding_box, box2pose, head_box, pose2cube
from hpe_convert.store import (
    Plan,
    Provenance,
    Shard,
    Store,
    StoreKeywords,
    StoreOptions,
    fingerprint,
    make_shard,
    run,
    split_evenly,
)
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import Euler, get_convention
from hpe_datasets.errors import InputError
from hpe_datasets.files import FileTree
from hpe_datasets.formats import open_reader
from hpe_datasets.id_lists import keep_listed, read_id_list
from hpe_datasets.records import Heads, Item, Reader, ReadOptions, read_each
from hpe_datasets.rotations import is_rotation

PROTOCOLS = ("fsanet",)
EDGE_RULES = ("metric", "box")
# The box around a face's 68 landmarks has a mean side of two thirds of the edge.
FACE_BOX_EDGES = 2 / 3
MAX_COORDINATE_PX = 1e6


def relabel(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    protocol: str | None = None,
    convention: str | None = None,
    columns: Mapping[str, str] | None = None,
    only: str | os.PathLike[str] | Iterable[str] | None = None,
    edge: str = "metric",
    camera_frame: bool = False,
    **store_options: Unpack[StoreKeywords],
) -> Store:
    """Write the dataset in `source` (a folder, zip or label file) as a store in `out`, and open it.

    format: the source's format; recognised by itself if None.
    protocol: "fsanet" gives the published labels, filter and crop box.
    convention: how the source writes rotations. A table needs it; other sources have their angles read anew.
    columns: a table's own names for the usual columns, as in {"yaw": "Heading"}.
    only: ids to keep, or a file that lists them.
    edge: "metric" for 200 mm at the head's scale, "box" for the mean side of the source's box.
    camera_frame: keep rotations in the camera's frame where they would be turned to the viewing ray.

    The other keywords are those of `StoreOptions`. Raises `InputError` or `JobFailed`.
    """
    options = StoreOptions(**store_options)
    protocol = protocol and _choice("protocol", protocol, PROTOCOLS)
    edge = _choice("edge rule", edge, EDGE_RULES)
    tree = FileTree(source)
    reader = open_reader(
        tree, format, ReadOptions(protocol, camera_frame, options.images, convention, columns or {})
    )
    labeller = _Labeller(edge, _reinterpretation(reader, convention))
    listing = reader.list_items()
    if not listing.items and not listing.skipped:
        raise InputError(f"{source}: found no {reader.name} samples. Expected {reader.expects}.")
    only_ids = None
    if only is not None:
        only_ids = sorted(read_id_list(only) if isinstance(only, str | os.PathLike) else set(only))
        listing = keep_listed(listing, only_ids)

    items = listing.items
    sizes_bytes = [item.image.size if item.image and options.images else 0 for item in items]
    parts = [items[rows] for rows in split_evenly(sizes_bytes)]
    plan = Plan(
        job="relabel",
        tasks=[partial(labeller, reader.for_items(part), part) for part in parts],
        source=Provenance(tree.path.name, reader.name, reader.credit, reader.terms),
        fingerprint=fingerprint([listing.fingerprint, *parts]),
        options={
            "edge": edge,
            "camera_frame": camera_frame,
            "convention": convention,
            "columns": dict(columns or {}),
            "only": only_ids and {"ids": len(only_ids), "sha256": fingerprint(only_ids)},
        },
        protocol=protocol,
        rotation_frame=reader.rotation_frame,
        skipped=listing.skipped,
        inputs=[tree.path],
    )
    return run(plan, out, options)


def _choice(what: str, value: str, choices: Sequence[str]) -> str:
    if value.lower() not in choices:
        raise InputError(f"unknown {what} {value!r} for relabel. Choose from: {', '.join(choices)}")
    return value.lower()


def _reinterpretation(reader: Reader, name: str | None) -> Euler | None:
    """The convention under which to read a source's yaw, pitch and roll anew, if the user gave one."""
    if name is None or reader.applies_convention:
        return None
    convention = get_convention(name)
    if not isinstance(convention, Euler):
        raise InputError(
            f"--convention {name} is for tables: a {reader.name} source takes only Euler conventions"
        )
    return replace(convention, columns=("yaw", "pitch", "roll"))


@dataclass(frozen=True)
class _Labeller:
    """The work of one shard."""

    edge: str
    convention: Euler | None

    def __call__(self, reader: Reader, items: Sequence[Item]) -> Iterator[Shard]:
        rows, loaded, skipped = read_each(items, reader.read_image)
        items = [items[row] for row in rows]
        if not items:
            yield Shard(skipped=skipped)
            return
        sizes_wh = np.array([size_wh for _, size_wh in loaded])
        heads, unread = reader.read_heads(items, sizes_wh)
        # Broken labels go through the arithmetic with the rest, and are then left out.
        with np.errstate(all="ignore"):
            if self.convention and heads.euler_deg is not None:
                heads = replace(heads, rotation=self.convention.to_matrix(heads.euler_deg), euler_deg=None)
            heads = _placed(heads)
            shard = make_shard(items, [data for data, _ in loaded], sizes_wh, heads, skipped + unread)
            if self.edge == "box":
                shard.columns["heads/cube"] = pose2cube(heads.rotation, heads.nose_xy, _box_edges(heads))
            broken = _broken(heads, shard.columns["heads/box_xyxy"], sizes_wh[heads.item])
        yield shard.without(broken)


def _placed(heads: Heads) -> Heads:
    """Give heads that lack a nose or a size those of a head that fills their box."""
    lacking = ~np.isfinite(heads.nose_xy).all(axis=1) | np.isnan(heads.edge_px)
    if not lacking.any() or "source_box_xyxy" not in heads.extra:
        return heads
    guess = box2pose(heads.rotation, heads.extra["source_box_xyxy"])
    no_nose = ~np.isfinite(heads.nose_xy).all(axis=1)
    notes = [""] * len(no_nose) if heads.note is None else heads.note
    return replace(
        heads,
        nose_xy=np.where(no_nose[:, None], guess.nose_xy, heads.nose_xy),
        edge_px=np.where(np.isnan(heads.edge_px), guess.edge_px, heads.edge_px),
        note=[
            note or "approximate: placed from the box" * bool(bare)
            for note, bare in zip(notes, no_nose, strict=True)
        ],
    )


def _box_edges(heads: Heads) -> Array:
    """The mean side of the source's box, else of the landmarks' box, else of the box that landmarks would have."""
    edge_px: Array = heads.edge_px * FACE_BOX_EDGES
    landmarks = heads.extra.get("landmarks")
    for box in (None if landmarks is None else bounding_box(landmarks), heads.extra.get("source_box_xyxy")):
        if box is not None:
            side = (box[:, 2:] - box[:, :2]).mean(axis=1)
            edge_px = np.where(side > 0, side, edge_px)
    return edge_px


def _broken(heads: Heads, box_xyxy: Array, size_wh: Array) -> dict[int, tuple[str, str]]:
    """The heads whose labels are provably wrong, each with the first reason that applies."""
    # A head known only by its box is kept if the source says to ignore it.
    labelled = np.ones(len(box_xyxy), bool) if heads.ignore is None else ~np.asarray(heads.ignore)
    faults = [
        (
            ~np.isfinite(heads.rotation).all(axis=(1, 2)) & labelled,
            "non_finite_angle",
            "the pose is not a number",
        ),
        (~is_rotation(heads.rotation) & labelled, "bad_rotation", "the matrix is not a rotation"),
        (heads.edge_px <= 0, "bad_scale", "the head's scale is not positive"),
        (
            ~(np.abs(box_xyxy) < MAX_COORDINATE_PX).all(axis=1)
            | (~np.isfinite(head_box(heads.rotation, heads.nose_xy, heads.edge_px)).all(axis=1) & labelled),
            "bad_position",
            "the head's position or size is missing, not a number or absurd",
        ),
        (
            size_wh.all(axis=1) & ((box_xyxy[:, 2:] < 0) | (box_xyxy[:, :2] > size_wh)).any(axis=1),
            "outside_image",
            "the head box does not touch the image",
        ),
    ]
    return {
        int(row): (reason, detail)
        for wrong, reason, detail in reversed(faults)
        for row in np.flatnonzero(wrong)
    }
