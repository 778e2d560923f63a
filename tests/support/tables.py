"""Small datasets for the tests of readers, exports and splits."""

import cv2
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from hpe_convert import relabel

ANGLES, BOX = ["yaw", "pitch", "roll"], ["x1", "y1", "x2", "y2"]
SIZE_WH = (160, 120)


def standard_rotation(angles_deg):
    """The standard convention through SciPy, as an oracle."""
    yaw, pitch, roll = np.asarray(angles_deg, float).T
    return Rotation.from_euler("XYZ", np.stack([-pitch, yaw, roll], -1), degrees=True)


def worst_error_deg(matrices, rotations):
    if not isinstance(rotations, Rotation):
        rotations = Rotation.from_matrix(np.array(rotations, float))
    return np.degrees((Rotation.from_matrix(np.array(matrices, float)) * rotations.inv()).magnitude()).max()


def write_picture(path, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    patches = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    path.write_bytes(cv2.imencode(path.suffix.lower(), cv2.resize(patches, SIZE_WH))[1].tobytes())


def make_rows(folder=None, images=12, seed=0):
    """Heads at any yaw, two of them in every third image. With a folder, the images are written there."""
    rng = np.random.default_rng(seed)
    names = [f"photos/take{n // 2}/img_{n:03d}.jpg" for n in range(images)]
    for number, name in enumerate(names if folder else ()):
        write_picture(folder / name, number)
    paths = [name for n, name in enumerate(names) for _ in range(1 + (n % 3 == 0))]
    corner = rng.uniform(10, 50, (len(paths), 2))
    rows = pd.DataFrame({"image": paths})
    rows[ANGLES] = rng.uniform(-1, 1, (len(paths), 3)) * (180, 70, 50)
    rows[BOX] = np.hstack([corner, corner + 50])
    rows[["nose_x", "nose_y"]] = corner + rng.uniform(20, 30, corner.shape)
    return rows.round(3).assign(group=[path.split("/")[1] for path in paths])


def convert(rows, folder, name="store", **options):
    folder.mkdir(exist_ok=True)
    rows.to_csv(table := folder / f"{name}.csv", index=False)
    return relabel(table, folder / name, **{"convention": "300w-lp", "workers": 1, **options})


def reasons(store):
    skipped = store.skipped()
    return dict(zip(skipped["id"], skipped["reason"], strict=True))


def files_under(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
