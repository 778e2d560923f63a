import csv

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import run_cli

from hpe_convert import cube2pose, evaluate, open_store, relabel
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.io.images import encode_image
from hpe_datasets.readers.biwi import PERSON_OF_VIDEO, decode_pose_bin

# The colour camera is turned 10 degrees from the depth camera and sees the head 1 m away, 20 degrees to the
# right. The head looks straight at it.
TURN, SHIFT = Rotation.from_euler("y", 10, degrees=True), np.array([-25.0, 0, 0])
RAY = Rotation.from_euler("y", 20, degrees=True)
DEPTH_ROTATION, DEPTH_CENTRE = TURN.inv() * RAY, TURN.inv().apply(RAY.apply([0, 0, 1000]) - SHIFT)


def text(*blocks):
    return "\n\n".join(
        "\n".join(" ".join(f"{v:g}" for v in row) + " " for row in np.atleast_2d(b)) for b in blocks
    )


def write_video(folder, binary_folder=None):
    folder.mkdir(parents=True)
    intrinsics = [(500, 0, 320), (0, 500, 240), (0, 0, 1)]
    (folder / "rgb.cal").write_text(text(intrinsics, np.zeros(4), TURN.as_matrix(), SHIFT, (640, 480)))
    (folder / "frame_00003_rgb.png").write_bytes(
        encode_image(np.zeros((480, 640, 3), np.uint8), lossless=True)
    )
    (folder / "frame_00003_depth.bin").write_bytes(bytes(8))
    if binary_folder:
        binary_folder.mkdir(parents=True)
        angles = DEPTH_ROTATION.as_euler("xyz", degrees=True)
        np.array([*DEPTH_CENTRE, *angles], "<f4").tofile(binary_folder / "frame_00003_pose.bin")
    else:
        (folder / "frame_00003_pose.txt").write_text(text(DEPTH_ROTATION.as_matrix(), DEPTH_CENTRE))


@pytest.mark.parametrize("layout", ["official", "kaggle"])
def test_poses_move_to_the_colour_camera_and_its_ray(tmp_path, layout):
    for video in ("02", "21"):
        if layout == "official":
            write_video(tmp_path / "biwi" / "kinect_head_pose_db" / "hpdb" / video)
        else:
            write_video(tmp_path / "biwi" / "faces_0" / video, tmp_path / "biwi" / "db_annotations" / video)
    store = relabel(tmp_path / "biwi", tmp_path / "out")
    assert store.images["id"].tolist() == ["02/frame_00003", "21/frame_00003"]
    assert store.images["path"][0] == "02/frame_00003_rgb.png"
    assert store.heads["group"].tolist() == ["F02", "F02"]
    np.testing.assert_allclose(store.heads["euler_deg"], 0, atol=1e-3)
    np.testing.assert_allclose(matrix_to_angles(store.heads["rotation_camera"][0]), (20, 0, 0), atol=1e-3)
    pose = cube2pose(store.heads["cube"][0])
    np.testing.assert_allclose(pose.nose_xy, (320 + 500 * np.tan(np.radians(20)), 240), atol=0.01)
    np.testing.assert_allclose(pose.edge_px, 100 / np.cos(np.radians(20)), atol=0.01)


@pytest.mark.parametrize(
    ("options", "yaw", "frame"),
    [({"camera_frame": True}, 20, "camera"), ({"protocol": "fsanet"}, 10, "depth_camera")],
)
def test_other_frames(tmp_path, options, yaw, frame):
    write_video(tmp_path / "07")
    store = relabel(tmp_path / "07", tmp_path / "out", **options)
    assert (store.images["id"][0], store.manifest["rotation_frame"]) == ("07/frame_00003", frame)
    np.testing.assert_allclose(store.heads["euler_deg"][0], (yaw, 0, 0), atol=1e-3)
    assert "rotation_camera" not in store.heads


def test_bad_frames_are_listed(tmp_path):
    for video in range(1, 8):
        write_video(tmp_path / "hpdb" / f"{video:02d}")
    (tmp_path / "hpdb/02/rgb.cal").unlink()
    (tmp_path / "hpdb/03/frame_00003_pose.txt").write_text("1 0 0\n0 1 0\n")
    (tmp_path / "hpdb/04/frame_00003_pose.txt").write_text(text(2 * np.eye(3), DEPTH_CENTRE))
    (tmp_path / "hpdb/05/frame_00003_pose.txt").write_text(text(np.eye(3), -DEPTH_CENTRE))
    (tmp_path / "hpdb/06/frame_00003_pose.txt").unlink()
    (tmp_path / "hpdb/07/frame_00003_rgb.png").unlink()
    skipped = relabel(tmp_path / "hpdb", tmp_path / "out").skipped()["reason"].tolist()
    assert skipped == [
        "no_calibration",
        "incomplete_label",
        "bad_rotation",
        "bad_scale",
        "no_label",
        "no_image",
    ]


