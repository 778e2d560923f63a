import io
import json

import cv2
import numpy as np
import pytest
from PIL import Image
from support.canthus import grey8, openpose, scene

from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.radiometric import UNITS, decode_thermal, get_unit, to_grey8
from hpe_datasets.keypoints import KeypointFiles, parse_openpose, read_keypoint_table

FIVE = np.array([[10, 20], [30, 20], [20, 30], [1, 25], [39, 25]], float)


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def encoded(suffix, pixels):
    return cv2.imencode(suffix, pixels)[1].tobytes()


BLOOD_HEAT = {
    "celsius": 37,
    "decicelsius": 370,
    "centicelsius": 3700,
    "fahrenheit": 98.6,
    "kelvin": 310.15,
    "decikelvin": 3101.5,
    "centikelvin": 31015,
    "millikelvin": 310150,
    "kelvin/25": 7753.75,
    "kelvin/64": 19849.6,
}


@pytest.mark.parametrize("name", UNITS)
def test_each_unit_on_a_worked_case(name):
    assert get_unit(name.upper()).celsius(BLOOD_HEAT[name]) == pytest.approx(37)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_sixteen_bits_are_kept(suffix):
    counts = np.arange(30000, 30600, dtype=np.uint16).reshape(20, 30)
    values, unit = decode_thermal(encoded(suffix, counts))
    np.testing.assert_array_equal(values, counts)
    assert unit is None
    assert len(np.unique(to_grey8(values))) > 250


@pytest.mark.parametrize("dtype", ["float64", ">f4", "int32", ">u2"])
def test_arrays_of_any_number_type(dtype):
    array = np.asfortranarray(np.arange(12).reshape(3, 4, 1).astype(dtype))
    np.testing.assert_array_equal(decode_thermal(npy(array)).values, np.arange(12).reshape(3, 4))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("palette", ["INFERNO", "HOT", "JET", "TURBO"])
def test_a_palette_keeps_warm_above_cold(palette, suffix):
    levels = cv2.GaussianBlur(grey8(scene().celsius, white_c=36.5), (0, 0), 4)
    picture = cv2.applyColorMap(levels, getattr(cv2, f"COLORMAP_{palette}"))
    values = decode_thermal(encoded(suffix, picture)).values
    means = [values[np.abs(levels.astype(int) - level) < 4].mean() for level in (30, 90, 150, 200, 225)]
    assert np.all(np.diff(means) > 0)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "broken_image"),
        (npy(np.array([{}], object)), "broken_image"),
        (npy(np.zeros((40, 40)))[:-9], "broken_image"),
        (npy(np.zeros((5, 40, 40))), "not_a_frame"),
        (npy(np.array([["a", "b"]] * 2)), "not_a_frame"),
        (encoded(".jpg", np.eye(64, dtype=np.uint8) * 255)[:-20], "truncated_image"),
        (encoded(".png", np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)), "not_thermal"),
    ],
    ids=range(7),
)
def test_unusable_frames_are_named(data, reason):
    with pytest.raises(BadSample, match="frame7") as caught:
        decode_thermal(data, "frame7")
    assert caught.value.reason == reason


def test_iron_under_text_and_edges_is_still_read():
    levels = np.tile(np.arange(256, dtype=np.uint8), (96, 1))
    picture = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)
    picture[:30] = levels[:30, :, None]
    assert np.all(np.diff(decode_thermal(encoded(".png", picture)).values[60, ::16].astype(int)) > 0)


def test_later_pages_of_a_tiff_are_not_dropped_in_silence():
    stream, page = io.BytesIO(), Image.new("L", (8, 8))
    page.save(stream, "TIFF", save_all=True, append_images=[page])
    with pytest.raises(BadSample, match="several pages"):
        decode_thermal(stream.getvalue())


def test_a_flir_file_is_never_read_as_its_picture():
    picture = encoded(".jpg", np.zeros((8, 8), np.uint8))
    data = picture[:2] + b"\xff\xe1\x00\x0aFLIR\x00\x01\x00\x00" + picture[2:]
    with pytest.raises(BadSample, match="FLIR"):
        decode_thermal(data)


def test_openpose_models_are_told_by_length():
    numbered = [[[row + 2, 50, 0.5] for row in range(count)] for count in (25, 18)]
    people = [
        {"pose_keypoints_2d": np.ravel(numbered[0]).tolist()},
        {"pose_keypoints": np.ravel(numbered[1]).tolist()},
    ]
    rows = parse_openpose(json.dumps({"people": people}).encode())[..., 0] - 2
    assert rows.tolist() == [[15, 16, 0, 17, 18], [14, 15, 0, 16, 17]]


def test_openpose_missing_points_and_people():
    points = FIVE.copy()
    points[3] = np.nan
    np.testing.assert_array_equal(parse_openpose(json.dumps(openpose(points)).encode())[0, :, :2], points)
    assert parse_openpose(b'{"people": []}').shape == (0, 5, 3)


@pytest.mark.parametrize(
    "content",
    [
        "[1]",
        "{",
        '{"people": [{}]}',
        '{"people": [{"pose_keypoints": [1, 2, 3]}]}',
        json.dumps(openpose(FIVE / 40)),
    ],
)
def test_other_json_is_refused(content):
    with pytest.raises(BadSample, match=r"k\.json"):
        parse_openpose(content.encode(), "k.json")


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    (path := tmp_path / "k.csv").write_text(
        "My points\r\nImage;Nose X;Nose Y;Right Eye X;Right Eye Y;Left Eye X;Left Eye Y\r\n"
        "a\\007.png;20,5;30;10;20;;\r\n\r\na\\007.png;1;2;3;4;5;6\r\n"
    )
    people = read_keypoint_table(path)["a/007.png"]
    np.testing.assert_array_equal(people[0, :3], [[10, 20, 1], [np.nan, np.nan, 0], [20.5, 30, 1]])
    assert len(people) == 2
    path.write_text(path.read_text().replace(";30;", ";3O;"))
    with pytest.raises(InputError, match="line 3: '3O'"):
        read_keypoint_table(path)


def test_keypoints_pair_with_images_only_where_there_is_no_doubt():
    files = KeypointFiles(dict.fromkeys(["a/x", "b/x", "y.png", "v_000000000003", "deep/c/z", "z"], FIVE))
    assert files.key_for("b/x.tiff", name_is_unique=False) == "b/x"
    assert files.key_for("x.png") is None
    assert files.key_for("sub/Y.PNG") == "y.png"
    assert files.key_for("sub/y.png", name_is_unique=False) is None
    assert files.key_for("c/z.png") == "deep/c/z"
    assert files.frames[files.key_for("v.mp4")] == {3: "v_000000000003"}


@pytest.mark.parametrize("header", ["image,frame", "image,frame_number", "video,frame"])
def test_frames_of_a_video_stay_apart_under_any_usual_header(tmp_path, header):
    path, columns = tmp_path / "a.csv", "right_canthus_x,right_canthus_y,left_canthus_x,left_canthus_y"
    path.write_text(f"{header},{columns}\nv.mp4,0,10,20,30,20\nv.mp4,1,11,20,31,20\n")
    assert list(read_keypoint_table(path)) == ["v.mp4#0", "v.mp4#1"]
