import json
from dataclasses import replace

import cv2
import h5py
import numpy as np
import pytest
from scipy.spatial import ConvexHull
from support import assert_same_labels, run_cli
from support.landmark_files import format_pts
from support.thermal import PNG, PX_PER_MM, annotate, face, faces, name_map, write

import dl3dmm
from hpe_convert import open_store
from hpe_convert.cube import cube2pose
from hpe_convert.demo import thermal as demo_step
from hpe_convert.drawing import thermal as draw_thermal
from hpe_convert.jobs.thermal import fit_summary, job, thermal
from hpe_convert.metrics import geodesic_deg
from hpe_convert.synth import thermal as demo
from hpe_convert.transforms import transform_points

HABIT_MM = np.zeros((68, 3))
HABIT_MM[[39, 42]] = (-2.5, -2, 0), (2.5, -2, 0)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return demo.write_thermal_set(tmp_path_factory.mktemp("source"), 32)


@pytest.fixture(scope="module")
def store(source, tmp_path_factory):
    return thermal(source, tmp_path_factory.mktemp("out") / "store", workers=1)


def assert_consistent(store, protocol="default"):
    """Every column follows from model.npz, the coefficients and the camera, by plain NumPy and Qhull."""
    saved, model, data = np.load(store.path / "model.npz"), dl3dmm.load_model(store.path), store.thermal
    shapes = saved["mean"] + np.tensordot(data["coefficients"], saved["components"], 1)
    projected = shapes @ data["camera"][..., :3].mT + data["camera"][:, None, :, 3]
    np.testing.assert_allclose(data["vertices"][..., :2], projected, atol=0.01)
    depth = (shapes @ store.heads["rotation"][:, 2, :, None])[..., 0]
    np.testing.assert_allclose(
        data["vertices"][..., 2], depth * cube2pose(store.heads["cube"]).edge_px[:, None] / 200, atol=0.02
    )
    np.testing.assert_allclose(data["landmarks_fit"], model.landmarks_of(projected), atol=0.01)
    np.testing.assert_allclose(data["canthus"], projected[:, model.canthi], atol=0.01)
    np.testing.assert_allclose(
        store.heads["cube"][:, :4].mean(axis=1), data["landmarks_fit"][:, 30], atol=0.01
    )
    visible = np.unpackbits(data["visible"], axis=1)
    np.testing.assert_array_equal(data["canthus_visible"], visible[:, model.canthi])

    given = store.heads["landmarks"]
    size_px = np.sqrt(np.ptp(given[:, :17], axis=1).prod(axis=1))
    errors = np.linalg.norm(given - data["landmarks_fit"], axis=2)[:, 17:]
    np.testing.assert_allclose(data["nme"], 100 * errors.mean(axis=1) / size_px, atol=1e-3)
    rings = dl3dmm.canthus_regions(dl3dmm.builtin_head(), protocol=protocol).rings
    for side, k in np.ndindex(2, 4):
        hull = data["hull"][0, side, k]
        expected = ConvexHull(projected[0, rings[side][k]]).volume
        assert cv2.contourArea(hull[np.isfinite(hull[:, 0])]) == pytest.approx(expected, rel=2e-3)


def test_the_columns_agree_with_each_other(store):
    assert_consistent(store)
    with h5py.File(store.shard_paths[0]) as shard:
        assert {column.dtype.name for column in shard["thermal"].values()} == {"float32", "uint8", "bool"}


def test_it_recovers_the_rendered_truth_and_keeps_the_files(store, source):
    rows = np.argsort([name[-7:] for name in store.heads["id"]])
    truth = list(demo.thermal_faces(32))
    assert geodesic_deg(store.heads["rotation"][rows], [one.rotation for one in truth]).mean() < 4
    canthi = np.array([one.landmarks[[39, 42], :2] for one in truth])
    assert np.linalg.norm(store.thermal["canthus"][rows] - canthi, axis=2).mean() < 1
    assert store.image_bytes(0) == (source / store.images["path"][0]).read_bytes()
    assert store.image(0).dtype == np.uint16
    assert len(set(store.heads["group"])) == 8


