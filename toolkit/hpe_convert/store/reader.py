"""Read a store: labels as arrays or a table without touching pixels, and any sample at random."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.cube import cube2pose
from hpe_convert.errors import DamagedStore
from hpe_convert.runtime.journal import JOURNAL
from hpe_convert.runtime.options import AnyPath
from hpe_convert.runtime.output_dir import kind_of
from hpe_convert.store.format import (
    IMAGE_BYTES,
    IMAGE_OFFSETS,
    KIND,
    MANIFEST,
    SKIPPED,
    checksum,
    loaded,
    read_seal,
)
from hpe_convert.store.manifest import Manifest
from hpe_convert.store.migration import STATE_COLUMNS, state_from_notes
from hpe_convert.store.schema import (
    Column,
    HeadColumns,
    ImageColumns,
    OnDemand,
    ThermalColumns,
    is_per_image,
    join_columns,
)
from hpe_convert.store.shard import Shard
from hpe_convert.store.splits import SavedSplit, split_files
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError
from hpe_datasets.io.images import decode_image
from hpe_datasets.io.tables import read_table

if TYPE_CHECKING:
    import pandas as pd

_NOT_ITS_OWN = "the shard is missing or has changed since it was written, or it belongs to another store"


def is_store(path: Path) -> bool:
    """Whether a folder holds a store, finished or not."""
    has_record = (path / MANIFEST).is_file() or (path / JOURNAL).is_file()
    return kind_of(path) == KIND or (has_record and any(path.glob("shard-*.h5")))


def open_store(path: AnyPath | Store) -> Store:
    """Open a finished store. Nothing but its manifest is read until it is asked for."""
    return path if isinstance(path, Store) else Store(path)


class Store:
    """A store's heads, as a sequence of samples or as whole columns.

    Rows count through all shards. A store holds no open file, so it is safe to pickle and share.
    Reading from a shard that is not the one that the manifest lists raises `DamagedStore`.
    """

    def __init__(self, path: AnyPath) -> None:
        self.path = Path(path).absolute()
        self.manifest = Manifest.read(Path(path))
        shards = self.manifest.shards
        self.shard_paths = [self.path / shard.file for shard in shards]
        self.image_starts = np.cumsum([0, *(shard.images for shard in shards)])
        self.head_starts = np.cumsum([0, *(shard.heads for shard in shards)])
        self.image_count = int(self.image_starts[-1])
        # In full, such as `heads/cube`. Where a shard lacks the columns of state, they are derived.
        self.column_names = sorted({*self.manifest.columns, *STATE_COLUMNS})
        self._columns: dict[str, Array] = {}
        self._byte_offsets: dict[int, Array] = {}
        self._verified: set[int] = set()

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
        return sample | {"image": pixels, "image_row": image_row, "image_id": self.images.id[image_row]}

    @cached_property
    def _all_heads(self) -> dict[str, Array]:
        self.load(*(HeadColumns.prefix + name for name in self.heads))
        return dict(self.heads)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    @property
    def files(self) -> list[Path]:
        """Every file of the store, for a job to name as its inputs."""
        own = [self.path / name for name in (*self.manifest.own_files, JOURNAL)]
        return [self.path, *own, *split_files(self.path).values()]

    @property
    def has_images(self) -> bool:
        return self.manifest.has_images

    @property
    def is_cropped(self) -> bool:
        """Whether any of its images are crops of the source's."""
        return ImageColumns.to_source.name in self.column_names

    @property
    def heads(self) -> HeadColumns:
        """The columns with a row per head, such as `heads.cube` or `heads["cube"]`. Each is read on first use."""
        return HeadColumns(self._on_demand)

    @property
    def images(self) -> ImageColumns:
        """The columns with a row per image, such as `images.size_wh`."""
        return ImageColumns(self._on_demand)

    @property
    def thermal(self) -> ThermalColumns:
        """The ground truth of a thermal store, with a row per head; empty for other stores."""
        return ThermalColumns(self._on_demand)

    @property
    def _on_demand(self) -> OnDemand:
        return OnDemand(self.column_names, self.column, self.take)

    def column(self, name: str) -> Array:
        """A whole column, read-only and kept for next time. Text is an array of `str`."""
        if name not in self._columns:
            self.load(name)
        return self._columns[name]

    def load(self, *columns: str | Column[Any]) -> None:
        """Read several columns in one pass over the shards, which is quicker than one by one."""
        wanted = dict.fromkeys(column if isinstance(column, str) else column.name for column in columns)
        if unknown := wanted.keys() - self.column_names:
            raise KeyError(f"{self.path} has no column {unknown.pop()}")
        names = [name for name in wanted if name not in self._columns]
        if not names:
            return
        parts = []
        for number in range(len(self.shard_paths)):
            with self._open(number) as file:
                parts.append(self._read(file, number, names))
        head_counts, image_counts = np.diff(self.head_starts), np.diff(self.image_starts)
        for name in names:  # One at a time, so that only one is ever held twice.
            pieces = [{name: part.pop(name)} if name in part else {} for part in parts]
            if not any(pieces):
                raise DamagedStore(f"{self.path}: no shard has the column {name}")
            column = join_columns(pieces, head_counts, image_counts)[name]
            if name == HeadColumns.image.name:
                column += np.repeat(self.image_starts[:-1], head_counts)
            column.flags.writeable = False
            self._columns[name] = column

    def take(self, name: str, rows: ArrayLike) -> Array:
        """Some rows of a column, in the order given, without reading the rest: for `thermal/vertices` and the like."""
        if name in self._columns or name == HeadColumns.image.name or name not in self.column_names:
            return self.column(name).take(np.asarray(rows, int), axis=0)
        starts = self._starts(name)
        wanted, order = np.unique(np.asarray(rows, int), return_inverse=True)
        if len(wanted) and not 0 <= wanted[0] <= wanted[-1] < starts[-1]:
            raise IndexError(f"{name} has the rows 0 to {starts[-1] - 1}")
        numbers = np.searchsorted(starts, wanted, "right") - 1
        parts = []
        for number in np.unique(numbers).tolist():
            with self._open(number) as file:
                if name not in file:
                    break
                parts.append(loaded(file[name][wanted[numbers == number] - starts[number]]))
        else:
            return np.concatenate(parts)[order] if parts else self.take(name, [0])[:0]
        return self.column(name).take(wanted[order], axis=0)

    def verify_shard(self, number: int) -> None:
        """Raises `DamagedStore` unless the shard is as it was written. A copy of it would hide damage for good."""
        path = self.shard_paths[number]
        if not path.is_file() or checksum(path) != self.manifest.shards[number].checksum:
            raise DamagedStore(f"{path}: {_NOT_ITS_OWN}")
        self._verified.add(number)

    def read_shard(self, number: int, *, images: bool = True, even_if_changed: bool = False) -> Shard:
        """One whole shard, for going through a store of any size in bounded memory."""
        with self._open(number, even_if_changed) as file:
            columns = self._read(file, number, self.column_names)
            offsets = _byte_offsets(file)
            with self.shard_paths[number].open("rb", buffering=0) as stream:
                stream.seek(offsets[0])
                sizes = np.diff(offsets).tolist()
                files: list[bytes | Array] = [stream.read(size) if images else b"" for size in sizes]
        return Shard(columns, files)

    def image_bytes(self, image_row: int) -> bytes:
        """An image's encoded file; empty in a store without images."""
        row = range(self.image_count)[image_row]
        number = int(self.image_starts.searchsorted(row, "right")) - 1
        if number not in self._byte_offsets:
            with self._open(number) as file:
                self._byte_offsets[number] = _byte_offsets(file)
        row -= self.image_starts[number]
        start, end = self._byte_offsets[number][row : row + 2].tolist()
        # The bytes are contiguous, so a plain read does it, and no HDF5 state is kept.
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

        self.load(
            ImageColumns.id,
            ImageColumns.path,
            HeadColumns.id,
            HeadColumns.image,
            HeadColumns.group,
            HeadColumns.cube,
            HeadColumns.euler_deg,
            HeadColumns.box_xyxy,
            HeadColumns.ignore,
            HeadColumns.note,
        )
        heads = self.heads
        cubes = np.array_split(heads.cube, len(self) // 16384 + 1)  # Slices that stay in the cache.
        places = np.concatenate([np.column_stack(cube2pose(part)[1:]) for part in cubes]).astype(np.float32)
        numbers = (*heads.euler_deg.T, *places.T, *heads.box_xyxy.T)
        titles = ("yaw", "pitch", "roll", "nose_x", "nose_y", "edge", "x1", "y1", "x2", "y2")
        return pd.DataFrame(
            {
                "id": heads.id,
                "image": self.images.id[heads.image],
                "path": self.images.path[heads.image],
                "group": heads.group,
                **dict(zip(titles, numbers, strict=True)),
                "ignore": heads.ignore,
                "note": heads.note,
            }
        )

    def skipped(self) -> pd.DataFrame:
        """What was left out: id, reason, detail."""
        import pandas as pd

        table = read_table(self.path / SKIPPED, ["id"], text=["reason", "detail"])
        return pd.DataFrame({name: table.text(name) for name in ("id", "reason", "detail")})

    def split(self, name: str, part: str) -> Array:
        """The head rows in one part, such as `train`, of the saved split `name`. Its ids name heads or images."""
        return self.saved_split(name).rows(part)

    def saved_split(self, name: str) -> SavedSplit:
        """A saved split with all its parts, from one read of its file."""
        return SavedSplit(self.path, name, self.heads)

    def _starts(self, name: str) -> Array:
        return self.image_starts if is_per_image(name) else self.head_starts

    def _read(self, file: h5py.File, number: int, names: Iterable[str]) -> dict[str, Array]:
        """Those of these columns that a shard has. Shards of a merged store may lack some."""
        columns, absent = {}, []
        for name in names:
            try:
                dataset = _whole(file, name)
            except KeyError:
                absent.append(name)
                continue
            start, end = self._starts(name)[number : number + 2]
            if len(dataset) != end - start:
                raise ValueError(f"{name} has {len(dataset)} rows, and the manifest says {end - start}")
            columns[name] = loaded(dataset)
        if derived := [name for name in absent if name in STATE_COLUMNS]:
            state = state_from_notes(loaded(_whole(file, HeadColumns.note.name)))
            columns |= {name: state[name] for name in derived}
        return columns

    def _check_own(self, number: int, stream: IO[bytes]) -> None:
        """A seal takes one small read. Where there is none, only the checksum can tell, and is taken once."""
        if seal := self.manifest.shards[number].seal:
            if read_seal(stream) != seal:
                raise DamagedStore(f"{self.shard_paths[number]}: {_NOT_ITS_OWN}")
        elif number not in self._verified:
            self.verify_shard(number)

    @contextmanager
    def _open(self, number: int, even_if_changed: bool = False) -> Iterator[h5py.File]:
        """Opened through Python, which takes no HDF5 lock: those fail on network file systems."""
        path = self.shard_paths[number]
        try:
            with path.open("rb") as stream:
                if not even_if_changed:
                    self._check_own(number, stream)
                with h5py.File(stream, "r") as file:
                    yield file
        except DamagedStore:
            raise
        except MemoryError:
            self.verify_shard(number)  # Damage can claim any size. If there is none, memory is short.
            raise
        except (OSError, LookupError, RuntimeError, ValueError, TypeError, OverflowError) as error:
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
