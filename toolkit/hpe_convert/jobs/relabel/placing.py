"""Complete the heads that a source gives only in part: from their landmarks, their box or their image."""

from dataclasses import replace

import numpy as np

from hpe_convert.boxes import (
    FACE_BOX_EDGES,
    bounding_box,
    box2pose,
    box_size,
    face_box2pose,
    head_box,
    image_box,
)
from hpe_convert.store import Origin, Placement
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.landmarks import INNER, LANDMARK_COUNT, NOSE_TIP
from hpe_datasets.records import EDGE_MM, Heads

_FROM_BOX = "approximate: placed from the box"
_FITTED = "fitted to the landmarks"
_GUESSED_SIZE = "approximate: size guessed from the image"
_GUESSED_EDGE_SHARE = 0.5  # Of the image's shorter side.
_LEAST_POINTS = 5
_ADVICE = {"swapped_axes": "--repair swap-xy mends them"}

type Faults = dict[int, tuple[str, str]]


def _noted(heads: Heads, rows: Array, note: str) -> list[str]:
    notes = np.array([""] * len(rows) if heads.note is None else heads.note, object)
    kind = "".join(note.partition(":")[:2])  # One remark of a kind is enough.
    notes[rows] = [
        own if own.startswith(kind) else "; ".join(filter(None, [note, own])) for own in notes[rows]
    ]
    return list(notes)


def _with(values: Array | None, rows: Array, state: int) -> Array:
    return np.where(rows, state, 0 if values is None else values)


def _lacks_nose(heads: Heads) -> Array:
    return np.asarray(~np.isfinite(heads.nose_xy).all(axis=1))


def misfit_mm(landmarks: Floats) -> Floats:
    """`dl3dmm.misfit_mm`, which most sources never need to load."""
    import dl3dmm

    return dl3dmm.misfit_mm(landmarks)


def place_from_landmarks(heads: Heads, size_wh: Array) -> tuple[Heads, Faults]:
    """Fit the built-in head where the nose, the size or the pose is lacking. Also says which poses not to trust."""
    # A pose that the source gives, and that is not a number, is a broken label and is not replaced.
    poseless = np.asarray(np.isnan(heads.rotation).all(axis=(1, 2)) & (heads.euler_deg is None))
    landmarks = heads.extra.get("landmarks")
    if landmarks is None:
        return heads, {}
    # Other places than iBUG's only guide the fit.
    heads = replace(heads, extra=heads.extra | {"landmarks": landmarks[:, :LANDMARK_COUNT]})
    if not (lacking := poseless | _lacks_nose(heads) | np.isnan(heads.edge_px)).any():
        return heads, {}
    import dl3dmm

    # The fit is free even where the rotation is given, so that a wrong convention cannot also spoil the size.
    points = np.where(lacking[:, None, None], landmarks, np.nan)
    fit = dl3dmm.fit_landmarks(dl3dmm.builtin_head(), points, deform=bool(poseless.any()))
    enough = poseless | (np.isfinite(points[:, INNER.start :, 0]).sum(axis=1) >= _LEAST_POINTS)
    edge_px = np.where(enough, fit.scale * EDGE_MM, np.nan)
    given_nose = points[:, NOSE_TIP]
    nose_xy = np.where(np.isfinite(given_nose), given_nose, fit.landmarks[:, NOSE_TIP])
    heads = replace(
        heads,
        rotation=np.where(poseless[:, None, None], fit.rotation, heads.rotation),
        nose_xy=np.where(_lacks_nose(heads)[:, None], nose_xy, heads.nose_xy),
        edge_px=np.where(np.isnan(heads.edge_px), edge_px, heads.edge_px),
    )
    if not len(rows := np.flatnonzero(poseless)):
        return heads, {}
    verdict = dl3dmm.judge_landmarks(points[rows], size_wh[rows], fit[rows]).with_advice(_ADVICE)
    notes = _noted(heads, poseless, _FITTED)
    for row, doubt in zip(rows, verdict.notes, strict=True):
        notes[row] += doubt and f"; {doubt}"
    ignore = np.zeros(len(points), bool) if heads.ignore is None else np.array(heads.ignore)
    ignore[rows] |= verdict.ignore
    rough = np.isin(np.arange(len(points)), rows[verdict.approximate])
    placement, origin = (
        _with(heads.placement, rough, Placement.ROUGH),
        _with(heads.origin, poseless, Origin.LANDMARKS),
    )
    faults = {int(rows[at]): fault for at, fault in verdict.faults.items()}
    return replace(heads, note=notes, ignore=ignore, placement=placement, origin=origin), faults


def place_from_box(heads: Heads, kind: str, size_wh: Array) -> Heads:
    """Give heads that lack a nose or a size those of a head that fills their box. `size_wh` has a row per head."""
    no_nose, no_edge = _lacks_nose(heads), np.isnan(heads.edge_px)
    box = heads.extra.get("source_box_xyxy")
    if kind == "image":
        box = np.where(size_wh.all(axis=1, keepdims=True), image_box(size_wh), np.nan)
    if box is not None and (no_nose | no_edge).any():
        # A head known only by its box has no cube, but still needs a head box.
        facing = np.where(np.isnan(heads.rotation), np.eye(3), heads.rotation)
        guess = (face_box2pose if kind == "face" else box2pose)(facing, box)
        edge_px = np.where((box[:, 2:] <= box[:, :2]).any(axis=1), 0, guess.edge_px)
        placed = no_nose & np.isfinite(heads.rotation[:, 0, 0])
        heads = replace(
            heads,
            nose_xy=np.where(no_nose[:, None], guess.nose_xy, heads.nose_xy),
            edge_px=np.where(no_edge, edge_px, heads.edge_px),
            note=_noted(heads, placed, _FROM_BOX),
            placement=_with(heads.placement, placed, Placement.FROM_BOX),
        )
        if heads.box_xyxy is None and (unposed := np.isnan(heads.rotation[:, :1, 0])).any():
            heads.box_xyxy = np.where(unposed, head_box(*guess), np.nan)
    no_box = box is None or np.isnan(box).all(axis=1)
    if (unsized := np.isnan(heads.edge_px) & size_wh.all(axis=1) & no_box).any():
        edge_px = np.where(unsized, _GUESSED_EDGE_SHARE * size_wh.min(axis=1), heads.edge_px)
        heads = replace(
            heads,
            edge_px=edge_px,
            note=_noted(heads, unsized, _GUESSED_SIZE),
            placement=_with(heads.placement, unsized, Placement.SIZE_GUESSED),
        )
    return heads


def box_edges(heads: Heads) -> Array:
    """The mean side of the source's box, else of the landmarks' box, else of the box that landmarks would have."""
    edge_px: Array = heads.edge_px * FACE_BOX_EDGES
    landmarks = heads.extra.get("landmarks")
    for box in (None if landmarks is None else bounding_box(landmarks), heads.extra.get("source_box_xyxy")):
        if box is not None:
            side = box_size(box).mean(axis=1)
            edge_px = np.where(side > 0, side, edge_px)
    return edge_px
