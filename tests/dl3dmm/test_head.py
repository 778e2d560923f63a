import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dl3dmm


def test_the_head_is_in_millimetres_in_the_head_frame(head):
    points = head.mean_landmarks
    np.testing.assert_allclose(points[30], 0, atol=1e-6)
    assert points[39, 0] < 0 < points[42, 0]  # The subject's right is at negative x.
    assert points[39, 1] < 0 < points[8, 1]  # Eyes above the nose, chin below it.
    assert 80 < points[45, 0] - points[36, 0] < 95
    assert head.mean[:, 2].min() > -0.1
    np.testing.assert_allclose(points[[36, 39, 48]] * (-1, 1, 1), points[[45, 42, 54]], atol=1e-4)
    assert (Path(dl3dmm.__file__).parent / "data" / "head.npz").stat().st_size < 2e6


def test_keypoints_sit_on_the_eyeballs_and_ears(head):
    right_eye, _, nose, right_ear, left_ear = dl3dmm.mean_keypoints(head)
    assert np.linalg.norm(head.mean[head.eyeball] - right_eye, axis=1).min() < 3
    np.testing.assert_allclose(nose, 0, atol=1e-6)
    assert right_ear[0] < -60 and 100 < right_ear[2] < 130
    np.testing.assert_allclose(left_ear, right_ear * (-1, 1, 1), atol=1e-4)


def test_shape_is_linear_for_any_batch_shape(head):
    coefficients = np.random.default_rng(0).normal(size=(2, 3, head.n_components))
    expected = head.mean + np.tensordot(coefficients, head.components, 1)
    np.testing.assert_allclose(head.shape(coefficients), expected, atol=1e-3)
    assert head.shape(coefficients[:0]).shape == (0, 3, len(head.mean), 3)
    with pytest.raises(ValueError, match="expected coefficients"):
        head.shape(np.zeros(3))


def test_normals_point_outwards(head):
    normals = dl3dmm.vertex_normals(head.mean, head.triangles)
    assert normals[head.landmarks.nearest_vertices[30], 2] < -0.9
    assert normals[head.mean[:, 1].argmin(), 1] < -0.9


def test_rasteriser_interpolates_at_pixel_centres_and_keeps_the_nearest():
    square = np.array([[1, 1, 5], [5, 1, 9], [5, 3, 9], [1, 3, 5]])
    vertices = np.vstack([square, [[3.5, -50, 0], [3.5, 50, 0], [90, 0, 0]]])
    image, depth = dl3dmm.rasterise(vertices, [[0, 1, 2], [0, 3, 2], [4, 5, 6]], vertices[:, :2], (7, 5))
    np.testing.assert_allclose(depth[2], [np.inf, 5, 6, 7, 0, 0, 0])
    np.testing.assert_allclose(image[2, 3], (3, 2), atol=1e-5)
    assert not image[0, :4].any()


def test_rasteriser_refuses_triangles_past_the_vertices():
    with pytest.raises(ValueError, match="there are 3"):
        dl3dmm.rasterise(np.zeros((3, 3)), [[0, 1, 3]], np.zeros((3, 1)), (4, 4))


def test_fitting_imports_neither_numba_nor_scipy():
    code = (
        "import sys, dl3dmm; head = dl3dmm.builtin_head(); dl3dmm.fit_landmarks(head, head.mean_landmarks[:, :2]);"
        "print([name for name in ('numba', 'scipy', 'h5py', 'trimesh') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # Files in the place of the cache folders block them even for root.
    package = tmp_path / "dl3dmm"
    shutil.copytree(Path(dl3dmm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    blocked = package / "__pycache__"
    blocked.touch()
    environment = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    code = (
        "import dl3dmm; print(dl3dmm.__file__);"
        "print(dl3dmm.rasterise([[0, 0, 7], [2, 0, 7], [0, 2, 7]], [[0, 1, 2]], [[1]] * 3, (1, 1)).depth)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert output.splitlines() == [str(package / "__init__.py"), "[[7.]]"]
