"""The HDF5 file that opentrack's trainer reads: one head a row, with its encoded image."""

import io
from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from hpe_convert.boxes import bounding_box, face_box
from hpe_convert.cube import project
from hpe_convert.jobs.export.base import Batch, Exporter
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import CONVENTIONS
from hpe_datasets.exif import drop_orientation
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

    def write(self, batch: Batch) -> dict[str, Array]:
        pose = batch.pose
        unknown = np.full((len(pose.edge_px), LANDMARK_COUNT, 2), np.nan)
        landmarks = batch.shard.columns.get("heads/landmarks", unknown)
        complete = np.isfinite(landmarks).reshape(len(landmarks), -1).all(axis=1, keepdims=True)
        eyes = project(-NOSE_EDGES[None], *pose)[:, 0]
        return {
            "quats": CONVENTIONS["opentrack"].from_matrix(pose.rotation),
            "coords": np.column_stack([eyes + FIRST_PIXEL, pose.edge_px / EDGE_SIZES]),
            "rois": np.where(complete, bounding_box(landmarks), face_box(*pose)) + FIRST_PIXEL,
            **({"pt2d_68": landmarks + FIRST_PIXEL} if complete.all() else {}),
            "head_id": batch.heads("id"),
            "group": batch.heads("group"),
            "note": batch.heads("note"),
            "images": batch.image_rows[batch.heads("image")],
        }

    def finish(self, part: str, results: Sequence[dict[str, Array]]) -> None:
        names = [name for name in results[0] if all(name in result for result in results)]
        columns = {name: np.concatenate([result[name] for result in results]) for name in names}
        rows, group = columns.pop("images"), columns["group"]
        with _QuietFile(self.label_path(part), "w+") as stream, h5py.File(stream, "w") as file:
            for name, column in columns.items():
                if name in _CATEGORIES:
                    dataset = file.create_dataset(name, data=column, dtype=np.float32)
                    dataset.attrs["category"] = _CATEGORIES[name]
                else:
                    file.create_dataset(name, data=column, dtype=h5py.string_dtype())
            starts = np.r_[0, np.flatnonzero(group[1:] != group[:-1]) + 1, len(group)]
            if len(starts) - 1 == len(set(group)) < len(group):
                file["sequence_starts"] = starts
            images = file.create_dataset("images", (len(rows),), h5py.vlen_dtype(np.uint8))
            images.attrs.update(category="img", storage="varsize_image_buffer")
            for start in range(0, len(rows), _BLOCK_ROWS):
                if stream.failure:
                    break
                block = np.empty(len(rows[start : start + _BLOCK_ROWS]), images.dtype)
                for at in range(len(block)):
                    block[at] = np.frombuffer(
                        drop_orientation(self.store.image_bytes(rows[start + at])), np.uint8
                    )
                images.write_direct(block, dest_sel=np.s_[start : start + len(block)])
