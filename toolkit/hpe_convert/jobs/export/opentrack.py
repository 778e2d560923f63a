"""The HDF5 file that opentrack's trainer reads: one head a row, with its encoded image."""

import io
from itertools import groupby
from typing import Any

import h5py
import numpy as np

from hpe_convert.boxes import bounding_box, face_box
from hpe_convert.cube import project
from hpe_convert.jobs.export.base import Batch, Exporter, Part
from hpe_convert.jobs.export.pictures import plain_image
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import CONVENTIONS
from hpe_datasets.io.orientation import drop_orientation
from hpe_datasets.landmarks import LANDMARK_COUNT
from hpe_datasets.readers.opentrack import EDGE_SIZES, FIRST_PIXEL, NOSE_EDGES

_CATEGORIES = {"quats": "q", "coords": "xys", "rois": "roi", "pt2d_68": "pts"}
_BLOCK_ROWS = 32


class _QuietFile(io.FileIO):
    """HDF5 can crash the process after a failed write, so a failure is kept from it and raised on closing."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0

    def __exit__(self, *details: Any) -> None:
        self.close()
        if self.failure:
            raise self.failure


class Opentrack(Exporter):
    suffix = ".h5"
    holds_images = True
    reads_images = False  # `finish` copies them straight from the store.
    keeps_ignored = False
    convention_name = "opentrack"

    def write(self, batch: Batch) -> bool:
        """Gives whether every head has all its landmarks."""
        heads, pose, landmarks = batch.heads, batch.pose, batch.heads.landmarks
        if landmarks is None:
            landmarks = np.full((len(heads.id), LANDMARK_COUNT, 2), np.nan, np.float32)
        complete = np.isfinite(landmarks).all(axis=(1, 2))
        eyes = project(-NOSE_EDGES[None], *pose)[:, 0]
        columns = {
            "quats": CONVENTIONS["opentrack"].from_matrix(pose.rotation),
            "coords": np.column_stack([eyes + FIRST_PIXEL, pose.edge_px / EDGE_SIZES]),
            "rois": np.where(complete[:, None], bounding_box(landmarks), face_box(*pose)) + FIRST_PIXEL,
            **({"pt2d_68": landmarks + FIRST_PIXEL} if complete.all() else {}),
            **batch.identity(),
            "image_rows": batch.image_rows[heads.image],
        }
        batch.draft_columns(columns)
        return bool(complete.all())

    def finish(self, part: Part) -> None:
        with _QuietFile(part.label_path, "w+") as stream, h5py.File(stream, "w") as file:
            file.attrs.update(self.meaning())
            images = file.create_dataset("images", (part.head_count,), h5py.vlen_dtype(np.uint8))
            images.attrs.update(category="img", storage="varsize_image_buffer")
            groups: list[str] = []
            for columns in part.columns():
                if not all(part.values):
                    columns.pop("pt2d_68", None)
                image_rows, start = columns.pop("image_rows"), len(groups)
                groups += columns["group"].tolist()
                for name, column in columns.items():
                    _write_rows(file, name, column, start, part.head_count)
                for at in range(0, len(image_rows), _BLOCK_ROWS):
                    if stream.failure:
                        return
                    self._copy_images(images, image_rows[at : at + _BLOCK_ROWS], start + at)
            # People are numbered over the whole store, so that no number is in two parts.
            people = {group: number for number, group in enumerate(dict.fromkeys(self.store.heads.group))}
            file["individual"] = np.array([people[group] for group in groups], np.int32)
            file["individual"].attrs["category"] = ""
            starts = np.cumsum([0, *(len(list(run)) for _, run in groupby(groups))])
            if len(starts) - 1 == len(set(groups)) < len(groups):
                file["sequence_starts"] = starts

    def _copy_images(self, images: h5py.Dataset, image_rows: Array, start: int) -> None:
        block = np.empty(len(image_rows), images.dtype)
        for at, row in enumerate(image_rows):
            data = plain_image(drop_orientation(self.store.image_bytes(row)), self.store.images.id[row])
            block[at] = np.frombuffer(data, np.uint8)
        images.write_direct(block, dest_sel=np.s_[start : start + len(block)])


def _write_rows(file: h5py.File, name: str, rows: Array, start: int, row_count: int) -> None:
    dtype = np.float32 if name in _CATEGORIES else h5py.string_dtype()
    if name not in file:
        file.create_dataset(name, (row_count, *rows.shape[1:]), dtype)
        if name in _CATEGORIES:
            file[name].attrs["category"] = _CATEGORIES[name]
    file[name][start : start + len(rows)] = rows.astype(dtype)
