"""The datasets that a model learns from and is scored on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpe_convert.boxes import scale_boxes
from hpe_convert.scoring.heads import (
    boxes_of_kind,
    evaluation_boxes,
    framing_of,
    has_protocol_boxes,
    label_boxes,
    scored_rows,
)
from hpe_convert.scoring.scores import check_frame
from hpe_convert.store import Store
from hpe_convert.train.checkpoints import Model, make_network
from hpe_convert.train.data.datasets import HeadCrops, StoreDataset, StoreLike, WholeImages, open_stores
from hpe_convert.train.data.views import detection_view
from hpe_convert.train.networks.recipes import Recipe
from hpe_convert.train.parts import Chosen, val_rows
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.rotation_frames import joint_frame


def untrained_model(stores: Sequence[Store], recipe: Recipe) -> Model:
    """The recipe's network, with the framing and rotation frame that these stores will teach it."""
    kind = "protocol" if all(map(has_protocol_boxes, stores)) else "head"
    framing = framing_of(stores[0], "source" if recipe.box == "source" else kind)
    margin = recipe.protocol_margin if framing.kind == "protocol" else recipe.margin
    frame = joint_frame(store.manifest.rotation_frame for store in stores) or "unknown"
    return Model(make_network(recipe.network), framing, margin, recipe.network.rotation_frame or frame)


def training_set(
    model: Model, stores: Sequence[Store], recipe: Recipe, rows: Sequence[Array], mix: Sequence[float] | None
) -> StoreDataset:
    config = recipe.network
    options: dict[str, Any] = {"rows": rows, "weights": mix, "seed": recipe.seed}
    dataset = config.own_samples(stores, recipe.augment, **options)
    if dataset is None and config.finds_heads:
        dataset = WholeImages(stores, config.size, recipe.augment, **options)
    elif dataset is None:
        boxes = [boxes_of_kind(store, model.framing.kind) for store in stores]
        if recipe.any_box:
            boxes = list(
                map(_with_head_boxes, stores, boxes, [model.framing.side] * len(stores), strict=True)
            )
        dataset = HeadCrops(stores, config.size, recipe.augment, margin=model.margin, boxes=boxes, **options)
    angles = [store.heads.euler_deg[own] for store, own in zip(stores, rows, strict=True)]
    config.check_labels(np.concatenate(angles))
    return dataset


def _with_head_boxes(store: Store, boxes: Floats, side: float) -> Floats:
    """(H, 2, 4): each box, and the head box as `evaluate` scales it for a network that learnt such boxes."""
    return np.stack([boxes, scale_boxes(label_boxes(store), side)], axis=1)


def validation_set(
    model: Model, stores: Sequence[Store], chosen: Sequence[Chosen], val: StoreLike | None
) -> tuple[StoreDataset | None, int]:
    """The heads of `val`, or of the splits' val parts, and how many more are left out as the model learns them."""
    if val is None:
        rows = [val_rows(store, own.split) for store, own in zip(stores, chosen, strict=True)]
    else:
        stores = open_stores(val)
        check_frame(stores[0], model.rotation_frame)
        rows = [scored_rows(store, None, "") for store in stores]
    kept = {}
    for store, own in zip(stores, rows, strict=True):
        if len(own) and len(new := own[~model.learnt.among(store)[own]] if model.learnt else own):
            kept[store] = new
    if val is not None and not kept:
        raise InputError(
            f"{stores[0].path}: the network learns from all of its heads, so none is left for --val"
        )
    dataset = evaluation_set(model, list(kept), list(kept.values()))[0] if kept else None
    return dataset, sum(map(len, rows)) - sum(map(len, kept.values()))


def evaluation_set(
    model: Model, stores: Sequence[Store], rows: Sequence[Array], box: str = "auto", seed: int = 0
) -> tuple[StoreDataset, str]:
    """The samples to score a model on, framed so as not to give the pose away, and a phrase that says how."""
    config = model.network.config
    if not config.finds_heads:
        boxes, phrases = zip(*(evaluation_boxes(x, model.framing, box, seed) for x in stores), strict=True)
        crops = HeadCrops(stores, config.size, rows=rows, margin=model.margin, boxes=boxes)
        return crops, phrases[0]
    jitter, margin, phrase = detection_view(stores, seed)
    sizes_wh = [store.images.size_wh[store.heads.image[own]] for store, own in zip(stores, rows, strict=True)]
    size = config.picture_size(int(np.concatenate(sizes_wh).max()))
    return WholeImages(stores, size, jitter, rows=rows, seed=seed, margin=margin), phrase
