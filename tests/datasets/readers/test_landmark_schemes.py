import numpy as np
import pytest
from support.landmark_files import POSES, SIZE_WH, A, B, coco, picture, records
from support.thermal import charlotte_table, face, listing, write

import dl3dmm
from hpe_convert import relabel, thermal
from hpe_convert.store import Placement
from hpe_datasets.errors import InputError
from hpe_datasets.io.files import FileTree
from hpe_datasets.landmarks import MIRROR_ORDER, PLACES, POINT_MIRROR_ORDER
from hpe_datasets.readers.landmarks.schemes import known_schemes, load_schemes
from hpe_datasets.readers.landmarks.sets import list_landmarks

EYES = A[[[37, 38, 40, 41], [43, 44, 46, 47]]].mean(axis=1)
FIVE = np.vstack([EYES, A[[30, 48, 54]]])
# The pairs that each set's authors swap when they flip a picture.
FLIPS = {
    "wflw98": [
        (0, 32),
        (33, 46),
        (37, 42),
        (55, 59),
        (60, 72),
        (61, 71),
        (64, 68),
        (65, 75),
        (76, 82),
        (88, 92),
    ],
    "lapa106": [
        (0, 32),
        (33, 46),
        (37, 42),
        (58, 62),
        (66, 79),
        (67, 78),
        (70, 75),
        (71, 82),
        (84, 90),
        (96, 100),
    ],
    "cofw29": [(0, 1), (2, 3), (4, 6), (8, 9), (10, 11), (12, 14), (13, 15), (16, 17), (18, 19), (22, 23)],
    "aflw19": [(0, 5), (1, 4), (2, 3), (6, 11), (7, 10), (8, 9), (12, 14), (15, 17)],
    "mediapipe468": [(33, 263), (133, 362), (61, 291), (70, 300), (160, 387), (144, 373), (234, 454)],
}


def in_scheme(name, landmarks):
    (scheme,) = load_schemes(name)
    points = np.full((scheme.count, 2), 200.0)
    points[list(scheme.slots)] = dl3dmm.with_places(landmarks)[list(scheme.slots.values())]
    return points


def convert(tmp_path, files, job=relabel, **options):
    return job(write(tmp_path / "in", files | {"a.png": picture()}), tmp_path / "out", workers=1, **options)


def test_the_reader_and_the_fit_have_the_same_places():
    assert tuple(dl3dmm.PLACES) == PLACES
    np.testing.assert_allclose(dl3dmm.with_places(A[MIRROR_ORDER]), dl3dmm.with_places(A)[POINT_MIRROR_ORDER])


@pytest.mark.parametrize("name", FLIPS)
def test_maps_agree_with_the_published_flip_pairs(name):
    slots = load_schemes(name)[0].slots
    assert [POINT_MIRROR_ORDER[slots[right]] for right, _ in FLIPS[name]] == [
        slots[n] for _, n in FLIPS[name]
    ]


@pytest.mark.parametrize("name", [s.name for s in known_schemes() if not s.clockwise and s.name != "dlib5"])
def test_every_scheme_is_recognised_and_gives_the_pose(tmp_path, name):
    store = convert(tmp_path, {"x.json": coco([("a.png", in_scheme(name, A))])})
    np.testing.assert_allclose(store.heads["euler_deg"], [POSES[0]], atol=3)
    np.testing.assert_allclose(store.heads["landmarks"][0, 30], A[30], atol=0.01)


@pytest.mark.parametrize("job", [relabel, thermal])
def test_five_points_give_an_approximate_head(tmp_path, job):
    store = convert(tmp_path, {"x.json": records([("a.png", FIVE)])}, job)
    np.testing.assert_allclose(store.heads["euler_deg"], [POSES[0]], atol=3)
    assert (store.heads["placement"][0], store.heads["landmarks"].shape) == (Placement.ROUGH, (1, 68, 2))


def test_a_count_of_two_schemes_is_settled_by_the_fit_or_refused_with_both_names(tmp_path):
    write(tmp_path, {"x.json": records([("a.png", A[[45, 42, 36, 39, 33]])])})
    assert np.flatnonzero(np.isfinite(listing(tmp_path)[0]["a"].label.points[0, :, 0])).tolist() == [
        33,
        36,
        39,
        42,
        45,
    ]
    (skip,) = list_landmarks(FileTree(tmp_path), misfit=lambda points: np.ones(len(points))).skipped
    assert (skip.reason, "five or dlib5" in skip.detail) == ("ambiguous_scheme", True)


