"""Rendered thermal faces with known landmarks."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

import dl3dmm
from hpe_convert.synth.faces import Face, near
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.radiometric import UNITS
from hpe_datasets.readers.landmarks.files import format_ljson
from hpe_datasets.records import EDGE_MM

UNIT = "centikelvin"
ROOM_C, SKIN_C, CANTHUS_C = 22.0, 33.6, 36.0
_FACE_CENTRE_MM = np.array([0.0, -35.0, 70.0])
_ANNOTATION_NOISE_MM = 0.6


@cache
def vertex_celsius() -> Floats:
    """Warmest at the inner canthi; cool at the nose tip, brows, eyeballs and hair."""
    model = dl3dmm.builtin_head()
    points, marks = model.mean, model.mean_landmarks
    hairline = np.interp(points[:, 2], (35, 60, 95, 125, 150), (-92, -75, -55, -45, 20))
    layers = (
        (34.6, near(points, marks[36:48], 9)),
        (34.8, near(points, marks[60:68], 4)),
        (31.0, near(points, marks[[30]], 16)),
        (29.5, near(points, marks[[32, 34]], 4)),
        (31.0, near(points, marks[17:27], 6)),
        (28.0, ((hairline - points[:, 1]) / 10).clip(0, 1)),
        (32.4, model.eyeball),
        (CANTHUS_C, near(points, marks[list(dl3dmm.CANTHI)], 4)),
    )
    celsius = np.full(len(points), SKIN_C)
    for value, weight in layers:
        celsius += weight * (value - celsius)
    return celsius


def to_counts(celsius: Floats) -> Array:
    return ((celsius - UNITS[UNIT].offset) / UNITS[UNIT].scale).round().astype(np.uint16)


def thermal_faces(
    count: int,
    seed: int = 0,
    *,
    subjects: int = 8,
    max_yaw_deg: float = 60,
    size_wh: tuple[int, int] = (320, 256),
) -> Iterator[Face]:
    """Frames of 16-bit centikelvin. Frame n shows subject `n % subjects`, whatever the count."""
    model = dl3dmm.builtin_head()
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        identity = np.random.default_rng([seed, number % subjects, 1]).normal(0, 0.35, model.n_components)
        shape = model.shape(np.where(model.expression, rng.normal(0, 0.3, model.n_components), identity))
        euler_deg = rng.uniform(-1, 1, 3) * (max_yaw_deg, 20, 15)
        rotation, edge_px = angles_to_matrix(euler_deg), min(size_wh) * rng.uniform(0.62, 0.74)
        centre = np.append(rng.uniform(0.46, 0.54, 2) * size_wh, 0)
        vertices = (shape - _FACE_CENTRE_MM) @ rotation.T * (edge_px / EDGE_MM) + centre

        # Skin emits less at a grazing angle, which is what shows a face's relief. The neck fades out.
        facing = np.abs(dl3dmm.vertex_normals(shape, model.triangles) @ rotation[2])
        opacity = ((model.mean[:, 1].max() - 14 - model.mean[:, 1]) / 10).clip(0, 1)
        warmth = (vertex_celsius() - ROOM_C) * (1 - 0.3 * (1 - facing) ** 2) * opacity
        raster = dl3dmm.rasterise(vertices, model.triangles, warmth[:, None], size_wh)
        celsius = cv2.GaussianBlur(raster.attributes[..., 0], (0, 0), 0.7) + ROOM_C
        celsius += 0.04 * rng.standard_normal(celsius.shape, np.float32)
        yield Face(to_counts(celsius), euler_deg, edge_px, model.landmarks_of(vertices))


def write_thermal_set(
    folder: str | os.PathLike[str],
    count: int,
    seed: int = 0,
    *,
    subjects: int = 8,
    max_yaw_deg: float = 60,
    size_wh: tuple[int, int] = (320, 256),
) -> Path:
    """Write `thermal_faces` as `subNN_frmNNNNN.png`, each with an LJSON file of slightly noisy landmarks."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    faces = thermal_faces(count, seed, subjects=subjects, max_yaw_deg=max_yaw_deg, size_wh=size_wh)
    for number, face in enumerate(faces):
        stem = f"sub{number % subjects:02d}_frm{number:05d}"
        noise_mm = np.random.default_rng([seed, number, 2]).normal(0, _ANNOTATION_NOISE_MM, (68, 2))
        (folder / f"{stem}.png").write_bytes(encode_image(face.pixels))
        (folder / f"{stem}.ljson").write_bytes(
            format_ljson(face.landmarks[:, :2] + noise_mm * face.edge_px / EDGE_MM)
        )
    return folder
