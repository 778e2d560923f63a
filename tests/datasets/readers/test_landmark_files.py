import json

import numpy as np
import pytest
from support.landmark_files import format_pts
from support.thermal import face

from hpe_datasets.errors import BadSample
from hpe_datasets.readers.landmarks.containers import read_landmarks
from hpe_datasets.readers.landmarks.files import format_ljson

POINTS = np.column_stack([np.arange(68) + 10.5, 2 * np.arange(68) + 300.0])
YX = POINTS[:, ::-1].tolist()
IBUG = {"chin": 17, "leyebrow": 5, "reyebrow": 5, "nose": 9, "leye": 6, "reye": 6, "mouth": 20}
LANDMARKER_IO = {"chin": 17, "leye": 6, "reye": 6, "leyebrow": 5, "nose": 9, "reyebrow": 5, "mouth": 20}


def masks(groups):
    return zip(groups, np.split(np.arange(68), np.cumsum([*groups.values()])[:-1]), strict=True)


def v1(groups=IBUG):
    parts = [{"label": name, "landmarks": [{"point": YX[n]} for n in mask]} for name, mask in masks(groups)]
    return {"version": 1, "groups": parts}


def v2(groups=IBUG, points=YX):
    labels = [{"label": name, "mask": mask.tolist()} for name, mask in masks(groups)]
    return {"version": 2, "labels": labels, "landmarks": {"points": points}}


def v3(groups=IBUG):
    return {"version": 3, "groups": {"pupils": {"landmarks": {"points": YX[:2]}}, "LJSON": v2(groups)}}


def read(content):
    return read_landmarks(json.dumps(content).encode(), "a.ljson")


def reason(data, name="a.json"):
    with pytest.raises(BadSample, match=name) as caught:
        read_landmarks(data if isinstance(data, bytes) else json.dumps(data).encode(), name)
    return caught.value.reason


@pytest.mark.parametrize("version", [v1, v2, v3])
def test_ljson_is_y_then_x_and_must_be_in_ibug_order(version):
    np.testing.assert_array_equal(read(version()), POINTS)
    assert reason(version(LANDMARKER_IO)) == "wrong_order"


@pytest.mark.parametrize(
    ("start", "newline", "gap"), [("", "\n", " "), ("\ufeff", "\r\n", "\t"), ("", "\n\n", ", ")]
)
def test_pts_counts_from_one(start, newline, gap):
    lines = ["version: 1", "n_points:  68", "{", *(f"{x + 1}{gap}{y + 1}" for x, y in POINTS), "}"]
    np.testing.assert_array_equal(read_landmarks((start + newline.join(lines)).encode(), "a.PTS"), POINTS)


@pytest.mark.parametrize(("name", "writer"), [("a.pts", format_pts), ("a.ljson", format_ljson)])
def test_written_files_read_back_with_their_gaps(name, writer):
    points = face((20, 5, 3))
    points[7] = np.nan
    np.testing.assert_allclose(read_landmarks(writer(points), name), points, atol=1e-9)


@pytest.mark.parametrize("gap", [[None, None], None, [None, 4], [0, 0], [-1, -1], [np.nan, np.nan]])
def test_every_spelling_of_a_missing_point(gap):
    landmarks = read(v2(points=[gap, *YX[1:]]))
    assert np.isnan(landmarks[0]).all()
    np.testing.assert_array_equal(landmarks[1:], POINTS[1:])


@pytest.mark.parametrize(
    ("count", "slots", "missing"),
    [
        (48, {39: 39, 47: 47}, 20),
        (54, {42: 42, 48: 48, 49: 51, 50: 54, 51: 57, 52: 62, 53: 66}, 14),
        (51, {0: 17, 22: 39}, 17),
        (49, {22: 39, 43: 61, 46: 65}, 19),
        (66, {59: 59, 60: 61, 65: 67}, 2),
    ],
)
def test_shorter_schemes_go_to_their_ibug_slots(count, slots, missing):
    landmarks = read(POINTS[:count].tolist())
    np.testing.assert_array_equal(landmarks[[*slots.values()]], POINTS[[*slots]])
    assert np.isnan(landmarks[:, 0]).sum() == missing


def test_labelme_shapes_leave_out_the_face_box():
    box = {"label": "face", "points": [[5, 6], [200, 210]]}
    by_part = [
        {"label": "chin", "points": POINTS[:17].tolist()},
        {"label": "rest", "points": POINTS[17:54].tolist()},
    ]
    numbered = [{"label": str(n + 1), "points": [POINTS[n].tolist()]} for n in reversed(range(54))]
    for shapes in (by_part, numbered):
        np.testing.assert_array_equal(read({"shapes": [box, *shapes]}), read(POINTS[:54].tolist()))
    assert reason({"shapes": [box, box, *by_part]}) == "several_faces"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "unreadable_label"),
        (json.dumps(v2()).encode()[:300], "unreadable_label"),
        (b"[" * 100_000, "unreadable_label"),
        ({"epochs": 3}, "not_landmarks"),
        ({"groups": [3]}, "unreadable_label"),
        ({"landmarks": {"points": 5}}, "unreadable_label"),
        ({"groups": {"a": v2(), "b": v2(points=YX[::-1])}}, "several_faces"),
        ([["a", "b"]] * 68, "unreadable_label"),
        ([[1, 2], [3]] * 34, "unreadable_label"),
        ([[1, 2, 3]] * 68, "not_2d"),
        ([[1e9, 2]] * 68, "bad_position"),
        ([], "too_few_points"),
        (YX[:4], "too_few_points"),
        (YX + YX[:31], "unknown_scheme"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_names_its_cause(content, expected):
    assert reason(content) == expected


def test_bad_pts_names_its_cause():
    assert reason(format_pts(POINTS)[:400], "a.pts") == "incomplete_label"
    assert reason(b"\x89PNG", "a.pts") == "unreadable_label"
