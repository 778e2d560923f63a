"""What a format is given, and what it has to do."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np
import orjson

from hpe_convert.boxes import clip_boxes
from hpe_convert.cube import Pose, cube2pose
from hpe_convert.pixels import is_jpeg
from hpe_convert.store import Shard, Store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.images import check_image
from hpe_datasets.rotations import wrap_deg

VERTEX_NAMES: tuple[str, ...] = tuple(
    f"{face}_{corner}"
    for face in ("front", "back")
    for corner in ("top_left", "top_right", "bottom_right", "bottom_left")
)


@dataclass
class Batch:
    """The heads of one shard that are in one part. `names` are the images' safe names, without an extension."""

    shard: Shard
    part: str
    number: int
    names: Sequence[str]
    image_rows: Array  # In the store.
    head_rows: Array

    def heads(self, name: str) -> Array:
        return self.shard.columns[f"heads/{name}"]

    @cached_property
    def images(self) -> list[bytes]:
        return [image for image in self.shard.images if isinstance(image, bytes)]

    @property
    def sizes_wh(self) -> Array:
        return self.shard.columns["images/size_wh"]

    @cached_property
    def pose(self) -> Pose:
        return cube2pose(self.heads("cube"))._replace(rotation=self.heads("rotation").astype(float))

    @property
    def standard_deg(self) -> Floats:
        """The source's own yaw, pitch and roll, within half a turn."""
        angles = self.heads("euler_deg")
        return np.where(np.abs(angles) > 180, wrap_deg(angles), angles)

    def by_image(self, per_head: Sequence[Any]) -> Iterable[Sequence[Any]]:
        starts = np.searchsorted(self.heads("image"), np.arange(self.shard.image_count + 1)).tolist()
        return map(per_head.__getitem__, map(slice, starts, starts[1:], strict=False))

    def clipped_boxes(self) -> Floats:
        return clip_boxes(self.heads("box_xyxy"), self.sizes_wh[self.heads("image")])

    def in_image(self) -> Array:
        """(H, 8) whether each vertex is inside its image, or that image's size is unknown."""
        cube, size = self.heads("cube"), self.sizes_wh[self.heads("image")][:, None]
        return np.asarray(((size == 0) | ((cube >= 0) & (cube <= size))).all(axis=2))

    def records(self, extra: Mapping[str, Array]) -> list[dict[str, Any]]:
        """Each head's labels, for `to_json`."""
        columns = {
            name: self.heads(name)
            for name in ("id", "group", "ignore", "note", "cube", "box_xyxy", "rotation")
        }
        columns |= {
            "yaw_pitch_roll_deg": self.standard_deg,
            "nose_xy": self.pose.nose_xy,
            "edge_px": self.pose.edge_px,
        }
        for name in ("landmarks", "source_box_xyxy", "rotation_camera"):
            if f"heads/{name}" in self.shard.columns:
                columns[name] = self.heads(name)
        return rows_of({**columns, **extra})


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


def image_suffix(data: bytes) -> str:
    return ".jpg" if is_jpeg(data) else f".{check_image(data, whole=False).kind}"


def write_files(folder: Path, names: Sequence[str], contents: Iterable[bytes]) -> None:
    for parent in {name.rpartition("/")[0] for name in names}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name, data in zip(names, contents, strict=True):
        with open(f"{folder}/{name}", "xb") as stream:
            stream.write(data)


def append_drafts(stream: IO[bytes], drafts: Iterable[Path], between: bytes = b"") -> None:
    for position, draft in enumerate(drafts):
        stream.write(between if position else b"")
        with draft.open("rb") as source:
            shutil.copyfileobj(source, stream, 1 << 20)
        draft.unlink()


@dataclass(frozen=True)
class Exporter(ABC):
    """Workers call `write` on each batch; the main process then calls `finish` on each part's results in order.

    A part is "" if no split was asked for. `images` says whether to write image files. Where none are
    written, `by_path` names them by their paths in the source, and not by their ids.
    """

    suffix: ClassVar[str] = ""  # Of the file that holds a part's labels, if there is just one.
    holds_images: ClassVar[bool] = False  # In that file.
    reads_images: ClassVar[bool] = True  # Whether a batch needs them.
    keeps_ignored: ClassVar[bool] = True  # Whether the format can mark a head as not to be learnt from.
    needs_sizes: ClassVar[bool] = False

    store: Store
    stage: Path
    drafts: Path
    images: bool
    by_path: bool
    convention: str
    size: int

    @abstractmethod
    def write(self, batch: Batch) -> Any: ...

    def finish(self, part: str, results: Sequence[Any]) -> None:  # noqa: B027
        """Put a part's files together."""

    def describe(self, parts: Sequence[str]) -> dict[str, Any]:
        """Write what is common to all parts, and say what a reader of the export needs to know."""
        return {}

    def label_path(self, part: str) -> Path:
        return self.stage / f"{part or 'labels'}{self.suffix}"

    def draft(self, batch: Batch, data: bytes | memoryview, kind: str = "") -> Path:
        path = self.drafts / f"{batch.number}.{batch.part}.{kind}"
        path.write_bytes(data)
        return path

    def write_images(self, batch: Batch, folder: str, names: Sequence[str] | None = None) -> list[str]:
        """Write the images under `folder`, if that is wanted, and say what to call each."""
        if not self.images:
            return list(batch.shard.columns["images/path"] if self.by_path else batch.names)
        files = [
            name + image_suffix(data) for name, data in zip(names or batch.names, batch.images, strict=True)
        ]
        write_files(self.stage / folder, files, batch.images)
        return files
