"""Frames as thermal cameras export them, through the commands."""

import cv2
import numpy as np
import pytest
from support.cameras import matrix_text, r_jpeg
from support.canthus import LEFT_C, centikelvin, grey8, read_rows, scene, write_keypoints

import dl3dmm
from hpe_convert import score_canthi, thermal
from hpe_convert.jobs.canthus import canthus

SMALL = {"px_per_mm": 0.5, "size_wh": (160, 120)}


@pytest.fixture(scope="module")
def view():
    return scene(nose_xy=(70, 65), **SMALL)


def enlarged(points, zoom):
    return (points + 0.5) * zoom - 0.5


def assert_read(result, view, zoom=1):
    (row,) = read_rows(result.table)
    assert float(row["celsius"]) == pytest.approx(LEFT_C, abs=0.15)
    found = [[float(row[f"{side}_{axis}"]) for axis in "xy"] for side in ("right", "left")]
    assert found == pytest.approx(enlarged(view.canthi, zoom), abs=zoom)


def write_pts(path, zoom=1):
    points = enlarged(0.5 * dl3dmm.builtin_head().mean_landmarks[:, :2] + (70, 65), zoom) + 1
    path.write_text("version: 1\nn_points: 68\n{\n" + "".join(f"{x} {y}\n" for x, y in points) + "}\n")


def save(path, celsius):
    if path.suffix == ".csv":
        path.write_text(matrix_text(celsius))
    elif path.suffix == ".npy":
        np.save(path, celsius)
    else:
        cv2.imwrite(str(path), celsius.astype(float))


@pytest.mark.parametrize("name", ["frame.tif", "frame.csv"])
def test_doubles_and_text_beside_their_keypoints(view, name, tmp_path):
    (source := tmp_path / "in").mkdir()
    save(source / name, view.celsius)
    points = write_keypoints(source / "k.csv", [(name, view.keypoints)])
    assert_read(canthus(source, tmp_path / "out", keypoints=points, unit="celsius"), view)


def test_a_camera_mounted_sideways(view, tmp_path):
    save(tmp_path / "a.npy", np.rot90(view.celsius))
    points = write_keypoints(tmp_path / "k.csv", [("a", view.keypoints)])
    assert_read(
        canthus(tmp_path / "a.npy", tmp_path / "out", keypoints=points, unit="celsius", rotate=90), view
    )


def test_an_r_jpegs_labels_are_in_its_picture(view, tmp_path):
    (source := tmp_path / "in").mkdir()
    (source / "a.jpg").write_bytes(r_jpeg(view.celsius, 1.375))
    write_pts(source / "a.pts", 1.375)
    truth = thermal(source, tmp_path / "truth", workers=1)
    assert_read(canthus(truth.path, tmp_path / "labels", keypoints="labels"), view, 1.375)
    points = write_keypoints(tmp_path / "k.csv", [("a", enlarged(view.keypoints, 1.375))])
    assert_read(canthus(source, tmp_path / "table", keypoints=points), view, 1.375)
    score = score_canthi(tmp_path / "table", truth)
    assert (score.matched, score.heads) == (1, 1)
    assert score.methods["unrefined"]["iou"][3] > 0.8
    write_keypoints(points, [("a", view.keypoints)])
    assert_read(canthus(source, tmp_path / "grid", keypoints=points, pixels="grid"), view)


@pytest.mark.parametrize(
    ("name", "zoom"), [("a.npy", 2), ("a.tif", 1), ("a.tif", 2), ("a.csv", 2), ("a.csv", 0)]
)
def test_temperatures_are_stored_and_not_their_preview(view, name, zoom, tmp_path):
    (source := tmp_path / "in").mkdir()
    save(source / name, view.celsius)
    if zoom:
        cv2.imwrite(str(source / "a.jpg"), cv2.resize(grey8(view.celsius), None, fx=zoom, fy=zoom))
    write_pts(source / "a.pts", zoom or 1)
    truth = thermal(source, tmp_path / "truth", workers=1)
    assert (truth.images.id.tolist(), truth.images.path.tolist()) == (["a"], [name])
    skipped = [(row["id"], row["reason"]) for row in read_rows(truth.path / "skipped.csv")]
    assert skipped == ([("a.jpg", "other_copy")] if zoom else [])
    assert_read(canthus(truth.path, tmp_path / "out", keypoints="labels", unit="celsius"), view)


def measure(views, tmp_path, stack=False, **options):
    (source := tmp_path / "in").mkdir()
    frames = [centikelvin(view.celsius) for view in views]
    names = [f"clip.npy#{n}" if stack else f"frame_{n}.png" for n in range(len(views))]
    if stack:
        np.save(source / "clip.npy", frames)
    else:
        for name, frame in zip(names, frames, strict=True):
            cv2.imwrite(str(source / name), frame)
    points = write_keypoints(tmp_path / "k.csv", zip(names, (view.keypoints for view in views), strict=True))
    result = canthus(source, tmp_path / "out", keypoints=points, unit="centikelvin", workers=1, **options)
    return read_rows(result.table)


def people(count):
    """Heads of other sizes and poses, with their eyes in about the same place."""
    rng = np.random.default_rng(1)
    return [
        scene(rng.uniform(-15, 15, 3), 0.45 + 0.06 * (number * 3 % 5), (70, 65), (160, 120))
        for number in range(count)
    ]


@pytest.mark.parametrize("stack", [False, True])
def test_numbered_frames_and_stacks_are_followed_until_a_cut(stack, tmp_path):
    first = [scene(nose_xy=(70 + n / 2, 65), **SMALL) for n in range(12)]
    rows = measure([*first, *[scene((10, 0, 8), 0.65, (74, 65), (160, 120))] * 4], tmp_path, stack)
    assert [int(row["frame"]) for row in rows] == list(range(16))
    assert [int(row["face"]) for row in rows] == [0] * 12 + [1] * 4
    assert [bool(row["window_celsius"]) for row in rows] == [False] * 2 + [True] * 10 + [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("stack", [False, True])
def test_numbered_stills_of_different_people_are_not_one_person(stack, tmp_path):
    rows = measure(people(8), tmp_path, stack)
    assert len(rows) == 8
    assert not any(row.get("window_celsius") for row in rows)


def test_the_user_may_say_what_numbered_files_are(view, tmp_path):
    assert "window_celsius" not in measure([view] * 4, tmp_path, sequences="stills")[0]
