"""What a format is given, and what it has to do."""

import posixpath
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np
import orjson

from hpe_convert.boxes import box_size, clip_boxes
from hpe_convert.cube import Pose
from hpe_convert.jobs.export.options import USUAL_CONVENTION, ExportOptions
from hpe_convert.jobs.export.pictures import covered_image, plain_image
from hpe_convert.pixels import is_jpeg
from hpe_convert.runtime.stage import DRAFTS, Stage
from hpe_convert.store import HeadColumns, Shard, Store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.images import check_image
from hpe_datasets.io.orientation import drop_orientation
from hpe_datasets.rotations import wrap_deg


class Fault(NamedTuple):
    """Which of a store's heads (H,) cannot be written, and why."""

    wrong: Array
    reason: str
    detail: str


def outside_image(store: Store) -> Fault:
    box = clip_boxes(store.heads.box_xyxy, store.images.size_wh[store.heads.image])
    return Fault(~(box_size(box) > 0).all(axis=1), "outside_image", "the head box does not touch the image")


@dataclass
class Batch:
    """The heads of one shard that are in one part, which is "" if no split was asked for."""

    shard: Shard
    part: str
    number: int  # Among the batches of its part.
    names: Sequence[str]  # The images' safe names, without an extension.
    image_rows: Array  # In the store.
    head_rows: Array
    stage: Stage
    unlabelled: Mapping[int, Floats]  # By image, the boxes of the heads in it that are not in this batch.

    @property
    def heads(self) -> HeadColumns:
        return self.shard.heads

    @cached_property
    def images(self) -> list[bytes]:
        return [image and drop_orientation(image) for image in self.shard.images if isinstance(image, bytes)]

    @property
    def sizes_wh(self) -> Array:
        return self.shard.image_columns.size_wh

    @cached_property
    def pose(self) -> Pose:
        return self.heads.pose

    @property
    def standard_deg(self) -> Floats:
        """The source's own yaw, pitch and roll, within half a turn."""
        angles = self.heads.euler_deg
        return np.where(np.abs(angles) > 180, wrap_deg(angles), angles)

    def by_image(self, per_head: Sequence[Any]) -> Iterable[Sequence[Any]]:
        starts = np.searchsorted(self.heads.image, np.arange(self.shard.image_count + 1)).tolist()
        return map(per_head.__getitem__, map(slice, starts, starts[1:], strict=False))

    def clipped_boxes(self) -> Floats:
        return clip_boxes(self.heads.box_xyxy, self.sizes_wh[self.heads.image])

    def in_image(self, points_xy: Array) -> Array:
        """Whether each of the heads' points (H, N, 2) is inside its image, or that image's size is unknown."""
        size = self.sizes_wh[self.heads.image][:, None]
        return np.asarray(((size == 0) | ((points_xy >= 0) & (points_xy <= size))).all(axis=2))

    def identity(self) -> dict[str, Array]:
        """The text that brings a head back as it was. The note holds its state."""
        heads = self.heads
        columns = {"head_id": heads.id, "group": heads.group, "note": heads.note}
        return columns if heads.source is None else columns | {"source": heads.source}

    def folder(self, name: str) -> str:
        """The part's share of a folder, with a closing slash."""
        return posixpath.join(name, self.part, "")

    def draft(self, kind: str, data: bytes | memoryview) -> None:
        """Keep bytes for `Part.join`."""
        self.stage.write(_draft_name(self.part, self.number, kind), data)

    def draft_columns(self, columns: Mapping[str, Array]) -> None:
        """Keep columns for `Part.columns`."""
        plain = {name: each.astype(str) if each.dtype == object else each for name, each in columns.items()}
        np.savez(self.stage.path(_draft_name(self.part, self.number, "npz")), allow_pickle=False, **plain)


class Part(NamedTuple):
    """A part whose batches are written. `values` are what `write` returned for each."""

    name: str
    label_file: str
    head_count: int
    values: Sequence[Any]
    stage: Stage

    @property
    def label_path(self) -> Path:
        return self.stage.path(self.label_file)

    def join(self, kind: str, stream: IO[bytes], between: bytes = b"") -> None:
        for number, draft in enumerate(self._drafts(kind)):
            stream.write(between if number else b"")
            with draft.open("rb") as source:
                shutil.copyfileobj(source, stream, 1 << 20)

    def columns(self) -> Iterator[dict[str, Array]]:
        for draft in self._drafts("npz"):
            with np.load(draft) as columns:
                yield dict(columns)

    def _drafts(self, kind: str) -> list[Path]:
        return [
            self.stage.folder / _draft_name(self.name, number, kind) for number in range(len(self.values))
        ]


