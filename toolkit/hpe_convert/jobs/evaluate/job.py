"""Score a checkpoint, anyone's table of poses or a canthus result against a store. Only a checkpoint needs torch."""

from typing import TYPE_CHECKING

from hpe_convert.jobs.evaluate.options import EvaluateOptions
from hpe_convert.runtime.extras import require_extra
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.scoring.canthus_result import is_canthus_result
from hpe_convert.scoring.heads import scored_rows
from hpe_convert.scoring.scores import PoseScores
from hpe_convert.store import HeadColumns, Store, open_store
from hpe_convert.train.checkpoint_paths import names_checkpoint

if TYPE_CHECKING:
    from hpe_convert.scoring.canthi import CanthusScore

_LABELS = ("id", "image", "ignore", "cube", "rotation", "euler_deg", "box_xyxy")  # Read in one pass.
_FOR_TABLES = ("convention", "columns", "frame")
_FOR_NETWORKS = ("box", "seed", "threshold", "device", "devices", "workers")


@takes(EvaluateOptions)
def evaluate(
    predictions: AnyPath, store: AnyPath | Store, options: EvaluateOptions
) -> PoseScores | CanthusScore:
    """The errors of `predictions`: a checkpoint, a run's folder, a table of poses or what `canthus` wrote."""
    store, split = open_store(store), options.split
    if is_canthus_result(predictions):
        options.refuse("a canthus result", (*_FOR_TABLES, *_FOR_NETWORKS, "min_iou", "keep_learnt"))
        from hpe_convert.scoring.canthi import score_canthi

        return score_canthi(predictions, store, split=split, part=options.part)
    store.load(*(getattr(HeadColumns, name) for name in _LABELS))
    parts = store.saved_split(split).parts if split else []
    part = options.part or ("val" if "val" in parts and "test" not in parts else "test")
    if not names_checkpoint(predictions):
        options.refuse("a table", _FOR_NETWORKS)
        from hpe_convert.scoring.table import score_table

        return score_table(
            predictions,
            store,
            split,
            part,
            options.convention,
            options.columns,
            options.min_iou,
            options.frame,
            options.keep_learnt,
        )
    options.refuse("a checkpoint", _FOR_TABLES)
    require_extra("train")
    from hpe_convert.train import Hardware, load_model
    from hpe_convert.train.inference.evaluate import evaluate_model

    hardware = Hardware(options.device, options.devices, precision="32", workers=options.workers)
    model = load_model(predictions)
    if not (config := model.network.config).finds_heads:
        options.refuse(f"{config.title}, which does not find heads", ("threshold", "min_iou"))
    rows = scored_rows(store, split, part)
    return evaluate_model(
        model,
        store,
        rows,
        options.keep_learnt,
        options.box,
        options.seed,
        options.threshold,
        options.min_iou,
        hardware,
    )