def test_worked_poses_sizes_and_hidden_sides(tmp_path):
    angles = [(0, 0, 0), (70, 0, 0), (-70, 0, 0), (20, 15, -10)]
    store = annotate(tmp_path, {f"{n}.png": face(pose) for n, pose in enumerate(angles)})
    np.testing.assert_allclose(store.heads["euler_deg"], angles, atol=1)
    np.testing.assert_allclose(cube2pose(store.heads["cube"]).edge_px, 200 * PX_PER_MM, rtol=0.02)
    # At a positive yaw the nose points to the image's left, and hides the subject's right eye.
    assert store.thermal["canthus_visible"].tolist() == [[1, 1], [0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize("options", [{"crop": 0.2}, {"size": 96}, {"size": 500, "images": False}])
def test_crops_move_every_column(store, source, tmp_path, options):
    crops = thermal(source, tmp_path / "crops", workers=1, **options)
    assert_consistent(crops)
    back = transform_points(crops.thermal["canthus"], crops.images["to_source"])
    np.testing.assert_allclose(back, store.thermal["canthus"], atol=0.01)
    np.testing.assert_array_equal(crops.thermal["visible"], store.thermal["visible"])
    if crops.has_images:
        pixels = crops.image(0)
        hottest = np.unravel_index(pixels.argmax(), pixels.shape)[::-1]
        assert pixels.dtype == np.uint16
        assert np.linalg.norm(crops.thermal["canthus"][0] - hottest, axis=1).min() < 0.02 * len(pixels)


def test_results_do_not_depend_on_shards_or_workers(store, source, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "split_evenly", lambda sizes: [slice(0, 1), slice(1, 20), slice(20, None)])
    other = thermal(source, tmp_path / "other", workers=2)
    assert len(other.shard_paths) == 3
    assert_same_labels(store, other)


def test_calibration_moves_the_mesh_to_the_annotators_canthi(tmp_path):
    landmarks = faces(40, offsets_mm=HABIT_MM)
    plain = fit_summary(annotate(tmp_path / "plain", landmarks, calibration=False))
    calibrated = fit_summary(annotate(tmp_path / "calibrated", landmarks))
    assert (plain["calibration"], calibrated["calibration"]["subjects"]) == (None, 8)
    assert calibrated["canthus_nme"] < plain["canthus_nme"] / 2


def test_a_reused_calibration_keeps_earlier_ground_truth(tmp_path):
    early = faces(32, offsets_mm=HABIT_MM)
    first = annotate(tmp_path / "first", early)
    more = annotate(tmp_path / "more", early | faces(20, seed=1), calibration=first.path / "calibration.json")
    lone = annotate(tmp_path / "lone", dict([min(early.items())]), calibration=first.path)
    rows = np.isin(more.heads["id"], first.heads["id"])
    for name, column in first.thermal.items():
        np.testing.assert_array_equal(more.thermal[name][rows], column)
        np.testing.assert_array_equal(lone.thermal[name], column[:1])


def test_bad_frames_are_listed_and_do_not_touch_the_calibration(tmp_path):
    sound = faces(32)
    bad = {name: points[:, ::-1] for name, points in faces(150, seed=1).items()}
    clean, mixed = annotate(tmp_path / "clean", sound), annotate(tmp_path / "mixed", sound | bad)
    assert mixed.manifest["skipped_by_reason"] == {"swapped_axes": 150}
    assert mixed.manifest["counts"]["images"] == {"found": 182, "written": 32, "skipped": 150}
    assert_same_labels(clean, mixed)


@pytest.mark.parametrize(("count", "subjects"), [(1, 1), (20, 8), (60, 2)])
def test_a_small_set_is_not_calibrated(tmp_path, count, subjects):
    store = annotate(tmp_path, faces(count, subjects))
    assert (len(store), store.manifest["files"]) == (count, ["model.npz"])


def test_the_papers_protocol_counts_edges_and_is_not_calibrated(source, tmp_path):
    store = thermal(source, tmp_path / "paper", protocol="paper", workers=1)
    assert (store.manifest["protocol"], store.manifest["files"]) == ("paper", ["model.npz"])
    assert store.manifest["thermal"]["ring_step"] == "edge"
    assert_consistent(store, "paper")


def test_another_model_and_ring_through_the_command_line(source, tmp_path):
    head = dl3dmm.builtin_head()
    small = replace(head, name="small", components=head.components[:9], expression=head.expression[:9])
    dl3dmm.save_model(small, tmp_path / "small.npz")
    options = ["--model", tmp_path / "small.npz", "--ring-mm", 1.5, "--workers", 1, "--json"]
    result = json.loads(run_cli("thermal", source, tmp_path / "out", *options).stdout)
    assert (result["thermal"]["model"], result["thermal"]["ring_mm"]) == ("small", 1.5)
    data = open_store(tmp_path / "out").thermal
    assert data["coefficients"].shape == (32, 9)
    assert data["hull"].shape[3] < dl3dmm.canthus_regions(head).hull_points


def test_swapped_axes_stop_the_run_until_they_are_declared(tmp_path):
    name_map(tmp_path / "in", {"a.png": face((20, 0, 0))[:, ::-1]})
    refused = run_cli("thermal", tmp_path / "in", tmp_path / "out", "--no-images")
    assert refused.exit_code == 2
    assert "--swap-axes" in refused.stderr
    assert run_cli("thermal", tmp_path / "in", tmp_path / "out", "--no-images", "--swap-axes").exit_code == 0
    assert open_store(tmp_path / "out").heads["euler_deg"][0, 0] == pytest.approx(20, abs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--no-images"),
        (["--model", "labels.json"], "not a face model"),
        (["--calibration", "labels.json"], "not a landmark calibration"),
        (["--calibration", "labels.json", "--no-calibration"], "either"),
        (["--protocol", "fsanet"], "unknown protocol"),
        (["--ring-mm", "nan"], "--ring-mm must be"),
    ],
)
def test_wrong_usage_says_why_and_writes_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(name_map(tmp_path, faces(1)))
    result = run_cli("thermal", "labels.json", "out", *options)
    assert (result.exit_code, message in result.stderr, (tmp_path / "out").exists()) == (2, True, False)


def test_arrays_keep_their_values_and_broken_images_are_listed(tmp_path):
    celsius = np.random.default_rng(0).uniform(20, 36, (480, 640)).astype(np.float32)
    labels = {f"{name}.pts": format_pts(face()) for name in ("array", "cut", "lost")}
    np.save(write(tmp_path / "in", labels | {"cut.png": PNG[:100]}) / "array.npy", celsius)
    store = thermal(tmp_path / "in", tmp_path / "in" / "store", workers=1)
    np.testing.assert_array_equal(store.image(0), celsius)
    assert store.manifest["skipped_by_reason"] == {"no_image": 1, "truncated_image": 1}
    assert thermal(tmp_path / "in", store.path, workers=1, overwrite=True).manifest == store.manifest


def test_the_overlay_tells_a_hidden_canthus_from_a_visible_one(tmp_path):
    store = annotate(tmp_path, {"a.png": face((60, 0, 0))})
    canvas, affine = np.zeros((900, 900, 3), np.uint8), draw_thermal.thermal_view(store, 0, 900)
    draw_thermal.draw_thermal(canvas, store, 0, affine)
    x, y = transform_points(store.thermal["canthus"][0], affine).round().astype(int).T
    np.testing.assert_allclose(canvas[y, x], [draw_thermal.HIDDEN_CANTHUS, draw_thermal.CANTHUS], atol=25)


def test_the_demo_step_leaves_a_store_and_a_sheet(tmp_path):
    _, store, sheet = demo_step.run(tmp_path)
    assert fit_summary(store)["inner_nme"] < 1
    assert cv2.imread(sheet).std() > 30