def _draft_name(part: str, number: int, kind: str) -> str:
    return f"{DRAFTS}/{number}.{part}.{kind}"


@dataclass(frozen=True)
class Exporter(ABC):
    """Workers call `write` on each batch; the main process then calls `finish` on each part."""

    suffix: ClassVar[str] = ""  # Of the file that holds a part's labels, if there is just one.
    takes: ClassVar[tuple[str, ...]] = ()  # Of `FORMAT_OPTIONS`.
    holds_images: ClassVar[bool] = False  # In the file of labels.
    reads_images: ClassVar[bool] = True  # Whether a batch needs them.
    keeps_ignored: ClassVar[bool] = True  # Whether the format can mark a head as not to be learnt from.
    whole_images: ClassVar[bool] = False  # Whether a head with no label would be learnt as background.
    plain_images: ClassVar[bool] = False  # Whether its trainers read 8 bits only.
    usual_split: ClassVar[str | None] = None  # Used if the store has it, and none is asked for.
    convention_name: ClassVar[str] = USUAL_CONVENTION

    store: Store
    options: ExportOptions
    images: bool  # Whether to write them.
    by_path: (
        bool  # Whether images that are not written go by their paths in the source, and not by their ids.
    )

    def check(self) -> None:  # noqa: B027
        """Raise `InputError` if the store or the options do not suit the format."""

    def faults(self, store: Store) -> Iterable[Fault]:
        """The heads that the format cannot hold. `store` is the main process's own, which keeps what is read."""
        return ()

    def file_stem(self, name: str) -> str:
        """An image's id, changed where the format's readers would misread it as a path."""
        return name

    def meaning(self) -> dict[str, str]:
        """What every file must say of its rotations, so that it can be copied away from the export's record."""
        convention = self.options.convention or self.convention_name
        return {"rotation_frame": self.store.manifest.rotation_frame, "convention": convention}

    @abstractmethod
    def write(self, batch: Batch) -> Any:
        """Write files or drafts. What is returned must be a small JSON value."""

    def finish(self, part: Part) -> None:  # noqa: B027
        """Put a part's drafts together."""

    def describe(self, parts: Sequence[Part], stage: Stage) -> dict[str, Any]:
        """Write what is common to all parts, and say what a reader of the export needs to know.

        Sentences under `notes` are also shown to the user.
        """
        return {}

    def pictures(self, batch: Batch) -> list[bytes]:
        """The batch's images as the format needs them."""
        images, ids = list(batch.images), batch.shard.image_columns.id
        if self.images and self.plain_images:
            images = list(map(plain_image, images, ids, strict=True))
        for at, boxes in batch.unlabelled.items():
            kept = batch.heads.box_xyxy[batch.heads.image == at]
            images[at] = covered_image(images[at], ids[at], boxes, kept)
        return images

    def write_images(self, batch: Batch, folder: str, names: Sequence[str] | None = None) -> list[str]:
        """Write the images under `folder`, if that is wanted, and say what to call each."""
        if not self.images:
            return list(batch.shard.image_columns.path if self.by_path else batch.names)
        files = []
        for name, data in zip(names or batch.names, self.pictures(batch), strict=True):
            files.append(name + image_suffix(data))
            batch.stage.write(folder + files[-1], data)
        return files


def image_suffix(data: bytes) -> str:
    return ".jpg" if is_jpeg(data) else f".{check_image(data, whole=False).kind}"


def rows_of(columns: Mapping[str, Array]) -> list[dict[str, Any]]:
    """Columns as a dict per row. Reals stay NumPy's float32, which prints with no spurious digits."""
    cells = [
        np.ascontiguousarray(column, np.float32) if column.dtype.kind == "f" else column.tolist()
        for column in columns.values()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def to_json(value: Any) -> bytes:
    """NaN becomes null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
