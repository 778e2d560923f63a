"""An existing store as a source: to crop, filter, merge, correct or repair."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path

import numpy as np

from hpe_convert.boxes import BOX_SIDE_EDGES
from hpe_convert.jobs.relabel.labelling import Labeller, euler_convention
from hpe_convert.jobs.relabel.options import READING, RelabelOptions
from hpe_convert.jobs.relabel.placing import Faults
from hpe_convert.jobs.relabel.sources import Source, Work
from hpe_convert.store import (
    HeadColumns,
    ImageColumns,
    Placement,
    Shard,
    Store,
    StoreOptions,
    fingerprint,
    split_head_id,
)
from hpe_convert.store.splits import split_files
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError
from hpe_datasets.records import Heads, Item, Listing
from hpe_datasets.rotation_frames import parse_frame, settled_frame

_EVIDENCE = ("landmarks", "landmarks_manual", "source_box_xyxy", "rotation_camera", "corrected")


class StoreSource(Source):
    """An item's `label` is its image row."""

    def __init__(self, path: Path, options: RelabelOptions) -> None:
        store = self._store = Store(path)
        manifest = store.manifest
        options.refuse("a store", {"camera_frame", *READING - {"convention"}})
        if (options.split is None) != (options.part is None):
            raise InputError("--split and --part go together, as in --split default --part train")
        self._in_part: Array | None = None
        if options.split and options.part:
            self._in_part = np.zeros(len(store), bool)
            self._in_part[store.split(options.split, options.part)] = True

        stored_edge = manifest.options.get("edge") or "metric"
        edge, convention = options.edge or stored_edge, euler_convention(options.convention, "store")
        self._labeller = None
        if convention or options.repair or edge != stored_edge or options.box:
            if store.thermal:
                raise InputError(
                    f"{path}: a thermal store's mesh would no longer match. Run `thermal` again."
                )
            box = options.box or manifest.options.get("box") or "head"
            self._labeller = Labeller(edge, box, convention, tuple(options.repair))
        self._images = options.images and store.has_images

        store.load(ImageColumns.id, ImageColumns.path, HeadColumns.image)
        self._head_counts = np.bincount(store.heads.image, minlength=store.image_count)
        items = [
            Item(name, path, None, row)
            for row, (name, path) in enumerate(zip(store.images.id, store.images.path, strict=True))
        ]
        super().__init__(
            store.path,
            Listing(items, [], fingerprint([manifest, np.asarray(self._in_part, bool).tobytes()])),
            manifest.source._replace(name=store.path.name),
            settled_frame(
                manifest.rotation_frame, parse_frame(options.frame or "", "--frame"), path, "--frame"
            ),
            edge,
            manifest.protocol,
            manifest.source_formats,
            store.files,
            store.has_images,
            files={name: (store.path / name).read_bytes() for name in manifest.files},
            splits={name: file.read_bytes() for name, file in split_files(store.path).items()},
            manifest=manifest.job_entries,
            options={
                key: value for key, value in manifest.options.items() if key not in StoreOptions.specs()
            },
        )

    def head_count(self, item: Item) -> int:
        return int(self._head_counts[item.label])

    @cached_property
    def _picture_ids(self) -> dict[int, str]:
        heads = self._store.heads
        return {row: split_head_id(name)[0] for row, name in zip(heads.image.tolist(), heads.id, strict=True)}

    def picture_id(self, item: Item) -> str:
        return self._picture_ids[item.label] if self._store.is_cropped else item.id

    def gone(self) -> Iterable[str]:
        return [*self._store.skipped()["id"], *(self._store.manifest.corrections or {}).get("unmatched", ())]

    def head_stems(self) -> set[str]:
        return super().head_stems() | {split_head_id(name)[0] for name in self._store.heads.id}

    def parts(self, items: list[Item]) -> Iterator[tuple[list[Item], Work]]:
        store, light = self._store, Store(self._store.path)  # Without the columns that were loaded.
        numbers = np.repeat(np.arange(len(store.shard_paths)), np.diff(store.image_starts)).tolist()
        for number, run in groupby(items, lambda item: numbers[item.label]):
            part = list(run)
            rows = np.array([item.label for item in part]) - store.image_starts[number]
            start, end = store.head_starts[number : number + 2]
            in_part = None if self._in_part is None else self._in_part[start:end]
            yield part, partial(_copy_part, light, number, rows, in_part, self._images, self._labeller)


def _copy_part(
    store: Store,
    number: int,
    image_rows: Array,
    in_part: Array | None,
    images: bool,
    labeller: Labeller | None,
) -> tuple[Shard, Faults]:
    store.verify_shard(number)
    shard = store.read_shard(number, images=images)
    head_rows = np.flatnonzero(np.isin(shard.heads.image, image_rows))
    shard = shard.take(image_rows, head_rows, np.searchsorted(image_rows, shard.heads.image[head_rows]))
    faults = _label_anew(shard, labeller, store) if labeller else {}
    if in_part is not None:
        outside = np.flatnonzero(~in_part[head_rows]).tolist()
        faults |= dict.fromkeys(outside, ("other_part", "not in the part given with --part"))
    return shard, faults


def _label_anew(shard: Shard, labeller: Labeller, store: Store) -> Faults:
    """Put a shard's heads through the labeller again, in place."""
    stored, published = shard.heads, store.manifest.protocol is not None
    rotation, nose_xy, edge_px = stored.pose
    box = stored.box_xyxy.astype(float)
    if store.manifest.options.get("edge") == "box":
        if published:
            raise InputError(f"{store.path} no longer holds its heads' sizes. Relabel the dataset itself.")
        edge_px = (box[:, 2] - box[:, 0]) / BOX_SIDE_EDGES
    # Where a cube was placed from a box, its nose followed from the old rotation.
    from_box = stored.placement == Placement.FROM_BOX
    labeller = labeller if from_box.any() else replace(labeller, box="head")
    from_box &= stored.source_box_xyxy is not None or labeller.box == "image"
    heads = Heads(
        item=stored.image,
        group=stored.group.tolist(),
        rotation=rotation,
        nose_xy=np.where(from_box[:, None], np.nan, nose_xy),
        edge_px=np.where(from_box, np.nan, edge_px),
        euler_deg=stored.euler_deg,
        box_xyxy=np.where(published | np.isnan(nose_xy[:, :1]), box, np.nan),
        note=stored.note.tolist(),
        ignore=stored.ignore,
        placement=stored.placement,
        origin=stored.origin,
        extra={name: stored[name] for name in _EVIDENCE if name in stored},
    )
    columns, faults = labeller.label(heads, shard.image_columns.size_wh[stored.image])
    shard.columns |= columns
    return faults
