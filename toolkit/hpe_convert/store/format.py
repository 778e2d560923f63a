"""Version 1 of the store format: file names, and the bytes of a shard."""

import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
import xxhash

from hpe_convert.store.schema import SCHEMA
from hpe_convert.store.shard import Shard, text_array
from hpe_datasets.arrays import Array

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SKIPPED = "skipped.csv"
KIND = "store"
SPLITS = "splits"
MODEL_FILE = "model.npz"
CALIBRATION_FILE = "calibration.json"
IMAGE_BYTES = "images/bytes"
IMAGE_OFFSETS = "images/offsets"
_SEAL_BYTES = 32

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


def image_digest(image: bytes | Array) -> int:
    """The same number for the same file, or the same pixels; 0 for none."""
    data = image if isinstance(image, bytes) else np.ascontiguousarray(image).data
    return xxhash.xxh3_64_intdigest(data) if len(image) else 0


def read_seal(stream: IO[bytes]) -> str:
    """The seal that a shard's file ends with; see `encode_shard`."""
    stream.seek(max(stream.seek(0, os.SEEK_END) - _SEAL_BYTES, 0))
    return stream.read().hex()


def _stored(name: str, column: Array) -> Array:
    if column.dtype.kind in "OU":
        # Fixed-width text reads and writes in one copy, where variable-length text takes a heap call a row.
        cells = column.tolist()
        plain = "".join(cells).isascii()
        text = np.array(cells if plain else [cell.encode(errors="backslashreplace") for cell in cells], "S")
        return np.asarray(text.view(h5py.string_dtype("utf-8", text.itemsize)))
    if name in SCHEMA:
        return column.astype(SCHEMA[name].dtype, copy=False)
    if column.dtype.kind == "f":
        return column.astype(np.float32, copy=False)
    return column.astype(np.int64, copy=False) if column.dtype.kind == "i" else column


def loaded(stored: Array) -> Array:
    """A column as read from a shard, with text as `str`."""
    return text_array([cell.decode() for cell in stored.tolist()]) if stored.dtype.kind in "SO" else stored


class EncodedShard(NamedTuple):
    pieces: list[bytes | memoryview]  # To write end to end.
    checksum: str
    seal: str


def encode_shard(shard: Shard, images: Sequence[bytes]) -> EncodedShard:
    """A shard's file.

    HDF5 lays out the file in memory and only reserves the room for the images, so they are never copied,
    and a full disk is an ordinary write error.

    The file ends with a seal, the SHA-256 of all before it, which HDF5 ignores. The manifest holds it too, so one
    small read tells a store's own shard from any other. It falls out of the pass that gives the checksum.
    """
    offsets = np.cumsum([0, *map(len, images)])
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for name, column in sorted((shard.columns | {IMAGE_OFFSETS: offsets}).items()):
            file.create_dataset(name, data=_stored(name, column), track_times=False)
        layout: Any = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        room = file.create_dataset(
            IMAGE_BYTES, (offsets[-1],), np.uint8, dcpl=layout, fill_time="never", track_times=False
        )
        start = room.id.get_offset() if offsets[-1] else 0
    labels = memoryview(buffer.getvalue())
    padding = bytes(max(0, start - len(labels)))
    pieces: list[bytes | memoryview] = [labels[:start], padding, *images, labels[start + offsets[-1] :]]
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    seal = digest.digest()
    digest.update(seal)
    return EncodedShard([*pieces, seal], digest.hexdigest(), seal.hex())
