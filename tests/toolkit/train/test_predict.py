"""`predict` on images and video, to tables, overlays and stores."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import run_cli

import hpe_convert
from hpe_convert.cube import UNIT_CUBE
from hpe_convert.jobs.evaluate import evaluate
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
    result = run_cli("predict", headposr_run, folder)
    assert result.exit_code == 2 and "Give --boxes" in result.stderr


@pytest.mark.parametrize("source", ["photos", "store"])
def test_a_predicted_table_scores_as_its_checkpoint(tmp_path, source, photos, faces, headposr_run):
    result = run_cli(
        "predict", headposr_run, photos if source == "photos" else faces.path, "--boxes", faces.path
    )
    assert len(pd.read_csv(io.StringIO(result.stdout))) == 31
    (tmp_path / "t.csv").write_text(result.stdout)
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
    assert "other" in [heads.item.id for heads in result.found] and "IMG_1" in [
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
