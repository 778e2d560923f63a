"""Predicted poses, and which head of a store each one is about."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from hpe_convert.boxes import bounding_box, box_iou, clip_boxes
from hpe_convert.scoring.heads import first_heads, label_boxes
from hpe_convert.store import Store
from hpe_datasets.arrays import Array, Floats


class Predictions(NamedTuple):
    """N predicted poses. One whose `head_row` is -1 is a detection, to be matched in its image by its box."""

    head_row: Array  # (N,)
    image_row: Array  # (N,)
    box_xyxy: Floats  # (N, 4)
    euler_deg: Floats  # (N, 3)
    landmarks: Floats | None = None  # (N, 68, 2)
    score: Floats | None = None  # (N,) confidence

    def take(self, rows: Array) -> Predictions:
        return Predictions._make(None if column is None else column[rows] for column in self)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls._make(None if own[0] is None else np.concatenate(own) for own in zip(*parts, strict=True))


def by_image(image_row: Array, order: Array) -> Iterator[tuple[int, Array]]:
    """Each image, with those of the positions in `order` that are in it, still in that order."""
    order = order[np.argsort(image_row[order], kind="stable")]
    images, starts = np.unique(image_row[order], return_index=True)
    return zip(images.tolist(), np.split(order, starts)[1:], strict=True)


def match_heads(store: Store, predictions: Predictions, min_iou: float) -> Array:
    """Each prediction's head row, or -1.

    Detections go one to one, by their best overlap with any of a head's boxes. The most confident choose first.
    """
    matched = predictions.head_row.copy()
    loose = np.flatnonzero(matched < 0)
    if not len(loose):
        return matched
    from scipy.optimize import linear_sum_assignment

    heads, first = store.heads, first_heads(store)
    around_landmarks = None if heads.landmarks is None else bounding_box(heads.landmarks)
    clipped = clip_boxes(heads.box_xyxy, store.images.size_wh[heads.image])  # As most detectors give them.
    kinds = (heads.box_xyxy, clipped, label_boxes(store), heads.source_box_xyxy, around_landmarks)
    boxes = np.stack([kind for kind in kinds if kind is not None])
    boxes[:, matched[matched >= 0]] = np.nan
    score = np.zeros(len(matched)) if predictions.score is None else np.nan_to_num(predictions.score)
    for image, found in by_image(predictions.image_row, loose):
        labelled = boxes[:, None, first[image] : first[image + 1]]
        overlap = box_iou(predictions.box_xyxy[found, None], labelled).max(0)
        overlap[overlap < min_iou] = 0
        while (able := overlap.any(1)).any():
            # Equally confident ones choose together, so that their order in a file does not matter.
            level = np.flatnonzero(able & (score[found] == score[found[able]].max()))
            ours, theirs = linear_sum_assignment(overlap[level], maximize=True)
            good = overlap[level[ours], theirs] > 0
            matched[found[level[ours[good]]]] = first[image] + theirs[good]
            overlap[level] = overlap[:, theirs[good]] = 0
    return matched
