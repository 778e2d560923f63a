"""Read a store: labels as arrays or a table without touching pixels, and any sample at random."""

import json
import operator
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.errors import DamagedStore
from hpe_convert.store.format import (
    FORMAT_VERSION,
    IMAGE_BYTES,
    IMAGE_OFFSETS,
    JOURNAL,
    MANIFEST,
    SKIPPED,
    SPLITS,
    checksum,
    loaded,
)
from hpe_convert.store.shard import Shard, is_per_image, unknown_like
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError
from hpe_datasets.io.images import decode_image
from hpe_datasets.io.tables import read_table

if TYPE_CHECKING:
    import pandas as pd


def is_store(path: Path) -> bool:
    """Whether a folder holds a store, finished or not."""
    return (path / JOURNAL).is_file() or ((path / MANIFEST).is_file() and any(path.glob("shard-*.h5")))


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        if any(folder.glob("shard-*.h5")) or (folder / JOURNAL).exists():
            raise InputError(
                f"{folder}: the store is unfinished. Run the command that wrote it again to resume."
            )
        raise InputError(
            f"{folder}: " + (f"not a store: it has no {MANIFEST}" if folder.exists() else "no such store")
        )
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
        for shard in () if newer else manifest["shards"]:
            if Path(shard["file"]).name != shard["file"] or min(shard["images"], shard["heads"]) < 0:
                raise ValueError(f"bad shard entry {shard}")
        if not (newer or (manifest["shards"] and manifest["columns"] and manifest["options"])):
            raise ValueError("it lists no shards")
    except (ValueError, TypeError, KeyError) as error:
        raise DamagedStore(f"{path}: not the manifest of a store ({error!r})") from error
    if newer:
        raise InputError(f"{folder}: store format {manifest['format_version']} needs a newer hpe-convert")
    return manifest


def open_store(path: str | os.PathLike[str] | Store) -> Store:
    """Open a finished store. Nothing but its manifest is read until it is asked for."""
    return path if isinstance(path, Store) else Store(path)


