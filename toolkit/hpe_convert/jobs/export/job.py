"""The plan of an `export` run: each shard is written by one worker, and the parts are then put together."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpe_convert import __version__
from hpe_convert.errors import InputError, JobFailed
from hpe_convert.jobs.export.base import Batch, Exporter
from hpe_convert.jobs.export.coco import Coco, DirectMhp
from hpe_convert.jobs.export.destination import Destination
from hpe_convert.jobs.export.fsanet import FsaNet
from hpe_convert.jobs.export.opentrack import Opentrack
from hpe_convert.jobs.export.tables import Csv, JsonLines, Tsv
from hpe_convert.jobs.export.thermal import Thermal
from hpe_convert.jobs.export.webdataset import WebDataset
from hpe_convert.jobs.export.yolo import Yolo
from hpe_convert.jobs.relabel.sources import EXPORT_RECORD, refuse
from hpe_convert.jobs.split.job import read_split
from hpe_convert.runtime.file_names import safe_names
from hpe_convert.runtime.processes import run_all
from hpe_convert.runtime.progress import progress_bar
from hpe_convert.store import Store, StoreOptions, open_store
from hpe_convert.store.format import SKIPPED
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import get_convention
from hpe_datasets.exif import drop_orientation
from hpe_datasets.io.tables import write_csv

FORMATS: dict[str, type[Exporter]] = {
    "csv": Csv,
    "tsv": Tsv,
    "jsonl": JsonLines,
    "coco": Coco,
    "yolo": Yolo,
    "directmhp": DirectMhp,
    "fsanet": FsaNet,
    "opentrack": Opentrack,
    "webdataset": WebDataset,
    "thermal": Thermal,
}
RECORD_VERSION = 1
_FSANET_SIZE_PX = 64
_NO_PART, _NOT_WANTED = -1, -2
_Skipped = list[tuple[str, str, str]]


@dataclass(frozen=True)
class Exported:
    """`heads` counts those written in each part ("all" without a split), and `skipped` the others by reason."""

    path: Path
    format: str
    heads: dict[str, int]
    skipped: dict[str, int]


class _Written(NamedTuple):
    part: str
    heads: int
    result: Any


def export(
    store: str | os.PathLike[str] | Store,
    out: str | os.PathLike[str],
    format: str | None = None,
    *,
    convention: str | None = None,
    split: str | None = None,
    part: str | None = None,
    images: bool = True,
    size: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Exported:
    """Write a store in another format, to the folder `out`, or to one file if `out` has the format's extension.

    format: one of `FORMATS`, or "table" for CSV. By default, the one that the extension of `out` stands for.
    convention: how a table writes rotations; the standard angles in degrees by default.
    split, part: write each part of a saved split by itself, or only this one.
    images: False writes labels only, naming the images by their paths in the source.
    size: the side of FSA-Net's crops in pixels.

    The other keywords are as in `StoreOptions`. Raises `InputError` or `JobFailed`, and then leaves `out` as it was.
    """
    StoreOptions(workers=workers, size=size)
    store, path = open_store(store), Path(os.path.abspath(out))
    name = _format_name(format, path)
    kind = FORMATS[name]
    single = bool(kind.suffix) and path.suffix.lower() == kind.suffix
    refuse(
        f"the {name} format",
        convention=not issubclass(kind, Csv) and convention,
        size=kind is not FsaNet and size,
    )
    get_convention(convention := convention or "300w-lp")
    if kind.holds_images and not (images and store.has_images):
        raise InputError(
            f"{name} files hold their images, so neither the store nor the export can be --no-images"
        )
    if kind is Thermal and not store.thermal:
        raise InputError(
            f"{store.path} has no thermal ground truth. `hpe-convert thermal` makes a store that has."
        )
    if store.path.resolve() in (path.resolve(), single and path.resolve().parent) and path.exists():
        raise InputError(f"{out} is the store itself, or a file in it. Export to another place.")
    parts, part_of = _parts(store, split, part)
    if single and len(parts) > 1:
        raise InputError(
            f"{out} is one file, and the split has {', '.join(parts)}. Give --part, or a folder."
        )

    target = Destination(path, single, overwrite)
    with_images = images and store.has_images and (kind.holds_images or not single)
    # Labels of a crop do not fit the source's file, and merged sources may use one path for two images.
    by_path = (
        not with_images
        and "to_source" not in store.images
        and len(set(store.images["path"])) == store.image_count
    )
    exporter = kind(
        Store(store.path),
        target.stage,
        target.drafts,
        with_images,
        by_path,
        convention,
        size or _FSANET_SIZE_PX,
    )
    try:
        with target.claim():
            calls = _calls(exporter, store, parts, part_of)
            results: list[tuple[list[_Written], _Skipped]] = [([], [])] * len(calls)
            with (
                progress_bar("export", len(calls), "shard", show=progress) as advance,
                closing(run_all(calls, workers, scheduler)) as finished,
            ):
                for position, result in finished:
                    results[position] = result
                    advance()
            return _finish(exporter, target, name, split, parts, results)
    except OSError as error:
        if isinstance(error, PermissionError | NotADirectoryError | FileExistsError):
            raise InputError(f"{out}: {error.strerror}") from error
        raise JobFailed(f"{out}: {error.strerror or error}. Nothing was exported.") from error


def _format_name(format: str | None, path: Path) -> str:
    by_suffix = {kind.suffix: name for name, kind in FORMATS.items() if kind.suffix and kind is not DirectMhp}
    implied = by_suffix.get(path.suffix.lower())
    name = format.lower() if format else implied
    if name == "table":
        name = implied if implied in ("tsv", "jsonl") else "csv"
    if name is None or name not in FORMATS:
        problem = f"unknown format {format!r}" if format else "export needs --format"
        raise InputError(f"{problem}. Choose from: {', '.join(FORMATS)}")
    if implied and FORMATS[name].suffix != path.suffix.lower():
        wanted = f" or a {FORMATS[name].suffix} file" if FORMATS[name].suffix else ""
        raise InputError(f"{path.name}: a {name} export is a folder{wanted}")
    return name


def _parts(store: Store, split: str | None, part: str | None) -> tuple[list[str], Array]:
    """The safe names of the parts to write, and each head's position among them."""
    if split is None:
        if part is not None:
            raise InputError("--part needs --split, as in --split default --part train")
        return [""], np.zeros(len(store), int)
    rows = read_split(store, split) if part is None else {part: store.split(split, part)}
    part_of = np.full(len(store), _NO_PART if part is None else _NOT_WANTED)
    for position, own in enumerate(rows.values()):
        if (part_of[own] >= 0).any():
            raise InputError(
                f"{store.path}: the split {split} puts a head in two parts. Export one with --part."
            )
        part_of[own] = position
    # The first two names are taken by the export's own files.
    return safe_names(["export", "skipped", *(name.replace("/", "_").replace("\\", "_") for name in rows)])[
        2:
    ], part_of


