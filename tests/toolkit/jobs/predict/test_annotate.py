"""`annotate --faces-only` on rendered faces, whose poses are known."""

import json
import shutil
import subprocess
import sys
from functools import cache

import cv2
import numpy as np
import pytest
from support import assert_same_labels, run_cli

from hpe_convert import InputError, annotate, open_store, relabel
from hpe_convert.finders.faces import FaceFinder
from hpe_convert.jobs.predict import drafts
from hpe_convert.metrics import geodesic_deg
from hpe_convert.store import Origin
from hpe_convert.synth.faces import backdrop, draw_head
from hpe_datasets.io.video import write_video

pytestmark = pytest.mark.usefixtures("detector")
POSES = [(25, 0, 0), (-25, 0, 0), (0, 20, 0), (0, -15, 0), (0, 0, 25), (10, 5, -20)]


@cache
def portrait(euler_deg=(20, 5, 10)):
    rng = np.random.default_rng(1)
    return draw_head(backdrop((260, 220), rng), np.array(euler_deg, float), (130, 110), 110, rng)


def faces_in(source, out, **options):
    return annotate(source, out, **{"faces_only": True, "workers": 1, "progress": False} | options)


def assert_shows(store, row, face, scale=1, shift_xy=(0, 0)):
    rotation, nose_xy, edge_px = store.heads.at(row).pose
    assert geodesic_deg(rotation, face.rotation) < 12
    assert np.linalg.norm((nose_xy - shift_xy) / scale - face.nose_xy) < 0.06 * face.edge_px
    assert edge_px == pytest.approx(scale * face.edge_px, rel=0.2)


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number, pose in enumerate(POSES):
        cv2.imwrite(folder / f"{number}.jpg", portrait(pose).pixels)
    return folder


def test_every_picture_is_labelled_or_listed(photos, tmp_path):
    cv2.imwrite(photos / "wall.png", np.full((90, 300), 128, np.uint8))
    cv2.imwrite(photos / "line.png", np.zeros((1, 9000), np.uint8))
    (photos / "cut.jpg").write_bytes((photos / "0.jpg").read_bytes()[:900])
    run = run_cli("annotate", photos, tmp_path / "out", "--faces-only", "--json", "--workers", 1)
    summary, store = json.loads(run.stdout), open_store(tmp_path / "out")
    assert summary["skipped_by_reason"] == {"no_head": 2, "truncated_image": 1}
    assert (summary["labels"]["labelled"], store.manifest.job) == (len(POSES), "annotate")
    for row, pose in enumerate(POSES):
        assert_shows(store, row, portrait(pose))
        apart_px = np.linalg.norm(store.heads.landmarks[row] - portrait(pose).landmarks[:, :2], axis=1)
        assert apart_px[17:].mean() < 4
    assert {*store.heads.origin} == {Origin.NETWORK} and store.heads.note[0].startswith("model-labelled")
    assert (store.heads.expected_error_deg < 20).all() and store.heads.track is None


@pytest.mark.parametrize("kind", ["grey.png", "deep.png", "alpha.png", "huge.jpg"])
def test_pictures_of_every_kind(tmp_path, kind):
    pixels, scale = portrait().pixels, 17 if kind == "huge.jpg" else 1
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    kinds = {"grey.png": grey, "deep.png": 16 * grey.astype(np.uint16)}
    kinds["alpha.png"] = cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA)
    cv2.imwrite(tmp_path / kind, kinds.get(kind, cv2.resize(pixels, None, fx=scale, fy=scale)))
    store = faces_in(tmp_path / kind, tmp_path / "out", min_head=60 * scale)
    assert len(store) == 1
    assert_shows(store, 0, portrait(), scale, (scale - 1) / 2)


def test_small_faces_beside_a_large_one_are_each_found_once(tmp_path):
    scene, small = np.full((700, 1300, 3), 90, np.uint8), cv2.resize(portrait().pixels, None, fx=0.5, fy=0.5)
    scene[:660, :780] = cv2.resize(portrait().pixels, None, fx=3, fy=3)
    scene[300:410, 800:930] = scene[590:, 1170:] = small
    cv2.imwrite(tmp_path / "scene.png", scene)
    store = faces_in(tmp_path / "scene.png", tmp_path / "out")
    assert len(store) == 3
    for row, place in enumerate([(3, (1, 1)), (0.5, (800, 300)), (0.5, (1170, 590))]):
        assert_shows(store, row, portrait(), *place)


def test_a_zip_a_store_and_two_workers_give_the_folder_s_labels(photos, tmp_path, monkeypatch):
    plain = faces_in(photos, tmp_path / "plain")
    assert_same_labels(plain, faces_in(shutil.make_archive(photos, "zip", photos), tmp_path / "zipped"))
    assert_same_labels(plain, faces_in(plain, tmp_path / "again"))
    monkeypatch.setattr(drafts, "split_evenly", lambda sizes: (slice(n, n + 1) for n in range(len(sizes))))
    assert_same_labels(plain, faces_in(photos, tmp_path / "two", workers=2))


