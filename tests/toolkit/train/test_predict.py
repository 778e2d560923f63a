"""`predict` on images and video, to tables, overlays and stores."""

import io
import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import run_cli
from support.interrupt import once_at
from support.models import require_all_models

import hpe_convert
from hpe_convert import evaluate
from hpe_convert.boxes import face_box
from hpe_convert.cube import UNIT_CUBE
from hpe_convert.jobs.predict import drafts
from hpe_convert.runtime.output_dir import OutputDir
from hpe_convert.store import Origin, Placement
from hpe_convert.synth.faces import random_faces
from hpe_convert.train import CubeNet, predict
from hpe_datasets.io.video import iter_frames, write_video


@pytest.fixture
def sees_one_head(monkeypatch):
    """Whatever the picture, the cube network finds a frontal head of edge 8 at (17.5, 13.5) of its 32 pixels."""

    def forward(self, images):
        values = {
            "centre_offset": [0.5, 0.5],
            "box_size": [3, 3],
            "displacements": UNIT_CUBE[:, :2].ravel() * 2 + 0.5,
        }
        maps = {
            name: torch.tensor(x).view(1, -1, 1, 1).expand(len(images), -1, 8, 8)
            for name, x in values.items()
        }
        heat = torch.full((len(images), 1, 8, 8), -9.0)
        heat[images.flatten(1).bool().any(1), 0, 3, 4] = 9  # But none in a black picture.
        return maps | {"centre_heat": heat}

    monkeypatch.setattr(CubeNet, "forward", forward)


@pytest.fixture
def folder(tmp_path):
    """A wide photo, the same on its side with an EXIF turn, a black one, a cut one and a video."""
    source = tmp_path / "source"
    source.mkdir()
    wide, turned = Image.new("RGB", (320, 160), "grey"), Image.Exif()
    turned[0x0112] = 6
    wide.save(source / "wide.jpg")
    wide.transpose(Image.Transpose.ROTATE_90).save(source / "phone.JPG", exif=turned)
    Image.new("L", (50, 50)).save(source / "black.png")
    (source / "cut.jpg").write_bytes((source / "wide.jpg").read_bytes()[:700])
    write_video(source / "clip.mp4", [np.array(wide)] * 5, 10)
    return source


def test_every_picture_is_in_every_output_or_listed(tmp_path, folder, cube_run, sees_one_head):
    outputs = ["--table", tmp_path / "t.csv", "--overlays", tmp_path / "drawn", "--store", tmp_path / "store"]
    result = run_cli("predict", cube_run, folder, *outputs, "--stride", 2, "--json")
    assert json.loads(result.stdout) == {
        "heads": 5,
        "pictures": 5,
        "skipped_by_reason": {"no_head": 1, "truncated_image": 1},
    }
    table = pd.read_csv(tmp_path / "t.csv").set_index("id")
    assert (
        table.loc["cut", "note"].startswith("truncated_image")
        and table.loc["clip/000004#d0", "image"] == "clip.mp4#4"
    )
    # Ten pixels to each of the network's, whose square starts 80 rows above the picture.
    np.testing.assert_allclose(
        table.dropna(subset="yaw")[["nose_x", "nose_y", "edge", "yaw"]], [[179.5, 59.5, 80, 0]] * 5
    )

    store = hpe_convert.open_store(tmp_path / "store")
    assert store.manifest["counts"]["images"] == {"found": 7, "written": 5, "skipped": 2}
    assert store[3]["id"] == "phone#d0" and store[3]["image"].shape == (160, 320, 3)
    assert store[3]["note"].startswith("model-labelled")
    assert {*store.heads.origin} == {Origin.NETWORK} and {*store.heads.placement} == {Placement.MEASURED}
    np.testing.assert_allclose(store[0]["cube"][0], (139.5, 19.5))
    assert (
        np.array(Image.open(tmp_path / "drawn" / "wide.jpg"))[19:21, 180, 0].max() > 150
    )  # The red front face.
    assert len(list(iter_frames(tmp_path / "drawn" / "clip.mp4"))) == 3
    assert run_cli("predict", cube_run, folder, *outputs).exit_code == 2
    assert run_cli("predict", cube_run, folder, "--overlays", folder, "--overwrite").exit_code == 2


