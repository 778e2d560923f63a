"""Landmarks, other tools' files and added readers. The files are written here by hand, never by `export`."""

import json
import re
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import run_cli
from support.landmark_files import format_pts
from support.tables import ANGLES, convert, reasons, standard_rotation, worst_error_deg, write_picture

from hpe_convert import InputError, cube2pose, relabel
from hpe_datasets.landmarks import MIRROR_ORDER

POSES = np.array([[30.0, -20, 10], [-150, 15, -5], [100, 5, 5]])


def landmark_rows(landmarks, pattern="{axis}{n}"):
    names = [pattern.format(n=n, axis=axis) for n in range(68) for axis in "xy"]
    return pd.DataFrame(landmarks.reshape(-1, 136), columns=names).assign(
        image=[f"{n}.jpg" for n in range(len(landmarks))]
    )


def test_a_pose_is_fitted_to_landmark_files(faces, tmp_path):
    (source := tmp_path / "source").mkdir()
    for row, points in enumerate(faces.heads["landmarks"]):
        (source / f"{row:02d}.jpg").write_bytes(faces.image_bytes(row))
        (source / f"{row:02d}.pts").write_bytes(format_pts(points))
    store = relabel(source, tmp_path / "store")
    assert worst_error_deg(store.heads["rotation"], faces.heads["rotation"]) < 4
    found, true = cube2pose(store.heads["cube"]), cube2pose(faces.heads["cube"])
    np.testing.assert_allclose(found.nose_xy, true.nose_xy, atol=0.01)
    np.testing.assert_allclose(found.edge_px, true.edge_px, rtol=0.08)
    assert all(note.startswith("fitted") for note in store.heads["note"])


@pytest.mark.parametrize("pattern", ["{axis}{n}", "landmark_{n}_{axis}", "{axis}_{n}"])
def test_a_table_of_landmarks_needs_no_convention(pattern, faces, tmp_path):
    store = convert(landmark_rows(faces.heads["landmarks"], pattern), tmp_path, convention=None, images=False)
    assert worst_error_deg(store.heads["rotation"], faces.heads["rotation"]) < 4
    assert "source_box_xyxy" not in store.heads


def test_a_given_pose_is_kept_and_landmarks_only_place_it(faces, tmp_path):
    rows = pd.DataFrame(faces.heads["euler_deg"], columns=ANGLES).assign(
        image=faces.images["path"], landmarks=[str(points.tolist()) for points in faces.heads["landmarks"]]
    )
    rows.loc[0, ANGLES] = np.nan
    store = convert(rows, tmp_path, images=False)
    assert reasons(store) == {"image00000": "non_finite_angle"}
    assert worst_error_deg(store.heads["rotation"], faces.heads["rotation"][1:]) < 1e-3
    np.testing.assert_allclose(store.heads["cube"], faces.heads["cube"][1:], atol=8)


def test_wrong_landmarks_give_a_reason_and_no_confident_pose(faces, tmp_path):
    points = faces.heads["landmarks"].copy()
    points[0], points[1] = points[0, :, ::-1].copy(), points[1, MIRROR_ORDER]
    points[2], points[3, 22:] = np.random.default_rng(0).permutation(points[2]), np.nan
    options = {"convention": None, "images": False}
    store = convert(landmark_rows(points), tmp_path, **options)
    assert reasons(store) == {"0": "swapped_axes", "1": "mirrored", "2": "wrong_order", "3": "too_few_points"}
    mended = convert(landmark_rows(points), tmp_path, "mended", repair=["swap-xy", "swap-sides"], **options)
    np.testing.assert_array_equal(
        mended.heads["landmarks"], np.delete(faces.heads["landmarks"], [2, 3], axis=0)
    )


