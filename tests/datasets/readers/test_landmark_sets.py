import shutil

import numpy as np
import pytest
from support.landmark_files import format_pts
from support.thermal import PNG, charlotte_table, face, listing, write

from hpe_datasets.errors import InputError
from hpe_datasets.io.files import FileTree
from hpe_datasets.readers.landmarks.files import format_ljson
from hpe_datasets.readers.landmarks.sets import list_landmarks

A, B = face((10, 0, 0)), face((-30, 5, 0))
FRONTAL = np.vstack([A, A[:5] - (0, 90)])


def test_facedb_pairs_by_stem_wherever_the_images_were_moved(tmp_path):
    first, second = "irface_sub001_seq02_frm00336.jpg_lfb", "irface_sub094_seq06_frm00007.png_lfb"
    files = {f"snapshot/{first}.ljson": format_ljson(A), f"snapshot/{second}.ljson": format_ljson(B)}
    files |= {f"image_png/{first}.png": PNG, f"snapshot/{second}.PNG": PNG, f"snapshot/{second}.npy": b""}
    items, skipped = listing(write(tmp_path, files))
    assert {name: item.label.groups[0] for name, item in items.items()} == {
        f"image_png/{first}": "sub001",
        f"snapshot/{second}": "sub094",
    }
    assert skipped == [(f"snapshot/{second}.npy", "other_copy")]
    assert "Kopaczka" in list_landmarks(FileTree(tmp_path)).credit


def test_sftl54_gives_each_palette_its_own_label_and_one_subject(tmp_path):
    files = {}
    for palette, points in (("gray", A), ("iron", B)):
        files[f"{palette}/train/images/10_1_2_4_1040_22_1.png"] = PNG
        files[f"{palette}/train/json/10_1_2_4_1040_22_1.json"] = {
            "shapes": [{"points": points[:54].tolist()}]
        }
    items, skipped = listing(write(tmp_path, files))
    assert [item.label.groups[0] for item in items.values()] == ["10", "10"]
    np.testing.assert_array_equal([item.label.points[0, 39] for item in items.values()], [A[39], B[39]])
    assert not skipped


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_charlotte_keeps_frontal_rows_once(tmp_path, separator):
    rows = [
        ("R211010", FRONTAL),
        ("R211010", FRONTAL),
        ("R211011", A[:44]),
        ("R211012", FRONTAL),
        ("R211012", FRONTAL + 3),
        ("R211013", A),
        ("", []),
        ("Total", 5 * FRONTAL),
    ]
    write(tmp_path, {"S2.csv": "Subject 2\n" + charlotte_table(rows, separator), "S2/R211010.tiff": b"x"})
    assert ("S2/N211010.jpg", "other_copy") in listing(write(tmp_path, {"S2/N211010.jpg": b"x"}))[1]
    (tmp_path / "S2/N211010.jpg").unlink()
    for source in (tmp_path, tmp_path / "S2.csv"):
        items, skipped = listing(source)
        assert [(name, item.path, item.label.groups[0]) for name, item in items.items()] == [
            ("S2/R211010", "S2/R211010.tiff", "S2")
        ]
        np.testing.assert_allclose(items["S2/R211010"].label.points[0, :68], A, atol=1e-3)
        assert skipped == [
            ("R211011", "unknown_scheme"),
            ("R211012", "conflicting_labels"),
            ("R211012", "conflicting_labels"),
            ("R211013", "unknown_scheme"),
            ("S2.csv, line 10", "not_landmarks"),
            ("S2.csv, line 9", "incomplete_label"),
            ("S2/R211010", "duplicate_label"),
        ]


def test_frames_that_share_a_name_keep_their_own_labels(tmp_path):
    files = {"images/ann/1.png": PNG, "images/bob/1.png": PNG}
    files |= {"labels/ann/1.pts": format_pts(A), "labels/bob/1.pts": format_pts(B)}
    items, _ = listing(write(tmp_path, files))
    assert [item.label.groups[0] for item in items.values()] == ["ann", "bob"]
    np.testing.assert_allclose(items["images/bob/1"].label.points[0, :68], B)


@pytest.mark.parametrize(
    "files",
    [
        {"ann/1.pts": 1, "ann/2.pts": 1, "ann/2.png": 0, "bob/1.png": 0, "bob/3.pts": 1},
        {"labels/ann/1.pts": 1, "images/bob/1.png": 0},
        {"labels/1.pts": 1, "labels/2.pts": 1, "ann/1.png": 0, "bob/1.png": 0},
    ],
)
def test_a_label_never_takes_another_persons_image(tmp_path, files):
    write(tmp_path, {name: format_pts(A) if is_label else PNG for name, is_label in files.items()})
    items, _ = listing(tmp_path)
    assert not [item for item in items.values() if item.image and "bob" in item.image.name]


def test_a_name_map_finds_images_and_lists_what_it_cannot_use(tmp_path):
    names = {"a.png": A, "C:\\work\\b.png": B, "lost.png": A, "short.png": A[:4]}
    files = {
        "labels.json": {name: points.tolist() for name, points in names.items()},
        "config.json": {"x": 1},
    }
    write(
        tmp_path / "set",
        files | {"a.png": PNG, "a.jpg": PNG, "more/b.png": PNG, "bare.png": PNG, "x.csv": "a,b"},
    )
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    for source in (tmp_path / "set", archive):
        items, skipped = listing(source)
        assert {name: bool(item.image) for name, item in items.items()} == {
            "a": True,
            "lost": False,
            "more/b": True,
        }
        assert skipped == [
            ("a.jpg", "other_copy"),
            ("bare", "no_label"),
            ("config.json", "not_landmarks"),
            ("short", "too_few_points"),
        ]


@pytest.mark.parametrize("name", ["a.pts", "a.png"])
def test_one_file_brings_its_partner_and_nothing_else(tmp_path, name):
    write(tmp_path, {"a.pts": format_pts(A), "a.png": PNG, "b.pts": format_pts(B), "b.png": PNG})
    items, skipped = listing(tmp_path / name)
    assert ([item.image.name for item in items.values()], skipped) == (["a.png"], [])


def test_subjects_come_from_a_pattern_and_never_from_split_folders(tmp_path):
    write(tmp_path, {f"{name}.pts": format_pts(A) for name in ("train/ann-1", "test/bob-1")})
    assert [item.label.groups[0] for item in listing(tmp_path)[0].values()] == ["test/bob-1", "train/ann-1"]
    assert [item.label.groups[0] for item in listing(tmp_path, subject=r"(\w+)-")[0].values()] == [
        "bob",
        "ann",
    ]
    for pattern, message in (("(", "not a regular expression"), ("ann", "finds no subject in test/bob-1")):
        with pytest.raises(InputError, match=message):
            listing(tmp_path, subject=pattern)


def test_a_source_without_labels_says_what_is_expected(tmp_path):
    with pytest.raises(InputError, match=r"found no usable landmarks.*\.ljson"):
        listing(write(tmp_path, {"a.png": PNG, "config.json": {"x": 1}}))
