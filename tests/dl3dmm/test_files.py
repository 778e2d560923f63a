import json

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from scipy.spatial.transform import Rotation

import dl3dmm
from dl3dmm import ModelError, load_model

Y_UP = np.array([1, -1, -1])


def plain_arrays(head):
    return {
        "mean": head.mean,
        "components": head.components[:3],
        "triangles": head.triangles,
        "landmark_vertices": head.landmarks.nearest_vertices,
    }


def assert_like(model, head):
    """Up to the few degrees of pitch that are particular to the real model."""
    np.testing.assert_allclose(
        model.mean_landmarks[[30, 36, 45, 57]], head.mean_landmarks[[30, 36, 45, 57]], atol=3.5
    )
    assert dl3dmm.vertex_normals(model.mean, model.triangles)[model.landmarks.nearest_vertices[30], 2] < -0.9


def write_v73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.atleast_2d(value).astype(float).T


@pytest.fixture
def authors(head, tmp_path):
    """The front of the built-in head, laid out like the DL-3DMM files."""
    kept = np.flatnonzero((head.mean[:, 2] < 85) & ~head.eyeball)
    triangles = np.searchsorted(kept, head.triangles[np.isin(head.triangles, kept).all(axis=1)])
    landmarks = np.searchsorted(kept, np.delete(head.landmarks.nearest_vertices, [60, 64]))
    write_v73(tmp_path / "avgModel_x.mat", avgModel=head.mean[kept] * Y_UP + 9, idxLandmarks3D=landmarks + 1)
    columns = (head.components[[100, 100]][:, kept] * Y_UP).reshape(2, -1).T
    write_v73(tmp_path / "SLC.MAT", Components=columns, Weights=[0.01, 0.04])
    savemat(tmp_path / "tri.mat", {"Tnew": (triangles + 1).astype(np.uint16)})
    (tmp_path / "._tri.mat").write_bytes(b"litter")
    return tmp_path


def test_a_saved_model_comes_back_unchanged(head, tmp_path):
    dl3dmm.save_model(head, tmp_path / "model.npz")
    for path in (tmp_path / "model.npz", tmp_path):
        model = load_model(path)
        for name in (
            "name",
            "credit",
            "mean",
            "components",
            "triangles",
            "eyeball",
            "expression",
            "mean_landmarks",
        ):
            np.testing.assert_array_equal(getattr(model, name), getattr(head, name))


def test_four_arrays_in_any_axes_unit_and_winding_are_a_model(head, tmp_path):
    to_file = Rotation.random(random_state=0).as_matrix() / 1000
    arrays = plain_arrays(head)
    arrays |= {"mean": head.mean @ to_file + 1, "components": arrays["components"] @ to_file}
    np.savez(tmp_path / "m.npz", **arrays | {"triangles": head.triangles[:, ::-1]})
    model = load_model(tmp_path / "m.npz")
    np.testing.assert_allclose(model.mean, head.mean, atol=0.01)
    np.testing.assert_allclose(model.components, head.components[:3], atol=0.01)
    np.testing.assert_array_equal(model.triangles, head.triangles)
    np.testing.assert_allclose(model.keypoints_of(model.mean), head.keypoints_of(head.mean), atol=0.01)


def test_barycentric_landmarks_with_gaps(head, faces, tmp_path):
    vertices, weights = head.landmarks.vertices.copy(), head.landmarks.weights.copy()
    vertices[27], weights[27], weights[:17] = vertices[[27, 28, 28], 0], (0.8, 0.1, 0.1), 0
    np.savez(
        tmp_path / "m.npz",
        **plain_arrays(head) | {"landmark_vertices": vertices, "landmark_weights": weights},
    )
    model = load_model(tmp_path / "m.npz")
    np.testing.assert_allclose(model.mean_landmarks[27], [0.8, 0.2] @ model.mean[vertices[27, :2]], atol=1e-4)
    fit = dl3dmm.fit_landmarks(model, faces[1][0], use_jaw=True)
    assert np.isnan(fit.landmarks).any(axis=1).tolist() == [True] * 17 + [False] * 51


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("mean", lambda a: a * np.nan, "NaN or infinity in the mean"),
        ("mean", lambda a: a.T, r"mean of shape \(V, 3\)"),
        ("mean", lambda a: a * (-1, 1, 1), "do not form a face"),
        ("mean", lambda a: a.astype(object), "allow_pickle"),
        ("components", lambda a: a[:, 1:], "expected components"),
        ("triangles", lambda a: a + 1, "triangles use vertices 1 to"),
        ("landmark_vertices", lambda a: a[:60], "expected 68 landmarks"),
        ("landmark_vertices", lambda a: a[::-1], "do not form a face"),
        ("landmark_vertices", lambda a: a + 5000, "landmarks use vertices"),
        ("landmark_vertices", lambda a: np.where(np.arange(68) == 39, -1, a), "among them 30, 39 and 42"),
        ("format_version", lambda _: 2, "format 2 is not known"),
        ("eyeball", lambda _: [True], "expected eyeball"),
    ],
)
def test_a_bad_model_file_is_refused_with_its_cause(head, tmp_path, key, change, cause):
    arrays = plain_arrays(head)
    np.savez(tmp_path / "m.npz", **arrays | {key: change(arrays.get(key))})
    with pytest.raises(ModelError, match=f"m.npz: .*{cause}"):
        load_model(tmp_path / "m.npz")


