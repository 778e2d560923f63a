"""Score a checkpoint, or anyone's table of predictions, against a store. Only a checkpoint needs torch."""

import os
from collections.abc import Mapping

from hpe_convert.runtime.extras import require_extra
from hpe_convert.scoring.heads import split_parts
from hpe_convert.scoring.scores import MIN_IOU, PoseScores
from hpe_convert.store import Store, open_store
from hpe_convert.train.checkpoint_paths import names_checkpoint
from hpe_convert.train.configs import DEFAULT_THRESHOLD
from hpe_datasets.errors import InputError


def evaluate(
    predictions: str | os.PathLike[str],
    store: str | os.PathLike[str] | Store,
    *,
    split: str | None = None,
    part: str | None = None,
    box: str = "auto",
    seed: int = 0,
    threshold: float = DEFAULT_THRESHOLD,
    min_iou: float = MIN_IOU,
    convention: str = "300w-lp",
    columns: Mapping[str, str] | None = None,
    device: str = "auto",
    devices: int = 1,
    workers: int | None = None,
) -> PoseScores:
    """The pose errors of `predictions`: a checkpoint, a run's folder or a table.

    split, part: score one part of a saved split; by default `test`, or `val` where there is no `test`.
    box, seed: what crops are cut by: "protocol", "source" or a seeded "jitter" of the head box. "auto" takes the
        kind it was trained on, else the protocol's, else the jitter.
    threshold: the least confidence of a detection.
    min_iou: the least overlap of a detection with its head.
    convention, columns: how a table writes rotations, and its own names for the usual columns.
    device, devices, workers: as in `hpe_convert.train.Hardware`.
    """
    store = open_store(store)
    if part and not split:
        raise InputError("--part needs --split")
    if not (0 <= threshold <= 1 and 0 < min_iou <= 1 and seed >= 0):
        raise InputError(
            "--threshold must be from 0 to 1, --iou above 0 and at most 1, and --seed not negative"
        )
    part = part or ("val" if split and split_parts(store, split) & {"val", "test"} == {"val"} else "test")
    labels = ("id", "image", "ignore", "cube", "rotation", "euler_deg", "box_xyxy")
    store.load(*(f"heads/{name}" for name in labels))
    if not names_checkpoint(predictions):
        if (box, seed, threshold) != ("auto", 0, DEFAULT_THRESHOLD):
            raise InputError("--box, --seed and --threshold are for a checkpoint, not for a table")
        from hpe_convert.scoring.table import score_table

        return score_table(predictions, store, split, part, convention, columns, min_iou)
    require_extra("train")
    from hpe_convert.train.checkpoints import load_model
    from hpe_convert.train.devices import Hardware
    from hpe_convert.train.inference.evaluate import evaluate_model

    hardware = Hardware(device, devices, precision="32", workers=workers)  # type: ignore[arg-type]
    return evaluate_model(
        load_model(predictions), store, split, part, box, seed, threshold, min_iou, hardware
    )
