"""The networks and boxes that the options ask for."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hpe_convert.finders.given_boxes import GivenBoxes
from hpe_convert.finders.heads import FoundHeads, HeadFinder
from hpe_convert.finders.learnt import MarkingFinder
from hpe_convert.jobs.predict.options import PredictOptions
from hpe_convert.store import is_store
from hpe_convert.store.frames import open_frames
from hpe_convert.train.checkpoint_paths import names_checkpoint
from hpe_datasets.errors import InputError
from hpe_datasets.io.frames import Frame, Unread

_in_thread = threading.local()  # A cluster's worker may have several, and a network serves only one.


class Loaded(NamedTuple):
    """A finder, and how to run it: the frames in a task, if fewer than a shard's, and the processes by default."""

    finder: HeadFinder
    rotation_frame: str
    given: GivenBoxes | None = None
    on_gpu: bool = False
    task_frames: int | None = None
    workers: int | None = None


type Recipe = Callable[[], Loaded]


class Networks:
    """A `HeadFinder` that pickles as its recipe. A worker loads it once for each run, which `key` names."""

    def __init__(self, recipe: Recipe, key: str) -> None:
        self._recipe, self._key, self.loaded = recipe, key, recipe()

    def __call__(self, frames: Iterable[Frame | Unread]) -> Iterator[FoundHeads | Unread]:
        return self.loaded.finder(frames)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_find_in_worker, self._recipe, self._key)


def _find_in_worker(
    recipe: Recipe, key: str, frames: Iterable[Frame | Unread]
) -> Iterator[FoundHeads | Unread]:
    if getattr(_in_thread, "key", None) != key:
        _in_thread.finder, _in_thread.key = recipe().finder, key
    finder: HeadFinder = _in_thread.finder
    return finder(frames)


def load_checkpoint(checkpoint: Path, source: Path, options: PredictOptions) -> Loaded:
    from hpe_convert.finders.poses import Predictor
    from hpe_convert.train.inference.find_heads import TorchModel

    alone = not options.scheduler and options.workers is None
    load = partial(TorchModel, device=options.device, threshold=options.threshold, size=options.size)
    model, boxes, given = load(checkpoint, alone=alone), options.boxes, None
    title = model.config.title
    if options.margin is not None:
        model.margin = options.margin
    if model.config.finds_heads:
        options.refuse(f"{title}, which finds heads by itself", ("boxes", "margin"))
        predictor = Predictor(model, None)
    elif boxes is None:
        raise InputError(
            f"{title} does not find heads. Give --boxes: a store, a table or the checkpoint of a "
            "network that finds them."
        )
    elif is_store(Path(boxes)) or not names_checkpoint(boxes):
        options.refuse("boxes that are given", ("size", "threshold"))
        predictor = Predictor(given := GivenBoxes(boxes, model.framing, open_frames(source)), model)
    elif (detector := load(boxes, alone=alone)).config.finds_heads:
        predictor = Predictor(detector, model)
    else:
        raise InputError(f"{boxes} gives no boxes: {detector.config.title} does not find heads")
    finder = MarkingFinder(predictor, model.learnt, source)
    return Loaded(finder, predictor.rotation_frame, given, model.device == "cuda", workers=1)
