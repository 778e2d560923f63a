"""Fixtures of the face model and the detector, which several folders' conftest.py import."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dl3dmm
from hpe_convert.finders.at_hand import Models, models_at_hand
from hpe_convert.finders.weights import detector_is_cached
from support import require


@pytest.fixture(scope="session")
def head():
    return dl3dmm.builtin_head()


@pytest.fixture(scope="session")
def faces(head):
    """Rotations (60, 3, 3) and landmarks (60, 68, 2) of varied heads at 2 px per mm."""
    rng = np.random.default_rng(0)
    rotation = Rotation.from_euler(
        "XYZ", rng.uniform(-1, 1, (60, 3)) * (25, 50, 20), degrees=True
    ).as_matrix()
    points = head.landmarks_of(head.shape(rng.normal(0, 0.5, (60, head.n_components))))
    return rotation, 2 * points @ rotation[:, :2].mT + (320, 240)


@pytest.fixture(scope="session")
def write_obj():
    def write(path, vertices, triangles):
        lines = [f"v {x:.5f} {y:.5f} {z:.5f}" for x, y, z in vertices.tolist()]
        lines += ["vt 0 0", "usemtl skin", *(f"f {a}/1 {b}/1 {c}/1" for a, b, c in (triangles + 1).tolist())]
        path.write_text("\n".join(lines))

    return write


def require_face_models():
    require(detector_is_cached(), "the detector is not cached: run `hpe-convert model fetch detector`")


def require_all_models():
    require(models_at_hand() is Models.ANY_SIDE, "run `hpe-convert model fetch any-side`")


@pytest.fixture
def detector():
    require_face_models()
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(threads)
