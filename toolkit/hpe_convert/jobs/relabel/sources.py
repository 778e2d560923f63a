"""What `relabel` needs to know of a source, and the source that is a dataset's own files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpe_convert.boxes import head_box
from hpe_convert.jobs.relabel.labelling import Labeller, euler_convention
from hpe_convert.jobs.relabel.options import READING, RelabelOptions
from hpe_convert.jobs.relabel.placing import Faults, misfit_mm
from hpe_convert.store import HeadColumns, Provenance, Shard, make_shard, split_evenly
from hpe_convert.store.export_record import EXPORT_RECORD, ExportRecord
from hpe_convert.store.migration import state_from_notes
from hpe_convert.store.shard import text_array
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError
from hpe_datasets.io.files import FileTree
from hpe_datasets.readers.formats import open_reader
from hpe_datasets.readers.label_file import LoadedReader
from hpe_datasets.records import Heads, Item, Listing, Reader, ReadOptions, read_each
from hpe_datasets.rotation_frames import RotationFrame, parse_frame

type Work = Callable[[], tuple[Shard, Faults]]


@dataclass
class Source(ABC):
    """`files`, `splits`, `manifest` and `options` are what else a store made from it must hold."""

    path: Path
    listing: Listing
    provenance: Provenance
    rotation_frame: RotationFrame
    edge: str
    protocol: str | None
    formats: Sequence[str]
    inputs: Sequence[Path]
    has_images: bool = True
    needs_convention: bool = False  # Whether --convention says how its rotations are written.
    ids_follow_rows: bool = False  # Whether sorting the label file could renumber an image's heads.
    files: Mapping[str, bytes] = field(default_factory=dict)
    splits: Mapping[str, bytes] = field(default_factory=dict)
    manifest: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @abstractmethod
    def head_count(self, item: Item) -> int: ...

    @abstractmethod
    def parts(self, items: list[Item]) -> Iterator[tuple[list[Item], Work]]:
        """These items of the listing cut into shards, each with the picklable call that labels it."""

    def picture_id(self, item: Item) -> str:
        """The id of the whole image that an item is, or is a crop of."""
        return item.id

    def gone(self) -> Iterable[str]:
        """The ids of images and heads that are known to have been left out before."""
        return ()

    def head_stems(self) -> set[str]:
        """Every id that is, or starts, the id of an image or head."""
        return {item.id for item in self.listing.items}


class DatasetSource(Source):
    def __init__(self, path: Path, options: RelabelOptions) -> None:
        image_root = None if options.image_root is None else Path(options.image_root).absolute()
        tree = FileTree(path)
        record = ExportRecord.read(tree.path)
        read = ReadOptions(
            protocol=options.protocol,
            camera_frame=options.camera_frame,
            images=options.images,
            convention=options.convention,
            columns=options.columns or {},
            image_root=image_root,
            boxes=None if options.boxes is None else Path(options.boxes).absolute(),
            exif=options.exif,
            exported_convention=record.convention if record else None,
            scheme=None if options.scheme is None else str(options.scheme),
            misfit=misfit_mm,
        )
        reader = self._reader = open_reader(tree, options.format, read)
        options.refuse(f"this source ({reader.name})", {"split", "part", *READING - reader.takes})
        convention = None if reader.applies_convention else euler_convention(read.convention, reader.name)
        box = options.box or reader.box
        self._labeller = Labeller(options.edge or "metric", box, convention, tuple(options.repair))

        listing = reader.list_items()
        if not listing.items and not listing.skipped:
            raise InputError(f"{path}: found no {reader.name} samples. Expected {reader.expects}.")
        provenance = Provenance(tree.path.name, reader.name, reader.credit, reader.terms)
        if record:
            provenance = provenance._replace(credit=record.source.credit, terms=record.source.terms)
            reader.state_frame(record.rotation_frame, EXPORT_RECORD)
        if options.camera_frame and reader.rotation_frame == "unknown":
            reader.state_frame("camera", "--camera-frame")
        reader.state_frame(parse_frame(options.frame or "", "--frame"), "--frame")
        super().__init__(
            tree.path,
            listing,
            provenance,
            reader.rotation_frame,
            self._labeller.edge,
            read.protocol,
            formats=[reader.name],
            inputs=[tree.path, image_root or tree.path],
            needs_convention=reader.applies_convention,
            ids_follow_rows=isinstance(reader, LoadedReader),
        )
        if box != "image" and not reader.has_positions:
            raise InputError(
                f"{path}: nothing says where the heads are. Expected x1, y1, x2, y2, or nose_x, nose_y, or "
                "landmarks; name yours with --column. If each image is a crop of one head, give --box image."
            )

    def head_count(self, item: Item) -> int:
        return self._reader.head_count(item)

    def parts(self, items: list[Item]) -> Iterator[tuple[list[Item], Work]]:
        wanted = self._reader.options.images
        for rows in split_evenly([item.image.size if item.image and wanted else 0 for item in items]):
            part = items[rows]
            fields = list(zip(*part, strict=True))
            yield part, partial(_read_part, self._labeller, self._reader.for_items(part), fields)


def _read_part(labeller: Labeller, reader: Reader, fields: Sequence[Sequence[Any]]) -> tuple[Shard, Faults]:
    """`fields` are the items as columns, which pickle several times as fast."""
    items = list(map(Item, *fields, strict=True))
    rows, loaded, skipped = read_each(items, reader.image_to_store)
    lost = np.setdiff1d(np.arange(len(items)), rows)
    skipped = [
        skip._replace(heads=reader.head_count(items[row])) for skip, row in zip(skipped, lost, strict=True)
    ]
    items = [items[row] for row in rows]
    if not items:
        return Shard(skipped=skipped), {}
    sizes_wh = np.array([size_wh for _, size_wh in loaded])
    heads, unread = reader.read_heads(items, sizes_wh)
    heads = _with_exported_state(_without_own_boxes(heads, sizes_wh))
    columns, faults = labeller.label(heads, sizes_wh[heads.item])
    return make_shard(items, [data for data, _ in loaded], sizes_wh, heads, skipped + unread, columns), faults


def _with_exported_state(heads: Heads) -> Heads:
    """Other tools' formats have room for a head's state only in its note."""
    if heads.note is None:
        return heads
    state = HeadColumns(state_from_notes(text_array(heads.note)))
    return replace(
        heads,
        placement=state.placement if heads.placement is None else heads.placement,
        origin=state.origin if heads.origin is None else heads.origin,
        extra=heads.extra | {"corrected": state.corrected},
    )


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
