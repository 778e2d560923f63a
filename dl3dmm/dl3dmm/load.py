"""Load any supported model, recognised from its path."""

from pathlib import Path

import numpy as np

from dl3dmm.align import borrowed_ears
from dl3dmm.arrays import Floats
from dl3dmm.errors import ModelError
from dl3dmm.files import reading
from dl3dmm.ict import ict_folder, load_ict
from dl3dmm.matlab import load_matlab, matlab_files
from dl3dmm.model import FaceModel
from dl3dmm.npz import builtin_head, load_npz


def load_model(path: Path | str | None = None) -> FaceModel:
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
    if path.suffix.lower() == ".npz":
        return load_npz(path)
    if path.suffix.lower() == ".mat" or (path.is_dir() and matlab_files(path)):
        return load_matlab(path)
    raise ModelError(
        f"{path}: not a face model; expected an .npz model file, an ICT-FaceKit folder, or the DL-3DMM or SLC .mat files"
    )


def mean_keypoints(model: FaceModel) -> Floats:
    """OpenPose's five points (5, 3) on the mean shape. A model without ears borrows the built-in head's."""
    points = model.keypoints_of(model.mean.astype(np.float64))
    if not model.keypoints.valid[3:].all():
        points[3:] = borrowed_ears(model, builtin_head())
    return points