@pytest.mark.parametrize("sides", [("Left", "Right"), ("right", "left")])
def test_names_place_five_points_in_any_order_and_from_either_side(tmp_path, sides):
    names = [f"{sides[0]}Eye", f"{sides[1]}_eye", "nose tip", f"mouth_{sides[0]}", f"mouth_{sides[1]}"]
    store = convert(tmp_path, {"x.json": coco([("a.png", FIVE[::-1])], names[::-1])})
    np.testing.assert_allclose(store.heads["landmarks"][0, [30, 48, 54]], FIVE[2:], atol=0.01)


def test_mediapipe_has_fractions_and_depth(tmp_path):
    points = [{"x": x, "y": y, "z": -0.02} for x, y in (in_scheme("mediapipe478", A) / SIZE_WH).tolist()]
    np.testing.assert_allclose(convert(tmp_path, {"a.json": points}).heads["landmarks"], [A], atol=0.01)


def test_a_profile_row_shows_its_side(tmp_path):
    right = in_scheme("charlotte43", face((-70, 0, 0)))
    write(tmp_path, {"S1.csv": charlotte_table([("R11101", right), ("R11102", (640, 0) + right * (-1, 1))])})
    store = thermal(tmp_path / "S1.csv", tmp_path / "out", images=False, workers=1)
    np.testing.assert_allclose(store.heads["euler_deg"], [(-70, 0, 0), (70, 0, 0)], atol=4)
    assert np.isfinite(store.heads["landmarks"][:, [36, 45], 0]).tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize("job", [relabel, thermal])
def test_a_users_own_scheme(tmp_path, job):
    write(tmp_path, {"mine.json": {"points": [30, None, 54, 48, "left_eye", "right_eye", 8]}})
    points = np.vstack([A[[30, 0, 54, 48]], EYES[::-1], A[8]])
    store = convert(tmp_path, {"x.json": records([("a.png", points)])}, job, scheme=tmp_path / "mine.json")
    np.testing.assert_allclose(store.heads["euler_deg"], [POSES[0]], atol=3)
    assert store.manifest["options"]["scheme"] == "mine.json"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("points", "not JSON"),
        ({"points": [30, 30]}, "the same place"),
        ({"points": [68]}, "68 is not an iBUG point"),
        ({"points": [[1]]}, "not an iBUG point"),
        ({"points": {"9": 30}, "count": 5}, "count"),
        ({"points": [30], "clockwise": 3}, "three of its points"),
        ({"point": [30]}, 'needs "points"'),
    ],
)
def test_a_faulty_scheme_names_its_fault(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        load_schemes(write(tmp_path, {"mine.json": content}) / "mine.json")


@pytest.mark.parametrize("job", [relabel, thermal])
def test_lapas_own_layout_has_a_count_and_a_point_a_line(tmp_path, job):
    lines = ["106", *(f"{x:.3f} {y:.3f}" for x, y in in_scheme("lapa106", A))]
    files = {"train/landmarks/7_0.txt": "\n".join(lines) + "\n", "train/images/7_0.png": picture()}
    store = job(write(tmp_path / "in", files), tmp_path / "out", workers=1)
    np.testing.assert_allclose(store.heads["euler_deg"], [POSES[0]], atol=3)
    np.testing.assert_allclose(store.heads["landmarks"][0, [30, 39, 42]], A[[30, 39, 42]], atol=0.01)


@pytest.mark.parametrize("job", [relabel, thermal])
def test_wflws_own_list_has_a_box_attributes_and_the_image_after_the_points(tmp_path, job):
    rows = [
        f"{' '.join(f'{value:.3f}' for value in in_scheme('wflw98', points).ravel())} "
        "40 90 300 380 0 1 0 0 1 0 0--Parade/0_Parade_1.png\n"
        for points in (A, B)
    ]
    files = {
        "WFLW_annotations/list_98pt_rect_attr_train_test/list_98pt_rect_attr_test.txt": "".join(rows),
        "WFLW_images/0--Parade/0_Parade_1.png": picture(),
    }
    store = job(write(tmp_path / "in", files), tmp_path / "out", workers=1)
    assert store.image_count == 1
    np.testing.assert_allclose(store.heads["euler_deg"], POSES, atol=3)
    np.testing.assert_allclose(store.heads["landmarks"][:, 39], [A[39], B[39]], atol=0.01)
