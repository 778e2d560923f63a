"""What any model or file predicts for a store, in one form, and its whole score."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpe_convert.boxes import box_side
from hpe_convert.scoring.faults import Fault, Written, find_faults
from hpe_convert.scoring.matching import Predictions, match_heads
from hpe_convert.scoring.precision import average_precision
from hpe_convert.scoring.scores import HeadErrors, PoseScores, check_frame, head_errors, summarise
from hpe_convert.store import Store
from hpe_datasets.arrays import Array, Floats


@dataclass(frozen=True)
class Predicted:
    """`box` says where its boxes came from, and `frame` is that of its rotations.

    written: how the rotations were read; None for our own networks, which cannot be in another convention.
    learnt: for each head of the store, whether the model is known to have learnt from its picture.
    from_file: whether these are stored predictions. If they are, `threshold` is yet to be applied to them.
    """

    predictions: Predictions
    box: str
    frame: str = "unknown"
    notes: tuple[str, ...] = ()
    written: Written | None = None
    learnt: Array | None = None
    from_file: bool = False


class Rules(NamedTuple):
    """How to score. `images` are those in which a detection can be false."""

    rows: Array
    images: Array
    min_iou: float
    threshold: float | None
    ap_box: str | None


def _into_store_frame(
    store: Store, rows: Array, predicted: Predicted
) -> tuple[Floats | None, tuple[str, ...]]:
    """For each head, the turn from the camera's frame to the store's, if that is needed and known; and notes."""
    frame, camera = predicted.frame, store.heads.rotation_camera
    if frame == "camera" and store.manifest.rotation_frame == "viewing_ray" and camera is not None:
        turns = store.heads.rotation.astype(float) @ camera.swapaxes(1, 2)
        if np.isfinite(turns[rows]).all():
            return turns, ("the poses are in the camera's frame, and were turned to each head's viewing ray",)
    return None, () if frame == "unknown" and predicted.from_file else check_frame(store, frame)


def score_predicted(store: Store, predicted: Predicted, rules: Rules) -> tuple[PoseScores, HeadErrors]:
    every, rows = predicted.predictions, rules.rows
    turns, notes = _into_store_frame(store, rows, predicted)
    used = np.isfinite(every.euler_deg).all(1)
    if predicted.from_file and every.score is not None and rules.threshold is not None:
        used &= ~(every.score < rules.threshold)
    found = every.take(used)
    errors = head_errors(store, rows, found, rules.min_iou, turns)
    scores = summarise(store, rows, found, errors)

    faults = []
    if predicted.written:
        true = store.heads.rotation[errors.rows].astype(float)
        true = true if turns is None else turns[errors.rows].mT @ true
        faults = _swapped_boxes(store, found, errors, rules) or find_faults(
            found.euler_deg[errors.kept].astype(float), true, predicted.written
        )
    notes += predicted.notes
    if predicted.from_file:
        notes += _file_notes(store, scores, rules.min_iou, every.score is not None)
    elif every.score is not None and scores.found < 0.5:
        share = box_side(store.heads.box_xyxy) / store.images.size_wh[store.heads.image].max(1)
        notes += (
            f"most heads were missed. Their boxes span {np.nanmedian(share):.0%} of the picture; if the "
            "network learnt larger ones, write the store with --crop 0.3",
        )
    precision = average_precision(store, rows, rules.images, every, rules.ap_box)
    return replace(scores, box=predicted.box, notes=notes, faults=tuple(faults), precision=precision), errors


def _swapped_boxes(store: Store, found: Predictions, errors: HeadErrors, rules: Rules) -> list[Fault]:
    """Heads near an image's diagonal are found either way, so it takes a fifth of the heads more."""
    enough = len(errors.rows) + max(4, len(rules.rows) / 5)
    if enough >= len(rules.rows) or (found.head_row >= 0).all():
        return []
    swapped = found._replace(box_xyxy=found.box_xyxy[:, [1, 0, 3, 2]])
    if (count := np.isin(match_heads(store, swapped, rules.min_iou), rules.rows).sum()) <= enough:
        return []
    text = (
        f"x and y are swapped in the boxes. They find {len(errors.rows):,} heads, and {count:,} once repaired"
    )
    return [Fault("swapped_xy", text)]


def _file_notes(store: Store, scores: PoseScores, min_iou: float, has_confidences: bool) -> tuple[str, ...]:
    notes = []
    # A detector's file is full of false detections, and says something only if most heads are missed too.
    if scores.missed and scores.false_detections and (not has_confidences or scores.found < 0.5):
        cropped = " Boxes are read in the pixels of this store's crops." if store.is_cropped else ""
        notes.append(
            f"{scores.false_detections:,} rows overlap no free head by {min_iou:g}, and are not scored. If they "
            f"are meant for the missed heads, lower --iou or leave out the box columns.{cropped}"
        )
    if scores.all.count and (scores.all.geodesic or 0) < 0.01:
        notes.append(
            "these poses are the store's own labels. If other columns hold the predictions, use --column"
        )
    return tuple(notes)