def test_binary_poses_alone_are_refused(tmp_path):
    write_video(tmp_path / "faces_0" / "01", tmp_path / "db_annotations" / "01")
    result = run_cli("relabel", tmp_path / "db_annotations", tmp_path / "out")
    assert result.exit_code == 2
    assert "without calibration" in result.stderr


def test_people_recorded_twice():
    assert len(set(PERSON_OF_VIDEO.values())) == 20
    for first, second in (("02", "21"), ("03", "15"), ("05", "18"), ("07", "22")):
        assert PERSON_OF_VIDEO[first] == PERSON_OF_VIDEO[second]


def test_real_files(samples, tmp_path):
    with (samples / "expected" / "biwi_depth_frame_angles.csv").open() as stream:
        expected = {
            row["id"]: [float(row[k]) for k in ("yaw", "pitch", "roll")] for row in csv.DictReader(stream)
        }
    assert (
        run_cli("relabel", samples / "biwi" / "hpdb", tmp_path / "out", "--protocol", "fsanet").exit_code == 0
    )
    store = open_store(tmp_path / "out")
    assert len(store) == 10
    np.testing.assert_allclose(
        store.heads["euler_deg"], [expected[name] for name in store.images["id"]], atol=1e-3
    )
    files = {name: samples / "biwi" / "db_annotations" / f"{name}_pose.bin" for name in expected}
    decoded = {name: decode_pose_bin(path.read_bytes())[0] for name, path in files.items() if path.exists()}
    assert expected.keys() - decoded.keys() == {"01/frame_00003"}, "the one frame that has no .bin file"
    np.testing.assert_allclose(
        matrix_to_angles(list(decoded.values())), [expected[name] for name in decoded], atol=1e-3
    )


def write_list(path, *rows):
    lines = [f"kinect_head_pose_db/{video}/frame_00003_rgb.png;{box};0;0;0" for video, box in rows]
    path.write_text("\n".join(["#;image;tl_x;tl_y;br_x;br_y;yaw;pitch;roll;", *lines]))
    return path


@pytest.mark.parametrize("protocol", ["fsanet", None])
def test_a_published_list_gives_the_frames_and_their_boxes(tmp_path, protocol):
    for video in ("01", "02", "21"):
        write_video(tmp_path / "hpdb" / video)
    boxes = write_list(tmp_path / "ann.txt", ("21", "9;20;90;120"), ("02", "1;2;30;40"), ("03", "1;2;3;4"))
    store = relabel(tmp_path / "hpdb", tmp_path / "out", boxes=boxes, protocol=protocol, workers=1)
    assert store.heads.source_box_xyxy.tolist() == [[1, 2, 30, 40], [9, 20, 90, 120]]
    assert np.array_equal(store.heads.box_xyxy, store.heads.source_box_xyxy) == bool(protocol)
    assert list(store.heads.group) == ["F02", "F02"]
    assert store.manifest.skipped_by_reason == {"not_listed": 1, "not_in_source": 1}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("01", "5;5;5;9")], "line 2: not a box"),
        ([("01", "1;2;3;4"), ("01", "1;2;3;5")], "line 3: a second box"),
        ([("07", "1;2;3;4")], "none of its boxes is for a frame"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, rows, message):
    write_video(tmp_path / "hpdb" / "01")
    result = run_cli(
        "relabel", tmp_path / "hpdb", tmp_path / "out", "--boxes", write_list(tmp_path / "a.txt", *rows)
    )
    assert result.exit_code == 2 and message in result.stderr


def test_opals_real_list(samples, tmp_path):
    boxes = samples / "other_tools" / "opal" / "biwi_ann.txt"
    store = relabel(samples / "biwi" / "hpdb", tmp_path / "out", boxes=boxes, protocol="fsanet", workers=1)
    assert len(store) == 10 and store.manifest.skipped_by_reason == {"not_in_source": 13209}
    assert (
        np.abs(cube2pose(store.heads.cube).nose_xy - store.heads.box_xyxy.reshape(-1, 2, 2).mean(1)) < 25
    ).all()
    assert evaluate(boxes, store).all.mae < 0.01
