"""Each kind of thing that can be scored, in one form. Only a checkpoint needs torch."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from hpe_convert.boxes import scale_boxes
from hpe_convert.finders.model_options import ModelSpec
from hpe_convert.jobs.evaluate.options import EvaluateOptions
from hpe_convert.runtime.extras import require_extra
from hpe_convert.scoring.coco_results import is_coco_file, read_coco_results
from hpe_convert.scoring.faults import Written
from hpe_convert.scoring.heads import Framing, evaluation_boxes
from hpe_convert.scoring.other_store import read_other_store
from hpe_convert.scoring.predicted import Predicted
from hpe_convert.store import Store, is_store, open_store
from hpe_convert.train.checkpoint_paths import names_checkpoint
from hpe_convert.train.configs import DEFAULT_THRESHOLD
from hpe_datasets.arrays import Array

_FOR_DETECTIONS = ("threshold", "min_iou", "ap_box")
_CANNOT_TELL = "cannot tell which heads it learnt from. Any that are here make the errors too low"


class Contender(NamedTuple):
    """`takes` are the options that have an effect on it, and `predict` takes the rows of the heads to score.

    `learnt` gives, for each head of the store, whether it is known to have learnt from it; or None.
    """

    title: str
    takes: Collection[str]
    predict: Callable[[Array], Predicted]
    learnt: Callable[[], Array | None] = lambda: None


def contender(spec: ModelSpec, store: Store, options: EvaluateOptions) -> Contender:
    """A model is loaded here, but no file of predictions is read yet."""
    threshold = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
    if spec.is_outside:
        return _outside(spec, store, options, threshold)
    path, own = spec.members[0], spec.options
    assert isinstance(path, Path)
    if is_store(path):
        return _stored("a store", ["min_iou"], lambda: read_other_store(open_store(path), store))
    if names_checkpoint(path):
        return _checkpoint(path, store, options, threshold)
    takes = [*_FOR_DETECTIONS, "convention", "frame"]
    if is_coco_file(path) and not options.columns:
        read = partial(read_coco_results, path, store, options.annotations, own.convention, own.frame)
        return _stored("a COCO file", [*takes, "annotations"], read)
    from hpe_convert.scoring.table import read_predictions

    read = partial(read_predictions, path, store, own.convention, options.columns, own.frame)
    return _stored("a table", [*takes, "columns"], read)


def _stored(title: str, takes: Collection[str], read: Callable[[], Predicted]) -> Contender:
    once = cache(read)
    return Contender(title, takes, lambda _: once(), lambda: once().learnt)


def _network_options(finds_heads: bool) -> set[str]:
    return {"seed", *_FOR_DETECTIONS} if finds_heads else {"seed", "box"}


def _edge_notes(store: Store, framing: Framing, margin: float, options: EvaluateOptions) -> tuple[str, ...]:
    boxes, phrase = evaluation_boxes(store, framing, options.box, options.seed)
    if store.is_cropped and phrase.startswith("jitter"):
        crops = scale_boxes(boxes, 1 + 2 * margin)
        if ((crops[:, :2] < -0.5) | (crops[:, 2:] > store.images.size_wh[store.heads.image])).any():
            return (
                "the edges of the stored crops are in view, and give the label's box away. Use --crop 0.4",
            )
    return ()


def _checkpoint(path: Path, store: Store, options: EvaluateOptions, threshold: float) -> Contender:
    require_extra("train")
    from hpe_convert.train import Hardware, load_model
    from hpe_convert.train.inference.evaluate import predict_store

    hardware = Hardware(options.device, options.devices, precision="32", workers=options.workers)
    model = load_model(path, options.settings)
    config = model.network.config

    def predict(rows: Array) -> Predicted:
        notes: tuple[str, ...] = ()
        if not (model.learnt and model.learnt.whole):
            notes = (f"this checkpoint {'was fine-tuned from one that ' * bool(model.learnt)}{_CANNOT_TELL}",)
        if not config.finds_heads:
            notes += _edge_notes(store, model.framing, model.margin, options)
        box = "auto" if config.finds_heads else options.box
        found = predict_store(model, store, rows, box, options.seed, threshold, hardware)
        return Predicted(*found, model.rotation_frame, notes)

    takes = _network_options(config.finds_heads) | {"device", "devices", "workers", "settings"}
    return Contender(
        config.title, takes, predict, lambda: model.learnt.among(store) if model.learnt else None
    )


def _outside(spec: ModelSpec, store: Store, options: EvaluateOptions, threshold: float) -> Contender:
    from hpe_convert.finders.any_model import load_outside
    from hpe_convert.jobs.evaluate.looking import look_at_store

    model, takes, convention = load_outside(spec, threshold)

    def predict(rows: Array) -> Predicted:
        notes = () if model.finds_heads else _edge_notes(store, model.framing, model.margin, options)
        predicted = Predicted(*look_at_store(model, store, rows, options), model.rotation_frame, notes)
        if convention is None:
            return replace(predicted, notes=(f"this ONNX file {_CANNOT_TELL}", *notes))
        return replace(predicted, written=Written(convention, by_position=True))

    return Contender(model.title, takes | _network_options(model.finds_heads), predict)
