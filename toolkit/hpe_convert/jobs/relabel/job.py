"""The plan of a `relabel` run."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from hpe_convert.jobs.relabel import merging
from hpe_convert.jobs.relabel.labelling import EDGE_RULES
from hpe_convert.jobs.relabel.placing import BOX_KINDS
from hpe_convert.jobs.relabel.repairs import REPAIRS
from hpe_convert.jobs.relabel.selection import HeadFilter, IdList, checked_ranges, read_ids, select
from hpe_convert.jobs.relabel.sources import Choices, DatasetSource, Source, Work
from hpe_convert.jobs.relabel.stores import StoreSource, copy_splits
from hpe_convert.runtime.processes import rare_collections
from hpe_convert.store import (
    Plan,
    Shard,
    Store,
    StoreKeywords,
    StoreOptions,
    Task,
    fingerprint,
    is_store,
    run,
)
from hpe_datasets.conventions import STANDARD, get_convention
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.records import ReadOptions

PROTOCOLS = ("fsanet",)
EXIF_RULES = ("upright", "stored")
type SourcePath = str | os.PathLike[str] | Store


@rare_collections()
def relabel(
    source: SourcePath | Sequence[SourcePath],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    protocol: str | None = None,
    convention: str | None = None,
    columns: Mapping[str, str] | None = None,
    image_root: str | os.PathLike[str] | None = None,
    exif: str | None = None,
    box: str | None = None,
    edge: str | None = None,
    camera_frame: bool = False,
    repair: str | Iterable[str] = (),
    only: IdList | None = None,
    exclude: IdList | None = None,
    within: Mapping[str, tuple[float, float]] | None = None,
    split: str | None = None,
    part: str | None = None,
    **store_options: Unpack[StoreKeywords],
) -> Store:
    """Write `source` (a dataset's folder, zip or label file, or a store) as a store in `out`, and open it.

    A list of sources is merged.

    format: the source's format; recognised by itself if None.
    protocol: "fsanet" gives the published labels, filter and crop box.
    convention: how the source writes rotations. A table needs it; other sources have their angles read anew.
    columns: a table's own names for the usual columns, as in {"yaw": "Heading"}.
    image_root: the folder or zip in which a label file's image paths start; by default, where that file is.
    exif: the labels of photos with an EXIF rotation were made on the "upright" picture or the "stored" pixels.
    box: the source's boxes surround the "head" or the "face"; "image" if each image is a crop of one head.
    edge: "metric" for 200 mm at the head's scale, "box" for the mean side of the source's box.
    camera_frame: keep rotations in the camera's frame where they would be turned to the viewing ray.
    repair: "swap-xy" or "swap-sides", made to the landmarks that then agree better with their pose.
    only, exclude: ids of images or heads to keep or to leave out, or a file that lists them.
    within: ranges of "yaw", "pitch", "roll" in degrees or "edge" in pixels, outside which heads are left out.
    split, part: of a store, keep this part of this saved split.

    The other keywords are those of `StoreOptions`. Raises `InputError` or `JobFailed`.
    """
    options = StoreOptions(**store_options)
    repairs = {_choice("repair", name, REPAIRS) for name in ([repair] if isinstance(repair, str) else repair)}
    choices = Choices(
        format,
        ReadOptions(
            protocol=_choice("protocol", protocol, PROTOCOLS),
            camera_frame=camera_frame,
            images=options.images,
            convention=convention,
            columns=columns or {},
            image_root=None if image_root is None else Path(image_root).absolute(),
            exif=_choice("EXIF rule", exif, EXIF_RULES),
        ),
        _choice("edge rule", edge, EDGE_RULES),
        _choice("kind of box", box, BOX_KINDS),
        tuple(name for name in REPAIRS if name in repairs),
        split,
        part,
    )
    only_ids, excluded_ids, ranges = read_ids(only), read_ids(exclude), checked_ranges(within)
    sources = _open_sources(source, choices)
    if options.images:
        has_images = merging.agreed(sources, lambda s: s.has_images, "having images", "Give --no-images.")
        options = replace(options, images=has_images)

    given = {
        "convention": convention,
        "columns": dict(columns or {}),
        "image_root": choices.read.image_root and choices.read.image_root.name,
        "exif": choices.read.exif,
        "box": choices.box,
        "repair": list(choices.repairs),
        "only": only_ids and {"ids": len(only_ids), "sha256": fingerprint(only_ids)},
        "exclude": excluded_ids and {"ids": len(excluded_ids), "sha256": fingerprint(excluded_ids)},
        "within": {name: f"{low:g}:{high:g}" for name, (low, high) in ranges.items()},
        "split": split,
        "part": part,
    }
    plan = _joint_plan(sources, {name: value for name, value in given.items() if value}, camera_frame)
    plan.tasks, plan.skipped, plan.fingerprint = _tasks(
        sources, only_ids, excluded_ids, ranges, options.crops
    )
    keeps_splits = len(sources) == 1 and isinstance(sources[0], StoreSource) and split is None
    first_path = sources[0].path
    del sources  # Their listings can be most of the memory in use.
    store = run(plan, out, options)
    if keeps_splits:
        copy_splits(first_path, store.path)
    return store


def _choice(what: str, value: str | None, choices: Collection[str]) -> str | None:
    if value and value.lower() not in choices:
        raise InputError(f"unknown {what} {value!r} for relabel. Choose from: {', '.join(choices)}")
    return value.lower() if value else None


def _open_sources(source: SourcePath | Sequence[SourcePath], choices: Choices) -> list[Source]:
    listed = [source] if isinstance(source, str | os.PathLike | Store) else source
    paths = [each.path if isinstance(each, Store) else Path(each) for each in listed]
    if not paths:
        raise InputError("relabel needs at least one source")
    as_store = choices.format and choices.format.lower() == "store"
    sources: list[Source] = [
        (StoreSource if as_store or (not choices.format and is_store(path)) else DatasetSource)(path, choices)
        for path in paths
    ]
    tables = {each.needs_convention for each in sources}
    if len(tables) > 1 and get_convention(choices.read.convention or "300w-lp") != STANDARD:
        raise InputError(
            "--convention would also change the sources that are not tables. Convert the tables first."
        )
    return sources


def _joint_plan(sources: Sequence[Source], given: Mapping[str, Any], camera_frame: bool) -> Plan:
    """A plan with no tasks yet. What the manifests of source stores say is kept where they all say the same."""

    def common(entries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in entries[0].items() if all(e.get(key) == value for e in entries)}

    frame = merging.agreed(
        sources,
        lambda s: s.rotation_frame,
        "their rotations' frame",
        "Make both with or without --camera-frame.",
    )
    edge = merging.agreed(sources, lambda s: s.edge, "their edge rule", "Choose one with --edge.")
    protocol = merging.agreed(
        sources, lambda s: s.protocol or "default", "their protocol", "Make both with one."
    )
    usual = {"edge": edge, "camera_frame": camera_frame, "convention": None, "columns": {}, "only": None}
    return Plan(
        job="relabel",
        tasks=[],
        source=merging.joint_provenance(sources),
        fingerprint="",
        options={**usual, **common([source.options for source in sources]), **given, "edge": edge},
        protocol=protocol if sources[0].protocol else None,
        rotation_frame=frame,
        files=merging.agreed(
            sources, lambda s: s.files, "their face model", "Run `thermal` on both sets at once."
        ),
        manifest=common([source.manifest for source in sources]),
        inputs=[source.path for source in sources],
    )


def _tasks(
    sources: Sequence[Source],
    only: list[str] | None,
    exclude: list[str] | None,
    ranges: Mapping[str, tuple[float, float]],
    crops: bool,
) -> tuple[list[Task], list[Skip], str]:
    """The plan's tasks, what it leaves out, and its fingerprint."""
    tasks: list[Task] = []
    skipped, stamps, missing = [], [], set(only or ())
    for source, prefix in zip(sources, merging.prefixes(sources), strict=True):
        heads = HeadFilter(ranges, crops)
        listing, unmatched = select(source.listing, only, exclude, heads)
        missing &= unmatched
        left_out = listing.skipped
        if len(listing.items) < len(source.listing.items):
            counts = {item.id: source.head_count(item) for item in source.listing.items}
            whole = ("not_listed", "excluded")
            left_out = [s._replace(heads=counts[s.id]) if s.reason in whole else s for s in left_out]
        skipped += merging.prefixed_skips(left_out, prefix)
        stamps.append(listing.fingerprint)
        for items, work in source.parts(listing.items):
            tasks.append(partial(_shard, work, heads.for_images(item.id for item in items), prefix))
            stamps.append(fingerprint(zip(*items, strict=True)))
    detail = "listed with --only, but the source has no such sample"
    return (
        tasks,
        skipped + [Skip(name, "not_in_source", detail) for name in sorted(missing)],
        fingerprint(stamps),
    )


def _shard(work: Work, heads: HeadFilter, prefix: str) -> Iterator[Shard]:
    shard, faults = work()
    if shard.head_count:
        shard = heads.apply(shard, faults)
    yield merging.prefixed(shard, prefix)
