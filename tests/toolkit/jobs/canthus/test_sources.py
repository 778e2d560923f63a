"""Frames as people's files hold them."""

import cv2
import numpy as np
import pytest
from support import run_cli
from support.canthus import LEFT_C, centikelvin, grey8, read_rows, scene, write_keypoints
from support.pictures import copy_video_from, turned_image, write_open_gop_video, write_turned_video

from hpe_convert.jobs.canthus import canthus
from hpe_datasets.errors import InputError

LEFT_INTENSITY = (LEFT_C - 20) / 18 * 255


@pytest.fixture(scope="module")
def view():
    return scene((10, 5, 0), nose_xy=(120, 110))


def assert_read(rows, view, count):
    assert [float(row["intensity"]) for row in rows] == pytest.approx([LEFT_INTENSITY] * count, abs=4)
    for row in rows:
        assert [float(row[f"left_refined_{axis}"]) for axis in "xy"] == pytest.approx(view.canthi[1], abs=8)


def test_pictures_and_videos_are_read_as_they_are_shown(view, tmp_path):
    (source := tmp_path / "in").mkdir()
    (source / "a.jpg").write_bytes(turned_image(grey8(view.celsius), 3))
    write_turned_video(source / "mirrored.mp4", [grey8(view.celsius)] * 2, 2)
    names = ["a.jpg", "mirrored.mp4#0", "mirrored.mp4#1"]
    points = write_keypoints(tmp_path / "k.csv", [(name, view.keypoints) for name in names])
    rows = read_rows(canthus(source, tmp_path / "out", keypoints=points, workers=1).table)
    assert [row["image"] for row in rows] == names
    assert_read(rows, view, 3)


def test_a_video_cut_at_an_open_gop_is_sound(view, tmp_path):
    whole = write_open_gop_video(tmp_path / "whole.mp4", [grey8(view.celsius)] * 30)
    cut = copy_video_from(whole, tmp_path / "cut.mp4", 1)
    points = write_keypoints(tmp_path / "k.csv", [(f"cut.mp4#{n}", view.keypoints) for n in range(18)])
    result = canthus(cut, tmp_path / "out", keypoints=points)
    assert result.record["skipped"] == {}
    assert_read(read_rows(result.table), view, 18)


def test_stacks_are_read_and_other_formats_and_spare_keypoints_are_listed(view, tmp_path):
    (source := tmp_path / "in").mkdir()
    np.save(source / "stack.npy", centikelvin(np.stack([view.celsius, view.celsius + 1])))
    (source / "other.seq").write_bytes(b"FFF\0")
    points = write_keypoints(tmp_path / "k.csv", [(f"stack.npy#{n}", view.keypoints) for n in range(3)])
    result = canthus(source, tmp_path / "out", keypoints=points, unit="centikelvin", overlays=True, workers=1)
    rows = read_rows(result.table)
    assert [(row["image"], row["frame"]) for row in rows] == [("stack.npy#0", "0"), ("stack.npy#1", "1")]
    assert [float(row["celsius"]) for row in rows] == pytest.approx([LEFT_C, LEFT_C + 1], abs=0.1)
    assert [(row["id"], row["reason"]) for row in read_rows(result.path / "skipped.csv")] == [
        ("other.seq", "unsupported_format"),
        ("stack.npy#2", "no_image"),
    ]
    assert (result.path / "overlays" / "stack" / "000001.png").is_file()


def test_what_does_not_apply_is_refused(view, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), grey8(view.celsius))
    run = run_cli("canthus", tmp_path / "a.png", tmp_path / "out", "--window", 2)
    assert (run.exit_code, "--window does not apply" in run.stderr) == (2, True)
    clip = write_turned_video(tmp_path / "a.mp4", [grey8(view.celsius)] * 3, 1)
    points = write_keypoints(tmp_path / "k.csv", [("a.mp4#0", view.keypoints)])
    with pytest.raises(InputError, match=r"a\.mp4#0 and all later frames: an 8-bit picture"):
        canthus(clip, tmp_path / "out", keypoints=points, unit="celsius", overlays=True)
    assert not (tmp_path / "out").exists()
