"""The datasets that a model learns from and is scored on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpe_convert.scoring.heads import JITTER, boxes_of_kind, evaluation_boxes, has_protocol_boxes
from hpe_convert.store import Store
from hpe_convert.train.checkpoints import Model
from hpe_convert.train.configs import CROP_AND_SCALE
from hpe_convert.train.data.datasets import HeadCrops, WholeImages
from hpe_convert.train.networks.recipes import Recipe
from hpe_datasets.errors import InputError


def training_set(
    model: Model, stores: Sequence[Store], recipe: Recipe, split: str | None, mix: Sequence[float] | None
) -> HeadCrops | WholeImages:
    config = recipe.network
    options: dict[str, Any] = {"split": split, "weights": mix, "seed": recipe.seed}
    dataset: HeadCrops | WholeImages
    if config.finds_heads:
        dataset = WholeImages(stores, config.size, recipe.augment, **options)
    else:
        boxes = [boxes_of_kind(store, model.framing.kind) for store in stores]
        dataset = HeadCrops(stores, config.size, recipe.augment, margin=model.margin, boxes=boxes, **options)
    angles = [store.heads["euler_deg"][rows] for store, rows in zip(stores, dataset.head_rows, strict=True)]
    config.check_labels(np.concatenate(angles))
    return dataset


def evaluation_set(
    model: Model, stores: Sequence[Store], split: str | None, part: str, box: str = "auto", seed: int = 0
) -> tuple[HeadCrops | WholeImages, str]:
    """The samples to score a model on, framed so as not to give the pose away, and a phrase that says how."""
    config = model.network.config
    if not config.finds_heads:
        boxes, phrases = zip(
            *(evaluation_boxes(store, model.framing, box, seed) for store in stores), strict=True
        )
        return HeadCrops(
            stores, config.size, split=split, part=part, margin=model.margin, boxes=boxes
        ), phrases[0]
    if box != "auto":
        raise InputError(f"--box is for a network that takes crops; {config.title} finds heads by itself")
    phrase, jitter, margin = "detected: the network finds the heads in whole images", None, 0.0
    if any("to_source" in store.images and not has_protocol_boxes(store) for store in stores):
        jitter = replace(CROP_AND_SCALE, scale=JITTER, shift=JITTER)
        margin = (1 / (1 + 3 * JITTER) - 1) / 2  # The crop's own edge would show where the label's box was.
        phrase = f"detected, in crops moved and scaled by up to {JITTER:.0%} (jitter), seed {seed}"
    return WholeImages(stores, config.size, jitter, split=split, part=part, seed=seed, margin=margin), phrase