@pytest.fixture
def cmu(tmp_path):
    ids = [10_300_006_001, 10_300_012_001, 11_700_000_000]
    for folder, seed in (("train", 0), ("val", 1)):
        for number in ids:
            write_picture(tmp_path / "CMU" / "images" / folder / f"{number}.jpg", seed)
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 160, "height": 120} for n in ids],
        "annotations": [
            {
                "id": row,
                "image_id": ids[row // 2 * 2],
                "bbox": [10 + row, 20, 50, 50],
                "euler_angles": [pitch, yaw, roll],
            }
            for row, (yaw, pitch, roll) in enumerate(POSES.tolist())
        ],
    }
    (path := tmp_path / "CMU" / "annotations" / "coco_style_sampled_val.json").parent.mkdir()
    path.write_text(json.dumps(document))
    return path


def test_directmhp(cmu, tmp_path):
    store = relabel(cmu, tmp_path / "store")
    assert worst_error_deg(store.heads["rotation"], standard_rotation(POSES)) < 1e-3
    np.testing.assert_allclose(store.heads["box_xyxy"][1], [11, 20, 61, 70], atol=1e-3)
    assert list(store.heads["group"]) == ["cmu-03", "cmu-03", "cmu-17"]
    assert store.manifest["rotation_frame"] == "camera"
    assert store.image_bytes(0) == (tmp_path / "CMU/images/val/10300006001.jpg").read_bytes()
    assert reasons(store) == {"10300012001": "no_heads"}
    assert len(relabel(tmp_path / "CMU", tmp_path / "by-folder")) == 3
    cmu.with_name("coco_style_sampled_train.json").write_bytes(cmu.read_bytes())
    with pytest.raises(InputError, match="several label files"):
        relabel(tmp_path / "CMU", tmp_path / "both")


def test_one_broken_annotation_costs_one_head(cmu, tmp_path):
    document = json.loads(cmu.read_text())
    document["annotations"][0]["euler_angles"] = [1, "x"]
    document["annotations"][1]["image_id"] = 5
    cmu.write_text(json.dumps(document))
    assert relabel(cmu, tmp_path / "store").manifest["counts"]["heads"] == {
        "found": 3,
        "written": 1,
        "skipped": 2,
    }


@pytest.mark.parametrize("external", [False, True])
def test_opentrack(external, tmp_path):
    for row in range(3):
        write_picture(tmp_path / "set" / f"{row}.jpg", row)
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file["quats"] = standard_rotation([[0, 0, 0], *POSES[1:]]).as_quat()
        file["coords"], file["sequence_starts"] = [[81, 61, 25]] * 3, [0, 2, 3]
        if external:
            file["images"] = np.array([b"0.jpg", b"1.jpg", b"2.jpg"])
            file["images"].attrs["storage"] = "image_filename"
        else:
            images = file.create_dataset("images", (3,), h5py.vlen_dtype(np.uint8))
            for row in range(3):
                images[row] = np.fromfile(tmp_path / "set" / f"{row}.jpg", np.uint8)
    store = relabel(tmp_path / "set.h5", tmp_path / "store")
    assert worst_error_deg(store.heads["rotation"][1:], standard_rotation(POSES[1:])) < 1e-3
    np.testing.assert_allclose(
        cube2pose(store.heads["cube"][0]).nose_xy, [80, 68.5], atol=0.1
    )  # Below the eyes.
    assert store.heads["group"][0] == store.heads["group"][1] != store.heads["group"][2]
    assert store.image_bytes(2) == (tmp_path / "set" / "2.jpg").read_bytes()


