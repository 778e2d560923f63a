import json
import shutil

import cv2
import numpy as np
import pytest
from support import run_cli
from support.canthus import (
    LEFT_C,
    centikelvin,
    grey8,
    openpose,
    read_rows,
    scene,
    with_glasses,
    write_keypoints,
)

from hpe_convert.jobs.canthus import canthus
from hpe_datasets.io.video import iter_frames, write_video


@pytest.fixture
def source(tmp_path):
    (folder := tmp_path / "in" / "day").mkdir(parents=True)
    view = scene((10, 5, 0))
    for name, frame in (("=bare", view.celsius), ("glasses", with_glasses(view))):
        cv2.imwrite(str(folder / f"{name}.png"), centikelvin(frame))
        (folder / f"{name}_keypoints.json").write_text(json.dumps(openpose(view.keypoints)))
    return folder


def test_a_folder_with_openpose_files(source, tmp_path):
    run = run_cli("canthus", source.parent, tmp_path / "out", "--unit", "centikelvin", "--overlays")
    assert run.exit_code == 0
    assert "no medical device" in run.stdout
    bare, glasses = read_rows(tmp_path / "out" / "canthi.csv")
    assert bare["image"] == "day/=bare.png"
    assert float(bare["celsius"]) == pytest.approx(LEFT_C, abs=0.1)
    assert [float(bare[angle]) for angle in ("yaw", "pitch", "roll")] == pytest.approx([10, 5, 0], abs=0.2)
    regions = [np.float32(json.loads(bare[f"left_region_k{k}"])) for k in (1, 2, 3, 4)]
    assert np.all(np.diff([cv2.contourArea(region) for region in regions]) > 0)
    assert cv2.pointPolygonTest(regions[3], (float(bare["left_x"]), float(bare["left_y"])), False) > 0
    assert (glasses["celsius"], glasses["reason"], glasses["left_x"]) == ("", "glasses", bare["left_x"])
    for name, green in (("_bare", True), ("glasses", False)):
        picture = cv2.imread(str(tmp_path / "out" / "overlays" / "day" / f"{name}.png")).astype(int)
        assert (picture[..., 1] - picture[..., ::2].max(axis=2) > 60).any() == green


def test_without_a_unit_the_column_says_intensity(source, tmp_path):
    rows = read_rows(canthus(source, tmp_path / "out").table)
    assert "celsius" not in rows[0]
    assert float(rows[0]["intensity"]) == pytest.approx(30935, abs=10)
    assert rows[0]["image"] == "'=bare.png"


@pytest.mark.parametrize("unit", ["celsius", "kelvin/25", "decikelvin"])
def test_a_wrong_unit_is_refused_and_leaves_nothing(source, tmp_path, unit):
    run = run_cli("canthus", source, tmp_path / "out", "--unit", unit, "--overlays")
    assert run.exit_code == 2
    assert "not their unit" in run.stderr
    assert not (tmp_path / "out").exists()


def test_a_wrong_unit_is_refused_even_if_every_face_is_doubted(source, tmp_path):
    points = scene((10, 5, 0)).keypoints
    points[2] += (0, 70)
    table = write_keypoints(tmp_path / "points.csv", [("glasses.png", points)])
    command = ("canthus", source / "glasses.png", tmp_path / "out", "--keypoints", table, "--unit", "celsius")
    run = run_cli(*command)
    assert (run.exit_code, "not their unit" in run.stderr) == (2, True)


def test_options_take_any_letter_case_and_labels_need_a_store(source, tmp_path):
    assert canthus(source, tmp_path / "a", protocol="Paper").record["options"]["protocol"] == "paper"
    run = run_cli("canthus", source, tmp_path / "b", "--keypoints", "labels")
    assert (run.exit_code, "needs a thermal store" in run.stderr) == (2, True)


def test_every_input_is_a_row_or_listed(source, tmp_path):
    for name in ("lonely", "empty", "garbled"):
        shutil.copy(source / "glasses.png", source / f"{name}.png")
    (source / "broken.png").write_bytes(b"no picture")
    for name, content in (
        ("empty", '{"people": []}'),
        ("garbled", "{"),
        ("broken", '{"people": []}'),
        ("orphan", ""),
    ):
        (source / f"{name}_keypoints.json").write_text(content)
    out = canthus(source, tmp_path / "out").path
    assert sorted((row["id"], row["reason"]) for row in read_rows(out / "skipped.csv")) == [
        ("broken.png", "broken_image"),
        ("empty.png", "no_face"),
        ("garbled.png", "bad_keypoints"),
        ("lonely.png", "no_keypoints"),
        ("orphan", "no_image"),
    ]


