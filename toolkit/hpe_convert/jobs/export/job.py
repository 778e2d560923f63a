"""An `export` run: each shard is a task, and the parts' label files are then put together."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from hpe_convert import __version__
from hpe_convert.errors import InputError
from hpe_convert.jobs.export.base import Batch, Exporter, Fault, Part, outside_image
from hpe_convert.jobs.export.options import FORMAT_OPTIONS, FORMATS, ExportOptions
from hpe_convert.jobs.export.released import unjournalled_files
from hpe_convert.runtime.file_names import safe_names
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import Kind, OutputDir, OutputFiles, fingerprint
from hpe_convert.runtime.runner import Task, run_tasks
from hpe_convert.runtime.stage import DRAFTS, Stage
from hpe_convert.store import Shard, Store, open_store
from hpe_convert.store.export_record import EXPORT_RECORD, ExportRecord
from hpe_convert.store.format import SKIPPED
from hpe_convert.store.splits import split_files
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import Skip
from hpe_datasets.io.tables import format_csv

EXPORT = Kind("export", "an export", last=EXPORT_RECORD, released=unjournalled_files)


@dataclass(frozen=True)
class Exported:
    """`heads` counts those written in each part ("all" without a split), and `skipped` the others by reason."""

    path: Path
    format: str
    heads: dict[str, int]
    skipped: dict[str, int]
    notes: tuple[str, ...] = ()


@takes(ExportOptions)
def export(store: AnyPath | Store, out: AnyPath, options: ExportOptions) -> Exported:
    """Write a store in another format, to the folder `out`, or to one file if `out` has the format's extension.

    Raises `InputError` or `JobFailed`, and then leaves an earlier export as it was. A run that was stopped goes on.
    """
    store, path = open_store(store), Path(os.path.abspath(out))
    format, kind = _format(options.format, path)
    options.refuse(f"the {format} format", FORMAT_OPTIONS.difference(kind.takes))
    if kind.holds_images and not (options.images and store.has_images):
        raise InputError(
            f"{format} files hold their images, so neither the store nor the export can be --no-images"
        )
    if options.split is None and kind.usual_split in split_files(store.path):
        options = replace(options, split=kind.usual_split)
    single = bool(kind.suffix) and path.suffix.lower() == kind.suffix
    images = options.images and store.has_images and (kind.holds_images or not single)
    # Labels of a crop do not fit the source's file, and merged sources may use one path for two images.
    by_path = not images and not store.is_cropped and len(set(store.images.path)) == store.image_count
    exporter = kind(Store(store.path), options, images, by_path)  # Workers get none of the columns read here.
    exporter.check()

    rows, skipped = _choose_heads(store, exporter)
    if not rows:
        cause = f": {skipped[0].detail}" if skipped else ""
        raise InputError(f"{store.path}: no head can be exported as {format}{cause}")
    if single and len(rows) > 1:
        raise InputError(f"{out} is one file, and the split has {', '.join(rows)}. Give --part, or a folder.")
    heads = {part or "all": len(own) for part, own in rows.items()}
    exported = Exported(path, format, heads, dict(Counter(skip.reason for skip in skipped)))

    label_files = {part: path.name if single else f"{part or 'labels'}{kind.suffix}" for part in rows}
    skipped_file = f"{path.name}.{SKIPPED}" if single else SKIPPED
    settings = [__version__, options.entry() | {"format": format}, heads, store.manifest.to_bytes()]
    key = fingerprint([*settings, *(own.tobytes() for own in rows.values())])
    folder: OutputDir
    if single:
        folder = OutputFiles(
            path, key, beside=[skipped_file], inputs=store.files, overwrite=options.overwrite
        )
    else:
        names = [EXPORT_RECORD, *(label_files.values() if kind.suffix else ())]
        folder = OutputDir(path, EXPORT, key, names=names, inputs=store.files, overwrite=options.overwrite)
    with folder.claim():
        written = run_tasks(folder, _tasks(store, exporter, rows), options, "export", "shard")
        parts = []
        for part, file in label_files.items():
            values = [of_shard[part] for of_shard in written if part in of_shard]
            parts.append(Part(part, file, len(rows[part]), values, folder.stage))
            exporter.finish(parts[-1])
        if skipped:
            folder.stage.write(skipped_file, format_csv(Skip._fields[:3], (skip[:3] for skip in skipped)))
        if not single:
            details = exporter.describe(parts, folder.stage)
            exported = replace(exported, notes=tuple(details.get("notes", ())))
            _write_record(folder, exporter, exported, details)
        try:
            folder.publish()
        except InputError:  # A user's file is in the way, and their folder is to stay as it was.
            folder.discard()
            raise
    return exported


def _format(given: str | None, path: Path) -> tuple[str, type[Exporter]]:
    """Imports no more formats than it takes to tell."""

    def kind(name: str) -> type[Exporter]:
        found: type[Exporter] = resolve_name(FORMATS[name])
        return found

    suffix, name = path.suffix.lower(), given.lower() if given else None
    fitting = (each for each in FORMATS if suffix and kind(each).suffix == suffix)
    if name == "table":  # As `relabel` calls every format that takes a convention.
        name = next(each for each in (*fitting, *FORMATS) if "convention" in kind(each).takes)
    name = name or next(fitting, None)
    if name is None or name not in FORMATS:
        problem = f"unknown format {given!r}" if given else "export needs --format"
        raise InputError(f"{problem}. Choose from: {', '.join(FORMATS)}")
    if suffix and kind(name).suffix != suffix and any(kind(each).suffix == suffix for each in FORMATS):
        wanted = f" or a {kind(name).suffix} file" if kind(name).suffix else ""
        raise InputError(f"{path.name}: a {name} export is a folder{wanted}")
    return name, kind(name)


def _choose_heads(store: Store, exporter: Exporter) -> tuple[dict[str, Array], list[Skip]]:
    """The head rows to write under each part's safe name, and the heads that are left out."""
    split, part = exporter.options.split, exporter.options.part
    if split is None:
        if part is not None:
            raise InputError("--part needs --split, as in --split default --part train")
        rows = {"": np.arange(len(store))}
    else:
        saved = store.saved_split(split).rows_by_part() if part is None else {part: store.split(split, part)}
        # The first two names are taken by the export's own files.
        names = safe_names(
            ["export", "skipped", *(name.replace("/", "_").replace("\\", "_") for name in saved)]
        )
        rows = dict(zip(names[2:], saved.values(), strict=True))
    part_counts = np.zeros(len(store), int)
    for own in rows.values():
        part_counts[own] += 1
    if (part_counts > 1).any():
        raise InputError(f"{store.path}: the split {split} puts a head in two parts. Export one with --part.")

    faults = [Fault(part_counts == 0, "not_in_split", "the split does not list this head")]
    if not exporter.keeps_ignored:
        detail = "the format cannot mark a head as not to be learnt from"
        faults.append(Fault(store.heads.ignore, "ignored", detail))
    wanted, skipped = (part_counts > 0) | (part is None), list[Skip]()

    def leave_out(fault: Fault) -> None:
        if (lost := wanted & fault.wrong).any():
            skipped.extend(Skip(name, fault.reason, fault.detail) for name in store.heads.id[lost])
            wanted[lost] = False

    for fault in (*faults, *exporter.faults(store)):
        leave_out(fault)
    if exporter.whole_images:
        leave_out(_beside_uncovered(store, [own[wanted[own]] for own in rows.values()], exporter.images))
    return {name: own[wanted[own]] for name, own in rows.items() if wanted[own].any()}, skipped


