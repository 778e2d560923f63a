"""Score a model on a store."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpe_convert.scoring.heads import (
    JITTER,
    box_side,
    evaluation_boxes,
    has_protocol_boxes,
    scale_boxes,
)
from hpe_convert.scoring.scores import PoseScores, check_frame
from hpe_convert.store import Store
from hpe_convert.train.checkpoints import Model
from hpe_convert.train.configs import CROP_AND_SCALE
from hpe_convert.train.data.datasets import HeadCrops, WholeImages
from hpe_convert.train.devices import Hardware
from hpe_convert.train.fitting.callbacks import PoseMetrics
from hpe_convert.train.fitting.modules import PoseModule, StoreDataModule
from hpe_convert.train.networks.cube.layers import CubeNet
from hpe_datasets.errors import InputError

_BATCH_PER_DEVICE = 32


def evaluation_set(
    model: Model, stores: Sequence[Store], split: str | None, part: str, box: str = "auto", seed: int = 0
) -> tuple[HeadCrops | WholeImages, str]:
    """The samples to score a model on, framed so as not to give the pose away, and a phrase that says how."""
    size = model.network.config.size
    if not isinstance(model.network, CubeNet):
        boxes, phrases = zip(
            *(evaluation_boxes(store, model.framing, box, seed) for store in stores), strict=True
        )
        return HeadCrops(stores, size, split=split, part=part, margin=model.margin, boxes=boxes), phrases[0]
    if box != "auto":
        raise InputError("--box is for HeadPosr; the cube network finds heads by itself")
    phrase, jitter, margin = "detected: the network finds the heads in whole images", None, 0.0
    if any("to_source" in store.images and not has_protocol_boxes(store) for store in stores):
        jitter = replace(CROP_AND_SCALE, scale=JITTER, shift=JITTER)
        margin = (1 / (1 + 3 * JITTER) - 1) / 2  # The crop's own edge would show where the label's box was.
        phrase = f"detected, in crops moved and scaled by up to {JITTER:.0%} (jitter), seed {seed}"
    return WholeImages(stores, size, jitter, split=split, part=part, seed=seed, margin=margin), phrase


def evaluate_model(
    model: Model,
    store: Store,
    split: str | None,
    part: str,
    box: str,
    seed: int,
    threshold: float,
    min_iou: float,
    hardware: Hardware,
) -> PoseScores:
    notes = check_frame(store, model.rotation_frame)
    dataset, phrase = evaluation_set(model, [store], split, part, box, seed)
    if isinstance(dataset, HeadCrops) and "to_source" in store.images and phrase.startswith("jitter"):
        crops = scale_boxes(dataset.boxes[0], 1 + 2 * model.margin)
        if ((crops[:, :2] < -0.5) | (crops[:, 2:] > store.images["size_wh"][store.heads["image"]])).any():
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
        share = box_side(store.heads["box_xyxy"]) / store.images["size_wh"][store.heads["image"]].max(1)
        notes += (
            f"most heads were missed. Their boxes span {np.nanmedian(share):.0%} of the picture; if the "
            "network learnt larger ones, write the store with --crop 0.3",
        )
    return replace(scores, box=phrase, notes=notes)
