"""Score a model on a store."""

from dataclasses import replace

import numpy as np

from hpe_convert.boxes import box_side, scale_boxes
from hpe_convert.scoring.learnt import unlearnt_rows
from hpe_convert.scoring.scores import PoseScores, check_frame
from hpe_convert.store import Store
from hpe_convert.train.checkpoints import Model
from hpe_convert.train.data.datasets import HeadCrops
from hpe_convert.train.devices import Hardware
from hpe_convert.train.fitting.callbacks import PoseMetrics
from hpe_convert.train.fitting.modules import PoseModule, StoreDataModule
from hpe_convert.train.samples import evaluation_set
from hpe_datasets.arrays import Array

_BATCH_PER_DEVICE = 32


def evaluate_model(
    model: Model,
    store: Store,
    rows: Array,
    keep_learnt: bool,
    box: str,
    seed: int,
    threshold: float,
    min_iou: float,
    hardware: Hardware,
) -> PoseScores:
    notes = check_frame(store, model.rotation_frame)
    is_learnt = model.learnt.among(store) if model.learnt else np.zeros(len(store), bool)
    scored, kept = unlearnt_rows(store, rows, is_learnt, keep_learnt)
    notes += kept
    if not (model.learnt and model.learnt.whole):
        what = "this checkpoint was fine-tuned from one that" if model.learnt else "this checkpoint"
        notes += (
            f"{what} cannot tell which heads it learnt from. Any that are here make the errors too low",
        )
    dataset, phrase = evaluation_set(model, [store], [scored], box, seed)
    if isinstance(dataset, HeadCrops) and store.is_cropped and phrase.startswith("jitter"):
        crops = scale_boxes(dataset.boxes[0], 1 + 2 * model.margin)
        if ((crops[:, :2] < -0.5) | (crops[:, 2:] > store.images.size_wh[store.heads.image])).any():
            notes += (
                "the edges of the stored crops are in view, and give the label's box away. Use --crop 0.4",
            )
    metrics = PoseMetrics(dataset, min_iou)
    data = StoreDataModule(
        None, dataset, batch_size=_BATCH_PER_DEVICE * hardware.world, workers=hardware.loader_workers
    )
    with hardware.trainer(callbacks=[metrics]) as trainer:
        trainer.validate(PoseModule(model, threshold=threshold), datamodule=data, verbose=False)
    scores = metrics.scores[0]
    if scores.found < 0.5:
        share = box_side(store.heads.box_xyxy) / store.images.size_wh[store.heads.image].max(1)
        notes += (
            f"most heads were missed. Their boxes span {np.nanmedian(share):.0%} of the picture; if the "
            "network learnt larger ones, write the store with --crop 0.3",
        )
    return replace(scores, box=phrase, notes=notes, learnt=len(rows) - len(scored))
