import json
import sys

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from support import run_cli
from support.landmark_files import format_pts

import dl3dmm
from hpe_convert.jobs.model.mesh import HIDDEN_RGB, RING_RGB, VISIBLE_RGB
from hpe_convert.jobs.thermal import thermal
from hpe_convert.synth.thermal import write_thermal_set


@pytest.fixture(scope="module")
def scans(head):
    """Heads from 12 modes, in centimetres, each in a pose of its own."""
    rng = np.random.default_rng(0)
    coefficients = np.zeros((50, head.n_components))
    coefficients[:, 92:104] = rng.normal(size=(50, 12))
    return head.shape(coefficients) / 10 @ Rotation.random(50, random_state=0).as_matrix() + rng.normal(
        size=(50, 1, 3)
    )


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return write_thermal_set(tmp_path_factory.mktemp("frames"), 3)


@pytest.fixture(scope="module")
def store(frames, tmp_path_factory):
    return thermal(frames, tmp_path_factory.mktemp("out") / "store", workers=1)


def test_info():
    info = json.loads(run_cli("model", "info", "--json").stdout)
    assert (info["vertices"], info["landmarks"], info["ring_mm"]) == (4430, 68, 2.8)
    np.testing.assert_allclose(info["ring_areas_mm2"][1:], (51, 110, 191), rtol=0.25)
    text = run_cli("model", "info").stdout
    assert "CC0" in text and "DL-3DMM" not in text


def test_a_learnt_dictionary_is_sparse_rebuilds_unseen_heads_and_runs_through_thermal(
    head, scans, frames, tmp_path
):
    for name, part in {"seen": scans[:40], "unseen": scans[40:]}.items():
        np.savez(tmp_path / f"{name}.npz", vertices=part, triangles=head.triangles)
    command = ("model", "learn", tmp_path / "seen.npz", tmp_path / "m.npz", "--atoms", 20, "--json")
    result = json.loads(run_cli(*command, "--check", tmp_path / "unseen.npz").stdout)
    assert result["check"]["rebuilt_mm"] < result["check"]["mean_shape_mm"] / 10
    assert result["components"] == 20 and result["atoms_per_mesh"] < 10

    model = dl3dmm.load_model(tmp_path / "m.npz")
    assert np.abs(model.mean_landmarks - head.mean_landmarks).mean() < 2
    assert (
        0.5
        < model.landmark_components.std() * 20**0.5 / (head.landmark_components[92:104].std() * 12**0.5)
        < 1.5
    )
    fitted = thermal(frames, tmp_path / "store", model=tmp_path / "m.npz", workers=1)
    assert fitted.thermal["coefficients"].shape == (3, 20) and fitted.thermal["nme"].max() < 5

    assert "--overwrite" in run_cli(*command).stderr
    assert run_cli(*command, "--overwrite").exit_code == 0
    np.testing.assert_array_equal(dl3dmm.load_model(tmp_path / "m.npz").components, model.components)
    refused = run_cli("model", "learn", tmp_path / "seen.npz", tmp_path / "seen.npz", "--overwrite")
    assert refused.exit_code == 2 and "an input of it" in refused.stderr


def test_learning_from_a_folder_needs_landmarks_and_registered_meshes(head, scans, tmp_path, write_obj):
    folder = tmp_path / "meshes"
    folder.mkdir()
    padded = np.pad(scans[:3], ((0, 0), (0, 1), (0, 0)), "edge")
    write_obj(folder / "a.OBJ", padded[0], head.triangles)
    for name, vertices in zip(("b.ply", "c.off"), padded[1:], strict=True):
        trimesh.Trimesh(vertices, head.triangles, process=False).export(folder / name)
    np.testing.assert_allclose(dl3dmm.read_registered_meshes(folder).vertices, padded, atol=1e-4)

    command = ("model", "learn", folder, tmp_path / "learnt")
    assert "Give --landmarks" in run_cli(*command).stderr
    np.savetxt(tmp_path / "points.txt", head.landmarks.nearest_vertices, "%d")
    assert run_cli(*command, "--landmarks", tmp_path / "points.txt").exit_code == 0
    assert dl3dmm.load_model(tmp_path / "learnt").canthi.tolist() == head.canthi.tolist()

    command += ("--landmarks", tmp_path / "points.txt", "--overwrite")
    write_obj(folder / "d.obj", scans[3], head.triangles)
    assert "d.obj: has 4430 vertices" in run_cli(*command).stderr
    write_obj(folder / "d.obj", np.random.default_rng(0).permutation(padded[0]), head.triangles)
    assert "mesh 4 of 4" in run_cli(*command).stderr
    (folder / "b.ply").write_bytes(b"ply\nbroken")
    result = run_cli(*command)
    assert result.exit_code == 2 and "b.ply" in result.stderr


