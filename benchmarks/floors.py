"""The work that no implementation of a command can avoid, and plain scripts for the commands that have no peer.

Floors run on one core, and are divided by the number of cores.
"""

import hashlib
import os
import zipfile

import cv2
import h5py
import numpy as np
import orjson
import pandas as pd


def files_in(path, pattern="*"):
    return [str(file) for file in path.rglob(pattern) if file.is_file()] if path.is_dir() else [str(path)]


def read(paths, then=len):
    for path in paths:
        with open(path, "rb", 0) as stream:
            while block := stream.read(1 << 20):
                then(block)


def read_checked(paths):
    read(paths, hashlib.sha256().update)


def write(sizes_bytes, folder, checked):
    """Files of these sizes. A store's are also checksummed and flushed to the disk."""
    block, digest = memoryview(os.urandom(1 << 20)), hashlib.sha256()
    for number, size in enumerate(sizes_bytes):
        with open(f"{folder}/{number}", "wb", 0) as stream:
            for start in range(0, size, len(block)):
                stream.write(block[: size - start])
                if checked:
                    digest.update(block[: size - start])
            if checked:
                os.fsync(stream.fileno())


def inflate(path):
    zipfile.ZipFile(path).testzip()


def parse_json(paths):
    read(paths, orjson.loads)


def decode(paths, flags=cv2.IMREAD_UNCHANGED):
    for path in paths:
        cv2.imread(path, flags)


def columns(store, *names):
    """Whole columns through plain h5py."""
    parts = []
    for path in sorted(store.glob("shard-*.h5")):
        with h5py.File(path) as file:
            parts.append([file[name][()] for name in names])
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def plain_info(store):
    angles, groups = columns(store, "heads/euler_deg", "heads/group")
    return pd.DataFrame(angles).describe(), pd.Series(groups).nunique()


def plain_split(store, out):
    """Shuffled groups, with no balance over yaw."""
    ids, groups = (column.astype(str) for column in columns(store, "heads/id", "heads/group"))
    names, group = np.unique(groups, return_inverse=True)
    parts = np.random.default_rng(0).choice(["train", "val", "test"], len(names), p=[0.8, 0.1, 0.1])
    pd.DataFrame({"id": ids, "part": parts[group]}).to_csv(out / "split.csv", index=False)


def plain_table(table, out):
    """pandas and SciPy to one HDF5 file, with no checks."""
    from scipy.spatial.transform import Rotation

    from hpe_convert.cube import UNIT_CUBE

    rows = pd.read_csv(table)
    rotation = Rotation.from_euler(
        "XYZ", rows[["pitch", "yaw", "roll"]] * [-1, 1, 1], degrees=True
    ).as_matrix()
    edge = (rows.x2 - rows.x1).to_numpy()[:, None, None] / 1.25
    with h5py.File(out / "labels.h5", "w") as file:
        file["cube"] = rows[["nose_x", "nose_y"]].to_numpy()[:, None] + edge * UNIT_CUBE @ rotation[:, :2].mT
        file["rotation"] = rotation
        for name in ("image", "group"):
            file.create_dataset(name, data=rows[name].to_numpy(object), dtype=h5py.string_dtype())


def plain_scores(table, store):
    from scipy.spatial.transform import Rotation

    ids, angles = columns(store, "heads/id", "heads/euler_deg")
    predicted = pd.read_csv(table, index_col="id").loc[ids.astype(str), ["yaw", "pitch", "roll"]].to_numpy()
    first, second = (
        Rotation.from_euler("XYZ", a[:, [1, 0, 2]] * [-1, 1, 1], degrees=True) for a in (predicted, angles)
    )
    return np.abs((predicted - angles + 180) % 360 - 180).mean(axis=0), (
        first.inv() * second
    ).magnitude().mean()
