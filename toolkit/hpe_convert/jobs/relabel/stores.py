"""An existing store as a source: to crop, filter, merge, correct or repair."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from hpe_convert.cube import BOX_SIDE_EDGES, cube2pose
from hpe_convert.jobs.relabel.labelling import Labeller, euler_convention
from hpe_convert.jobs.relabel.placing import FROM_BOX, Faults
from hpe_convert.jobs.relabel.sources import Choices, Source, Work, refuse, refuse_reading
from hpe_convert.runtime.outputs import write_whole
from hpe_convert.store import Provenance, Shard, Store
from hpe_convert.store.format import SPLITS
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError
from hpe_datasets.records import Heads, Item, Listing

_RUNNER_ENTRIES = {"format_version", "tool_version", "job", "options", "protocol", "conventions", "source"}
_RUNNER_ENTRIES |= {
    "rotation_frame",
    "counts",
    "skipped_by_reason",
    "columns",
    "files",
    "shards",
    "corrections",
}
_RUN_OPTIONS = {"images", "crop", "size", "corrections"}
_EXTRA_COLUMNS = ("landmarks", "landmarks_manual", "source_box_xyxy", "rotation_camera")
_POSE_COLUMNS = ("cube", "rotation", "euler_deg", "box_xyxy", "note", *_EXTRA_COLUMNS)


class StoreSource(Source):
    """An item's `label` is its image row."""

    def __init__(self, path: Path, choices: Choices) -> None:
        store = self._store = Store(path)
        manifest, read = store.manifest, choices.read
        refuse_reading("a store", read, takes={"convention"})
        refuse("a store", camera_frame=read.camera_frame)
        if (choices.split is None) != (choices.part is None):
            raise InputError("--split and --part go together, as in --split default --part train")
        self._in_part: Array | None = None
        if choices.split and choices.part:
            self._in_part = np.zeros(len(store), bool)
            self._in_part[store.split(choices.split, choices.part)] = True

        stored_edge = manifest["options"].get("edge") or "metric"
        edge, convention = choices.edge or stored_edge, euler_convention(read.convention, "store")
        self._labeller = None
        if convention or choices.repairs or edge != stored_edge or choices.box:
            if store.thermal:
                raise InputError(
                    f"{path}: a thermal store's mesh would no longer match. Run `thermal` again."
                )
            self._labeller = Labeller(
                edge, choices.box or manifest["options"].get("box") or "head", convention, choices.repairs
            )
        self._images = read.images and store.has_images

        store.load("images/id", "heads/image")
        self._head_counts = np.bincount(store.heads["image"], minlength=store.image_count)
        items = [Item(name, "", None, row) for row, name in enumerate(store.images["id"])]
        stamp = hashlib.sha256(repr(manifest).encode() + np.asarray(self._in_part, bool).tobytes())
        source = manifest["source"]
        super().__init__(
            store.path,
            Listing(items, [], stamp.hexdigest()),
            Provenance(store.path.name, source["format"], source["credit"], source["terms"]),
            manifest["rotation_frame"],
            edge,
            manifest["protocol"],
            store.has_images,
            files={
                name: (store.path / name).read_bytes()
                for name in manifest["files"]
                if Path(name).name == name
            },
            manifest={key: value for key, value in manifest.items() if key not in _RUNNER_ENTRIES},
            options={key: value for key, value in manifest["options"].items() if key not in _RUN_OPTIONS},
        )

    def head_count(self, item: Item) -> int:
        return int(self._head_counts[item.label])

    def head_stems(self) -> set[str]:
        return super().head_stems() | {name.rpartition("#")[0] for name in self._store.heads["id"]}

    def parts(self, items: list[Item]) -> Iterator[tuple[list[Item], Work]]:
        store, light = self._store, Store(self._store.path)  # Without the columns that were loaded.
        numbers = np.repeat(np.arange(len(store.shard_paths)), np.diff(store.image_starts)).tolist()
        for number, run in groupby(items, lambda item: numbers[item.label]):
            part = list(run)
            rows = np.array([item.label for item in part]) - store.image_starts[number]
            start, end = store.head_starts[number : number + 2]
            in_part = None if self._in_part is None else self._in_part[start:end]
            yield part, partial(_copy_part, light, number, rows, in_part, self._images, self._labeller)


def copy_splits(source: Path, target: Path) -> None:
    """Splits name heads, so they hold for any store made from one store alone."""
    for path in sorted((source / SPLITS).glob("*.csv")):
        if not (copy := target / SPLITS / path.name).exists():
            copy.parent.mkdir(exist_ok=True)
            write_whole(copy, path.read_bytes())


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
    head_rows = np.flatnonzero(np.isin(shard.columns["heads/image"], image_rows))
    shard = shard.take(
        image_rows, head_rows, np.searchsorted(image_rows, shard.columns["heads/image"][head_rows])
    )
    faults = _label_anew(shard, labeller, store) if labeller else {}
    if in_part is not None:
        outside = np.flatnonzero(~in_part[head_rows]).tolist()
        faults |= dict.fromkeys(outside, ("other_part", "not in the part given with --part"))
    return shard, faults


def _label_anew(shard: Shard, labeller: Labeller, store: Store) -> Faults:
    """Put a shard's heads through the labeller again, in place."""
    stored = {name.removeprefix("heads/"): column for name, column in shard.columns.items()}
    _, nose_xy, edge_px = cube2pose(stored["cube"])
    box = stored["box_xyxy"].astype(float)
    published = store.manifest["protocol"] is not None
    if store.manifest["options"].get("edge") == "box":
        if published:
            raise InputError(f"{store.path} no longer holds its heads' sizes. Relabel the dataset itself.")
        edge_px = (box[:, 2] - box[:, 0]) / BOX_SIDE_EDGES
    # Where a cube was placed from a box, its nose followed from the old rotation.
    from_box = np.array([note.startswith(FROM_BOX) for note in stored["note"]])
    labeller = labeller if from_box.any() else replace(labeller, box="head")
    from_box &= "source_box_xyxy" in stored or labeller.box == "image"
    heads = Heads(
        item=stored["image"],
        group=stored["group"].tolist(),
        rotation=stored["rotation"].astype(float),
        nose_xy=np.where(from_box[:, None], np.nan, nose_xy),
        edge_px=np.where(from_box, np.nan, edge_px),
        euler_deg=stored["euler_deg"],
        box_xyxy=np.where(published | np.isnan(nose_xy[:, :1]), box, np.nan),
        note=stored["note"].tolist(),
        ignore=stored["ignore"],
        extra={name: stored[name] for name in _EXTRA_COLUMNS if name in stored},
    )
    items = [Item(name, "", None) for name in stored["images/id"]]
    fresh, faults = labeller.label(items, [b""] * len(items), stored["images/size_wh"], heads, [])
    shard.columns |= {
        f"heads/{name}": fresh.columns[f"heads/{name}"] for name in _POSE_COLUMNS if name in stored
    }
    return faults
