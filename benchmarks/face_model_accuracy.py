"""Accuracy of dl3dmm on real files, which cannot be shipped.

    python benchmarks/face_model_accuracy.py [FOLDER]

FOLDER, by default $HPE_SAMPLES, holds:
    facedb/landmarks_only/                       FaceDB's .ljson files
    sftl54/landmarks48_no_images.json            SF-TL54's points 0-47, by image name
    AFLW2000/
    models/                                      the DL-3DMM mean face, and the SLC triangles and components
    models/ict_facekit/ict_facekit_light.npz     ICT-FaceKit as arrays: see `Ict`
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import print_table
from scipy.io import loadmat
from scipy.spatial.transform import Rotation
from trimesh.geometry import triangulate_quads

import dl3dmm
from dl3dmm import CANTHI, INNER
from dl3dmm.formats import ict
from dl3dmm.formats.files import assemble
from hpe_convert.metrics import constant_offset, face_size_px, geodesic_deg, nme_percent
from hpe_datasets.io.files import FileTree
from hpe_datasets.readers.landmarks.sets import list_landmarks


def errors(model, landmarks, protocol="default"):
    """NME (3, F) of the inner points, of the canthi, and of the canthi when the fit has not seen them."""
    without = landmarks.copy()
    without[:, CANTHI] = np.nan
    full, blind = (dl3dmm.fit_landmarks(model, x, protocol=protocol).landmarks for x in (landmarks, without))
    parts = ((full, INNER), (full, CANTHI), (blind, CANTHI))
    return np.array([nme_percent(fit[:, at], landmarks[:, at], face_size_px(landmarks)) for fit, at in parts])


def thermal_rows(name, source, models):
    items = list_landmarks(FileTree(source), images=False).items
    landmarks = np.array([item.label.points[0, :68] for item in items])
    subjects = np.array([item.label.groups[0] for item in items])
    half = np.isin(subjects, np.unique(subjects)[::2])
    everyone = np.ones_like(half)
    for label, model in models.items():

        def calibrated(source_rows, scored_rows, model=model):
            offsets = dl3dmm.estimate_calibration(model, landmarks[source_rows], subjects[source_rows])
            return errors(offsets.apply(model), landmarks[scored_rows])

        variants = {
            "default": calibrated(everyone, everyone),
            "calibrated on other subjects": np.hstack([calibrated(half, ~half), calibrated(~half, half)]),
            "not calibrated": errors(model, landmarks),
            "paper": errors(model, landmarks, "paper"),
        }
        for variant, nme in variants.items():
            yield name, label, variant, *(f"{value:.2f}" for value in nme.mean(axis=1))


class Ict:
    """The archive has `neutral` in cm, `identity` and `expression` in `offset_unit_cm`, `polygons`, `landmarks68`."""

    def __init__(self, path):
        with np.load(path) as arrays:
            to_head_mm = np.float32([10, -10, -10])
            modes = np.concatenate([arrays["identity"], arrays["expression"]]) * np.float32(
                arrays["offset_unit_cm"]
            )
            landmarks = dl3dmm.Anchors.from_vertices(arrays["landmarks68"])
            # A triangle is stored as a quad that repeats its last vertex.
            halves = triangulate_quads(arrays["polygons"])
            triangles = halves[np.diff(np.sort(halves)).all(axis=1)]
            triangles = triangles[ict.outer_surface(ict.N_VERTICES)[0][triangles].all(axis=1)]
            self.model = assemble(
                "ICT", arrays["neutral"] * to_head_mm, modes * to_head_mm, triangles, landmarks
            )

    def sample(self, count, rng, expressions=True):
        """Unit-normal identities; each expression is on three times in ten, with a weight of up to 0.6."""
        weights = rng.uniform(0, 0.6, (count, 53)) * (rng.random((count, 53)) < 0.3) * expressions
        return self.model.shape(np.hstack([rng.normal(size=(count, 100)), weights]))


def pose_errors(fitted, true):
    offset = constant_offset(fitted, true)
    return (
        geodesic_deg(fitted, true).mean(),
        geodesic_deg(fitted @ offset, true).mean(),
        geodesic_deg(offset, np.eye(3)),
    )


def ict_rows(source, models, expressions, count=1000):
    rng = np.random.default_rng(1)
    rotation = Rotation.from_euler(
        "XYZ", rng.uniform(-1, 1, (count, 3)) * (20, 50, 15), degrees=True
    ).as_matrix()
    truth, landmarks, visible, clear_of_nose = source.model, [], [], []
    for turns in np.split(rotation.astype(np.float32), 10):
        shapes = source.sample(len(turns), rng, expressions)
        meshes, scale = shapes @ turns.mT, 300 / face_size_px(truth.landmarks_of(shapes)[..., :2])
        landmarks += [
            truth.landmarks_of(meshes)[..., :2] * scale[:, None, None] + rng.normal(size=(len(turns), 68, 2))
        ]
        for found, depth_mm in ((visible, dl3dmm.SKIN_DEPTH_MM), (clear_of_nose, dl3dmm.CANTHUS_DEPTH_MM)):
            found.extend(dl3dmm.visible_vertices(meshes, truth.triangles, truth.canthi, tolerance=depth_mm))
    itself = replace(truth, components=truth.components * np.float32([1] * 100 + [0.3] * 53)[:, None, None])
    for label, model in (models | {"ICT itself": itself}).items():
        fit = dl3dmm.fit_landmarks(model, np.concatenate(landmarks))
        seen = np.concatenate(
            [fit[at : at + 100].visible(model, only=model.canthi) for at in range(0, count, 100)]
        )
        shares = (100 * np.mean(seen == np.array(true)) for true in (visible, clear_of_nose))
        yield (
            "yes" if expressions else "no",
            label,
            pose_errors(fit.rotation, rotation)[1],
            *shares,
            100 * np.mean(visible),
        )


def aflw_rows(folder, models):
    files = [loadmat(path, variable_names=("Pose_Para", "pt3d_68")) for path in sorted(folder.glob("*.mat"))]
    files = [file for file in files if np.abs(file["Pose_Para"][0, :3]).max() <= np.radians(99)]
    true = Rotation.from_euler("XYZ", [file["Pose_Para"][0, :3] * (-1, 1, 1) for file in files]).as_matrix()
    landmarks = np.array([file["pt3d_68"][:2].T for file in files])
    for label, model in models.items():
        for protocol in dl3dmm.PROTOCOLS:
            fit = dl3dmm.fit_landmarks(model, landmarks, protocol=protocol)
            yield label, protocol, len(true), *pose_errors(fit.rotation, true)


def learning_rows(source):
    rng = np.random.default_rng(2)
    unseen = source.sample(50, rng)
    for count in (100, 400):
        meshes, start = source.sample(count, rng), time.perf_counter()
        model, in_use = dl3dmm.learn_dictionary(meshes, source.model.triangles, source.model.landmarks)
        seconds = time.perf_counter() - start
        yield count, model.n_components, in_use, *dl3dmm.rebuild_error(model, unseen), seconds


def main(folder):
    models = {"built-in": dl3dmm.builtin_head(), "mean + SLC": dl3dmm.load_model(folder / "models")}
    sets = {"FaceDB": "facedb/landmarks_only", "SF-TL54": "sftl54/landmarks48_no_images.json"}
    print_table(
        ("Set", "Model", "Fit", "Inner NME", "Canthi", "Canthi left out"),
        (row for name, path in sets.items() for row in thermal_rows(name, folder / path, models)),
    )
    print_table(
        ("AFLW2000", "Protocol", "Faces", "Degrees", "Without offset", "Offset"),
        aflw_rows(folder / "AFLW2000", models),
    )
    source = Ict(folder / "models/ict_facekit/ict_facekit_light.npz")
    print_table(
        ("Expressions", "Model", "Degrees", "Visibility right, %", "Ignoring lid folds", "Visible, %"),
        (row for expressions in (False, True) for row in ict_rows(source, models, expressions)),
    )
    print_table(
        ("Meshes", "Atoms", "In use", "Rebuilt, mm", "Mean shape, mm", "Seconds"), learning_rows(source)
    )


if __name__ == "__main__":
    if samples := (sys.argv[1:] or [os.environ.get("HPE_SAMPLES")])[0]:
        main(Path(samples))
    else:
        print(__doc__)