class Store:
    """A store's heads, as a sequence of samples or as whole columns.

    Rows count through all shards. A store holds no open file, so it is safe to pickle, fork and share.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.manifest = read_manifest(Path(path))
        shards = self.manifest["shards"]
        self.shard_paths = [self.path / shard["file"] for shard in shards]
        self.image_starts = np.cumsum([0, *(shard["images"] for shard in shards)])
        self.head_starts = np.cumsum([0, *(shard["heads"] for shard in shards)])
        self.image_count = int(self.image_starts[-1])
        self.column_names: list[str] = self.manifest["columns"]  # In full, such as `heads/cube`.
        self._columns: dict[str, Array] = {}
        self._byte_offsets: dict[int, Array] = {}

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}: {len(self):,} heads in {self.image_count:,} images)"

    def __len__(self) -> int:
        return int(self.head_starts[-1])

    def __getitem__(self, head_row: int) -> dict[str, Any]:
        """One head: its `heads` columns by name, `image_id`, and `image` as RGB or grey pixels (None if not stored)."""
        row = range(len(self))[operator.index(head_row)]
        sample = {name: column[row] for name, column in self._all_heads.items()}
        image_row = sample["image"]
        pixels = self.image(image_row) if self.has_images else None
        return sample | {"image": pixels, "image_row": image_row, "image_id": self.images["id"][image_row]}

    @cached_property
    def _all_heads(self) -> dict[str, Array]:
        self.load(*(f"heads/{name}" for name in self.heads))
        return dict(self.heads)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    @property
    def has_images(self) -> bool:
        return bool(self.manifest["options"].get("images", True))

    @property
    def heads(self) -> Mapping[str, Array]:
        """The columns with a row per head, such as `heads["cube"]`. Each is read on first use."""
        return _Group(self, "heads/")

    @property
    def images(self) -> Mapping[str, Array]:
        """The columns with a row per image, such as `images["size_wh"]`."""
        return _Group(self, "images/")

    @property
    def thermal(self) -> Mapping[str, Array]:
        """The ground truth of a thermal store, with a row per head; empty for other stores."""
        return _Group(self, "thermal/")

    def column(self, name: str) -> Array:
        """A whole column, read-only and kept for next time. Text is an array of `str`."""
        if name not in self._columns:
            self.load(name)
        return self._columns[name]

    def load(self, *names: str) -> None:
        """Read several columns in one pass over the shards, which is quicker than one by one."""
        if unknown := set(names) - set(self.column_names):
            raise KeyError(f"{self.path} has no column {unknown.pop()}")
        names = tuple(name for name in names if name not in self._columns)
        parts = []
        for number in range(len(self.shard_paths) if names else 0):
            with self._open(number) as file:
                parts.append({name: self._read(file, number, name) for name in names})
        for name in names:
            column = self._joined(name, [part.pop(name) for part in parts])
            if name == "heads/image":
                column += np.repeat(self.image_starts[:-1], np.diff(self.head_starts))
            column.flags.writeable = False
            self._columns[name] = column

    def take(self, name: str, rows: ArrayLike) -> Array:
        """Some rows of a column, in the order given, without reading the rest: for `thermal/vertices` and the like."""
        if name in self._columns or name == "heads/image":
            return self.column(name).take(np.asarray(rows, int), axis=0)
        starts = self._starts(name)
        wanted, order = np.unique(np.asarray(rows, int), return_inverse=True)
        numbers = np.searchsorted(starts, wanted, "right") - 1
        parts = []
        for number in np.unique(numbers):
            with self._open(number) as file:
                if name not in file:
                    return self.column(name).take(wanted[order], axis=0)
                parts.append(loaded(file[name][wanted[numbers == number] - starts[number]]))
        return np.concatenate(parts)[order] if parts else self.take(name, [0])[:0]

    def verify_shard(self, number: int) -> None:
        """Raises `DamagedStore` unless the shard is as it was written. A copy of it would hide damage for good."""
        path = self.shard_paths[number]
        if not path.is_file() or checksum(path) != self.manifest["shards"][number].get("checksum"):
            raise DamagedStore(f"{path}: the shard is missing or has changed since it was written")

    def read_shard(self, number: int, *, images: bool = True) -> Shard:
        """One whole shard, for going through a store of any size in bounded memory."""
        with self._open(number) as file:
            found = {name: self._read(file, number, name) for name in self.column_names}
            offsets = _byte_offsets(file)
        with self.shard_paths[number].open("rb", buffering=0) as stream:
            stream.seek(offsets[0])
            files: list[bytes | Array] = [
                stream.read(size) if images else b"" for size in np.diff(offsets).tolist()
            ]
        return Shard({name: column for name, column in found.items() if column is not None}, files)

    def image_bytes(self, image_row: int) -> bytes:
        """An image's encoded file; empty in a store without images."""
        row = range(self.image_count)[image_row]
        number = int(self.image_starts.searchsorted(row, "right")) - 1
        if number not in self._byte_offsets:
            with self._open(number) as file:
                self._byte_offsets[number] = _byte_offsets(file)
        row -= self.image_starts[number]
        start, end = self._byte_offsets[number][row : row + 2].tolist()
        # The bytes are contiguous, so a plain read does it, and no HDF5 state has to survive a fork.
        with open(self.shard_paths[number], "rb", buffering=0) as stream:
            stream.seek(start)
            return stream.read(end - start)

    def image(self, image_row: int) -> Array:
        """An image's pixels: (h, w, 3) RGB or (h, w) grey, at its own bit depth."""
        import cv2

        if not self.has_images:
            raise InputError(f"{self.path} holds labels only: it was written with --no-images")
        pixels = decode_image(self.image_bytes(image_row), f"{self.path}, image {image_row}")
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.ndim == 3 else pixels

    def to_frame(self) -> pd.DataFrame:
        """A row per head: id, image, path, group, angles in degrees, nose, edge, box, ignore and note."""
        import pandas as pd

        from hpe_convert.cube import cube2pose

        names = ("id", "image", "group", "cube", "euler_deg", "box_xyxy", "ignore", "note")
        self.load("images/id", "images/path", *(f"heads/{name}" for name in names))
        heads = self.heads
        cubes = np.array_split(heads["cube"], len(self) // 16384 + 1)  # Slices that stay in the cache.
        places = np.concatenate([np.column_stack(cube2pose(part)[1:]) for part in cubes]).astype(np.float32)
        numbers = (*heads["euler_deg"].T, *places.T, *heads["box_xyxy"].T)
        titles = ("yaw", "pitch", "roll", "nose_x", "nose_y", "edge", "x1", "y1", "x2", "y2")
        return pd.DataFrame(
            {
                "id": heads["id"],
                "image": self.images["id"][heads["image"]],
                "path": self.images["path"][heads["image"]],
                "group": heads["group"],
                **dict(zip(titles, numbers, strict=True)),
                "ignore": heads["ignore"],
                "note": heads["note"],
            }
        )

    def skipped(self) -> pd.DataFrame:
        """What was left out: id, reason, detail."""
        import pandas as pd

        table = read_table(self.path / SKIPPED, ["id"], text=["reason", "detail"])
        return pd.DataFrame({name: table.text(name) for name in ("id", "reason", "detail")})

    def split(self, name: str, part: str) -> Array:
        """The head rows in one part, such as `train`, of the saved split `name`. Its ids name heads or images."""
        saved = {path.stem: path for path in sorted((self.path / SPLITS).glob("*.csv"))}
        if name not in saved:
            raise InputError(f"{self.path} has no split {name!r}; it has: {', '.join(saved) or 'none'}")
        table = read_table(saved[name], ["id"], text=["part"])
        parts = table.text("part")
        ids = set(table.text("id")[parts == part])
        if not ids:
            raise InputError(f"{saved[name]} has no part {part!r}; it has: {', '.join(sorted(set(parts)))}")
        # A head's id starts with its source image's, also in a store of crops.
        return np.flatnonzero([head in ids or head.rpartition("#")[0] in ids for head in self.heads["id"]])

    def _starts(self, name: str) -> Array:
        return self.image_starts if is_per_image(name) else self.head_starts

    def _read(self, file: h5py.File, number: int, name: str) -> Array | None:
        try:
            dataset = _whole(file, name)
        except KeyError:
            return None
        start, end = self._starts(name)[number : number + 2]
        if len(dataset) != end - start:
            raise ValueError(f"{name} has {len(dataset)} rows, and the manifest says {end - start}")
        return loaded(dataset)

    def _joined(self, name: str, parts: list[Array | None]) -> Array:
        """Shards of a merged store may lack a column that others have."""
        example = next((part for part in parts if part is not None), None)
        if example is None:
            raise DamagedStore(f"{self.path}: no shard has the column {name}")
        counts = np.diff(self._starts(name))
        return np.concatenate(
            [
                unknown_like(example, count) if part is None else part
                for part, count in zip(parts, counts, strict=True)
            ]
        )

    @contextmanager
    def _open(self, number: int) -> Iterator[h5py.File]:
        """Opened through Python, which takes no HDF5 lock: those fail on network file systems."""
        path = self.shard_paths[number]
        try:
            with path.open("rb") as stream, h5py.File(stream, "r") as file:
                yield file
        except (
            OSError,
            LookupError,
            MemoryError,
            RuntimeError,
            ValueError,
            TypeError,
            OverflowError,
        ) as error:
            raise DamagedStore(f"{path}: the shard cannot be read ({error})") from error


def _whole(file: h5py.File, name: str) -> Array:
    """`file[name][()]` at a third of the cost, which counts where a store has hundreds of shards."""
    dataset = h5py.h5d.open(file.id, name.encode())
    values = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def _byte_offsets(file: h5py.File) -> Array:
    """Where each image starts in the shard's file, and where the last one ends."""
    offsets, images = _whole(file, IMAGE_OFFSETS), h5py.h5d.open(file.id, IMAGE_BYTES.encode())
    start = images.get_offset() if images.shape[0] else 0
    if start is None or offsets[0] != 0 or offsets[-1] != images.shape[0] or (np.diff(offsets) < 0).any():
        raise ValueError("the images do not lie end to end in one contiguous array")
    return np.asarray(offsets + start)


class _Group(Mapping[str, Array]):
    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix = store, prefix

    def __getitem__(self, name: str) -> Array:
        return self._store.column(self._prefix + name)

    def __contains__(self, name: object) -> bool:
        return f"{self._prefix}{name}" in self._store.column_names

    def __iter__(self) -> Iterator[str]:
        return (
            name.removeprefix(self._prefix)
            for name in self._store.column_names
            if name.startswith(self._prefix)
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)
