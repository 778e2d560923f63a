"""Load any supported model, recognised from its path."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from dl3dmm.align import borrowed_ears
from dl3dmm.arrays import Floats
from dl3dmm.errors import ModelError
from dl3dmm.formats.files import check_anchors, files_in, reading
from dl3dmm.formats.ict import INDEX_FILE, N_VERTICES, ict_folder, load_ict, read_index
from dl3dmm.formats.matlab import load_matlab, matlab_files
from dl3dmm.formats.npz import builtin_head, load_npz
from dl3dmm.model import Anchors, FaceModel

_LONGEST_LIST = 1 << 20


def load_model(path: str | PathLike[str] | None = None) -> FaceModel:
    """A model in millimetres in the head frame. Without a path it is the built-in head.

    The path is an `.npz` model file, a folder that holds `model.npz` (such as a thermal store), an
    ICT-FaceKit folder, or the DL-3DMM or SLC `.mat` files (their folder, or one of them).
    """
    if path is None:
        return builtin_head()
    path = Path(path)
    with reading(path):
        path.stat()
    if folder := ict_folder(path):
        return load_ict(folder)
    if (path / "model.npz").is_file():
        return load_npz(path / "model.npz")
    if path.suffix.lower() == ".npz" or (path.is_file() and is_zipfile(path)):
        return load_npz(path)
    if path.suffix.lower() == ".mat" or (path.is_dir() and matlab_files(path)):
        return load_matlab(path)
    raise ModelError(
        f"{path}: not a face model; expected an .npz model file, an ICT-FaceKit folder, "
        "or the DL-3DMM or SLC .mat files"
    )


def model_files(path: str | PathLike[str] | None) -> Iterator[Path]:
    """The files that `load_model` or `load_landmark_vertices` may read for this path."""
    if path is None:
        return
    yield from (path := Path(path), path / "model.npz")
    if folder := ict_folder(path):
        yield from (folder / INDEX_FILE, *files_in(folder, "*.obj"))
    elif path.is_dir() or path.suffix.lower() == ".mat":
        yield from files_in(path if path.is_dir() else path.parent, "*.mat")


def load_landmark_vertices(path: str | PathLike[str], n_vertices: int) -> Anchors:
    """The iBUG points of a mesh, from a list, ICT-FaceKit's index, or any model on the same mesh.

    A list is text or JSON with 68 zero-based vertex numbers, or the inner 51, and -1 for a missing point.
    """
    path = Path(path)
    if n_vertices == N_VERTICES and (folder := ict_folder(path)):
        path = folder / INDEX_FILE
    elif path.is_dir() or path.suffix.lower() in (".npz", ".mat"):
        model = load_model(path)
        if len(model.mean) != n_vertices:
            raise ModelError(
                f"{path}: the model has {len(model.mean)} vertices, but the meshes have {n_vertices}"
            )
        return model.landmarks
    with reading(path):
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LONGEST_LIST)
        if text.lstrip().startswith("{"):
            numbers = read_index(path)[0].tolist()
        else:
            words = re.findall(r"[^\s,;\[\]\"]+", re.sub(r"#.*", "", text))
            if odd := [word for word in words if not re.fullmatch(r"-1|\d{1,9}", word)]:
                raise ModelError(f"expected only vertex numbers, but found {odd[0][:20]!r}")
            numbers = [int(word) for word in words]
        if len(numbers) not in (51, 68):
            raise ModelError(f"expected 68 or 51 landmark vertices, got {len(numbers)}")
        anchors = Anchors.from_vertices([-1] * (68 - len(numbers)) + numbers)
        check_anchors("landmark", anchors, 68, n_vertices)
        return anchors


def mean_keypoints(model: FaceModel) -> Floats:
    """OpenPose's five points (5, 3) on the mean shape. A model without ears borrows the built-in head's."""
    points = model.keypoints_of(model.mean.astype(np.float64))
    if not model.keypoints.valid[3:].all():
        points[3:] = borrowed_ears(model, builtin_head())
    return points
