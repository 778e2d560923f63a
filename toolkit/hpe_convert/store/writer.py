"""Turn any job's plan into a finished store."""

import gc
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpe_convert import __version__
from hpe_convert.runtime.journal import JOURNAL, Journal
from hpe_convert.runtime.options import AnyPath, StoreOptions
from hpe_convert.runtime.output_dir import Kind, OutputDir, fingerprint
from hpe_convert.runtime.runner import run_tasks
from hpe_convert.runtime.stage import Stage, flush_to_disk
from hpe_convert.store.corrections import Corrections, load_corrections
from hpe_convert.store.crops import crop_heads
from hpe_convert.store.format import (
    CONVENTIONS,
    FORMAT_VERSION,
    KIND,
    MANIFEST,
    SKIPPED,
    SPLITS,
    checksum,
    encode_shard,
    image_digest,
    shard_name,
)
from hpe_convert.store.manifest import Count, Manifest, ShardEntry
from hpe_convert.store.plan import Plan, Task
from hpe_convert.store.reader import Store
from hpe_convert.store.shard import Shard
from hpe_convert.store.splits import split_files
from hpe_convert.store.thermal_refit import Refitter
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.tables import format_csv


def _unjournalled(folder: Path) -> Journal | None:
    """The files of a store that version 0.1 wrote, finished or not, or that was copied without its journal."""
    files = set()
    with suppress(InputError):
        files.update(Manifest.read(folder).own_files)
    with suppress(OSError, ValueError, TypeError, KeyError), (folder / JOURNAL).open("rb") as lines:
        files.update([*json.loads(lines.readline())["files"], JOURNAL])
    splits = {f"{SPLITS}/{path.name}" for path in split_files(folder).values()}
    return Journal(KIND, None, files | splits) if files else None


STORE = Kind(KIND, "a store", last=MANIFEST, repeatable=True, released=_unjournalled)


def store_names(shard_count: int, others: Iterable[str] = ()) -> list[str]:
    """The files that a store of up to so many shards may have."""
    return [*map(shard_name, range(shard_count)), *others, SKIPPED, MANIFEST]


def run(plan: Plan, out: AnyPath, options: StoreOptions) -> Store:
    """Write the plan's store, keeping the whole shards of an earlier run of the same plan."""
    corrections = None
    if options.corrections is not None:
        corrections = replace(load_corrections(options.corrections), ids_follow_rows=plan.ids_follow_rows)
    described = json.dumps(_describe(plan, options, corrections))
    key = fingerprint([described, plan.fingerprint, len(plan.tasks), *plan.skipped, *plan.files.values()])
    names = store_names(len(plan.tasks), [*plan.files, *map(_split_name, plan.splits)])
    inputs = [*plan.inputs, options.corrections]
    with OutputDir(
        out, STORE, key, names=names, inputs=inputs, overwrite=options.overwrite
    ).claim() as folder:
        stage_store(plan, folder, options, corrections)
        folder.publish()
    return Store(out)


def stage_store(
    plan: Plan, folder: OutputDir, options: StoreOptions, corrections: Corrections | None = None
) -> None:
    """Fill the stage of a folder that was claimed for a `STORE`. For a job that plans only after other work."""
    manifest = _describe(plan, options, corrections)
    if corrections:
        corrections = replace(corrections, refitter=Refitter.of(manifest, plan.files))
    writer = _ShardWriter(options, corrections)
    tasks = {shard_name(number): partial(writer, number, task) for number, task in enumerate(plan.tasks)}
    kept = [name for name in tasks if name in folder.receipts]
    with ThreadPoolExecutor() as threads:
        for name, is_whole in zip(kept, threads.map(partial(_is_whole, folder), kept), strict=True):
            if not is_whole:
                del folder.receipts[name]
        flushes: list[Future[None]] = []

        def flush(value: dict[str, Any]) -> None:
            """In a thread, so that no worker waits for the disk."""
            if value["entry"] and (path := folder.stage.folder / ShardEntry(*value["entry"]).file).exists():
                flushes.append(threads.submit(flush_to_disk, path))

        written = run_tasks(folder, tasks, options, plan.job, "shard", flush)
        for each in flushes:
            each.result()
    skipped = sorted([*plan.skipped, *(Skip(*skip) for part in written for skip in part["skipped"])])
    if corrections:
        matches = (match for part in written for match in part["corrected"])
        gone = [*plan.gone, *(skip.id for skip in skipped)]
        manifest = manifest.updated(corrections=corrections.outcome(matches, gone, options.allow_unmatched))
    _finish(folder, plan, manifest, written, skipped)