def test_meshes_of_one_shape_teach_nothing(head):
    with pytest.raises(dl3dmm.ModelError, match="same shape"):
        dl3dmm.learn_dictionary([head.mean, head.mean + 5], head.triangles, head.landmarks)


@pytest.mark.parametrize("form", ["{}", "\ufeff# iBUG\r\n{}\r\n\r\n", "[{}]"])
@pytest.mark.parametrize("separator", [" ", ",", ";", "\r\n", "\t"])
def test_landmark_lists_as_people_write_them(tmp_path, form, separator):
    (tmp_path / "list").write_bytes(form.format(separator.join(map(str, range(51)))).encode())
    anchors = dl3dmm.load_landmark_vertices(tmp_path / "list", 51)
    assert anchors.nearest_vertices[17:].tolist() == list(range(51)) and not anchors.valid[:17].any()


@pytest.mark.parametrize(("name", "key"), [("head.ply", "id"), ("head.OBJ", "path")])
def test_export_shows_the_store_s_pose_visibility_and_regions(head, store, tmp_path, name, key):
    assert (
        run_cli("model", "export", store.path, tmp_path / name, "--id", store.images[key][1]).exit_code == 0
    )
    mesh = trimesh.load_mesh(tmp_path / name, process=False)
    scale = np.linalg.norm(store.thermal["camera"][1, 0, :3])
    np.testing.assert_allclose(
        mesh.vertices[:, :2] * (scale, -scale) + store.thermal["camera"][1, :, 3],
        store.thermal["vertices"][1, :, :2],
        atol=0.01,
    )
    colours, visible = mesh.visual.vertex_colors[:, :3], np.unpackbits(store.thermal["visible"][1]) > 0
    assert visible[np.flatnonzero((colours == VISIBLE_RGB).all(axis=1))].mean() == 1
    assert visible[np.flatnonzero((colours == HIDDEN_RGB).all(axis=1))].mean() == 0
    assert list(RING_RGB[0]) in colours[head.canthi].tolist()
    assert run_cli("model", "export", store.path, tmp_path / name).exit_code == 2


def test_export_fits_a_landmark_file_and_refuses_what_it_cannot(faces, store, tmp_path):
    (tmp_path / "face.pts").write_bytes(format_pts(faces[1][0]))
    (tmp_path / "swapped.pts").write_bytes(format_pts(faces[1][0][:, ::-1]))
    assert run_cli("model", "export", tmp_path / "face.pts", tmp_path / "face.ply").exit_code == 0
    assert len(trimesh.load_mesh(tmp_path / "face.ply", process=False).vertices) == 4430
    for arguments, cause in [
        ((tmp_path / "swapped.pts", tmp_path / "x.ply"), "swapped.pts"),
        ((store.path, tmp_path / "x.stl"), ".ply or .obj"),
        ((store.path, tmp_path / "x.ply", "--id", "nobody"), "no head or image 'nobody'"),
        ((tmp_path, tmp_path / "x.ply"), "not a store"),
    ]:
        result = run_cli("model", "export", *arguments)
        assert result.exit_code == 2 and cause in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_view_without_a_display_says_so(store, monkeypatch):
    monkeypatch.setattr("hpe_convert.jobs.model.mesh.require_extra", lambda _: None)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    result = run_cli("model", "view", store.path)
    assert result.exit_code == 1 and "model export" in result.stderr