def _calls(exporter: Exporter, store: Store, parts: Sequence[str], part_of: Array) -> list[Any]:
    unnamed = exporter.holds_images or (exporter.by_path and exporter.suffix)
    names = [] if unnamed else safe_names(store.images["id"])
    return [
        partial(
            _write_shard, exporter, number, names[slice(*store.image_starts[number : number + 2])], parts, own
        )
        for number, own in enumerate(np.split(part_of, store.head_starts[1:-1]))
        if (own != _NOT_WANTED).any()
    ]


def _write_shard(
    exporter: Exporter, number: int, names: Sequence[str], parts: Sequence[str], part_of: Array
) -> tuple[list[_Written], _Skipped]:
    store = exporter.store
    if exporter.images or not store.has_images:  # Else it would take reading every image for a few labels.
        store.verify_shard(number)
    shard = store.read_shard(number, images=exporter.images and exporter.reads_images)
    shard.images = [image and drop_orientation(image) for image in shard.images if isinstance(image, bytes)]
    head_image, written, skipped = shard.columns["heads/image"], [], []
    for wrong, reason, detail in (
        (part_of == _NO_PART, "not_in_split", "the split does not list this head"),
        (
            shard.columns["heads/ignore"] & (not exporter.keeps_ignored),
            "ignored",
            "the format cannot mark a head as not to be learnt from",
        ),
        (
            (shard.columns["images/size_wh"][head_image].min(axis=1) == 0) & exporter.needs_sizes,
            "unknown_size",
            "the format needs the size of the image",
        ),
    ):
        wrong &= part_of != _NOT_WANTED
        skipped += [(name, reason, detail) for name in shard.columns["heads/id"][wrong]]
        part_of = np.where(wrong, _NOT_WANTED, part_of)
    for position, part in enumerate(parts):
        if len(head_rows := np.flatnonzero(part_of == position)):
            image_rows, own_image = np.unique(head_image[head_rows], return_inverse=True)
            batch = Batch(
                shard.take(image_rows, head_rows, own_image),
                part,
                number,
                [names[row] for row in image_rows] if names else [],
                image_rows + store.image_starts[number],
                head_rows + store.head_starts[number],
            )
            written.append(_Written(part, len(head_rows), exporter.write(batch)))
    return written, skipped


def _finish(
    exporter: Exporter,
    target: Destination,
    format: str,
    split: str | None,
    parts: Sequence[str],
    results: Sequence[tuple[list[_Written], _Skipped]],
) -> Exported:
    skipped = [row for _, rows in results for row in rows]
    by_part = {part: [w for written, _ in results for w in written if w.part == part] for part in parts}
    by_part = {part: written for part, written in by_part.items() if written}
    if not by_part:
        cause = f": {skipped[0][2]}" if skipped else ""
        raise InputError(f"{exporter.store.path}: no head can be exported as {format}{cause}")
    for part, written in by_part.items():
        exporter.finish(part, [each.result for each in written])
    heads = {part or "all": sum(each.heads for each in written) for part, written in by_part.items()}
    exported = Exported(target.path, format, heads, dict(Counter(reason for _, reason, _ in skipped)))
    if skipped:
        write_csv(target.stage / SKIPPED, ["id", "reason", "detail"], skipped)
    if target.single:
        target.publish_file(exporter.label_path(next(iter(by_part))).name)
        return exported
    manifest: Mapping[str, Any] = exporter.store.manifest
    record = {
        "format_version": RECORD_VERSION,
        "tool_version": __version__,
        "format": format,
        **exporter.describe(list(by_part)),
        **{key: manifest[key] for key in ("source", "protocol", "rotation_frame")},
        "split": split,
        "heads": heads,
        "skipped": exported.skipped,
        "files": sorted(os.listdir(target.stage)),
    }
    (target.stage / EXPORT_RECORD).write_text(json.dumps(record, indent=1) + "\n")
    target.publish_folder()
    return exported
