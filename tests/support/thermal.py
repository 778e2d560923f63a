"""Landmark sets with a known truth, in the layouts of the real datasets."""

import json

import numpy as np

import dl3dmm
from hpe_convert.jobs.thermal import thermal
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.files import FileTree
from hpe_datasets.io.images import encode_image
from hpe_datasets.readers.landmarks.sets import list_landmarks

PNG = encode_image(np.full((480, 640), 30600, np.uint16))
PX_PER_MM = 1.5


def face(euler_deg=(0, 0, 0), subject=None, offsets_mm=0):
    """The landmarks of a head whose mean nose tip is at (320, 240)."""
    model = dl3dmm.builtin_head()
    points = model.mean_landmarks + offsets_mm
    if subject is not None:
        coefficients = np.random.default_rng(subject).normal(0, 0.3, model.n_components)
        points = points + np.tensordot(coefficients, model.landmark_components, 1)
    return ((points @ angles_to_matrix(euler_deg).T)[:, :2] * PX_PER_MM + (320, 240)).round(3)


def faces(count, subjects=8, seed=0, offsets_mm=0):
    """Landmarks by image name, in varied poses."""
    angles = np.random.default_rng(seed).uniform(-1, 1, (count, 3)) * (45, 20, 15)
    return {
        f"sub{n % subjects:02d}_{seed}_{n:04d}.png": face(angles[n], n % subjects, offsets_mm)
        for n in range(count)
    }


def as_lists(points):
    return [[None, None] if np.isnan(point).any() else point.tolist() for point in points]


def write(folder, files):
    """Write bytes, text, or anything else as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def name_map(folder, landmarks):
    return write(folder, {"labels.json": {name: as_lists(points) for name, points in landmarks.items()}})


def annotate(folder, landmarks, **options):
    """A store of labels only, from landmarks by image name."""
    options = {"images": False, "workers": 1} | options
    return thermal(name_map(folder / "source", landmarks), folder / "store", **options)


def listing(path, **options):
    """Items by id, and (id, reason) of what is left out."""
    found = list_landmarks(FileTree(path), misfit=dl3dmm.misfit_mm, **options)
    return {item.id: item for item in found.items}, sorted(skip[:2] for skip in found.skipped)


def charlotte_table(rows, separator=","):
    header = ["ID", *(f"{axis}{n}" for n in range(73) for axis in "xy"), "Distance", "RH"]
    lines = [header]
    for name, points in rows:
        cells = [f"{value:g}" for value in np.ravel(points)]
        lines.append([name, *cells, *[""] * (146 - len(cells)), "1", "51.1"])
    return "".join(separator.join(line) + "\r\n" for line in lines)
