"""The HDF5 files of opentrack's trainer: one head a row, with `images`, `quats`, `coords` and `rois`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.conventions import CONVENTIONS
from hpe_datasets.errors import InputError, raise_if_passing
from hpe_datasets.io.files import File, FileTree
from hpe_datasets.io.names import TreeIndex
from hpe_datasets.landmarks import LANDMARK_COUNT, NOSE_TIP
from hpe_datasets.readers.label_file import LoadedReader, split_head_ids
from hpe_datasets.readers.stated import FRAME_KEY, honour
from hpe_datasets.records import Item, Listing

# Measured between opentrack's copy of AFLW2000 and the original: `coords` is the point between the eyes and a
# size, and pixels are still MATLAB's, counted from 1.
EDGE_SIZES = 2.0906667
NOSE_EDGES = np.array([0.0, 0.163, -0.197])
FIRST_PIXEL = 1
MAX_ROWS = 10_000_000
_BLOCK_ROWS = 32
_BIWI_DATASETS, _BIWI_VIDEOS = {"images", "rois", "quats", "coords", "sequence_starts"}, 24


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            yield file
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise_if_passing(error)
        raise InputError(f"{path}: not a sound opentrack HDF5 file ({error})") from error


@lru_cache(maxsize=1)
def _image_block(path: Path, stamp: int, block: int) -> list[bytes]:
    """Opening the file costs as much as reading a dozen images."""
    with _opened(path) as file:
        return [
            np.asarray(row).tobytes()
            for row in file["images"][block * _BLOCK_ROWS : (block + 1) * _BLOCK_ROWS]
        ]


class Opentrack(LoadedReader):
    name = "opentrack"
    expects = "an HDF5 file with images, quats, and coords or rois"
    suffixes = (".h5", ".hdf5")
    convention = CONVENTIONS["opentrack"]
    takes = frozenset({"image_root", "exif"})
    box = "face"
    exif = "stored"
    credit = "Format: M. Welter, opentrack/neuralnet-tracker-traincode. Credit the dataset that the file holds too."

    @classmethod
    def holds_labels(cls, tree: FileTree, file: File) -> bool:
        if tree.is_zip or not file.size:
            return tree.is_zip
        try:
            with _opened(tree.root / file.name) as opened:
                return "quats" in opened
        except InputError:
            return False

    def image_folders(self, finder: TreeIndex, beside: str) -> Iterable[str]:
        return f"{beside}{self.label_path.stem}/", *super().image_folders(finder, beside)

    def list_items(self) -> Listing:
        if self.tree.is_zip:
            raise InputError(f"{self.tree.path}: HDF5 cannot be read inside a zip. Unpack it first.")
        with _opened(self.label_path) as file:
            if missing := [name for name in ("quats", "images") if name not in file]:
                raise InputError(f"{self.label_path}: no {missing[0]} in it. Expected {self.expects}.")
            images, count = file["images"], len(file["quats"])
            if not 0 < count <= MAX_ROWS or images.shape != (count,):
                raise ValueError(
                    f"{count:,} poses, of at most {MAX_ROWS:,}, and images of shape {images.shape}"
                )
            honour(self, file.attrs)
            if FRAME_KEY not in file.attrs and self._is_biwi(file):
                self.state_frame("camera", "opentrack's BIWI converter")
            columns = self._columns(file, count)
            image_ids, people = (
                split_head_ids(file["head_id"].asstr()[:count]) if "head_id" in file else (None, None)
            )
            if people is not None:
                columns["person"] = people
            if images.attrs.get("storage") in ("image_filename", b"image_filename"):
                paths = images.asstr("utf-8")[()]
                return self.list_paths(paths, columns, np.arange(count), image_ids)
        return self.list_rows(count, columns, image_ids, self.label_file.size // count)

    def _is_biwi(self, file: Any) -> bool:
        """The converter leaves no mark but its few datasets, the name of its source, and a sequence per video."""
        has_its_videos = "sequence_starts" in file and len(file["sequence_starts"]) == _BIWI_VIDEOS + 1
        return set(file) <= _BIWI_DATASETS and (has_its_videos or "biwi" in self.label_path.stem.lower())

    def _people(self, file: Any, count: int) -> Array:
        """The numbers in `individual` hold within a `sequence`, as in opentrack's Panoptic files, or else a file."""
        scopes = file["sequence"][()].astype(str) if "sequence" in file else [self.label_path.stem] * count
        people = file["individual"][()].astype(str)
        return np.array(
            [f"{scope}/individual{name}" for scope, name in zip(scopes, people, strict=True)], object
        )

    def _columns(self, file: Any, count: int) -> dict[str, Array]:
        def read(name: str, *shape: int) -> Array:
            if file[name].shape != (count, *shape):
                raise ValueError(f"{name} has shape {file[name].shape}, where {(count, *shape)} belongs")
            return np.asarray(file[name][()], np.float32)

        columns = {"pose": read("quats", 4)}
        if "rois" in file:
            columns["source_box_xyxy"] = read("rois", 4) - FIRST_PIXEL
        if "coords" in file:
            coords = read("coords", 3)
            columns["edge_px"] = coords[:, 2] * EDGE_SIZES
            offset = self.convention.to_matrix(columns["pose"])[:, :2] @ NOSE_EDGES
            columns["nose_xy"] = coords[:, :2] - FIRST_PIXEL + columns["edge_px"][:, None] * offset
        if "pt3d_68" in file:
            columns["landmarks"] = read("pt3d_68", LANDMARK_COUNT, 3)[..., :2] - FIRST_PIXEL
            nose = columns["landmarks"][:, NOSE_TIP]
            columns["nose_xy"] = np.where(np.isfinite(nose), nose, columns.get("nose_xy", np.nan))
        elif "pt2d_68" in file:
            columns["landmarks"] = read("pt2d_68", LANDMARK_COUNT, 2) - FIRST_PIXEL
        for name in ("group", "note", "source"):  # What `export` adds.
            if name in file and file[name].shape == (count,):
                columns[name] = file[name].asstr()[()]
        for name in ("individual", "sequence"):
            if name in file and file[name].shape != (count,):
                raise ValueError(f"{name} has shape {file[name].shape}, where {(count,)} belongs")
        if "group" not in columns and "individual" in file:
            columns["group"] = self._people(file, count)
        if "group" not in columns and "sequence_starts" in file:
            sequence = np.searchsorted(file["sequence_starts"][: count + 1], np.arange(count), "right") - 1
            columns["group"] = np.array([f"{self.label_path.stem}/sequence{n}" for n in sequence], object)
        return columns

    def read_image(self, item: Item) -> tuple[bytes, tuple[int, int]]:
        if self.files:
            return super().read_image(item)
        block, row = divmod(item.label, _BLOCK_ROWS)
        return self.settled(_image_block(self.label_path, self.label_file.stamp, block)[row], item)
