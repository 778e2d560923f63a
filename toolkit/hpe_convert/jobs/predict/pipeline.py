"""What `predict` and `annotate` share: claim the outputs, find the heads in tasks, and write them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import replace
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from hpe_convert import __version__
from hpe_convert.finders.heads import NO_BOX, NO_HEAD, FoundHeads
from hpe_convert.jobs.predict import writers
from hpe_convert.jobs.predict.drafts import Part, find_heads, read_drafts
from hpe_convert.jobs.predict.networks import Networks, Recipe
from hpe_convert.jobs.predict.tracks import follow_videos
from hpe_convert.runtime.file_names import safe_names
from hpe_convert.runtime.options import AnyPath, StoreOptions
from hpe_convert.runtime.output_dir import Kind, OutputDir, OutputFiles, fingerprint
from hpe_convert.runtime.runner import run_tasks
from hpe_convert.store import is_store, open_store
from hpe_convert.store.corrections import load_corrections
from hpe_convert.store.writer import STORE, holds_whole_store, stage_store, store_names
from hpe_convert.train.checkpoint_paths import MODEL_FILE
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.frames import FrameSource, Unread
from hpe_datasets.records import RotationFrame

OVERLAYS = Kind("overlays", "a folder of overlays")


@dataclass(frozen=True, kw_only=True)
class Run:
    """One run of either command.

    inputs: the checkpoints, stores and tables that it reads beside the frames.
    choices: all that changes the result, and `recorded` those of them that go in a store's manifest.
    smooth: None for no tracks; else whether to smooth along them.
    """

    job: str
    frames: FrameSource
    recipe: Recipe
    inputs: Iterable[AnyPath | None]
    choices: Mapping[str, Any]
    recorded: Mapping[str, Any]
    options: StoreOptions
    stride: int
    boxes: AnyPath | None
    smooth: bool | None = None
    table: AnyPath | None = None
    overlays: AnyPath | None = None
    store: AnyPath | None = None


@contextmanager
def written(run: Run, *, results_wanted: bool = True) -> Iterator[Iterator[FoundHeads | Skip]]:
    """Write the outputs. Within the block, gives each picture with heads and then each of the others."""
    frames, options = run.frames, run.options
    _check_apart(run)
    read = [file for path in (*run.inputs, options.corrections) if path for file in _files(path)]
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in read if path.is_file()]
    key = fingerprint([__version__, frames.stamp(), stamps, run.choices])
    corrections = None if options.corrections is None else load_corrections(options.corrections)
    networks = Networks(run.recipe, key)
    inputs = [*run.inputs, frames.path, *read, *_files(frames.path), *frames.inputs()]
    listed = frames.entries if run.overlays else []
    names = dict(zip(listed, safe_names(entry.id for entry in listed), strict=True))
    pictures = (name + (".mp4" if entry.is_video else ".jpg") for entry, name in names.items())

    with ExitStack() as stack:
        outputs: list[OutputDir] = []

        def claim(make: Callable[..., OutputDir], *arguments: object, **more: object) -> OutputDir:
            out = make(*arguments, key=key, inputs=inputs, overwrite=options.overwrite, **more)
            outputs.append(stack.enter_context(out.claim()))
            return out

        overlays = claim(OutputDir, run.overlays, OVERLAYS, names=pictures) if run.overlays else None
        store = claim(OutputDir, run.store, STORE, names=store_names(1)) if run.store else None
        table = claim(OutputFiles, run.table) if run.table else None
        if not outputs:  # The drafts need a place all the same.
            claim(OutputFiles, Path(stack.enter_context(TemporaryDirectory()), "predictions"))
        if store and outputs == [store] and not results_wanted and holds_whole_store(store):
            yield iter(())
            return
        loaded = networks.loaded
        finding = replace(options, workers=1 if loaded.on_gpu else options.workers or loaded.workers)
        parts = find_heads(frames, networks, run.stride, loaded.task_frames, outputs[0], finding, run.job)
        if not any(part.found for part in parts) and (why := _why_useless(run, parts)):
            outputs[0].discard()
            raise InputError(why)
        if run.smooth is not None:
            parts = follow_videos(parts, run.smooth, outputs[0], options)
        unused = loaded.given.unused(heads.entry for heads in _found(parts)) if loaded.given else []

        if overlays:
            run_tasks(overlays, writers.overlay_tasks(parts, names, run.stride), options, "overlays", "part")
        if store:
            plan = writers.store_plan(run.job, frames, parts, run.recorded)
            plan.rotation_frame, plan.skipped = cast(RotationFrame, loaded.rotation_frame), unused
            stage_store(plan, store, options, corrections)
        if table and run.table:
            with table.stage.path(Path(run.table).name).open("wb") as stream:
                stream.writelines(writers.table_lines(chain(_found(parts), _skipped(parts), unused)))
        for out in reversed(outputs):
            out.publish()
            out.discard()
        yield chain(_found(parts), _skipped(parts), unused)


def _found(parts: list[Part]) -> Iterator[FoundHeads]:
    return (each for part in parts for each in read_drafts(part.drafts) if isinstance(each, FoundHeads))


def _skipped(parts: list[Part]) -> Iterator[Skip]:
    return (each.as_skip() for part in parts for each in read_drafts(part.drafts) if isinstance(each, Unread))


def _files(path: AnyPath) -> list[Path]:
    """What is read of a store, a run's folder or a file."""
    return open_store(path).files if is_store(Path(path)) else [Path(path), Path(path, MODEL_FILE)]


def _check_apart(run: Run) -> None:
    given = (run.table, run.overlays, run.store)
    table, overlays, store = (Path(path).resolve() if path else None for path in given)
    for path in (table, overlays):
        if path and store and path.is_relative_to(store):
            raise InputError(f"{path} is in the store's folder. Write it beside the store.")
    if overlays and (overlays == table or overlays.is_relative_to(run.frames.path.resolve())):
        raise InputError(f"{run.overlays}: overlays need a folder apart from the source and the table")


def _why_useless(run: Run, parts: list[Part]) -> str:
    """Why a run in which no head was found has nothing to write; empty if it has."""
    reasons, source = {skip.reason for skip in _skipped(parts)}, run.frames.path
    if NO_BOX in reasons:
        return f"{run.boxes}: none of its boxes is for a picture in {source}, such as {run.frames.entries[0].path}"
    if NO_HEAD in reasons:
        return f"{source}: no head was found, and a store needs one" if run.store else ""
    first = next(_skipped(parts), None)
    return f"{source}: no picture could be read" + (f"; {first.detail}" if first else "")
