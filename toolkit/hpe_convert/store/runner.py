"""The one runner: it turns any job's plan into a finished store."""

import gc
import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hpe_convert import __version__
from hpe_convert.errors import JobFailed
from hpe_convert.runtime.processes import run_all
from hpe_convert.runtime.progress import progress_bar
from hpe_convert.store.corrections import Corrections, load_corrections
from hpe_convert.store.crops import crop_heads
from hpe_convert.store.folder import Folder, Receipt, write_scratch
from hpe_convert.store.format import CONVENTIONS, FORMAT_VERSION, MANIFEST, SKIPPED, encode_shard, shard_name
from hpe_convert.store.manifest import Count, Manifest, ShardEntry
from hpe_convert.store.plan import Plan, StoreOptions, Task, fingerprint
from hpe_convert.store.reader import Store
from hpe_convert.store.shard import Shard
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.tables import format_csv

RESUME_HINT = "Finished shards are kept: run the same command again to go on."


def run(plan: Plan, out: str | os.PathLike[str], options: StoreOptions) -> Store:
    """Write the plan's store, keeping the whole shards of an earlier run of the same plan."""
    folder = Folder(Path(out).absolute())
    if any(folder.path.resolve() == path.resolve() for path in plan.inputs):
        raise InputError(f"{out} is the source of this run. Write the store to another folder.")
    manifest = _describe(plan, options)
    corrections = None if options.corrections is None else load_corrections(options.corrections)
    if corrections:
        corrections.check_frame(plan.rotation_frame)
        manifest = manifest.updated(corrections=corrections.summary)
    writer = _ShardWriter(folder.scratch, options, corrections)
    tasks = {shard_name(number): task for number, task in enumerate(plan.tasks)}
    key = fingerprint(
        [json.dumps(manifest), plan.fingerprint, len(tasks), *plan.skipped, *plan.files.values()]
    )
    try:
        with folder.claim(key, [*tasks, *plan.files, SKIPPED, MANIFEST], options.overwrite):
            calls = [
                partial(writer, name, task) for name, task in tasks.items() if name not in folder.receipts
            ]
            with (
                progress_bar(
                    plan.job, len(tasks), "shard", len(tasks) - len(calls), options.progress
                ) as advance,
                closing(run_all(calls, options.workers, options.scheduler)) as results,
            ):
                try:
                    for _, result in results:
                        folder.accept(*result)
                        advance()
                except JobFailed as error:
                    raise JobFailed(f"{error}. {RESUME_HINT}") from error
            _finish(folder, plan, manifest, corrections, [folder.receipts[name] for name in tasks])
    except OSError as error:
        raise JobFailed(f"{error.filename or out}: {error.strerror or error}. {RESUME_HINT}") from error
    return Store(out)


@dataclass(frozen=True)
class _ShardWriter:
    """What a worker does with a task."""

    scratch: Path
    options: StoreOptions
    corrections: Corrections | None

    def __call__(self, name: str, task: Task) -> tuple[Receipt, Path | None]:
        # An exception that a task kept holds its frames, and with them the last shard's images.
        gc.collect(1)
        shard = Shard.join([self._finish_part(part) for part in task()])
        if not shard.image_count:
            return Receipt(name, 0, 0, "", [], shard.skipped), None
        file = encode_shard(shard, [image for image in shard.images if isinstance(image, bytes)])
        counts, columns = (shard.image_count, shard.head_count), sorted(shard.columns)
        receipt = Receipt(name, *counts, file.checksum, columns, shard.skipped, file.seal)
        return receipt, write_scratch(self.scratch, file.pieces)

    def _finish_part(self, part: Shard) -> Shard:
        if self.corrections:
            part = self.corrections.apply(part)
        if not self.options.images:
            part.images = [b""] * part.image_count
        if self.options.crops:
            part = crop_heads(part, self.options.crop or 0.0, self.options.size)
        part.images = [image if isinstance(image, bytes) else encode_image(image) for image in part.images]
        return part


def _describe(plan: Plan, options: StoreOptions) -> Manifest:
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
    formats = list(plan.source_formats or manifest.source_formats)
    return manifest.updated(source_formats=formats).with_job_entries(plan.manifest)


def _finish(
    folder: Folder,
    plan: Plan,
    manifest: Manifest,
    corrections: Corrections | None,
    receipts: Sequence[Receipt],
) -> None:
    skipped = sorted([*plan.skipped, *(skip for receipt in receipts for skip in receipt.skipped)])
    shards = [receipt for receipt in receipts if receipt.images]
    if not shards:
        folder.abandon()
        raise InputError(f"{plan.source.name}: nothing to write. {_explain(skipped)}")
    counts = {}
    for kind in ("images", "heads"):
        written, left_out = (sum(getattr(row, kind) for row in rows) for rows in (shards, skipped))
        counts[kind] = Count(written + left_out, written, left_out)
    manifest = manifest.updated(
        counts=counts,
        skipped_by_reason=dict(Counter(skip.reason for skip in skipped).most_common()),
        columns=sorted({name for receipt in shards for name in receipt.columns}),
        files=list(plan.files),
        shards=[ShardEntry(r.file, r.images, r.heads, r.checksum, r.seal) for r in shards],
    )
    if corrections:
        paths = [folder.path / receipt.file for receipt in shards]
        manifest = manifest.updated(corrections=corrections.outcome(paths, skipped))
    for name, data in plan.files.items():
        folder.write(name, data)
    folder.write(SKIPPED, format_csv(["id", "reason", "detail"], (skip[:3] for skip in skipped)))
    folder.write_journal()
    folder.write(MANIFEST, manifest.to_bytes())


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
