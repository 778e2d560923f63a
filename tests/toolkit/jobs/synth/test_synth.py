import json

import numpy as np
import pytest
from support import run_cli

import dl3dmm
from hpe_convert import cube2pose, open_store, synthesise, validate
from hpe_convert.boxes import box_side
from hpe_convert.jobs.synth import job
from hpe_convert.metrics import geodesic_deg
from hpe_convert.synth import scenes
from hpe_datasets.io.images import decode_image

SMALL = {"width": 64, "workers": 1}


@pytest.fixture(scope="module")
def portraits(tmp_path_factory):
    return synthesise(tmp_path_factory.mktemp("synth") / "store", count=16, **SMALL)


def test_portraits_show_heads_from_every_side(portraits):
    subject = np.char.endswith(list(portraits.heads.id), "#0")
    yaw_deg = np.abs(portraits.heads.euler_deg[subject, 0])
    assert subject.sum() == 16
    assert yaw_deg.min() < 30
    assert yaw_deg.max() > 130
    assert np.allclose(box_side(portraits.heads.box_xyxy[subject]), 0.65 * 64, atol=0.05 * 64)


def test_the_cubes_agree_with_a_fit_to_the_landmarks(portraits):
    heads = portraits.heads
    fitted = dl3dmm.fit_landmarks(dl3dmm.builtin_head(), heads.landmarks)
    assert np.median(geodesic_deg(fitted.rotation, heads.rotation)) < 5
    assert np.allclose(cube2pose(heads.cube).nose_xy, heads.landmarks[:, dl3dmm.NOSE], atol=0.05)
    assert validate(portraits, workers=1).ok


def test_a_picture_depends_on_its_seed_and_number_alone(portraits, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "split_evenly", lambda *_, **__: [slice(0, 1), slice(1, 3)])
    again = synthesise(tmp_path / "again", count=3, width=64, workers=2)
    other = synthesise(tmp_path / "other", count=1, seed=1, **SMALL)
    assert [again.image_bytes(row) for row in range(3)] == [portraits.image_bytes(row) for row in range(3)]
    assert np.array_equal(again.heads.cube, portraits.heads.cube[: len(again)])
    assert other.image_bytes(0) != portraits.image_bytes(0)


def test_thermal_scenes_are_warm_where_the_labels_put_a_face(tmp_path):
    options = "--count 6 --people 4 --width 128 --height 96 --min-head 30 --thermal --workers 1 --json"
    result = run_cli("synth", tmp_path / "out", *options.split())
    assert json.loads(result.stdout)
    store = open_store(tmp_path / "out")
    heads = store.heads
    assert len(store) > 6
    assert box_side(heads.box_xyxy).min() > 29.9
    frames = np.stack([decode_image(store.image_bytes(row)) for row in range(6)])
    assert (frames.dtype, frames.shape) == (np.uint16, (6, 96, 128))
    facing = (heads.rotation[:, 2, 2] > 0.3) & (heads.hidden_fraction < 0.1)
    x, y = heads.landmarks[facing, 62].round().astype(int).T
    assert 29 < np.median(frames[heads.image[facing], y, x] / 100 - 273.15) < 37


def test_a_head_behind_another_or_past_the_edge_is_ignored(tmp_path, monkeypatch):
    places = [((60, 60), 70), ((60, 60), 25), ((135, 20), 30)]
    monkeypatch.setattr(scenes, "_group", lambda *_: [scenes._Place(np.array(xy), px) for xy, px in places])
    heads = synthesise(tmp_path / "out", count=1, people=3, width=128, workers=1).heads
    assert heads.ignore.tolist() == [False, True, True]
    assert heads.hidden_fraction[1] > 0.9


@pytest.mark.parametrize(
    ("options", "said"),
    [("--count 0", "count"), ("--min-head 30", "--people"), ("--people 2 --min-head 300", "does not fit")],
)
def test_options_that_make_no_sense_are_refused(options, said, tmp_path):
    result = run_cli("synth", tmp_path / "out", *options.split())
    assert (result.exit_code, said in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
