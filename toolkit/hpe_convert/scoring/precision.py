"""Average precision of detected boxes, as COCO defines it. Heads that do not count are its crowds."""

from dataclasses import dataclass

import numpy as np

from hpe_convert.boxes import box_area, box_iou, clip_boxes, shared_area
from hpe_convert.scoring.heads import first_heads, label_boxes
from hpe_convert.scoring.matching import Predictions, by_image
from hpe_convert.store import Store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError

_MAX_DETECTIONS = 100  # Of an image.
_IOUS, _RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
_CLEARLY_BETTER = 0.02  # In AP, for another kind of box to be the one that was meant.


@dataclass(frozen=True)
class Precision:
    """AP over the IoUs 0.5 to 0.95, at 0.5 and at 0.75, and the mean recall, against the store's `boxes`."""

    ap: float
    ap50: float
    ap75: float
    recall: float
    boxes: str
    detections: int

    def to_text(self) -> str:
        return (
            f"AP {self.ap:.3f}, AP50 {self.ap50:.3f}, AP75 {self.ap75:.3f}, recall {self.recall:.3f}: "
            f"{self.detections:,} detections against the {self.boxes} boxes"
        )


def _judge(found_xyxy: Floats, true_xyxy: Floats, counts: Array) -> tuple[Array, Array]:
    """For each IoU and each of an image's detections, best first: whether it hits a head, and whether a crowd."""
    overlap = box_iou(found_xyxy[:, None], true_xyxy[counts])
    hit = np.zeros((len(_IOUS), len(found_xyxy)), bool)
    free = np.ones((len(_IOUS), overlap.shape[1]), bool)
    for number in np.flatnonzero((overlap >= _IOUS[0]).any(1)).tolist():
        offers = np.where(free & (overlap[number] >= _IOUS[:, None]), overlap[number], 0)
        hit[:, number] = offers.any(1)
        best = offers.shape[1] - 1 - offers[:, ::-1].argmax(1)  # COCO gives a tie to the last head.
        free[hit[:, number], best[hit[:, number]]] = False
    in_crowd = np.nan_to_num(shared_area(found_xyxy[:, None], true_xyxy[~counts])).max(1, initial=0)
    return hit, ~hit & (in_crowd / np.maximum(box_area(found_xyxy), 1e-9) >= _IOUS[:, None])


def _against(store: Store, rows: Array, found: Predictions, kind: str, true_xyxy: Floats) -> Precision:
    assert found.score is not None
    first, counts = first_heads(store), np.isin(np.arange(len(store)), rows)
    hit, passed_over = np.zeros((2, len(_IOUS), len(found.score)), bool)
    order = np.lexsort((found.image_row, -found.score))
    for image, own in by_image(found.image_row, order):
        heads, best = slice(first[image], first[image + 1]), own[:_MAX_DETECTIONS]
        hit[:, best], passed_over[:, best] = _judge(found.box_xyxy[best], true_xyxy[heads], counts[heads])
        passed_over[:, own[_MAX_DETECTIONS:]] = True
    aps = []
    for hits, unjudged in zip(hit[:, order], passed_over[:, order], strict=True):
        true = hits[~unjudged].cumsum()
        precision = np.append(true / np.arange(1, len(true) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        aps.append(float(envelope[np.searchsorted(true / len(rows), _RECALLS)].mean()))
    recall = float(hit.sum(1).mean() / len(rows))
    return Precision(float(np.mean(aps)), aps[0], aps[5], recall, kind, len(order))


def average_precision(
    store: Store, rows: Array, images: Array, predictions: Predictions, kind: str | None
) -> Precision | None:
    """The AP of the detections in `images` at finding the heads in `rows`. None if they have no confidences.

    With no `kind` of box, it is the stored one, as `export` writes it, unless another clearly fits better.
    """
    if predictions.score is None:
        return None
    sound = np.isfinite(predictions.score) & np.isfinite(predictions.box_xyxy).all(1)
    if len(sound) and not sound.any():
        return None
    found, heads = predictions.take(sound & np.isin(predictions.image_row, images)), store.heads
    kinds = {"stored": clip_boxes(heads.box_xyxy, store.images.size_wh[heads.image])}
    if heads.source_box_xyxy is not None and np.isfinite(heads.source_box_xyxy[rows]).all():
        kinds["source"] = heads.source_box_xyxy
    if kind or not np.allclose(label_boxes(store)[rows], kinds["stored"][rows], atol=0.01):
        kinds["head"] = label_boxes(store)
    if kind and kind not in kinds:
        raise InputError(f"{store.path}: its source does not give every head a box. Choose another --ap-box.")
    results = [
        _against(store, rows, found, own, kinds[own].astype(float)) for own in ([kind] if kind else kinds)
    ]
    return max(results, key=lambda result: result.ap + _CLEARLY_BETTER * (result.boxes == "stored"))
