"""Predict head poses in images, folders and videos, and write them as a table, overlays or a store."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import replace
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from hpe_convert import __version__
from hpe_convert.finders.given_boxes import GivenBoxes
from hpe_convert.finders.heads import NO_BOX, NO_HEAD, FoundHeads
from hpe_convert.jobs.predict import writers
from hpe_convert.jobs.predict.drafts import Part, find_heads, read_drafts
from hpe_convert.jobs.predict.options import PredictOptions
from hpe_convert.runtime.extras import require_extra
from hpe_convert.runtime.file_names import safe_names
from hpe_convert.runtime.options import AnyPath, ParallelOptions, StoreOptions, takes
from hpe_convert.runtime.output_dir import Kind, OutputDir, OutputFiles, fingerprint
from hpe_convert.runtime.runner import run_tasks
from hpe_convert.store import is_store, open_store
from hpe_convert.store.frames import open_frames
from hpe_convert.store.writer import STORE, stage_store, store_names
from hpe_convert.train.checkpoint_paths import MODEL_FILE
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.frames import FrameSource, Unread
from hpe_datasets.records import RotationFrame

OVERLAYS = Kind("overlays", "a folder of overlays")


@dataclass(frozen=True)
class Prediction:
    """`found` has the pictures with heads, and `skipped` every other one with the reason."""

    found: list[FoundHeads]
    skipped: list[Skip]

    @property
    def head_count(self) -> int:
        return sum(len(heads.person) for heads in self.found)

    def to_csv(self) -> bytes:
        return b"".join(writers.table_lines([*self.found, *self.skipped]))


@takes(PredictOptions)
def predict(checkpoint: AnyPath, source: AnyPath, options: PredictOptions) -> Prediction:
    """Find the poses in `source`: an image, a video, a stack, a folder or zip of them, or a store."""
    results = list(predictions(checkpoint, source, options))
    found = [result for result in results if isinstance(result, FoundHeads)]
    return Prediction(found, [result for result in results if isinstance(result, Skip)])


def predictions(checkpoint: AnyPath, source: AnyPath, options: PredictOptions) -> Iterator[FoundHeads | Skip]:
    """Write the outputs. Then give each picture with heads, and then each of the others, one at a time."""
    require_extra("train")
    from hpe_convert.jobs.predict.networks import Networks

    frames = open_frames(source, options.rotate)
    _check_apart(frames.path, options)
    read = [*_files(checkpoint), *(_files(options.boxes) if options.boxes else [])]
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in read if path.is_file()]
    key = fingerprint([__version__, frames.stamp(), stamps, options.entry()])
    networks = Networks(checkpoint, source, options, key)
    inputs = [checkpoint, options.boxes, source, *read, *_files(source), *frames.inputs()]
    listed = frames.entries if options.overlays else []
    names = dict(zip(listed, safe_names(entry.id for entry in listed), strict=True))
    pictures = (name + (".mp4" if entry.is_video else ".jpg") for entry, name in names.items())

    with ExitStack() as stack:
        outputs: list[OutputDir] = []

        def claim(make: Callable[..., OutputDir], *arguments: object, **more: object) -> OutputDir:
            out = make(*arguments, key=key, inputs=inputs, overwrite=options.overwrite, **more)
            outputs.append(stack.enter_context(out.claim()))
            return out

        overlays = claim(OutputDir, options.overlays, OVERLAYS, names=pictures) if options.overlays else None
        store = claim(OutputDir, options.store, STORE, names=store_names(1)) if options.store else None
        table = claim(OutputFiles, options.table) if options.table else None
        if not outputs:  # The drafts need a place all the same.
            claim(OutputFiles, Path(stack.enter_context(TemporaryDirectory()), "predictions"))
        workers = 1 if networks.on_gpu else options.workers or 1
        parts = find_heads(frames, networks, options.stride, outputs[0], replace(options, workers=workers))
        given = boxes if isinstance(boxes := networks.predictor.boxes, GivenBoxes) else None
        if not any(part.found for part in parts) and (why := _why_useless(frames, parts, options)):
            outputs[0].discard()
            raise InputError(why)
        unused = given.unused(heads.entry for heads in _found(parts)) if given else []

        if overlays:
            tasks = writers.overlay_tasks(parts, names, options.stride)
            run_tasks(overlays, tasks, options, "overlays", "part")
        if store:
            recorded = {name: getattr(options, name) for name in ("threshold", "stride")}
            plan = writers.store_plan(frames, parts, {"checkpoint": Path(checkpoint).name, **recorded})
            plan.rotation_frame, plan.skipped = cast(RotationFrame, networks.predictor.rotation_frame), unused
            parallel = {name: getattr(options, name) for name in ParallelOptions.specs()}
            stage_store(plan, store, StoreOptions(**parallel))
        if table and options.table:
            with table.stage.path(Path(options.table).name).open("wb") as stream:
                stream.writelines(writers.table_lines(chain(_found(parts), _skipped(parts), unused)))
        for out in reversed(outputs):
            out.publish()
            out.discard()
        yield from chain(_found(parts), _skipped(parts), unused)


def _found(parts: list[Part]) -> Iterator[FoundHeads]:
    return (each for part in parts for each in read_drafts(part.drafts) if isinstance(each, FoundHeads))


def _skipped(parts: list[Part]) -> Iterator[Skip]:
    return (each.as_skip() for part in parts for each in read_drafts(part.drafts) if isinstance(each, Unread))


def _files(path: AnyPath) -> list[Path]:
    """What is read of a store, a run's folder or a file."""
    return open_store(path).files if is_store(Path(path)) else [Path(path), Path(path, MODEL_FILE)]


def _check_apart(source: Path, options: PredictOptions) -> None:
    given = (options.table, options.overlays, options.store)
    table, overlays, store = (Path(path).resolve() if path else None for path in given)
    for path in (table, overlays):
        if path and store and path.is_relative_to(store):
            raise InputError(f"{path} is in the store's folder. Write it beside the store.")
    if overlays and (overlays == table or overlays.is_relative_to(source.resolve())):
        raise InputError(f"{options.overlays}: overlays need a folder apart from the source and the table")


def _why_useless(frames: FrameSource, parts: list[Part], options: PredictOptions) -> str:
    """Why a run in which no head was found has nothing to write; empty if it has."""
    reasons, example = {skip.reason for skip in _skipped(parts)}, frames.entries[0].path
    if NO_BOX in reasons:
        return f"{options.boxes}: none of its boxes is for a picture in {frames.path}, such as {example}"
    if NO_HEAD in reasons:
        return f"{frames.path}: no head was found, and a store needs one" if options.store else ""
    first = next(_skipped(parts), None)
    return f"{frames.path}: no picture could be read" + (f"; {first.detail}" if first else "")
