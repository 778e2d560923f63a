"""Score a model, stored predictions or a canthus result against a store, or several models side by side."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpe_convert.finders.model_options import ModelLike, ModelOptions, ModelSpec, model_spec
from hpe_convert.jobs.evaluate.contenders import Contender, contender
from hpe_convert.jobs.evaluate.options import EvaluateOptions
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.scoring.canthi_table import holds_canthi
from hpe_convert.scoring.comparison import Comparison, compare_scores
from hpe_convert.scoring.heads import scored_rows
from hpe_convert.scoring.learnt import kept_notes, unlearnt_rows
from hpe_convert.scoring.predicted import Rules, score_predicted
from hpe_convert.scoring.scores import HeadErrors, PoseScores
from hpe_convert.store import HeadColumns, Store, open_store
from hpe_datasets.errors import InputError

if TYPE_CHECKING:
    from hpe_convert.scoring.canthi import CanthusScore

_LABELS = ("id", "image", "ignore", "cube", "rotation", "euler_deg", "box_xyxy")  # Read in one pass.
_FOR_ALL = {"split", "part"}
_FOR_POSES = {*_FOR_ALL, "keep_learnt"}


@takes(EvaluateOptions)
def evaluate(
    predictions: ModelLike, store: AnyPath | Store, options: EvaluateOptions
) -> PoseScores | CanthusScore:
    """The errors of `predictions`.

    A model is a checkpoint, a run's folder, an ONNX file, a function, a list of those last two to average, or a
    settings file. Stored predictions are a table, a COCO result file, another store or what `canthus` wrote.
    """
    store, spec = open_store(store), _spec(predictions)
    if _is_canthi(spec, store, options):
        taken = {*_FOR_ALL, "keep_learnt", *(() if Path(spec.files[-1]).is_dir() else ("columns",))}
        options.refuse("a canthus result", options.specs().keys() - taken)
        from hpe_convert.scoring.canthi import score_canthi

        return score_canthi(
            spec.files[-1],
            store,
            split=options.split,
            part=options.part,
            columns=options.columns,
            keep_learnt=options.keep_learnt,
        )
    return _score(_contenders([spec], store, options, _FOR_POSES), store, options)[0][0]


@takes(EvaluateOptions)
def compare(
    models: Sequence[ModelLike] | Mapping[str, ModelLike], store: AnyPath | Store, options: EvaluateOptions
) -> Comparison:
    """Score several of what `evaluate` takes on the heads that all of them found. A mapping gives them names."""
    store = open_store(store)
    if not isinstance(models, list | tuple | Mapping) or not models:
        raise InputError("compare takes a list of models, or a dictionary of them by name")
    specs = [*map(_spec, models.values() if isinstance(models, Mapping) else models)]
    names = list(map(str, models)) if isinstance(models, Mapping) else _names(specs)
    for spec in (spec for spec in specs if _is_canthi(spec, store, options)):
        raise InputError(
            f"{spec.name(whole=True)} is a canthus result, which is scored alone and has no page"
        )
    results = _score(_contenders(specs, store, options, {*_FOR_POSES, "seed"}), store, options)
    return compare_scores(store, dict(zip(names, results, strict=True)), options.seed)


def _spec(model: ModelLike | Store) -> ModelSpec:
    return model_spec(model.path if isinstance(model, Store) else model)


def _is_canthi(spec: ModelSpec, store: Store, options: EvaluateOptions) -> bool:
    return isinstance(path := spec.members[0], Path) and holds_canthi(
        path, options.columns, bool(store.thermal)
    )


def _names(specs: Sequence[ModelSpec]) -> list[str]:
    """The shortest that tell them apart."""
    short = Counter(spec.name() for spec in specs)
    names = [spec.name(whole=short[spec.name()] > 1) for spec in specs]
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]


def _contenders(
    specs: Sequence[ModelSpec], store: Store, options: EvaluateOptions, shared: set[str]
) -> list[Contender]:
    """An option is refused if it has an effect on none. Beside others, a settings file says all about its model."""
    store.load(*(getattr(HeadColumns, name) for name in _LABELS))
    contenders, taken = [], set(shared)
    for spec in specs:
        is_closed = spec.settings is not None and len(specs) > 1
        contenders.append(own := contender(spec if is_closed else spec.with_options(options), store, options))
        spec.refuse_settings(own.title, own.takes)
        taken |= set(own.takes) - (ModelOptions.specs().keys() if is_closed else set())
    titles = dict.fromkeys(
        "a settings file among other models" if spec.settings and len(specs) > 1 else own.title
        for spec, own in zip(specs, contenders, strict=True)
    )
    options.refuse(" or ".join(titles), options.specs().keys() - taken)
    return contenders


def _score(
    contenders: Sequence[Contender], store: Store, options: EvaluateOptions
) -> list[tuple[PoseScores, HeadErrors]]:
    """Each one's scores on the same heads: those that none of them learnt from."""
    split = options.split
    parts = store.saved_split(split).parts if split else []
    part = options.part or ("val" if "val" in parts and "test" not in parts else "test")
    wanted, nothing = scored_rows(store, split, part), np.zeros(len(store), bool)
    learnt = [nothing if (known := own.learnt()) is None else known for own in contenders]
    barred = nothing if options.keep_learnt else np.any(learnt, axis=0)
    rows = unlearnt_rows(store, wanted, barred)
    heads = store.split(split, part) if split else np.arange(len(store))
    images = np.unique(store.heads.image[heads[~barred[heads]]])
    rules = Rules(rows, images, options.min_iou, options.threshold, options.ap_box)

    results, has_confidences = [], False
    for own, is_learnt in zip(contenders, learnt, strict=True):
        predicted = own.predict(rows)
        has_confidences |= predicted.predictions.score is not None
        predicted = replace(predicted, notes=kept_notes(is_learnt[rows]) + predicted.notes)
        scores, errors = score_predicted(store, predicted, rules)
        results.append((replace(scores, learnt=len(wanted) - len(rows)), errors))
    if not has_confidences:
        options.refuse(
            "predictions with no confidence. Name a table's with --column score=NAME", ("threshold", "ap_box")
        )
    return results