def test_headposr_takes_boxes_from_a_cube_network_or_a_table(
    tmp_path, folder, cube_run, headposr_run, sees_one_head
):
    (detected,) = predict(headposr_run, folder / "wide.jpg", boxes=cube_run).found
    np.testing.assert_allclose(detected.nose_xy, [(179.5, 59.5)])
    # The cube's head box, not the 120 pixels that the box head gives.
    np.testing.assert_allclose(detected.box_xyxy, [(129.5, -2.5, 229.5, 97.5)])
    (tmp_path / "b.csv").write_text(
        "file,x,y,w,h\nwide.jpg,129.5,-2.5,100,100\nwide.jpg,0,0,50,50\ngone.jpg,0,0,9,9"
    )
    given = predict(headposr_run, folder, boxes=tmp_path / "b.csv")
    np.testing.assert_allclose(given.found[0].euler_deg[:1], detected.euler_deg, atol=0.01)
    assert given.head_count == 2 and given.skipped[-1][:2] == ("gone.jpg", "no_image")


def test_headposr_gives_whole_cubes_with_no_boxes_and_with_a_face_detector_s(tmp_path, headposr_run):
    require_all_models()
    (face,) = random_faces(1, 2, max_yaw_deg=30, size_px=200)
    pose = (face.rotation, face.nose_xy, face.edge_px)
    cv2.imwrite(tmp_path / "a.png", face.pixels)
    cv2.imwrite(tmp_path / "wall.png", np.full((60, 60), 99, np.uint8))
    (tmp_path / "b.csv").write_text("image,x1,y1,x2,y2\na.png,{},{},{},{}".format(*face_box(*pose)))
    results = [
        predict(headposr_run, tmp_path, **options)
        for options in ({}, {"boxes": tmp_path / "b.csv"}, {"boxes": tmp_path / "b.csv", "margin": 0.0})
    ]
    assert [result.skipped[0].reason for result in results] == ["no_head", "no_box", "no_box"]
    for (heads,) in (result.found for result in results):
        assert heads.edge_px == pytest.approx([face.edge_px], rel=0.2)
        assert heads.expected_error_deg is None
    assert not np.allclose(results[1].found[0].euler_deg, results[2].found[0].euler_deg)  # Cropped as given.


@pytest.mark.parametrize("source", ["photos", "store"])
def test_a_predicted_table_scores_as_its_checkpoint(tmp_path, source, photos, faces, headposr_run):
    result = run_cli(
        "predict", headposr_run, photos if source == "photos" else faces.path, "--boxes", faces.path
    )
    assert len(pd.read_csv(io.StringIO(result.stdout))) == 31
    (tmp_path / "t.csv").write_text(result.stdout)
    assert [evaluate(tmp_path / "t.csv", faces, keep_learnt=keep).heads for keep in (False, True)] == [7, 31]
    assert evaluate(tmp_path / "t.csv", faces).all.mae == pytest.approx(
        evaluate(headposr_run, faces).all.mae, abs=1e-3
    )


def test_a_source_with_nothing_readable_is_refused(tmp_path, folder, cube_run):
    (tmp_path / "empty").mkdir()
    shutil.copy(folder / "cut.jpg", tmp_path / "video.mp4")
    for source, message in [
        ("empty", "no images or videos"),
        ("source/cut.jpg", "no JPEG end"),
        ("video.mp4", "video.mp4"),
    ]:
        result = run_cli("predict", cube_run, tmp_path / source, "--threshold", 1)
        assert result.exit_code == 2 and message in result.stderr


def test_pictures_in_other_formats_are_read_or_listed(folder, cube_run, sees_one_head):
    shutil.copy(folder / "wide.jpg", folder / "other.jfif")
    (folder / "IMG_1.HEIC").write_bytes(bytes(4) + b"ftypheic" + bytes(99))
    result = predict(cube_run, folder)
    assert "other" in [heads.entry.id for heads in result.found] and "IMG_1.HEIC" in [
        skip.id for skip in result.skipped
    ]


def test_outputs_that_collide_are_refused_before_any_is_written(tmp_path, folder, cube_run):
    out = tmp_path / "out"
    for options in (
        ["--table", out / "t.csv", "--store", out],
        ["--table", tmp_path],
        ["--store", folder / "cut.jpg"],
    ):
        assert run_cli("predict", cube_run, folder, *options, "--overwrite").exit_code == 2
    assert not out.exists()


def test_ignored_heads_stay_ignored(tmp_path, scenes, headposr_run):
    predict(headposr_run, scenes.path, boxes=scenes.path, store=tmp_path)
    np.testing.assert_array_equal(hpe_convert.open_store(tmp_path).heads["ignore"], scenes.heads["ignore"])
    assert {*hpe_convert.open_store(tmp_path).heads.placement} == {Placement.ROUGH}


