import json

import numpy as np
import pandas as pd
import pytest
from support.landmark_files import LISTS, POSES, A, B, coco, format_pts, imglab, labelme, picture, table, yolo
from support.thermal import listing, write

from hpe_convert import relabel, thermal
from hpe_convert.synth.faces import write_aflw2000
from hpe_datasets.errors import InputError
from hpe_datasets.io.video import write_video
from hpe_datasets.readers.landmarks.files import format_ljson

PICTURES = {"a.png": picture(), "b.png": picture()}


def check(store, ids):
    assert store.heads["id"].tolist() == ids
    np.testing.assert_allclose(store.heads["euler_deg"], (POSES * 2)[: len(ids)], atol=2)
    np.testing.assert_allclose(store.heads["landmarks"][:, 30], [A[30], B[30], A[30]][: len(ids)], atol=0.01)


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.parametrize(("job", "alone"), [(relabel, False), (relabel, True), (thermal, False)])
def test_every_list_gives_every_face_of_an_image(tmp_path, name, job, alone):
    source = write(
        tmp_path / "in", PICTURES | {name: LISTS[name]([("a.png", A), ("a.png", B), ("b.png", A)])}
    )
    check(job(source / name if alone else source, tmp_path / "out", workers=1), ["a#0", "a#1", "b#0"])


@pytest.mark.parametrize("job", [relabel, thermal])
@pytest.mark.parametrize("files", [{"a.json": labelme(A, B)}, {"a.txt": yolo(A, B)}], ids=["labelme", "yolo"])
def test_an_images_own_file_may_hold_two_faces(tmp_path, job, files):
    source = write(tmp_path / "in", files | {"a.png": picture(), "classes.txt": "face\n"})
    check(job(source, tmp_path / "out", workers=1), ["a#0", "a#1"])


def jawless_table(**columns):
    """A and B in a scheme that is not iBUG's own, beside these columns."""
    names = [f"{axis}{n}" for n in range(51) for axis in "xy"]
    points = pd.DataFrame([A[17:].ravel(), B[17:].ravel()], columns=names)
    return pd.DataFrame({"image": list(PICTURES)} | columns).join(points)


JAWLESS_RECORDS = [
    {"image": "a.png", "landmarks": A[17:].tolist()},
    {"image": "b.png", "landmarks": B[17:].tolist()},
]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (jawless_table().to_csv(index=False, header=False, sep=" "), {}),
        (jawless_table().assign(empty="").to_csv(index=False, header=False), {"scheme": "ibug51"}),
        (jawless_table(note="sharp").to_csv(index=False), {}),
        (pd.DataFrame(JAWLESS_RECORDS).to_csv(index=False), {}),
        (
            jawless_table(yaw=[25, -15], pitch=[10, -12], roll=[-5, 8]).to_csv(index=False),
            {"convention": "300w-lp"},
        ),
    ],
    ids=["no header", "named scheme", "other columns", "lists in cells", "with a pose"],
)
def test_any_table_may_hold_any_scheme(tmp_path, text, options):
    source = write(tmp_path / "in", PICTURES | {"x.txt": text})
    store = relabel(source / "x.txt", tmp_path / "out", workers=1, **options)
    check(store, ["a#0", "b#0"])
    assert not store.heads.placement.any()


@pytest.mark.parametrize("job", [relabel, thermal])
@pytest.mark.parametrize("name", ["x.csv", "x.json"])
def test_a_face_may_be_marked_to_ignore(tmp_path, job, name):
    texts = {
        "x.csv": jawless_table(ignore=[1, 0]).to_csv(index=False),
        "x.json": pd.DataFrame(JAWLESS_RECORDS).assign(ignore=[True, False]).to_json(orient="records"),
    }
    store = job(write(tmp_path / "in", PICTURES | {name: texts[name]}), tmp_path / "out", workers=1)
    assert store.heads.ignore.tolist() == [True, False]


