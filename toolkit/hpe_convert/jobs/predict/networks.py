"""The networks and boxes that the options ask for."""

import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hpe_convert.finders.box_style import BoxStyle, measure_style
from hpe_convert.finders.given_boxes import GivenBoxes
from hpe_convert.finders.heads import FoundHeads, HeadFinder
from hpe_convert.finders.labeller import Labeller
from hpe_convert.finders.learnt import MarkingFinder
from hpe_convert.finders.picture import Search
from hpe_convert.jobs.predict.options import PredictOptions
from hpe_convert.scoring.heads import Framing
from hpe_convert.store import is_store
from hpe_convert.store.frames import open_frames
from hpe_convert.train.checkpoint_paths import names_checkpoint
from hpe_datasets.errors import InputError
from hpe_datasets.io.frames import Frame, FrameSource, Unread

_SAME_FRAMING = math.log(1.25)  # Datasets' rules for a cube's edge differ by nearly as much.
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


def load_search(faces_only: bool) -> Search:
    """The models of `annotate`, which are fetched on first use."""
    from hpe_convert.finders.faces import FaceFinder

    return FaceFinder()


def _other_style(given: GivenBoxes, frames: FrameSource, trained: Framing) -> BoxStyle | None:
    """How a table's boxes frame their heads, if that is not how the network's crops did."""
    try:
        search = load_search(faces_only=True)
    except InputError as error:  # Offline, the boxes serve all the same.
        print(f"The boxes are taken to be framed as in training, unchecked: {error}", file=sys.stderr)
        return None
    style = measure_style(search, given, frames)
    return style if style and abs(math.log(style.side / trained.side)) > _SAME_FRAMING else None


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
        options.refuse("the built-in head finder", ("size", "threshold"))
        predictor = Predictor(Labeller(load_search(faces_only=False)), model)
    elif is_store(Path(boxes)) or not names_checkpoint(boxes):
        options.refuse("boxes that are given", ("size", "threshold"))
        given = GivenBoxes(boxes, model.framing, frames := open_frames(source, options.rotate))
        style = None if is_store(Path(boxes)) else _other_style(given, frames, model.framing)
        predictor = Predictor(given, model, style, reframe=bool(style) and options.margin is None)
    elif (detector := load(boxes, alone=alone)).config.finds_heads:
        predictor = Predictor(detector, model)
    else:
        raise InputError(f"{boxes} gives no boxes: {detector.config.title} does not find heads")
    finder = MarkingFinder(predictor, model.learnt, source)
    return Loaded(finder, predictor.rotation_frame, given, model.device == "cuda", workers=1)