def test_overlays_never_replace_photographs_and_replace_all_earlier_overlays(
    tmp_path, folder, cube_run, sees_one_head
):
    store, drawn = tmp_path / "store", tmp_path / "drawn"
    predict(cube_run, folder, store=store, overlays=drawn)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run_cli("predict", cube_run, store, "--overlays", folder, "--overwrite")
    assert result.exit_code == 2 and "wide.jpg is in the way" in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    predict(cube_run, folder / "wide.jpg", overlays=drawn, overwrite=True)
    assert sorted(path.name for path in drawn.iterdir()) == [".journal", "wide.jpg"]


def test_a_long_video_goes_on_from_where_it_stopped(tmp_path, cube_run, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 255, (23, 4, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    write_video(clip := tmp_path / "clip.mp4", noise, 10)
    whole = predict(cube_run, clip, threshold=0, stride=2)
    monkeypatch.setattr(drafts, "_DRAFT_FRAMES", 4)
    outputs = {"table": tmp_path / "t.csv", "overlays": tmp_path / "drawn", "store": tmp_path / "store"}
    options = {"threshold": 0, "stride": 2, "workers": 1, **outputs}

    def stop():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OutputDir, *once_at("task", stop))
        predict(cube_run, clip, **options)
    seen, forward = [], CubeNet.forward
    monkeypatch.setattr(
        CubeNet, "forward", lambda self, images: seen.append(len(images)) or forward(self, images)
    )
    resumed = predict(cube_run, clip, **options)
    assert seen == [4, 4] and [heads.entry.number for heads in resumed.found] == [*range(0, 23, 2)]
    for ours, theirs in zip(resumed.found, whole.found, strict=True):
        np.testing.assert_allclose(ours.score, theirs.score, atol=1e-4)
    assert outputs["table"].read_bytes() == resumed.to_csv()
    assert hpe_convert.open_store(outputs["store"]).image_count == 12
    assert len(list(iter_frames(outputs["overlays"] / "clip.mp4"))) == 12


def test_each_page_of_a_stack_is_a_picture(tmp_path, cube_run, sees_one_head):
    page = Image.linear_gradient("L")
    page.save(tmp_path / "pages.tif", save_all=True, append_images=[page])
    predict(cube_run, tmp_path / "pages.tif", overlays=tmp_path / "drawn", store=tmp_path / "store")
    assert sorted(path.name for path in (tmp_path / "drawn/pages").iterdir()) == ["000000.jpg", "000001.jpg"]
    assert hpe_convert.open_store(tmp_path / "store").heads.group.tolist() == ["pages.tif"] * 2


def test_a_given_box_goes_to_the_one_picture_that_its_name_means(tmp_path, folder, headposr_run):
    for name in ("old/wide.jpg", "a/twin.jpg", "b/twin.jpg"):
        (folder / name).parent.mkdir()
        shutil.copy(folder / "wide.jpg", folder / name)
    names = ("WIDE.JPG", "twin.jpg", "C:\\films\\clip.mp4#3")
    (tmp_path / "b.csv").write_text("image,x,y,w,h\n" + "".join(f"{name},0,0,50,50\n" for name in names))
    result = predict(headposr_run, folder, boxes=tmp_path / "b.csv")
    assert [heads.entry.id for heads in result.found] == ["clip/000003", "wide"]
    assert result.skipped[-1][:2] == ("twin.jpg", "no_image")


def test_a_cluster_gives_the_same_table(photos, faces, headposr_run):
    distributed = pytest.importorskip("distributed")
    here = {"host": "127.0.0.1", "protocol": "tcp://", "scheduler_port": 0, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **here) as cluster:
        remote = predict(headposr_run, photos, boxes=faces.path, scheduler=cluster.scheduler_address)
    assert remote.to_csv() == predict(headposr_run, photos, boxes=faces.path, workers=1).to_csv()


def test_an_option_is_refused_where_it_would_do_nothing(faces, cube_run, headposr_run):
    for run, option, more in [
        (cube_run, ["--margin", 0.2], []),
        (cube_run, ["--boxes", faces.path], []),
        (headposr_run, ["--threshold", 0.9], ["--boxes", faces.path]),
    ]:
        result = run_cli("predict", run, faces.path, *option, *more)
        assert result.exit_code == 2 and f"{option[0]} does not apply" in result.stderr
