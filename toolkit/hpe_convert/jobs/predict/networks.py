"""The networks and boxes that the options ask for."""

from collections.abc import Iterable, Iterator
from copy import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from hpe_convert.finders.given_boxes import GivenBoxes
from hpe_convert.finders.heads import FoundHeads
from hpe_convert.finders.poses import Predictor
from hpe_convert.jobs.predict.options import PredictOptions
from hpe_convert.runtime.options import AnyPath
from hpe_convert.store import is_store
from hpe_convert.store.frames import open_frames
from hpe_convert.train.checkpoint_paths import names_checkpoint
from hpe_convert.train.inference.find_heads import TorchModel
from hpe_datasets.errors import InputError
from hpe_datasets.io.frames import Frame, Unread


class Networks:
    """A `HeadFinder` that pickles as its paths. A worker loads it once for each run, which `key` names."""

    def __init__(self, checkpoint: AnyPath, source: AnyPath, options: PredictOptions, key: str) -> None:
        alone = not options.scheduler and options.workers is None
        load = partial(TorchModel, device=options.device, threshold=options.threshold, size=options.size)
        model, boxes = load(checkpoint, alone=alone), options.boxes
        self.on_gpu, title = model.device == "cuda", model.config.title
        if options.margin is not None:
            model.margin = options.margin
        if model.config.finds_heads:
            options.refuse(f"{title}, which finds heads by itself", ("boxes", "margin"))
            self.predictor = Predictor(model, None)
        elif boxes is None:
            raise InputError(
                f"{title} does not find heads. Give --boxes: a store, a table or the checkpoint of a "
                "network that finds them."
            )
        elif is_store(Path(boxes)) or not names_checkpoint(boxes):
            options.refuse("boxes that are given", ("size", "threshold"))
            self.predictor = Predictor(GivenBoxes(boxes, model.framing, open_frames(source)), model)
        elif (detector := load(boxes, alone=alone)).config.finds_heads:
            self.predictor = Predictor(detector, model)
        else:
            raise InputError(f"{boxes} gives no boxes: {detector.config.title} does not find heads")
        options = replace(options, boxes=boxes and Path(boxes).absolute())
        self._recipe = (Path(checkpoint).absolute(), Path(source).absolute(), options, key)

    def __call__(self, frames: Iterable[Frame | Unread]) -> Iterator[FoundHeads | Unread]:
        return self.predictor(frames)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_find_in_worker, self._recipe)


_loaded = lru_cache(maxsize=1)(Networks)


def _find_in_worker(
    recipe: tuple[Any, ...], frames: Iterable[Frame | Unread]
) -> Iterator[FoundHeads | Unread]:
    return _loaded(*recipe)(frames)