def test_opentracks_aflw2000_is_ours(samples, tmp_path):
    theirs = relabel(samples / "opentrack" / "aflw2kmini.h5", tmp_path / "theirs")
    ours = relabel(samples / "AFLW2000", tmp_path / "ours")
    by_picture = {ours.image_bytes(row): row for row in range(len(ours))}
    mine, other = np.transpose(
        [(row, by_picture[data]) for row in range(16) if (data := theirs.image_bytes(row)) in by_picture]
    )
    assert len(mine) >= 14
    assert worst_error_deg(theirs.heads["rotation"][mine], ours.heads["rotation"][other]) < 1e-4
    np.testing.assert_allclose(theirs.heads["cube"][mine], ours.heads["cube"][other], atol=1e-3)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_fsanet(save, tmp_path):
    crops = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)
    save(tmp_path / "AFW.npz", image=crops, pose=POSES, img_size=64)
    store = relabel(tmp_path / "AFW.npz", tmp_path / "store")
    assert worst_error_deg(store.heads["rotation"], standard_rotation(POSES)) < 1e-3
    np.testing.assert_array_equal(store.image(1), crops[1, ..., ::-1])
    assert all(note.startswith("approximate") for note in store.heads["note"])
    published = relabel(tmp_path / "AFW.npz", tmp_path / "published", protocol="fsanet")
    assert reasons(published) == {"AFW/000001": "beyond_99_degrees", "AFW/000002": "beyond_99_degrees"}


def _huge_h5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("quats", (10**10, 4), np.float32, chunks=True)
        file.create_dataset("images", (10**10,), np.uint8, chunks=True)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npz", lambda path: np.savez(path, image=np.array([None]), pose=POSES), "allow_pickle"),
        ("a.npz", lambda path: np.savez(path, image=np.zeros((2, 8, 8, 3), np.uint8), pose=POSES), "shape"),
        ("a.npz", lambda path: np.savez(path, other=POSES), "pose"),
        ("a.npz", lambda path: path.write_bytes(b"PK"), "not FSA-Net"),
        ("a.h5", lambda path: path.write_bytes(b"text"), "not a sound opentrack"),
        ("a.h5", lambda path: h5py.File(path, "w").close(), "no quats"),
        ("a.h5", _huge_h5, "at most"),
        ("a.json", lambda path: path.write_text('{"images": [{"file_name": "a'), "not valid JSON"),
        (
            "a.json",
            lambda path: path.write_text('{"images": [], "annotations": [{"image_id": 1}]}'),
            "euler_angles",
        ),
        ("a.jsonl", lambda path: path.write_text('{"image": "a"}\n[1]'), "line 2"),
        ("a.jsonl", lambda path: path.write_text(""), "no rows"),
        ("a.csv", lambda path: path.write_bytes(b"\xff\xfe\0"), "UTF-8"),
    ],
)
def test_broken_files_get_a_message(name, write, message, tmp_path):
    write(tmp_path / name)
    result = run_cli("relabel", tmp_path / name, tmp_path / "out")
    assert result.exit_code == 2
    assert name in result.stderr
    assert message in result.stderr


def test_the_reader_in_the_docs_works_through_an_entry_point(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "adding-a-reader.md").read_text(encoding="utf-8")
    (info := tmp_path / "site" / "my_poses-1.0.dist-info").mkdir(parents=True)
    (info.parent / "my_poses.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (info / "METADATA").write_text("Name: my-poses\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[hpe_convert.readers]\nsidecar = my_poses:Sidecar\nbroken = my_poses:Gone\n"
    )
    monkeypatch.syspath_prepend(info.parent)
    for name, text in (("a", "30 -20 10 80 60 50"), ("b", "30 -20")):
        write_picture(tmp_path / "source" / f"{name}.jpg")
        (tmp_path / "source" / f"{name}.pose").write_text(text)
    try:
        store = relabel(tmp_path / "source", tmp_path / "store")
        with pytest.raises(InputError, match=r"(?s)sidecar.*broken \(my_poses:Gone\) cannot be loaded"):
            relabel(tmp_path / "source", tmp_path / "other", format="nonesuch")
    finally:
        sys.modules.pop("my_poses", None)
    assert worst_error_deg(store.heads["rotation"], standard_rotation(POSES[:1])) < 1e-3
    assert reasons(store) == {"b": "unreadable_label"}