def test_one_array_with_one_file_of_several_people(tmp_path):
    first, second = scene(nose_xy=(80, 130)), scene(nose_xy=(240, 130))
    np.save(tmp_path / "a.npy", np.maximum(first.celsius, second.celsius + 0.5) * 1.8 + 32)
    (tmp_path / "b.json").write_text(
        json.dumps(openpose(first.keypoints, second.keypoints, first.keypoints * np.nan))
    )
    rows = read_rows(
        canthus(tmp_path / "a.npy", tmp_path / "out", keypoints=tmp_path / "b.json", unit="fahrenheit").table
    )
    assert [float(row["celsius"]) for row in rows[:2]] == pytest.approx([LEFT_C, LEFT_C + 0.5], abs=0.1)
    assert rows[2]["reason"] == "too_few_points"


def test_results_are_kept_unless_overwritten_and_are_not_read_as_frames(source, tmp_path):
    out = source / "out"
    first = canthus(source, out, overlays=True).table.read_bytes()
    (out / "mine.txt").write_text("keep")
    assert "--overwrite" in run_cli("canthus", source, out).stderr
    assert "is the source" in run_cli("canthus", out / "overlays", out, "--overwrite").stderr
    assert run_cli("canthus", source, out, "--overwrite", "--unit", "kelvin").exit_code == 2
    assert (out / "overlays").is_dir()
    again = canthus(source, out, overwrite=True)
    assert (again.table.read_bytes(), again.record["skipped"]) == (first, {})
    assert sorted(path.name for path in out.iterdir()) == [
        ".journal",
        "canthi.csv",
        "canthi.json",
        "mine.txt",
        "people.csv",
        "skipped.csv",
    ]
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "canthi.csv").write_text("mine")
    assert "in the way" in run_cli("canthus", source, tmp_path / "other", "--overwrite").stderr


def test_a_zip_gives_the_folders_table(source, tmp_path):
    archive = shutil.make_archive(tmp_path / "in", "zip", source)
    assert (
        canthus(archive, tmp_path / "a").table.read_bytes()
        == canthus(source, tmp_path / "b").table.read_bytes()
    )


def test_videos_get_a_window_reading_with_any_number_of_workers(tmp_path):
    view = scene()
    (folder := tmp_path / "in").mkdir()
    frames = [cv2.cvtColor(grey8(view.celsius + 1.0 * (n == 4)), cv2.COLOR_GRAY2BGR) for n in range(6)]
    for name in "ab":
        write_video(folder / f"{name}.mp4", frames, 10, crf="5")
    points = write_keypoints(
        tmp_path / "k.csv", [(f"{v}.mp4#{n}", view.keypoints) for v in "ab" for n in range(5)]
    )
    result = canthus(folder, tmp_path / "one", keypoints=points, overlays=True, workers=1)
    assert (
        canthus(folder, tmp_path / "two", keypoints=points, workers=2).table.read_bytes()
        == result.table.read_bytes()
    )
    rows = read_rows(result.table)
    assert [row["window_intensity"] != "" for row in rows] == [False, False, True, True, True] * 2
    assert float(rows[4]["intensity"]) - float(rows[4]["window_intensity"]) == pytest.approx(255 / 18, abs=2)
    assert result.record["skipped"] == {"no_keypoints": 2}
    assert len(list(iter_frames(result.path / "overlays" / "a.mp4"))) == 6


@pytest.mark.parametrize("name", ["missing", "empty", "bad.mp4", "bad.png"])
def test_an_unusable_source_is_named(tmp_path, name):
    (tmp_path / "empty").mkdir()
    for bad in ("bad.mp4", "bad.png"):
        (tmp_path / bad).write_text("text")
    points = write_keypoints(tmp_path / "k.csv", [("bad.png", scene().keypoints)])
    run = run_cli("canthus", tmp_path / name, tmp_path / "out", "--keypoints", points)
    assert (run.exit_code, name in run.stderr) == (2, True)
