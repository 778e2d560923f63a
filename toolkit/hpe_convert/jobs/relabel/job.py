"""The plan of a `relabel` run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hpe_convert.jobs.relabel import merging
from hpe_convert.jobs.relabel.options import RelabelOptions
from hpe_convert.jobs.relabel.selection import HeadFilter, Selection, read_ids
from hpe_convert.jobs.relabel.sources import DatasetSource, Source, Work
from hpe_convert.jobs.relabel.stores import StoreSource
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.processes import rare_collections
from hpe_convert.store import Plan, Shard, Store, Task, fingerprint, is_store, run
from hpe_convert.store.shard import text_array
from hpe_datasets.conventions import STANDARD, get_convention
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.rotation_frames import joint_frame

type Sources = AnyPath | Store | Sequence[AnyPath | Store]


@takes(RelabelOptions)
def relabel(source: Sources, out: AnyPath, options: RelabelOptions) -> Store:
    """Write `source` (a dataset's folder, zip or label file, or a store) as a store in `out`, and open it.

    A list of sources is merged. Raises `InputError` or `JobFailed`.
    """
    with rare_collections():
        only, exclude = read_ids(options.only), read_ids(options.exclude)
        sources = _open_sources(source, options)
        if options.images:
            has_images = merging.agreed(sources, lambda s: s.has_images, "having images", "Give --no-images.")
            options = replace(options, images=has_images)
        plan = _joint_plan(sources, options, _recorded(options, only, exclude))
        plan.tasks, plan.skipped, plan.fingerprint = _tasks(sources, only, exclude, options)
        del sources  # Their listings can be most of the memory in use.
        return run(plan, out, options)


def _recorded(options: RelabelOptions, only: list[str] | None, exclude: list[str] | None) -> dict[str, Any]:
    """The options that were given, as the manifest has them."""
    entries = options.entry() | {
        "image_root": options.image_root and Path(options.image_root).absolute().name,
        "boxes": options.boxes and Path(options.boxes).name,
        "scheme": options.scheme and Path(options.scheme).name,
        "only": only and {"ids": len(only), "sha256": fingerprint(only)},
        "exclude": exclude and {"ids": len(exclude), "sha256": fingerprint(exclude)},
        "within": {
            name: " ".join(f"{low:g}:{high:g}" for low, high in ranges)
            for name, ranges in options.ranges.items()
        },
    }
    return {name: value for name, value in entries.items() if value}


def _open_sources(source: Sources, options: RelabelOptions) -> list[Source]:
    listed = [source] if isinstance(source, str | os.PathLike | Store) else source
    paths = [each.path if isinstance(each, Store) else Path(each) for each in listed]
    if not paths:
        raise InputError("relabel needs at least one source")
    as_store = options.format and options.format.lower() == "store"
    sources: list[Source] = [
        (StoreSource if as_store or (not options.format and is_store(path)) else DatasetSource)(path, options)
        for path in paths
    ]
    tables = {each.needs_convention for each in sources}
    if len(tables) > 1 and get_convention(options.convention or "300w-lp") != STANDARD:
        raise InputError(
            "--convention would also change the sources that are not tables. Convert the tables first."
        )
    return sources


def _joint_plan(sources: Sequence[Source], options: RelabelOptions, given: Mapping[str, Any]) -> Plan:
    """A plan with no tasks yet. What the manifests of source stores say is kept where they all say the same."""

    def common(entries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in entries[0].items() if all(e.get(key) == value for e in entries)}

    frame = joint_frame(source.rotation_frame for source in sources) or merging.agreed(
        sources,
        lambda s: s.rotation_frame,
        "their rotations' frame",
        "Make both with or without --camera-frame, or name a frame that is unknown with --frame.",
    )
    edge = merging.agreed(sources, lambda s: s.edge, "their edge rule", "Choose one with --edge.")
    protocol = merging.agreed(
        sources, lambda s: s.protocol or "default", "their protocol", "Make both with one."
    )
    lists = [
        ids for ids in (options.only, options.exclude, options.boxes) if isinstance(ids, str | os.PathLike)
    ]
    usual = {"edge": edge, "camera_frame": False, "convention": None, "columns": {}, "only": None}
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
        # Splits name heads, so they hold for any store made from the whole of one store.
        splits=sources[0].splits if len(sources) == 1 and options.split is None else {},
        inputs=[*(path for source in sources for path in source.inputs), *lists],
        ids_follow_rows=any(source.ids_follow_rows for source in sources),
        gone=[name for source in sources for name in source.gone()] if options.corrections else (),
        source_formats=list(dict.fromkeys(name for source in sources for name in source.formats)),
    )


def _tasks(
    sources: Sequence[Source],
    only: list[str] | None,
    exclude: list[str] | None,
    options: RelabelOptions,
) -> tuple[list[Task], list[Skip], str]:
    """The plan's tasks, what it leaves out, and its fingerprint."""
    tasks: list[Task] = []
    skipped, stamps, prefixes = [], [], merging.prefixes(sources)
    selection = Selection(sources, prefixes, only, exclude, HeadFilter(options.ranges, options.crops))
    for source, name, prefix in zip(sources, merging.names(sources), prefixes, strict=True):
        skipped += merging.prefixed_skips(source.listing.skipped, prefix)
        stamps.append(source.listing.fingerprint)
        for items, work in source.parts(selection.items(source, prefix)):
            heads = selection.heads.for_pictures(prefix + source.picture_id(item) for item in items)
            tasks.append(partial(_shard, work, heads, name, prefix))
            stamps.append(fingerprint(zip(*items, strict=True)))
    return tasks, skipped + selection.skipped, fingerprint(stamps)


def _shard(work: Work, heads: HeadFilter, source_name: str, prefix: str) -> Iterator[Shard]:
    shard, faults = work()
    shard = merging.prefixed(shard, prefix)
    if shard.head_count:
        if source_name and shard.heads.source is None:
            shard.heads.source = text_array([source_name] * shard.head_count)
        shard = heads.apply(shard, faults)
    yield shard