def test_files_of_the_wrong_kind(tmp_path):
    np.savez(tmp_path / "poses.npz", pose=np.zeros(3))
    savemat(tmp_path / "pose.mat", {"Pose_Para": np.zeros(7)})
    for name in ("cut.npz", "cut.mat", "flame.pkl"):
        (tmp_path / name).write_bytes(b"PK\3\4 and no more")
    for name, cause in {
        "poses.npz": "not a face model: it lacks mean.*holds pose",
        "pose.mat": "not a DL-3DMM or SLC file.*holds Pose_Para",
        "cut.npz": "not an .npz archive",
        "cut.mat": "not a MATLAB file",
        "flame.pkl": "not a face model",
        "absent": "cannot be read",
    }.items():
        with pytest.raises(ModelError, match=f"{name}: {cause}"):
            load_model(tmp_path / name)


@pytest.mark.parametrize("name", ["", "avgModel_x.mat", "SLC.MAT"])
def test_the_authors_files(head, authors, name):
    model = load_model(authors / name)
    assert_like(model, head)
    assert np.flatnonzero(~model.landmarks.valid).tolist() == [60, 64]
    np.testing.assert_allclose(
        model.components[1], 2 * model.components[0], atol=1e-4
    )  # Weights are variances.
    assert (
        np.corrcoef(model.landmark_components[0, :60].ravel(), head.landmark_components[100, :60].ravel())[
            0, 1
        ]
        > 0.98
    )
    assert np.isnan(model.keypoints_of(model.mean)[3:]).all()
    np.testing.assert_allclose(dl3dmm.mean_keypoints(model), dl3dmm.mean_keypoints(head), atol=8)


def test_the_authors_mean_alone_is_a_rigid_model(head, faces, authors):
    (authors / "SLC.MAT").unlink()
    (authors / "tri.mat").unlink()
    model = load_model(authors)
    for protocol in dl3dmm.PROTOCOLS:
        fit = dl3dmm.fit_landmarks(model, faces[1][:2], protocol=protocol)
        assert fit.coefficients.shape == (2, 0) and fit.visible(model)[:, model.canthi].any()


def test_the_authors_files_must_be_complete_and_unambiguous(authors):
    write_v73(authors / "other.mat", Components=np.ones((30, 2)), Weights=[1, 1])
    with pytest.raises(ModelError, match="more than one set of components"):
        load_model(authors)
    with pytest.raises(ModelError, match=r"other.mat: expected Components of \d+ x 2.*got 30 x 2"):
        load_model(authors / "other.mat")
    assert load_model(authors / "SLC.MAT").n_components == 2
    (authors / "other.mat").unlink()
    (authors / "avgModel_x.mat").unlink()
    with pytest.raises(ModelError, match="found no mean face"):
        load_model(authors)


def test_an_ict_folder(head, tmp_path, write_obj):
    folder = tmp_path / "FaceXModel"
    folder.mkdir()
    for name, move_mm in {"generic_neutral_mesh": 0, "identity000": 1, "jawOpen": 10, "extra": 5}.items():
        write_obj(folder / f"{name}.obj", (head.mean + np.array([move_mm, 0, 0])) * Y_UP / 10, head.triangles)
    index = {
        "idx_to_landmark_verts": head.landmarks.nearest_vertices.tolist(),
        "expressions": ["jawOpen", "absent"],
    }
    (folder / "vertex_indices.json").write_text(json.dumps(index))
    model = load_model(tmp_path)
    assert_like(model, head)
    np.testing.assert_allclose(model.components.mean(axis=1), [[1, 0, 0], [3, 0, 0]], atol=1e-3)
    assert model.expression.tolist() == [False, True] and "1 of 2 expressions" in model.name
    write_obj(folder / "identity001.obj", head.mean[:-1], head.triangles[:1])
    with pytest.raises(ModelError, match=r"identity001.obj: has \d+ vertices"):
        load_model(folder)
