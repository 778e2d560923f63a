"""What a released version wrote must open whole for good, so the files in `released` are never written again.

`store-1` is `relabel` and `split` of a table of three rendered heads, each in a 30 px box, and one absent image.
`export-1`, the corrections and `run-1`, a run stopped after one of three epochs, were made from it. `thermal-1` is
two generated frames under the calibration of 80 others, and `canthus-1` was read from it. `checkpoints-1/outputs.npz`
has two noise images and what each checkpoint gave for them.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dl3dmm
import hpe_convert

RELEASED = Path(__file__).parent / "released"
STORE_1 = RELEASED / "store-1"
ANGLES_DEG = np.array([(0, 0, 0), (40, -10, 5), (-150, 15, -20)])


def test_store_format_1_opens_whole():
    store = hpe_convert.open_store(STORE_1)
    yaw, pitch, roll = ANGLES_DEG.T
    expected = Rotation.from_euler("XYZ", np.c_[-pitch, yaw, roll], degrees=True).as_matrix()
    assert store.heads["id"].tolist() == ["head0#0", "head1#0", "head2#0"]
    assert store.heads["group"].tolist() == ["person0", "person1", "person2"]
    np.testing.assert_allclose(store.heads["rotation"], expected, atol=1e-6)
    np.testing.assert_allclose(store.heads["euler_deg"], ANGLES_DEG, atol=1e-4)
    np.testing.assert_allclose(store.heads["cube"][0], [(12, 10), (36, 10), (36, 34), (12, 34)] * 2)
    assert [store[row]["image"].shape for row in range(3)] == [(40, 48, 3)] * 3
    assert store.split("default", "train").tolist() == [1, 2]
    assert store.skipped()[["id", "reason"]].to_numpy().tolist() == [["absent", "no_image"]]


def test_store_format_1_is_a_source(tmp_path):
    old, new = hpe_convert.open_store(STORE_1), hpe_convert.relabel(STORE_1, tmp_path / "copy")
    np.testing.assert_array_equal(new.heads["cube"], old.heads["cube"])
    assert new.image_bytes(2) == old.image_bytes(2)
    assert new.split("default", "test").tolist() == [0]


def test_a_thermal_store_opens_with_its_model_and_calibration():
    store = hpe_convert.open_store(RELEASED / "thermal-1")
    canthi = [[(82.62, 66.52), (94.70, 65.80)], [(69.91, 70.01), (84.43, 69.25)]]
    np.testing.assert_allclose(store.thermal["canthus"], canthi, atol=0.01)
    assert store.image(1).shape == (128, 160) and store.image(1).dtype == np.uint16
    model = dl3dmm.load_model(store.path / "model.npz")
    shapes = model.mean + np.tensordot(store.thermal["coefficients"], model.components, 1)
    camera = store.thermal["camera"]
    projected = shapes @ camera[:, :, :3].mT + camera[:, None, :, 3]
    np.testing.assert_allclose(projected, store.thermal["vertices"][..., :2], atol=0.01)
    calibration = dl3dmm.load_calibration(store.path / "calibration.json")
    assert (calibration.frames, calibration.subjects) == (80, 8)
    np.testing.assert_allclose(calibration.apply(dl3dmm.builtin_head()).mean, model.mean, atol=1e-3)


def test_a_panoptic_store_opens_whole():
    store = hpe_convert.open_store(RELEASED / "panoptic-1")
    np.testing.assert_allclose(store.heads["euler_deg"][:, 0], [-0.38, 129.89, 179.66, -50.45], atol=0.01)
    assert store.heads["ignore"].tolist() == [True, False, False, True]
    assert store.heads["note"].tolist() == ["hidden", "", "", "hidden"]
    assert {"rotation_camera", "hidden_fraction", "fit_residual_mm"} <= set(store[3])
    assert store[3]["image"].shape == (270, 480, 3)


@pytest.mark.parametrize("name", ["store-1", "thermal-1", "panoptic-1"])
def test_every_released_store_is_sound_and_a_source(name, tmp_path):
    old = hpe_convert.open_store(RELEASED / name)
    assert hpe_convert.validate(old, workers=1).ok
    new = hpe_convert.relabel(old, tmp_path / "copy", workers=1)
    for column in old.column_names:
        np.testing.assert_array_equal(new.column(column), old.column(column), err_msg=column)


def test_corrections_apply(tmp_path):
    store = hpe_convert.relabel(STORE_1, tmp_path / "clean", corrections=RELEASED / "corrections-1.csv")
    table = store.to_frame()
    assert table["id"].tolist() == ["head0#0", "head1#0"]
    corrected = table.loc[1, ["yaw", "pitch", "roll", "nose_x", "nose_y", "edge"]].to_numpy(float)
    np.testing.assert_allclose(corrected, [25, -5, 10, 22, 21, 20], atol=1e-3)
    assert table["note"][1].endswith("=moved by eye")
    assert store.skipped()["reason"].tolist() == ["rejected"]


def test_a_canthus_result_is_scored():
    text = hpe_convert.score_canthi(RELEASED / "canthus-1", RELEASED / "thermal-1").to_text()
    assert "2 of 2 heads found" in text
    assert text.splitlines()[2].split() == ["unrefined", "1.44", "1.15", "0.35", "0.67", "0.79", "0.85"]


def test_an_export_is_a_source(tmp_path):
    old = hpe_convert.open_store(STORE_1)
    new = hpe_convert.relabel(RELEASED / "export-1" / "train.json", tmp_path / "back")
    assert new.heads["id"].tolist() == ["head1#0", "head2#0"]
    np.testing.assert_allclose(new.heads["cube"], old.heads["cube"][1:], atol=1e-3)
    assert new.image_bytes(0) == old.image_bytes(1)


@pytest.mark.parametrize("name", ["cube-resnet18", "headposr-resnet50", "headposr-dla34"])
def test_a_checkpoint_gives_its_outputs(name):
    import torch

    from hpe_convert.train import load_model

    network = load_model(RELEASED / "checkpoints-1" / f"{name}.safetensors").network
    with np.load(RELEASED / "checkpoints-1" / "outputs.npz") as expected, torch.no_grad():
        output = network(torch.from_numpy(expected["images"]))
        maps = {f"{name}.{key}": output[key] for key in output} if name.startswith("cube") else {name: output}
        assert set(maps) == {key for key in expected if key.startswith(name)}
        for key, values in maps.items():
            np.testing.assert_allclose(values.numpy(), expected[key], atol=1e-4, err_msg=key)


def test_a_stopped_run_goes_on(tmp_path):
    from hpe_convert.train import Hardware, get_recipe, train

    small = {"stages": 1, "size": 32, "width": 8, "heads": 2, "feedforward": 8, "batch_size": 2, "epochs": 3}
    folder = shutil.copytree(RELEASED / "run-1", tmp_path / "run")
    recipe, hardware = get_recipe("headposr-cpu", **small), Hardware("cpu", workers=0)
    run = train(STORE_1, folder, recipe, weights="none", hardware=hardware, stop_after=1)
    assert [row["epoch"] for row in run.history] == [1, 2]
    assert run.history[0]["loss"] == pytest.approx(0.5472, abs=1e-4)


def test_corrections_of_version_2_apply(tmp_path):
    store = hpe_convert.relabel(STORE_1, tmp_path / "fixed", corrections=RELEASED / "corrections-2.csv")
    assert store.heads.id.tolist() == ["head0#0", "head0#new1", "head1#0", "head2#0"]
    np.testing.assert_allclose(store.heads.euler_deg[1:3], [(-60, 0, 5), (25, -5, 10)], atol=1e-4)
    assert store.heads.ignore.tolist() == [False, False, False, True]
