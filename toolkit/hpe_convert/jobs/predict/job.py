"""Predict head poses in images, folders and videos, and write them as a table, overlays or a store."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from copy import replace
from dataclasses import dataclass
from functools import partial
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
from hpe_convert.runtime.options import AnyPath, StoreOptions, takes
from hpe_convert.runtime.output_dir import Kind, OutputDir, OutputFiles, fingerprint
from hpe_convert.runtime.runner import run_tasks
from hpe_convert.store import Plan, Provenance, is_store, open_store
from hpe_convert.store.frames import open_frames
from hpe_convert.store.writer import STORE, stage_store, store_names
from hpe_convert.train.checkpoint_paths import MODEL_FILE
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.frames import Entry, FrameSource, Unread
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

    frames = open_frames(source)
    _check_apart(frames.path, options)
    read = [*_files(checkpoint), *_files(options.boxes)]
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in read if path.is_file()]
    key = fingerprint([__version__, frames.stamp(), stamps, options.entry()])
    networks = Networks(checkpoint, source, options, key)
    workers = 1 if networks.on_gpu else options.workers or 1
    inputs = [checkpoint, options.boxes, source, *read, *_files(source), *frames.inputs()]
    drawn = frames.entries if options.overlays else []
    names = dict(zip(drawn, safe_names(entry.id for entry in drawn), strict=True))

    with ExitStack() as stack:
        overlays, store, table = _claim(stack, options, key, inputs, names)
        outputs = [out for out in (overlays, store, table) if out]
        if not outputs:
            scratch = Path(stack.enter_context(TemporaryDirectory()), "predictions")
            outputs = [stack.enter_context(OutputFiles(scratch, inputs=(), overwrite=False).claim())]
        parts = find_heads(frames, networks, options.stride, outputs[0], replace(options, workers=workers))
        drafts = [draft for part in parts for draft in part.drafts]
        given = boxes if isinstance(boxes := networks.predictor.boxes, GivenBoxes) else None
        if not any(part.found for part in parts) and (why := _why_useless(frames, drafts, options, given)):
            outputs[0].discard()
            raise InputError(why)
        unused = given.unused(heads.entry for heads in _found(drafts)) if given else []

        if overlays:
            _stage_overlays(overlays, parts, names, options)
        if store:
            plan = _store_plan(checkpoint, frames, parts, networks.predictor.rotation_frame, unused, options)
            shared = StoreOptions(
                workers=options.workers, scheduler=options.scheduler, progress=options.progress
            )
            stage_store(plan, store, shared)
        if table and options.table:
            with table.stage.path(Path(options.table).name).open("wb") as stream:
                stream.writelines(writers.table_lines(chain(_found(drafts), _skipped(drafts), unused)))
        for out in reversed(outputs):
            out.publish()
            out.discard()
        yield from chain(_found(drafts), _skipped(drafts), unused)


def _found(drafts: Iterable[Path]) -> Iterator[FoundHeads]:
    return (result for result in read_drafts(drafts) if isinstance(result, FoundHeads))


def _skipped(drafts: Iterable[Path]) -> Iterator[Skip]:
    return (result.as_skip() for result in read_drafts(drafts) if isinstance(result, Unread))


def _files(path: AnyPath | None) -> list[Path]:
    """What is read of a store, a run's folder or a file."""
    if path is None:
        return []
    return open_store(path).files if is_store(Path(path)) else [Path(path), Path(path, MODEL_FILE)]


def _check_apart(source: Path, options: PredictOptions) -> None:
    table, overlays, store = (
        Path(p).resolve() if p else None for p in (options.table, options.overlays, options.store)
    )
    for path in (table, overlays):
        if path and store and path.is_relative_to(store):
            raise InputError(f"{path} is in the store's folder. Write it beside the store.")
    if overlays and overlays == table:
        raise InputError(f"{table} cannot be both the table and the folder of overlays")
    if overlays and overlays.is_relative_to(source.resolve()):
        raise InputError(
            f"{options.overlays}: overlays could be taken for the source's pictures. Use a folder apart."
        )


def _claim(
    stack: ExitStack,
    options: PredictOptions,
    key: str,
    inputs: Sequence[AnyPath | None],
    names: dict[Entry, str],
) -> list[OutputDir | None]:
    """The overlays, the store and the table, as far as they were asked for."""
    folder = partial(OutputDir, key=key, inputs=inputs, overwrite=options.overwrite)
    pictures = (name + (".mp4" if entry.is_video else ".jpg") for entry, name in names.items())
    outputs = [
        options.overlays and folder(options.overlays, OVERLAYS, names=pictures),
        options.store and folder(options.store, STORE, names=store_names(1)),
        options.table and OutputFiles(options.table, key, inputs=inputs, overwrite=options.overwrite),
    ]
    return [stack.enter_context(out.claim()) if isinstance(out, OutputDir) else None for out in outputs]


def _why_useless(
    frames: FrameSource, drafts: list[Path], options: PredictOptions, given: GivenBoxes | None
) -> str:
    """Why a run in which no head was found has nothing to write; empty if it has."""
    if not any(skip.reason in (NO_HEAD, NO_BOX) for skip in _skipped(drafts)):
        first = next(_skipped(drafts), None)
        return f"{frames.path}: no picture could be read" + (f"; {first.detail}" if first else "")
    if given:
        return f"{given.path}: none of its boxes is for a picture in {frames.path}, such as {frames.entries[0].path}"
    return f"{frames.path}: no head was found, and a store needs one" if options.store else ""


def _stage_overlays(
    out: OutputDir, parts: list[Part], names: dict[Entry, str], options: PredictOptions
) -> None:
    tasks = {
        f"overlays-{at}": partial(
            writers.draw_part, part, {e: names[e] for e in part.source.entries}, options.stride
        )
        for at, part in enumerate(parts)
        if part.found
    }
    run_tasks(out, tasks, options, "overlays", "part")


def _store_plan(
    checkpoint: AnyPath,
    frames: FrameSource,
    parts: list[Part],
    rotation_frame: str,
    skipped: list[Skip],
    options: PredictOptions,
) -> Plan:
    source = Provenance(frames.path.name, "predictions", "Poses are model-labelled.")
    if is_store(frames.path):  # The pictures stay under their own terms.
        earlier = open_store(frames.path).manifest.source
        source = source._replace(credit=f"{earlier.credit} {source.credit}".strip(), terms=earlier.terms)
    return Plan(
        job="predict",
        tasks=[partial(writers.shard_parts, part.source, draft) for part in parts for draft in part.drafts],
        source=source,
        fingerprint=frames.stamp(),
        options={
            "checkpoint": Path(checkpoint).name,
            "threshold": options.threshold,
            "stride": options.stride,
        },
        rotation_frame=cast(RotationFrame, rotation_frame),
        skipped=skipped,
    )
