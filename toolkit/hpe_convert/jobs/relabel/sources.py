"""What `relabel` needs to know of a source, and the source that is a dataset's own files."""

import json
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from hpe_convert.cube import head_box
from hpe_convert.jobs.relabel.labelling import Labeller, euler_convention
from hpe_convert.jobs.relabel.placing import Faults
from hpe_convert.store import Provenance, Shard, split_evenly
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError
from hpe_datasets.io.files import FileTree
from hpe_datasets.readers.formats import BENCHMARKS, open_reader
from hpe_datasets.readers.label_file import LoadedReader
from hpe_datasets.records import Heads, Item, Listing, Reader, ReadOptions, RotationFrame, read_each

EXPORT_RECORD = "export.json"
# Forked workers end up with a copy of every Python object, but they share plain bytes.
_MOST_LOOSE_ITEMS = 50_000
type Work = Callable[[], tuple[Shard, Faults]]


@dataclass(frozen=True)
class Choices:
    """The options of `relabel` that say how to read a source. None leaves the choice to the source."""

    format: str | None
    read: ReadOptions
    edge: str | None
    box: str | None
    exif: str | None
    image_root: Path | None
    repairs: tuple[str, ...]
    split: str | None
    part: str | None


@dataclass
class Source(ABC):
    """`files` and `manifest` are what else a store made from it must hold."""

    path: Path
    listing: Listing
    provenance: Provenance
    rotation_frame: RotationFrame
    edge: str
    protocol: str | None
    has_images: bool = True
    files: Mapping[str, bytes] = field(default_factory=dict)
    manifest: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @abstractmethod
    def head_count(self, item: Item) -> int: ...

    @abstractmethod
    def parts(self, items: list[Item]) -> Iterator[tuple[list[Item], Work]]:
        """These items of the listing cut into shards, each with the picklable call that labels it."""

    def head_stems(self) -> set[str]:
        """Every id that is, or starts, the id of an image or head."""
        return {item.id for item in self.listing.items}


def refuse(what: str, **options: object) -> None:
    """An option that would have no effect is a mistake."""
    for name, value in options.items():
        if value:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {what}")


class DatasetSource(Source):
    def __init__(self, path: Path, choices: Choices) -> None:
        tree, read = FileTree(path), choices.read
        reader = self._reader = open_reader(tree, choices.format, read)
        what = f"this source ({reader.name})"
        refuse(what, split=choices.split, part=choices.part)
        if isinstance(reader, LoadedReader):
            refuse(what, protocol=reader.name != "fsanet" and read.protocol)
            refuse(what, column=reader.name != "table" and read.columns)
            refuse(what, convention=reader.name in ("opentrack", "landmarks") and read.convention)
            reader.image_root = choices.image_root
            if choices.exif:
                reader.labels_upright = choices.exif == "upright"
            if read.camera_frame:
                reader.rotation_frame = "camera"
        else:
            refuse(what, image_root=choices.image_root, exif=choices.exif)
            refuse(what, column=isinstance(reader, BENCHMARKS) and read.columns)
        convention = None if reader.applies_convention else euler_convention(read.convention, reader.name)
        box = choices.box or ("face" if reader.name in ("fsanet", "opentrack") else "head")
        self._labeller = Labeller(choices.edge or "metric", box, convention, choices.repairs)

        listing = reader.list_items()
        if not listing.items and not listing.skipped:
            raise InputError(f"{path}: found no {reader.name} samples. Expected {reader.expects}.")
        provenance = Provenance(tree.path.name, reader.name, reader.credit, reader.terms)
        super().__init__(
            tree.path, listing, provenance, reader.rotation_frame, self._labeller.edge, read.protocol
        )
        if isinstance(reader, LoadedReader):
            if box != "image" and not reader.columns.keys() & {"source_box_xyxy", "nose_xy", "landmarks"}:
                raise InputError(
                    f"{path}: nothing says where the heads are. Expected x1, y1, x2, y2, or nose_x, nose_y, or "
                    "landmarks; name yours with --column. If each image is a crop of one head, give --box image."
                )
            self._recall_export(tree.root / EXPORT_RECORD)

    def _recall_export(self, record_path: Path) -> None:
        """Formats of other tools have no place for a store's credit and rotation frame, so an export keeps them."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(record_path.read_bytes())
            if self.path in (record_path.parent, *(record_path.with_name(name) for name in record["files"])):
                credit, terms = str(record["source"]["credit"]), str(record["source"]["terms"])
                self.provenance = self.provenance._replace(credit=credit, terms=terms)
                if record["rotation_frame"] in get_args(RotationFrame):
                    self.rotation_frame = record["rotation_frame"]

    def head_count(self, item: Item) -> int:
        return _head_count(self._reader, item)

    def parts(self, items: list[Item]) -> Iterator[tuple[list[Item], Work]]:
        wanted = self._reader.options.images
        for rows in split_evenly([item.image.size if item.image and wanted else 0 for item in items]):
            part = items[rows]
            work = partial(
                _read_part, self._labeller, self._reader.for_items(part), list(zip(*part, strict=True))
            )
            yield part, partial(_unpacked, pickle.dumps(work)) if len(items) > _MOST_LOOSE_ITEMS else work


def _unpacked(data: bytes) -> tuple[Shard, Faults]:
    work: Work = pickle.loads(data)
    return work()


def _head_count(reader: Reader, item: Item) -> int:
    return len(reader.head_rows(item)) if isinstance(reader, LoadedReader) else 1


def _read_part(labeller: Labeller, reader: Reader, fields: Sequence[Sequence[Any]]) -> tuple[Shard, Faults]:
    """`fields` are the items as columns, which pickle several times as fast."""
    items = list(map(Item, *fields, strict=True))
    rows, loaded, skipped = read_each(items, reader.read_image)
    lost = np.setdiff1d(np.arange(len(items)), rows)
    skipped = [
        skip._replace(heads=_head_count(reader, items[row])) for skip, row in zip(skipped, lost, strict=True)
    ]
    items = [items[row] for row in rows]
    if not items:
        return Shard(skipped=skipped), {}
    sizes_wh = np.array([size_wh for _, size_wh in loaded])
    heads, unread = reader.read_heads(items, sizes_wh)
    if isinstance(reader, LoadedReader):
        heads = _without_own_boxes(heads, sizes_wh)
        if reader.options.protocol:  # The published crop is the whole picture.
            heads.box_xyxy = np.hstack([0 * sizes_wh, sizes_wh]) - 0.5
    return labeller.label(items, [data for data, _ in loaded], sizes_wh, heads, skipped + unread)


def _without_own_boxes(heads: Heads, sizes_wh: Array) -> Heads:
    """A head box that an export wrote follows from the pose, and must not come back as independent evidence."""
    if "source_box_xyxy" not in heads.extra or np.isnan(heads.edge_px).all():
        return heads
    box, size = heads.extra["source_box_xyxy"], np.tile(sizes_wh[heads.item], 2)
    with np.errstate(all="ignore"):
        ours = head_box(heads.rotation, heads.nose_xy, heads.edge_px)
        same = (np.minimum(np.abs(box - ours), np.abs(box - ours.clip(0, size))) < 0.02).all(axis=1)
    extra = heads.extra | {"source_box_xyxy": np.where(same[:, None], np.nan, box)}
    if same.all():
        del extra["source_box_xyxy"]
    return replace(heads, extra=extra)