def test_ten_bare_numbers_are_landmarks_only_if_the_user_says_so(tmp_path):
    points = [A[36:42].mean(axis=0), A[42:48].mean(axis=0), *A[[30, 48, 54]]]
    source = write(tmp_path, PICTURES | {"x.txt": " ".join(["a.png", *map(str, np.ravel(points))])}) / "x.txt"
    with pytest.raises(InputError, match="--column landmarks=column"):
        relabel(source, tmp_path / "out")
    store = relabel(source, tmp_path / "out", columns={"landmarks": "column"}, workers=1)
    np.testing.assert_allclose(store.heads.euler_deg, POSES[:1], atol=5)


def test_frames_of_a_video_never_become_people_in_one_picture(tmp_path):
    source = write(tmp_path / "in", {"x.csv": jawless_table(image="v.mp4", frame=[0, 1]).to_csv(index=False)})
    write_video(source / "v.mp4", np.zeros((2, 480, 640, 3), np.uint8), 10)
    check(relabel(source, tmp_path / "out", workers=1), ["v/000000#0", "v/000001#0"])
    with pytest.raises(InputError, match=r"v\.mp4 is a video"):
        thermal(source, tmp_path / "truth", images=False)


@pytest.mark.parametrize("job", [relabel, thermal])
def test_a_bad_face_costs_only_itself(tmp_path, job):
    faces = [("a.png", A[::-1]), ("a.png", B), ("b.png", A[::-1]), ("b.png", B[::-1])]
    store = job(write(tmp_path / "in", PICTURES | {"x.json": coco(faces)}), tmp_path / "out", workers=1)
    assert store.heads["id"].tolist() == ["a#1"]
    assert sum(store.manifest["skipped_by_reason"].values()) == 3


@pytest.mark.parametrize(
    ("order", "prefix"),
    [([*range(60), *range(61, 68), 60], "p"), (range(66), ""), (range(2, 68), ""), (range(1, 68), "")],
    ids=["redrawn", "last_skipped", "first_skipped", "not_from_1"],
)
def test_numbers_place_labelme_points(tmp_path, order, prefix):
    items, _ = listing(write(tmp_path, {"a.json": labelme(A, order=order, prefix=prefix)}))
    expected = np.where(np.isin(np.arange(68), order)[:, None], A, np.nan)
    np.testing.assert_array_equal(items["a"].label.points[0, :68], expected)


def test_a_point_drawn_twice_is_not_guessed(tmp_path):
    files = {"a.json": labelme(A, order=[*range(68), 30]), "b.json": labelme(B)}
    assert listing(write(tmp_path, files))[1] == [("a", "conflicting_labels")]


@pytest.mark.parametrize("job", [relabel, thermal])
@pytest.mark.parametrize(
    "files",
    [{"a.json": labelme(A)}, {"x.json": coco([("a.png", A)])}, {"x.xml": imglab([("a.png", A)])}],
    ids=["labelme", "coco", "imglab"],
)
def test_a_resized_picture_is_noticed(tmp_path, job, files):
    with pytest.raises(InputError, match=r"size_mismatch.*\(960, 720\).*\(640, 480\)"):
        job(write(tmp_path / "in", files | {"a.png": picture((960, 720))}), tmp_path / "out", workers=1)


@pytest.mark.parametrize("size_wh", [(300, 300), (600, 600), (300, 450)])
def test_a_resized_aflw2000_picture_is_noticed(tmp_path, size_wh):
    source = write(write_aflw2000(tmp_path / "in", 2), {"image00001.jpg": picture(size_wh)})
    store = relabel(source, tmp_path / "out", workers=1)
    assert (len(store), dict(store.manifest["skipped_by_reason"])) == (1, {"size_mismatch": 1})


def test_yolo_runs_pair_within_their_clip_and_group_by_driver(tmp_path):
    files = {}
    for clip, points in (
        ("1_Man_NoGlasses_Normal", A),
        ("1_Man_Glasses1_Yawning", B),
        ("2_Man_Glasses1_X", A),
    ):
        files |= {f"{clip}/Jpg/0.png": picture(), f"{clip}/Face & Kpts/labels/0.txt": yolo(points)}
    items, skipped = listing(write(tmp_path, files))
    assert ([item.label.groups for item in items.values()], skipped) == (
        [("1_Man",), ("1_Man",), ("2_Man",)],
        [],
    )
    np.testing.assert_allclose([item.label.points[0, 30] for item in items.values()], [B[30], A[30], A[30]])