def holds_whole_store(folder: OutputDir) -> bool:
    """Whether the same run has been published there and is undamaged, for a job whose planning is the dear part."""
    if folder.find(MANIFEST) != folder.path / MANIFEST:
        return False
    with suppress(InputError, OSError):
        manifest = Manifest.read(folder.path)
        return all(map(folder.find, manifest.own_files)) and all(
            checksum(folder.path / shard.file) == shard.checksum for shard in manifest.shards
        )
    return False


def _is_whole(folder: OutputDir, name: str) -> bool:
    entry, path = folder.receipts[name].value["entry"], folder.find(name)
    return entry is None or (path is not None and checksum(path) == ShardEntry(*entry).checksum)


def _split_name(name: str) -> str:
    return f"{SPLITS}/{name}.csv"


@dataclass(frozen=True)
class _ShardWriter:
    """What a worker does with a task."""

    options: StoreOptions
    corrections: Corrections | None

    def __call__(self, number: int, task: Task, stage: Stage) -> dict[str, Any]:
        # An exception that a task kept holds its frames, and with them the last shard's images.
        gc.collect(1)
        corrected: list[tuple[str, str]] = []
        shard, entry = Shard.join([self._finish_part(part, corrected) for part in task()]), None
        if shard.image_count:
            file = encode_shard(shard, [image for image in shard.images if isinstance(image, bytes)])
            entry = ShardEntry(
                shard_name(number), shard.image_count, shard.head_count, file.checksum, file.seal
            )
            stage.write(entry.file, *file.pieces)
        return {
            "entry": entry,
            "columns": sorted(shard.columns),
            "skipped": shard.skipped,
            "corrected": corrected,
        }

    def _finish_part(self, part: Shard, corrected: list[tuple[str, str]]) -> Shard:
        if part.image_columns.digest is None and any(map(len, part.images)):
            part.image_columns.digest = np.array([image_digest(image) for image in part.images], np.uint64)
        if self.corrections:
            part, matches = self.corrections.apply(part)
            corrected += matches
        if not self.options.images:
            part.images = [b""] * part.image_count
        if self.options.crops:
            part = crop_heads(part, self.options.crop or 0.0, self.options.size)
        part.images = [image if isinstance(image, bytes) else encode_image(image) for image in part.images]
        return part


def _describe(plan: Plan, options: StoreOptions, corrections: Corrections | None) -> Manifest:
    """The part of the manifest that is known before the run."""
    manifest = Manifest().updated(
        format_version=FORMAT_VERSION,
        tool_version=__version__,
        job=plan.job,
        options={**plan.options, "images": options.images, "crop": options.crop, "size": options.size},
        protocol=plan.protocol,
        conventions=CONVENTIONS,
        rotation_frame=plan.rotation_frame,
        source=plan.source,
    )
    if corrections:
        corrections.check_frame(plan.rotation_frame)
        manifest = manifest.updated(corrections=corrections.summary)
    formats = list(plan.source_formats or manifest.source_formats)
    return manifest.updated(source_formats=formats).with_job_entries(plan.manifest)


def _finish(
    folder: OutputDir,
    plan: Plan,
    manifest: Manifest,
    written: Sequence[dict[str, Any]],
    skipped: Sequence[Skip],
) -> None:
    shards = [ShardEntry(*part["entry"]) for part in written if part["entry"]]
    if not shards:
        folder.discard()
        raise InputError(f"{plan.source.name}: nothing to write. {_explain(skipped)}")
    counts = {}
    for kind in ("images", "heads"):
        kept, left_out = (sum(getattr(row, kind) for row in rows) for rows in (shards, skipped))
        counts[kind] = Count(kept + left_out, kept, left_out)
    manifest = manifest.updated(
        counts=counts,
        skipped_by_reason=dict(Counter(skip.reason for skip in skipped).most_common()),
        columns=sorted({name for part in written if part["entry"] for name in part["columns"]}),
        files=list(plan.files),
        shards=shards,
    )
    # A split of the same name may since have been made anew, and the same run must not undo that.
    splits = {
        _split_name(name): data for name, data in plan.splits.items() if not folder.find(_split_name(name))
    }
    skipped_csv = format_csv(["id", "reason", "detail"], (skip[:3] for skip in skipped))
    for name, data in {**plan.files, **splits, SKIPPED: skipped_csv, MANIFEST: manifest.to_bytes()}.items():
        folder.stage.write(name, data, sync=True)


def _explain(skipped: Sequence[Skip]) -> str:
    """Why everything was skipped, with an example of each reason."""
    examples = {skip.reason: skip for skip in reversed(skipped)}
    reasons = [
        f"\n  {count:,} {reason}, such as {examples[reason].id}: {examples[reason].detail}"
        for reason, count in Counter(skip.reason for skip in skipped).most_common()
    ]
    return (
        "Expected at least one sound image with its label; all were skipped:" + "".join(reasons)
        if reasons
        else "It has no heads."
    )
