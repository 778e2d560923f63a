"""Version 1 of the store format: file names, and the bytes of a shard."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpe_convert.store.shard import Shard, text_array
from hpe_datasets.arrays import Array

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SKIPPED = "skipped.csv"
JOURNAL = ".journal"
SPLITS = "splits"
IMAGE_BYTES = "images/bytes"
IMAGE_OFFSETS = "images/offsets"

CONVENTIONS = {
    "camera": "x right, y down, z forward",
    "pixels": "zero-based; the centre of the top-left pixel is (0, 0)",
    "rotation": "head to camera; the identity for an upright face looking at the camera",
    "euler_deg": "yaw, pitch, roll in degrees; rotation = Rx(-pitch) Ry(yaw) Rz(roll)",
    "cube": "front face 0-3, clockwise from top left and centred on the nose tip; back face 4-7",
    "landmarks": "iBUG-68; left and right are the subject's",
}


def shard_name(number: int) -> str:
    return f"shard-{number:05d}.h5"


def checksum(path: Path) -> str:
    """The SHA-256 of a file, as the manifest holds it."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _stored(column: Array) -> Array:
    if column.dtype.kind in "OU":
        # Fixed-width text reads and writes in one copy, where variable-length text takes a heap call a row.
        cells = column.tolist()
        plain = "".join(cells).isascii()
        text = np.array(cells if plain else [cell.encode(errors="backslashreplace") for cell in cells], "S")
        return np.asarray(text.view(h5py.string_dtype("utf-8", text.itemsize)))
    if column.dtype.kind == "f":
        return column.astype(np.float32, copy=False)
    return column.astype(np.int64, copy=False) if column.dtype.kind == "i" else column


def loaded(stored: Array) -> Array:
    """A column as read from a shard, with text as `str`."""
    return text_array([cell.decode() for cell in stored.tolist()]) if stored.dtype.kind in "SO" else stored


def encode_shard(shard: Shard, images: Sequence[bytes]) -> list[bytes | memoryview]:
    """A shard's file as pieces to write end to end.

    HDF5 lays out the file in memory and only reserves the room for the images, so they are never copied,
    and a full disk is an ordinary write error.
    """
    offsets = np.cumsum([0, *map(len, images)])
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for name, column in sorted((shard.columns | {IMAGE_OFFSETS: offsets}).items()):
            file.create_dataset(name, data=_stored(column), track_times=False)
        layout: Any = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        room = file.create_dataset(
            IMAGE_BYTES, (offsets[-1],), np.uint8, dcpl=layout, fill_time="never", track_times=False
        )
        start = room.id.get_offset() if offsets[-1] else 0
    labels = memoryview(buffer.getvalue())
    return [labels[:start], bytes(max(0, start - len(labels))), *images, labels[start + offsets[-1] :]]