def _beside_uncovered(store: Store, parts: Sequence[Array], has_images: bool) -> Fault:
    """The heads whose image shows another that their part neither labels nor can paint over."""
    wrong = np.zeros(len(store), bool)
    if partial_parts := [own for own in parts if len(own) < len(store)]:
        stays_in_sight = ~np.isfinite(store.heads.box_xyxy).all(axis=1)
        if not has_images:
            stays_in_sight |= ~outside_image(store).wrong
        for own in partial_parts:
            others = np.delete(np.arange(len(store)), own)
            bare = others[stays_in_sight[others]]
            wrong[own] = np.isin(store.heads.image[own], store.heads.image[bare])
    cause = "whose place is unknown" if has_images else "and only an export with images can cover it"
    return Fault(wrong, "beside_unlabelled_head", f"the image shows a head that is left out, {cause}")


def _tasks(store: Store, exporter: Exporter, rows: dict[str, Array]) -> dict[str, Task]:
    """One for each shard that has heads to write."""
    unnamed = exporter.holds_images or (exporter.by_path and exporter.suffix)
    names = [] if unnamed else safe_names(map(exporter.file_stem, store.images.id))
    shares: dict[int, list[tuple[str, int, Array]]] = {}
    for part, own in rows.items():
        pieces = np.split(own, own.searchsorted(store.head_starts[1:-1]))
        for number, shard in enumerate(np.flatnonzero([len(piece) for piece in pieces]).tolist()):
            shares.setdefault(shard, []).append((part, number, pieces[shard]))
    starts = store.image_starts
    return {
        str(shard): partial(
            _write_shard, exporter, shard, names[starts[shard] : starts[shard + 1]], shares[shard]
        )
        for shard in sorted(shares)
    }