def test_a_store_s_pictures_stay_in_their_groups(photos, tmp_path):
    rows = "".join(f"{number}.jpg,20,10,5,60,40,200,180,person{number // 3}\n" for number in range(6))
    (photos / "poses.csv").write_text("image,yaw,pitch,roll,x1,y1,x2,y2,group\n" + rows)
    source = relabel(photos, tmp_path / "source", convention="300w-lp", workers=1)
    assert faces_in(source, tmp_path / "out").heads.group.tolist() == ["person0"] * 3 + ["person1"] * 3


def test_boxes_of_a_face_or_a_head_give_the_same_cube_and_an_empty_one_no_label(photos, tmp_path):
    boxes = (
        "0.jpg,95,85,165,160\n1.jpg,60,35,200,175\n1.jpg,0,0,20,20\n2.jpg,900,900,990,990\ngone.jpg,0,0,9,9"
    )
    (photos / "boxes.csv").write_text("image,x1,y1,x2,y2\n" + boxes)
    store = faces_in(photos / "boxes.csv", tmp_path / "out")
    assert store.heads.ignore.tolist() == [False, False, True, True]
    assert_shows(store, 0, portrait(POSES[0]))
    assert_shows(store, 1, portrait(POSES[1]))
    assert store.manifest["skipped_by_reason"] == {"no_box": 3, "no_image": 1}
    assert_same_labels(store, faces_in(photos, tmp_path / "same", boxes=photos / "boxes.csv"))


def test_a_video_has_tracks_times_and_steadier_poses(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "_DRAFT_FRAMES", 4)  # So tracks must cross tasks and shards.
    rng, pair = np.random.default_rng(0), np.hstack([portrait().pixels, portrait(POSES[1]).pixels])
    frames = [(np.roll(pair, 2 * n, 1) + rng.normal(0, 8, pair.shape)).clip(0, 255) for n in range(10)]
    write_video(clip := tmp_path / "clip.mp4", np.array(frames, np.uint8), 25)
    smooth, raw = faces_in(clip, tmp_path / "smooth"), faces_in(clip, tmp_path / "raw", smooth=False)
    for store in (smooth, raw):
        assert store.heads.track.tolist() == store.heads.group.tolist() == ["clip.mp4#t0", "clip.mp4#t1"] * 10
        np.testing.assert_allclose(store.images.time_s, np.arange(10) / 25)
    shake = [geodesic_deg(each.heads.rotation[2:], each.heads.rotation[:-2]).mean() for each in (smooth, raw)]
    assert shake[0] < 0.6 * shake[1]


def test_crops_and_overlays(photos, tmp_path):
    store = faces_in(photos, tmp_path / "out", size=64, overlays=tmp_path / "drawn")
    assert store.image(0).shape == (64, 64, 3) and len(list((tmp_path / "drawn").glob("*.jpg"))) == 6
    assert store.heads.landmarks[:, 17:].min() > 0 and store.heads.landmarks[:, 17:].max() < 64


def test_a_finished_store_is_not_searched_again_unless_damaged(photos, tmp_path, monkeypatch):
    shard = faces_in(photos, tmp_path / "out").shard_paths[0]
    whole = shard.read_bytes()
    with monkeypatch.context() as patch:
        patch.delattr(FaceFinder, "__call__")
        assert len(faces_in(photos, tmp_path / "out")) == 6
    shard.write_bytes(whole[:-1] + b"?")
    faces_in(photos, tmp_path / "out")
    assert shard.read_bytes() == whole


def test_nobody_at_all_is_an_error_that_leaves_nothing(tmp_path):
    cv2.imwrite(tmp_path / "wall.png", np.zeros((90, 90), np.uint8))
    with pytest.raises(InputError, match="no head was found"):
        faces_in(tmp_path / "wall.png", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_it_needs_no_pytorch_and_prints_nothing_else(photos, tmp_path):
    code = "import sys, hpe_convert; hpe_convert.annotate(*sys.argv[1:], faces_only=True, workers=1)\n"
    code += "assert not {'torch', 'simplejpeg'} & {*sys.modules}"
    run = subprocess.run([sys.executable, "-c", code, photos, tmp_path / "out"], capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")


def test_real_group_photographs_give_every_face(samples, tmp_path):
    store = faces_in(samples / "landmark_sets" / "dlib", tmp_path / "out")
    assert np.bincount(store.heads.image[~store.heads.ignore]).tolist() == [7, 2, 3, 6]
