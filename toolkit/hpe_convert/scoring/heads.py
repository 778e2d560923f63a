"""Which heads of a store count, and which boxes to crop them by without giving their pose away."""

from typing import NamedTuple

import numpy as np

from hpe_convert.boxes import BOX_SIDE_EDGES, FACE_BOX_EDGES, box_side, face_box, head_box, scale_boxes
from hpe_convert.cube import cube2pose
from hpe_convert.store import Store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError

JITTER = 0.1


class Framing(NamedTuple):
    """The boxes that a network was trained on: `protocol`, `source` or `head`, and their side in head boxes.

    Another's model may also know `face` boxes, or take `any` as they come.
    """

    kind: str = "head"
    side: float = 1.0


# What --framing names. The protocol's side is the median of FSA-Net's boxes on AFLW2000.
FRAMINGS = {
    "any": Framing("any"),
    "head": Framing(),
    "face": Framing("face", FACE_BOX_EDGES / BOX_SIDE_EDGES),
    "protocol": Framing("protocol", 1.1),
}


def usable_rows(store: Store, rows: Array) -> Array:
    """Those of these heads that have a pose and are not to be ignored."""
    return np.asarray(rows[~store.heads.ignore[rows] & np.isfinite(store.heads.cube[rows]).all(axis=(1, 2))])


def scored_rows(store: Store, split: str | None, part: str) -> Array:
    """The heads, of the store or of one part of a split, that are usable. There must be some."""
    rows = usable_rows(store, np.arange(len(store)) if split is None else store.split(split, part))
    if not len(rows):
        where = f"part {part!r} of split {split!r}" if split else "the store"
        raise InputError(f"{store.path}: {where} has no head with a pose that is not ignored")
    return rows


def first_heads(store: Store) -> Array:
    """(I + 1,): the heads of image `i` are the rows from entry `i` up to entry `i + 1`."""
    return np.asarray(store.heads.image.searchsorted(np.arange(store.image_count + 1)))


def label_boxes(store: Store) -> Floats:
    """The usual head boxes, which follow from the cubes, whatever a protocol has put in their place."""
    return head_box(*cube2pose(store.heads.cube))


def has_protocol_boxes(store: Store) -> bool:
    if not store.manifest.protocol:
        return False
    return bool(np.nanmedian(np.abs(store.heads.box_xyxy - label_boxes(store)).max(1)) > 0.5)


def _has_source_boxes(store: Store) -> bool:
    box = store.heads.source_box_xyxy
    return box is not None and bool((np.isfinite(box).all(1) | store.heads.ignore).all())


def boxes_of_kind(store: Store, kind: str) -> Floats:
    """Every head's box of one of the kinds of `Framing`."""
    if kind == "protocol" and not has_protocol_boxes(store):
        raise InputError(
            f"{store.path} has no protocol's boxes. Write it with --protocol, or choose other boxes."
        )
    if kind == "face":
        return face_box(*cube2pose(store.heads.cube))
    if kind == "source":
        if (box := store.heads.source_box_xyxy) is None or not _has_source_boxes(store):
            raise InputError(f"{store.path}: its source does not give every head a box. Choose other boxes.")
        return box
    return label_boxes(store) if kind == "head" and has_protocol_boxes(store) else store.heads.box_xyxy


def framing_of(store: Store, kind: str) -> Framing:
    return Framing(
        kind, float(np.nanmedian(box_side(boxes_of_kind(store, kind)) / box_side(label_boxes(store))))
    )


def _usual_rule(store: Store, trained: Framing) -> str:
    if trained.kind == "source" and store.heads.source_box_xyxy is not None:
        return "source"
    if has_protocol_boxes(store):
        return "protocol"
    return "source" if trained.kind == "any" and _has_source_boxes(store) else "jitter"


def evaluation_boxes(store: Store, trained: Framing, rule: str = "auto", seed: int = 0) -> tuple[Floats, str]:
    """A crop box for every head, and a phrase that says which they are.

    Boxes of another kind than the network was trained on are all scaled by one factor, to frame heads alike.
    """
    if rule == "auto":
        rule = _usual_rule(store, trained)
    kind = rule if rule != "jitter" else "face" if trained.kind == "face" else "head"
    boxes = boxes_of_kind(store, kind)
    phrase = (
        f"protocol: the boxes of {store.manifest.protocol}" if rule == "protocol" else "source: its own boxes"
    )
    if rule == "jitter":
        change = np.random.default_rng(seed).uniform(-JITTER, JITTER, (len(store), 3))
        boxes = scale_boxes(boxes, 1 + change[:, :1]) + np.tile(change[:, 1:], 2) * box_side(boxes)[:, None]
        phrase = f"jitter: {kind} boxes moved and scaled by up to {JITTER:.0%}, seed {seed}"
    if trained.kind not in (kind, "any"):
        factor = trained.side / framing_of(store, kind).side
        return scale_boxes(boxes, factor), f"{phrase}, scaled by {factor:.2f} to match the training crops"
    return boxes, phrase
