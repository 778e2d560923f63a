"""The networks and boxes that the options ask for."""

import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hpe_convert.finders.at_hand import Models, load_search
from hpe_convert.finders.box_style import BoxStyle, measure_style
from hpe_convert.finders.given_boxes import GivenBoxes
from hpe_convert.finders.heads import FoundHeads, HeadFinder
from hpe_convert.finders.labeller import Labeller
from hpe_convert.finders.learnt import MarkingFinder
from hpe_convert.finders.model_options import ModelOptions, ModelSpec, model_spec
from hpe_convert.jobs.predict.options import PredictOptions
from hpe_convert.runtime.extras import require_extra
from hpe_convert.scoring.heads import Framing
from hpe_convert.scoring.learnt import Learnt
from hpe_convert.store import is_store
from hpe_convert.store.frames import open_frames
from hpe_convert.train.checkpoint_paths import names_checkpoint
from hpe_datasets.errors import InputError
from hpe_datasets.io.frames import Frame, FrameSource, Unread

if TYPE_CHECKING:
    from hpe_convert.finders.poses import ViewModel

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


def _other_style(given: GivenBoxes, frames: FrameSource, trained: Framing) -> BoxStyle | None:
    """How a table's boxes frame their heads, if that is not how the network's crops did."""
    try:
        search = load_search(Models.FACES)
    except InputError as error:  # Offline, the boxes serve all the same.
        print(f"The boxes are taken to be framed as in training, unchecked: {error}", file=sys.stderr)
        return None
    style = measure_style(search, given, frames)
    return style if style and abs(math.log(style.side / trained.side)) > _SAME_FRAMING else None


class _Model(NamedTuple):
    """`takes` are the options that have an effect on it."""

    view: ViewModel
    takes: frozenset[str]
    learnt: Learnt | None = None
    on_gpu: bool = False


def _load_model(spec: ModelSpec, options: PredictOptions, size: int | None) -> _Model:
    alone, learnt, on_gpu = not options.scheduler and options.workers is None, None, False
    if spec.is_outside:
        from hpe_convert.finders.any_model import load_outside

        view, takes, _ = load_outside(spec, options.threshold, alone)
    else:
        require_extra("train")
        from hpe_convert.train.inference.find_heads import TorchModel

        view = own = TorchModel(spec.files[-1], options.device, options.threshold, size, alone)
        takes = frozenset({"device", "size" if view.finds_heads else "margin"})
        learnt, on_gpu = own.learnt, own.device == "cuda"
        if spec.options.margin is not None:
            view.margin = spec.options.margin
    spec.refuse_settings(view.title, takes)
    return _Model(view, takes | ({"threshold"} if view.finds_heads else set()), learnt, on_gpu)


def load_networks(spec: ModelSpec, source: Path, options: PredictOptions) -> Loaded:
    from hpe_convert.finders.poses import Predictor  # `annotate` starts sooner without it.

    model = _load_model(spec.with_options(options), options, options.size)
    view, takes, boxes, given = model.view, model.takes, options.boxes, None
    title = view.title
    if view.finds_heads:
        options.refuse(title := f"{title}, which finds heads by itself", ("boxes",))
    elif boxes is None:
        require_extra("train", "Or give --boxes.")
        title += " with the built-in head finder"
    elif is_store(Path(boxes)) or not (names_checkpoint(boxes) or model_spec(boxes).is_outside):
        title += " with boxes that are given"
        given = GivenBoxes(boxes, view.framing, frames := open_frames(source, options.rotate))
    else:
        detector = _load_model(model_spec(boxes), options, None if "size" in takes else options.size)
        if not detector.view.finds_heads:
            raise InputError(f"{boxes} gives no boxes: {detector.view.title} does not find heads")
        takes |= detector.takes
    options.refuse(title, {*ModelOptions.specs(), "threshold", "device"} - takes)

    if view.finds_heads:
        predictor = Predictor(view, None)
    elif given:
        is_measured = not is_store(Path(given.path)) and view.framing.kind != "any"
        style = _other_style(given, frames, view.framing) if is_measured else None
        predictor = Predictor(given, view, style, reframe=bool(style) and options.margin is None)
    else:
        predictor = Predictor(detector.view if boxes else Labeller(load_search(Models.ANY_SIDE)), view)
    finder = MarkingFinder(predictor, model.learnt, source)
    return Loaded(finder, predictor.rotation_frame, given, model.on_gpu, workers=1)