def test_images_are_found_beside_the_annotations_folder_or_at_the_image_root(tmp_path):
    faces = [("a.png", A), ("b.png", B)]
    write(tmp_path, {"set/annotations/x.json": coco(faces), "alone/x.json": coco(faces)})
    write(tmp_path / "set/images", PICTURES)
    check(relabel(tmp_path / "set/annotations/x.json", tmp_path / "1", workers=1), ["a#0", "b#0"])
    root = tmp_path / "set/images"
    check(relabel(tmp_path / "alone/x.json", tmp_path / "2", image_root=root, workers=1), ["a#0", "b#0"])


def test_wholebody_gives_the_face_and_lists_people_without_one(tmp_path):
    document = coco([("a.png", A), ("a.png", B * np.nan)], field="face_kpts")
    items, skipped = listing(write(tmp_path, {"x.json": document}))
    np.testing.assert_array_equal(items["a"].label.points[:, :68], [A])
    assert skipped == [("a", "too_few_points")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.xml", '<!DOCTYPE d [<!ENTITY a "aaaa">]><dataset>&a;</dataset>', "has a DOCTYPE"),
        ("x.xml", imglab([("a.png", A)])[:500], "not valid XML"),
        ("x.json", b"PK\x03\x04\0\0", "a zip archive"),
        ("x.pts", b"\x08\x07\x12\x00\xff", "a binary file"),
        ("x.json", json.dumps({"images": [{}], "annotations": []}), "has no 'id'"),
        ("x.json", json.dumps({"images": [], "annotations": [{}]}), "no annotation has keypoints"),
        ("x.csv", table([("a.png", A[:30])]), "30 points; the known schemes have"),
        ("x.txt", yolo(A), "fractions of the image's size, and the image is not there"),
    ],
    ids=range(8),
)
def test_a_refusal_names_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        thermal(write(tmp_path, {name: content}) / name, tmp_path / "out", images=False, workers=1)


SEEDS = {name: writer([("a.png", A), ("a.png", B)]) for name, writer in LISTS.items()}
SEEDS |= {"a.json": labelme(A, B), "a.txt": yolo(A, B), "a.pts": format_pts(A), "a.ljson": format_ljson(A)}
WORDS = [
    b"",
    b"null",
    b"[]",
    b"{}",
    b'"x"',
    b"1e999",
    b"-1",
    b"nan",
    b"\n",
    b",",
    b"<",
    b"\xff",
    b"true",
    b"9" * 400,
]


def damaged(data, rng):
    """The bytes with a word, a number or a stretch replaced, or cut short."""
    at = int(rng.integers(len(data)) * rng.choice([1, 0.05]))
    return data[:at] + WORDS[rng.integers(len(WORDS))] + data[at + rng.choice([0, 1, 7, 200, len(data)]) :]


def misshapen(value, rng):
    """Parsed JSON with one part replaced by a value of another kind."""
    if isinstance(value, list | dict) and value and rng.random() < 0.8:
        key = rng.integers(len(value)) if isinstance(value, list) else rng.choice(list(value))
        value[key] = misshapen(value[key], rng)
        return value
    return [None, [], {}, "x", 1e300, True, [[]], [{}], {"x": []}, [None]][rng.integers(10)]


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_files_end_in_a_result_or_a_named_refusal(tmp_path, name):
    rng, data = np.random.default_rng(0), SEEDS[name]
    data = data if isinstance(data, bytes) else data.encode()
    for trial in range(60):
        shapes = trial % 2 and name.endswith("json")
        content = json.dumps(misshapen(json.loads(data), rng)) if shapes else damaged(data, rng)
        try:
            items, skipped = listing(write(tmp_path, {name: content, "a.png": PICTURES["a.png"]}) / name)
        except InputError as error:
            said = str(error)
        else:
            said = name if items or skipped else ""
        assert name in said


def test_a_landmark_table_of_any_scheme_is_never_asked_for_a_convention(tmp_path):
    header, row = table([("a.png", A[17:])]).splitlines()
    source = write(tmp_path / "in", PICTURES | {"x.csv": f"{header},note\n{row},sharp\n"})
    check(relabel(source / "x.csv", tmp_path / "out", workers=1), ["a#0"])
