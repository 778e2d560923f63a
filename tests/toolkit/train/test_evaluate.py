"""Scoring tables and checkpoints."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import run_cli

import hpe_convert
from hpe_convert import evaluate
from hpe_convert.scoring.heads import Framing, evaluation_boxes
from hpe_convert.train import load_model
from hpe_convert.train.samples import evaluation_set
from hpe_convert.transforms import invert, transform_points
from hpe_datasets.conventions import angles_to_matrix, from_matrix, matrix_to_angles
from hpe_datasets.io.tables import write_csv


def table(tmp_path, names, values, header="id,yaw,pitch,roll"):
    write_csv(
        tmp_path / "p.csv",
        header.split(","),
        ([name, *row] for name, row in zip(names, values.tolist(), strict=True)),
    )
    return tmp_path / "p.csv"


def scores(*arguments):
    result = run_cli("evaluate", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_errors_wrap_at_360_and_not_at_180_and_absent_rows_are_missed(tmp_path, faces):
    angles = faces.heads["euler_deg"] + np.array([363, -6, 180])
    angles[0] = np.nan
    result = scores(table(tmp_path, faces.heads["id"][:-2], angles[:-2]), faces.path)
    assert [result[key] for key in ("yaw", "pitch", "roll", "mae")] == pytest.approx(
        [3, 6, 180, 63], abs=1e-3
    )
    assert (result["heads"], result["missed"], result["count"]) == (31, 3, 28)
    assert sum(row["count"] for row in result["by_yaw"]) == 28


def test_a_constant_offset_is_found_and_removed(tmp_path, faces):
    angles = matrix_to_angles(faces.heads["rotation"] @ angles_to_matrix((0, 10, 0)))
    result = scores(table(tmp_path, faces.images["id"], angles), faces.path)
    assert result["geodesic"] == pytest.approx(10, abs=1e-3) and result["aligned"]["geodesic"] < 1e-3
    assert result["offset_deg"] == pytest.approx([0, 10, 0], abs=1e-3)


def test_frontal_and_rear_heads_are_scored_apart(tmp_path, scenes):
    angles = scenes.heads["euler_deg"].astype(float)
    rear = np.abs(angles[:, 0]) > 90
    angles[:, 0] += np.where(rear, 9, 3)
    result = scores(table(tmp_path, scenes.heads["id"], angles), scenes.path)
    assert (result["frontal"]["yaw"], result["rear"]["yaw"]) == pytest.approx((3, 9))
    assert (result["heads"], result["ignored"], result["false_detections"]) == (15, 3, 0)


def test_detections_are_matched_by_box(tmp_path, scenes):
    values = np.hstack([scenes.heads["euler_deg"], scenes.heads["box_xyxy"] + 3])
    values[0, 3:] += 100  # This head is missed, and its row is false.
    rows = [*range(17, -1, -1), 1]  # So is a second row for one head.
    names = "/data/" + scenes.images["path"][scenes.heads["image"]]
    result = scores(
        table(tmp_path, names[rows], values[rows], "image,yaw,pitch,roll,x1,y1,x2,y2"), scenes.path
    )
    assert (result["missed"], result["false_detections"], result["mae"]) == (1, 2, 0)


def test_other_conventions_columns_and_splits(tmp_path, faces):
    values = from_matrix(faces.heads["rotation"], "quaternion-xyzw")
    path = table(tmp_path, faces.images["path"], values, "Photo,qx,qy,qz,qw")
    result = scores(
        path, faces.path, "--convention", "quaternion-xyzw", "--column", "image=Photo", "--split", "s"
    )
    assert result["heads"] == 7 and result["mae"] < 1e-3


def test_a_table_from_a_spreadsheet_scores_as_the_clean_one(tmp_path, faces):
    path = table(tmp_path, faces.heads["id"], faces.heads["euler_deg"] + 1.5)
    clean = evaluate(path, faces)
    saved = path.read_text().replace(",", ";").replace(".", ",").replace("id;yaw", "ID;Yaw")
    path.write_text("My results\n\n" + saved + ";;;\n", encoding="utf-8-sig")
    assert evaluate(path, faces) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,yaw,pitch,roll\nother,1,2,3", "no row names a head or an image"),
        ("id,yaw,pitch,roll\n", "it has no rows"),
        ("id,yaw,pitch,roll\nscene/00#0,1,2,3\nscene/00,1,2,3", "lines 2 and 3: two predictions"),
        ("id,yaw,pitch,roll\nscene/01,1,2,3", "this image has 2 heads"),
        ("id,yaw,pitch\nscene/00,1,2", "needs the columns yaw, pitch, roll"),
        ("id,yaw,pitch,roll,rotation_frame\nscene/00,1,2,3,camera", "in the frame 'camera'"),
    ],
)
def test_an_unusable_table_is_refused(tmp_path, scenes, text, message):
    (tmp_path / "p.csv").write_text(text)
    result = run_cli("evaluate", tmp_path / "p.csv", scenes.path)
    assert result.exit_code == 2 and message in result.stderr


@pytest.fixture
def biwi_labels(tmp_path):
    """Two videos with a frame of the same name, and no pictures. The yaws are 25 and -15."""
    for video, yaw in (("01", 25), ("02", -15)):
        (folder := tmp_path / "biwi" / video).mkdir(parents=True)
        (folder / "rgb.cal").write_text(
            "500 0 320 0 500 240 0 0 1\n0 0 0 0\n1 0 0 0 1 0 0 0 1\n0 0 0\n640 480"
        )
        turn = Rotation.from_euler("y", yaw, degrees=True).as_matrix()
        np.savetxt(folder / "frame_00004_pose.txt", [*turn, (0, 0, 900)])
    return hpe_convert.relabel(
        tmp_path / "biwi", tmp_path / "out", images=False, protocol="fsanet", workers=1
    )


@pytest.mark.parametrize("name", ["{}/frame_00004_rgb.png", "C:\\hpdb\\{}\\FRAME_00004_RGB.PNG"])
def test_a_name_that_relabel_finds_is_found(tmp_path, biwi_labels, name):
    names, angles = [name.format("01"), name.format("02")], np.array([(27, 0, 0), (-13, 0, 0)])
    result = scores(table(tmp_path, names, angles, "image,yaw,pitch,roll"), biwi_labels.path)
    assert [result[key] for key in ("count", "yaw", "pitch", "roll")] == pytest.approx([2, 2, 0, 0], abs=1e-3)


def test_a_name_that_fits_two_images_or_another_folder_fits_none(tmp_path, biwi_labels):
    names = ["01/frame_00004", "frame_00004", "03/frame_00004"]
    result = scores(table(tmp_path, names, np.ones((3, 3))), biwi_labels.path)
    assert result["missed"] == 1 and result["notes"][0].startswith("2 rows name nothing")


def test_a_table_needs_no_torch(tmp_path, faces):
    path = table(tmp_path, faces.heads["id"], faces.heads["euler_deg"])
    code = "import sys; sys.modules['torch'] = None; from hpe_convert.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", code, "evaluate", path, faces.path], capture_output=True, text=True
    )
    assert "31 heads: 0 missed" in result.stdout, result.stderr


def test_the_box_that_follows_from_the_label_is_never_used(tmp_path, faces, photos, headposr_run):
    boxes, _ = evaluation_boxes(faces, Framing())
    assert np.abs(boxes - faces.heads["box_xyxy"]).mean() > 2
    first, again, other = (scores(headposr_run, faces.path, "--seed", seed) for seed in (0, 0, 1))
    assert first["box"].startswith("jitter") and first == again and first["mae"] != other["mae"]
    published = hpe_convert.relabel(photos, tmp_path, protocol="fsanet", workers=1)
    assert scores(headposr_run, published.path)["box"].startswith("protocol")
    np.testing.assert_array_equal(
        evaluation_boxes(published, Framing("protocol"))[0], published.heads["box_xyxy"]
    )
    assert run_cli("evaluate", headposr_run, faces.path, "--box", "protocol").exit_code == 2


def test_finding_nothing_gives_no_error_figure(faces, cube_run):
    result = scores(cube_run, faces.path, "--threshold", 1, "--keep-learnt")
    assert (result["missed"], result["found"], result["mae"]) == (31, 0, None)
    assert "--crop" in result["notes"][-1]


def test_a_canthus_result_goes_to_its_own_scoring(tmp_path, faces):
    (tmp_path / "canthi.csv").write_text("")
    result = run_cli("evaluate", tmp_path, faces.path)
    assert result.exit_code == 2 and "checkpoint" not in result.stderr and "safetensors" not in result.stderr


def test_rear_views_written_with_yaw_within_90_are_right(tmp_path, scenes):
    angles = Rotation.from_matrix(scenes.heads["rotation"]).as_euler("XYZ", degrees=True)[:, [1, 0, 2]] * (
        1,
        -1,
        1,
    )
    result = scores(table(tmp_path, scenes.heads["id"], angles), scenes.path)
    assert result["rear"]["count"] and result["mae"] < 0.01


def test_boxes_that_match_nothing_are_explained(tmp_path, faces):
    header = "image,yaw,pitch,roll,x1,y1,x2,y2"
    tight, fractions = (
        np.hstack([faces.heads["euler_deg"], np.tile(box, (31, 1))])
        for box in ([40, 40, 50, 50], [0, 0, 1, 1])
    )
    assert "lower --iou" in scores(table(tmp_path, faces.images["id"], tight, header), faces.path)["notes"][0]
    path = table(tmp_path, faces.images["id"], fractions, header)
    assert "fractions of the image" in run_cli("evaluate", path, faces.path).stderr


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        ("cube", "--box source"),
        ("cube", "--convention matrix"),
        ("crops", "--iou 0.3"),
        ("crops", "--threshold 0.9"),
        ("table", "--box source"),
        ("table", "--device cpu"),
        ("canthi", "--iou 0.3"),
        ("canthi", "--iou 7"),
        ("canthi", "--box jitter"),
        ("canthi", "--column yaw=Heading"),
    ],
)
def test_an_option_is_refused_where_it_would_do_nothing(
    tmp_path, faces, cube_run, headposr_run, kind, option
):
    (tmp_path / "canthi.csv").touch()
    results = {"cube": cube_run, "crops": headposr_run, "table": tmp_path / "p.csv", "canthi": tmp_path}
    result = run_cli("evaluate", results[kind], faces.path, *option.split())
    assert result.exit_code == 2 and option.split()[0] in result.stderr


def test_the_edge_of_a_stored_crop_is_kept_out_of_view_or_noted(tmp_path, photos, cube_run, headposr_run):
    crops = hpe_convert.relabel(photos, tmp_path, crop=0, workers=1)
    dataset, _ = evaluation_set(load_model(cube_run), [crops], [np.arange(31)])
    corners = transform_points([(0, 0), (31, 31)], invert(dataset[list(range(31))]["affine"]))
    assert (corners >= 0).all() and (corners <= crops.images["size_wh"][:, None] - 1).all()
    assert "in view" in evaluate(headposr_run, crops).notes[0]


def test_a_comparison_leaves_out_what_a_checkpoint_learnt(tmp_path, faces, headposr_run):
    path = table(tmp_path, faces.heads["id"], faces.heads["euler_deg"] + 1)
    result = scores(headposr_run, path, faces.path)
    assert (result["shared"], result["learnt"]) == (7, 24)
    assert [model["scores"]["count"] for model in result["models"]] == [7, 7]
    assert result["models"][1]["mae"] == pytest.approx(evaluate(headposr_run, faces).all.mae)
