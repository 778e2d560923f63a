"""One tiny landmark network, which learns generated thermal faces in seconds, in every command."""

import json

import numpy as np
import pandas as pd
import pytest
from support import run_cli
from support.thermal import name_map, write
from support.train import TINY, tiny_options

import hpe_convert
from hpe_convert.boxes import box_centre, box_side, face_box
from hpe_convert.finders.trained_faces import TrainedDetector
from hpe_convert.pixels import to_bgr8, warp_pixels
from hpe_convert.synth.thermal import thermal_faces
from hpe_convert.train import Model, get_recipe, load_model
from hpe_convert.transforms import crop_affine, transform_points
from hpe_datasets.io.images import decode_image, encode_image


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """16-bit frames whose labels have no mouth: 32 to learn from, and 6 to score."""
    folder, labels = tmp_path_factory.mktemp("thermal"), {}
    for number, face in enumerate(thermal_faces(38, max_yaw_deg=20, size_wh=(96, 80))):
        write(folder / "source", {f"{number:02d}.png": encode_image(face.pixels)})
        labels[f"{number:02d}.png"] = np.where(np.arange(68)[:, None] < 48, face.landmarks[:, :2], np.nan)
    store = hpe_convert.thermal(name_map(folder / "source", labels), folder / "store", workers=1)
    rows = [f"{name},{'train' if row < 32 else 'val'}\n" for row, name in enumerate(store.heads.id)]
    write(store.path, {"splits/s.csv": "id,part\n" + "".join(rows)})
    return store


@pytest.fixture(scope="module")
def trained(store, tmp_path_factory):
    run = tmp_path_factory.mktemp("landmarks")
    options = tiny_options("landmarks-cpu", epochs=20, validate_every=20, batch_size=4, lr=0.01, occlusion=0)
    result = run_cli("train", store.path, run, "--split", "s", "--json", *options)
    assert result.exit_code == 0, result.stderr
    return run, json.loads(result.stdout)


def test_it_learns_to_find_faces_and_evaluate_gives_its_errors(store, trained):
    run, last = trained
    scores = json.loads(run_cli("evaluate", run, store.path, "--split", "s", "--json").stdout)
    errors = scores["landmarks"]
    assert (scores["found"], errors["canthi"], errors["inner_points"]) == (1, 12, 6 * 31)
    assert errors["canthus_mm"] < 8
    assert (last["val_canthus_mm"], last["val_landmarks_mm"]) == pytest.approx(
        (errors["canthus_mm"], errors["inner_mm"]), abs=1e-3
    )
    text = run_cli("evaluate", run, store.path, "--split", "s").stdout
    assert f"canthi, bare and in view: {errors['canthus_mm']:.2f} mm" in text


def test_predict_stores_the_landmarks_that_were_learnt_and_no_others(store, trained, tmp_path):
    picture = write(tmp_path / "in", {"a.png": store.image_bytes(35)})
    result = run_cli("predict", trained[0], picture, "--store", tmp_path / "out")
    assert result.exit_code == 0, result.stderr
    (found,) = hpe_convert.open_store(tmp_path / "out").heads.landmarks
    assert np.isnan(found[48:]).all()
    assert np.linalg.norm(found[17:48] - store.heads.landmarks[35, 17:48], axis=1).mean() < 4


def test_a_picture_without_a_face_gives_none(trained, tmp_path):
    picture = write(tmp_path / "in", {"a.png": encode_image(np.zeros((3, 200), np.uint8))})
    assert hpe_convert.predict(trained[0], picture).head_count == 0
    assert TrainedDetector(trained[0]).detect(np.full((200, 3), 21.5, np.float32)) == []


def test_onnx_holds_the_close_look_at_one_face(store, trained, tmp_path):
    import onnxruntime

    assert run_cli("onnx", trained[0], tmp_path / "m.onnx").exit_code == 0
    box, side = face_box(*store.heads.pose)[35], load_model(trained[0]).network.config.window
    affine = crop_affine(box_centre(box), box_side(box) / 0.64, side)
    window = warp_pixels(to_bgr8(decode_image(store.image_bytes(35))), affine, side)
    score, landmarks = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        ["score", "landmarks"], {"image": window.transpose(2, 0, 1)[None]}
    )
    gaps = np.linalg.norm(landmarks[0] - transform_points(store.heads.landmarks[35], affine), axis=1)
    assert score[0] > 0.3 and gaps[17:48].mean() < 3 and np.isnan(landmarks[0, 48:]).all()


def test_canthus_uses_it_in_place_of_the_detector(store, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("HPE_CONVERT_CACHE", str(tmp_path / "cache"))
    frames = write(
        tmp_path / "in", {f"{name}.png": store.image_bytes(34 + at) for at, name in enumerate("ab")}
    )
    arguments = ["canthus", frames, tmp_path / "out", "--unit", "centikelvin", "--workers", 1, "--network"]
    result = run_cli(*arguments, trained[0])
    assert result.exit_code == 0, result.stderr
    found = pd.read_csv(tmp_path / "out" / "canthi.csv")[["right_x", "right_y", "left_x", "left_y"]]
    np.testing.assert_allclose(found.to_numpy().reshape(2, 2, 2), store.thermal.canthus[34:36], atol=3)
    assert not (tmp_path / "cache" / "detector").exists()

    assert "--keypoints does not apply" in run_cli(*arguments, trained[0], "--keypoints", "detector").stderr
    other = load_model(trained[0])
    other.network.practice[0] += 1
    other.save(tmp_path / "other.safetensors")
    assert "--overwrite" in run_cli(*arguments, tmp_path / "other.safetensors").stderr


def test_a_canthus_result_is_not_scored_on_the_frames_that_its_network_learnt(store, trained, tmp_path):
    learnt = load_model(trained[0]).learnt.among(store)
    rows = [learnt.argmax(), learnt.argmin()]
    frames = write(tmp_path / "in", {f"{store.images.id[row]}.png": store.image_bytes(row) for row in rows})
    result = hpe_convert.canthus(frames, tmp_path / "out", network=trained[0], workers=1)
    fair, flattered = (hpe_convert.evaluate(result.path, store, keep_learnt=keep) for keep in (False, True))
    assert (fair.matched, fair.heads, flattered.matched) == (1, (~learnt).sum(), 2)


def test_faces_are_followed_from_a_saved_state_and_a_newcomer_is_found(store, trained):
    first, second = (decode_image(store.image_bytes(row))[:, 16:80] for row in (34, 35))
    frames = [np.hstack([first, second if at > 1 else np.full_like(first, first.min())]) for at in range(7)]
    whole, resumed = TrainedDetector(trained[0]), TrainedDetector(trained[0])
    counts = []
    for frame in frames:
        resumed.reset(json.loads(json.dumps(whole.state())))
        faces = whole.track(frame)
        np.testing.assert_equal(resumed.track(frame), faces)
        counts.append(len(faces))
    assert counts == [1, 1, 1, 1, 1, 2, 2]
    assert faces[0].landmarks[30, 0] < 64 < faces[1].landmarks[30, 0]


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("cube-cpu", "the cube network gives no landmarks"),
        ("landmarks-cpu", "has not learnt the inner canthi"),
    ],
)
def test_canthus_refuses_a_network_that_gives_no_canthi(store, tmp_path, preset, message):
    Model(get_recipe(preset, **TINY[preset]).network.build()).save(tmp_path / "model.safetensors")
    result = run_cli("canthus", store.path, tmp_path / "out", "--network", tmp_path)
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "out").exists()