def _write_shard(
    exporter: Exporter,
    shard_number: int,
    names: Sequence[str],
    shares: Sequence[tuple[str, int, Array]],
    stage: Stage,
) -> dict[str, Any]:
    """`shares` are each part's name, the number of its batch, and its head rows. Gives the batches' values."""
    store, values = exporter.store, {}
    if exporter.images or not store.has_images:  # Else it would take reading every image for a few labels.
        store.verify_shard(shard_number)
    shard = store.read_shard(shard_number, images=exporter.images and exporter.reads_images)
    for part, number, head_rows in shares:
        own_heads = head_rows - store.head_starts[shard_number]
        own_images, head_image = np.unique(shard.heads.image[own_heads], return_inverse=True)
        own_names = [names[row] for row in own_images] if names else []
        image_rows = own_images + store.image_starts[shard_number]
        own = shard.take(own_images, own_heads, head_image)
        others = (
            _unlabelled(shard, own_images, own_heads) if exporter.whole_images and exporter.images else {}
        )
        values[part] = exporter.write(
            Batch(own, part, number, own_names, image_rows, head_rows, stage, others)
        )
    return values


def _unlabelled(shard: Shard, own_images: Array, own_heads: Array) -> dict[int, Floats]:
    """The boxes of a shard's other heads, by their image's position in `own_images`."""
    others = np.delete(np.arange(shard.head_count), own_heads)
    image, boxes = shard.heads.image[others], shard.heads.box_xyxy[others]
    return {at: boxes[image == own_images[at]] for at in np.flatnonzero(np.isin(own_images, image)).tolist()}


def _write_record(folder: OutputDir, exporter: Exporter, exported: Exported, details: dict[str, Any]) -> None:
    manifest = exporter.store.manifest
    written = [folder.stage.sizes(), *(receipt.sizes for receipt in folder.receipts.values())]
    record = ExportRecord(
        format=exported.format,
        source=manifest.source,
        protocol=manifest.protocol,
        rotation_frame=manifest.rotation_frame,
        split=exporter.options.split,
        heads=exported.heads,
        skipped=exported.skipped,
        files=sorted({name.partition("/")[0] for names in written for name in names} - {DRAFTS}),
    )
    folder.stage.write(EXPORT_RECORD, record.to_bytes(details), sync=True)
