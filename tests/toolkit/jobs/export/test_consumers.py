"""Exports as the tools that they are for read them. Each oracle restates what its tool does."""

import json
import shutil
import tarfile
from pathlib import PurePosixPath

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import yaml
from support import run_cli
from support.tables import ANGLES, BOX, convert, make_rows, standard_rotation, worst_error_deg

from hpe_convert import InputError, export, relabel, split, thermal
from hpe_convert.synth.thermal import write_thermal_set

FILES = {"coco": ".json", "directmhp": ".json", "fsanet": ".npz", "opentrack": ".h5"}


def yolo_images(out, role):
    entry = yaml.safe_load((out / "data.yaml").read_text()).get(role)
    if entry and entry.endswith(".txt"):
        return {out / line for line in (out / entry).read_text().splitlines()}
    return set((out / entry).rglob("*.*")) if entry else set()


def yolo_labels(image):
    """Ultralytics replaces the last `/images/`."""
    return np.loadtxt("/labels/".join(image.with_suffix(".txt").as_posix().rsplit("/images/", 1)), ndmin=2)


def save_split(store, parts, name="mine"):
    (store.path / "splits").mkdir(exist_ok=True)
    pd.DataFrame({"id": store.heads.id, "part": parts}).to_csv(store.path / f"splits/{name}.csv", index=False)


def one_image(folder, pixels, name="a.png", heads=1, **columns):
    """Heads side by side, whose boxes are 40 pixels wide and start at x = 10 and 90."""
    cv2.imwrite(str(folder / name), pixels)
    rows = pd.DataFrame([[10, 40, 50, 80], [90, 40, 130, 80]][:heads], columns=BOX)
    return convert(rows.assign(**{"image": name, "yaw": 10, "pitch": 0, "roll": 0} | columns), folder)


def test_ultralytics_finds_the_labels_of_ids_with_an_images_folder(rows, tmp_path):
    ids = ["images/a", "images_/a", "x/images/images/a", "images", "images\\b"]
    store = convert(rows.drop_duplicates("image")[:5].assign(id=[f"{name}#0" for name in ids]), tmp_path)
    save_split(store, "images")
    for name in (None, "mine"):
        out = export(store, tmp_path / f"images/{name}", "yolo", split=name).path
        images = yolo_images(out, "train") | yolo_images(out, "val")
        assert [len(yolo_labels(image)) for image in images] == [1] * 5


@pytest.mark.parametrize("format", ["yolo", "coco", "directmhp", "opentrack"])
@pytest.mark.parametrize("name", ["deep.png", "deep.tiff", "deep.pgm", "plain.pgm"])
def test_trainers_get_8_bits_in_a_file_that_they_list(format, name, tmp_path):
    ramp = np.tile(np.arange(160), (120, 1))
    pixels = (29_500 + 6 * ramp).astype(np.uint16) if "deep" in name else ramp.astype(np.uint8)
    out = export(one_image(tmp_path, pixels, name), tmp_path / "out", format).path
    if format == "opentrack":
        with h5py.File(out / "labels.h5") as file:
            seen = cv2.imdecode(file["images"][0], cv2.IMREAD_COLOR)
    else:
        (image,) = (out / "images").rglob("*.png")
        seen = cv2.imread(str(image))
    assert len(np.unique(seen)) > 150
    assert np.corrcoef(seen[..., 0].ravel(), ramp.ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    ("format", "columns", "reason"),
    [
        ("yolo", {"ignore": [0, 1]}, "ignored"),
        ("directmhp", {"ignore": [0, 1]}, "ignored"),
        ("directmhp", {"roll": [0, -120]}, "beyond_90_degrees"),
    ],
)
def test_a_head_that_is_left_out_is_covered_or_its_image_goes(format, columns, reason, tmp_path):
    store = one_image(tmp_path, np.full((120, 160, 3), 200, np.uint8), heads=2, **columns)
    result = export(store, tmp_path / "out", format)
    assert (result.heads, result.skipped) == ({"all": 1}, {reason: 1})
    seen = cv2.imread(str(next(result.path.rglob("*.png"))))
    expected = np.full_like(seen, 200)
    expected[35:86, 85:136] = 114
    np.testing.assert_array_equal(seen, expected)
    with pytest.raises(InputError, match="no head can be exported"):
        export(store, tmp_path / "labels", format, images=False)


def test_labels_alone_leave_out_the_image_of_an_ignored_head(rows, tmp_path):
    store = convert(rows.assign(ignore=[1] + [0] * 15), tmp_path)
    result = export(store, tmp_path / "out.json", "directmhp")
    assert (result.heads, result.skipped) == ({"all": 14}, {"ignored": 1, "beside_unlabelled_head": 1})


def test_a_cover_spares_the_head_that_is_kept(tmp_path):
    pixels = np.full((120, 160, 3), 200, np.uint8)
    store = one_image(tmp_path, pixels, heads=2, ignore=[0, 1], x1=[10, 30], x2=[50, 70])
    seen = cv2.imread(str(next(export(store, tmp_path / "out", "yolo").path.rglob("*.png"))))
    assert np.flatnonzero(seen[60, :, 0] == 114).tolist() == list(range(51, 76))


@pytest.mark.parametrize("format", ["yolo", "directmhp", "coco"])
def test_a_head_of_another_part_is_covered(format, tmp_path):
    store = one_image(tmp_path, np.full((120, 160, 3), 200, np.uint8), heads=2)
    save_split(store, ["train", "test"])
    out = export(store, tmp_path / "out", format, split="mine").path
    for part, levels in (("train", [200, 114]), ("test", [114, 200])):
        seen = cv2.imread(str(next((out / "images" / part).glob("*.png"))))
        assert seen[60, [30, 110], 0].tolist() == levels


def test_directmhps_targets_are_between_0_and_1(tmp_path):
    rows = make_rows(tmp_path, images=60)
    rows[ANGLES] = np.random.default_rng(0).uniform(-180, 180, (len(rows), 3)).round(2)
    rows.loc[:3, ANGLES] = [[90, 80, 80], [0, -90, 90], [20, 170, -160], [0, 0, 91]]
    store = convert(rows, tmp_path)
    result = export(store, tmp_path / "out", "directmhp")
    heads = json.loads((result.path / "labels.json").read_text())["annotations"]
    angles = np.array([head["euler_angles"] for head in heads])
    targets = (angles / [180, 360, 180] + 0.5).round(6)
    assert 0 <= targets.min() <= targets.max() <= 1
    # A pose can be written in range if pitch and roll are on the same side of 90 degrees.
    holdable = np.flatnonzero((rows.pitch.abs() <= 90) == (rows["roll"].abs() <= 90))
    assert [head["id"] - 1 for head in heads] == holdable.tolist()
    assert result.skipped == {"beyond_90_degrees": len(rows) - len(heads)}
    assert worst_error_deg(store.heads.rotation[holdable], standard_rotation(angles[:, [1, 0, 2]])) < 1e-3


def fsanet_sample(label):
    """The slice bounds and the crop that FSA-Net's script makes."""
    xs, ys = scipy.io.loadmat(label)["pt2d"]
    used = ys > 0 if (xs > 0).sum() > (ys > 0).sum() else xs > 0
    image, bounds = cv2.imread(str(label.with_suffix(".jpg"))), []
    for values, side in ((xs[used], image.shape[1]), (ys[used], image.shape[0])):
        first, last = int(values.min()), int(values.max())
        margin = 0.6 * (last - first)
        bounds.append((max(int(first - margin), 0), min(int(last + margin), side - 1)))
    (left, right), (top, bottom) = bounds
    return [left, top, right, bottom], cv2.resize(image[top:bottom, left:right], (64, 64))


def check_fsanet(source, folder):
    store = relabel(source, folder / "store", protocol="fsanet", workers=1)
    with np.load(export(store, folder / "out.npz", workers=1).path) as arrays:
        crops = arrays["image"]
    for name, box, crop in zip(store.images.path, store.heads.box_xyxy, crops, strict=True):
        bounds, expected = fsanet_sample(next(source.rglob(str(PurePosixPath(name).with_suffix(".mat")))))
        assert box.tolist() == bounds
        np.testing.assert_array_equal(crop, expected)
    again = relabel(folder / "out.npz", folder / "again", protocol="fsanet", workers=1)
    with np.load(export(again, folder / "again.npz", workers=1).path) as arrays:
        np.testing.assert_array_equal(arrays["image"], crops)


def test_the_published_crops_are_fsanets_own(faces, tmp_path):
    source = shutil.copytree(faces.path.with_name("source"), tmp_path / "source")
    label = next(source.rglob("*.mat"))
    variables = {name: value for name, value in scipy.io.loadmat(label).items() if name[0] != "_"}
    variables["pt2d"][:, :3] = [[-20.5, 90, 95], [100, -1, -1]]  # A point left of the image still counts.
    scipy.io.savemat(label, variables)
    check_fsanet(source, tmp_path)


@pytest.mark.parametrize("name", ["AFLW2000", "300W_LP"])
def test_so_are_those_of_real_files(name, samples, tmp_path):
    check_fsanet(samples / name, tmp_path)


@pytest.mark.parametrize("parts", [None, {"train": 3, "test": 1}, {"train": 2, "val": 1, "test": 1}])
def test_yolo_validates_on_neither_its_training_groups_nor_its_test_part(parts, store, tmp_path):
    if parts:
        split(store, parts=parts)
    out = export(store, tmp_path / "out", "yolo").path
    images = [yolo_images(out, role) for role in ("train", "val", "test")]
    assert [bool(own) for own in images] == [True, True, bool(parts)]
    assert sum(len(yolo_labels(image)) for own in images for image in own) == len(store)
    assert sum(len({image.parent.name for image in own}) for own in images) == len(set(store.heads.group))
    if parts:
        assert sum(len(yolo_labels(image)) for image in images[2]) == len(store.split("default", "test"))


@pytest.mark.parametrize("larger", ["training", "learn"])
def test_yolo_trains_on_the_right_part_under_any_names(larger, rows, tmp_path):
    store = convert(rows, tmp_path)
    save_split(store, np.where(store.heads.image == 0, "eval", larger))
    result = export(store, tmp_path / "out", "yolo", split="mine")
    assert yolo_images(result.path, "train") < set((result.path / "images" / larger).rglob("*.*"))
    assert "data.yaml does not use the part eval." in result.notes


def test_yolo_holds_out_people_who_are_known_by_their_file_names(rows, tmp_path):
    rows = rows.drop_duplicates("image").drop(columns="group")
    names = [f"{person}_frm{number:05d}.jpg" for person in ("ana", "ben", "cem") for number in range(4)]
    for old, new in zip(rows.image, names, strict=True):
        (tmp_path / old).rename(tmp_path / new)
    out = export(convert(rows.assign(image=names), tmp_path), tmp_path / "out", "yolo").path
    train, val = ({image.name[:3] for image in yolo_images(out, role)} for role in ("train", "val"))
    assert (len(train), len(val), len(train | val)) == (2, 1, 3)


def test_yolo_with_one_group_or_one_part(rows, tmp_path):
    store = convert(rows.assign(group="ana"), tmp_path)
    result = run_cli("export", store.path, out := tmp_path / "out", "--format=yolo")
    assert "one group" in result.stderr
    assert sorted(image.stem for image in yolo_images(out, "val")) == ["img_010", "img_011"]
    assert len(yolo_images(out, "train")) == 10
    save_split(store, ["train"] * 8 + ["test"] * 8)
    out = export(store, tmp_path / "test", "yolo", split="mine", part="test").path
    assert [len(yolo_images(out, role)) for role in ("train", "val", "test")] == [0, 0, 6]


def test_landmarks_as_keypoints(faces, tmp_path):
    out = export(faces, tmp_path / "coco", "coco", keypoints="landmarks").path
    coco = json.loads((out / "labels.json").read_text())
    points = np.reshape([head["keypoints"] for head in coco["annotations"]], (-1, 68, 3))
    np.testing.assert_allclose(points[..., :2], faces.heads.landmarks, atol=1e-4)
    np.testing.assert_array_equal(relabel(out, tmp_path / "back").heads.landmarks, faces.heads.landmarks)
    assert (points[:, 30, 2] == 2).all()
    # Where the nose points to the image's left, the jaw's end on that side, point 0, is behind the face.
    nose_x = -faces.heads.rotation[:, 0, 2]
    turned = np.abs(nose_x) > 0.5
    assert turned.any()
    assert points[turned][:, [0, 16], 2].tolist() == [[1, 2] if x < 0 else [2, 1] for x in nose_x[turned]]

    out = export(faces, tmp_path / "yolo", "yolo", keypoints="landmarks").path
    data, (category,) = yaml.safe_load((out / "data.yaml").read_text()), coco["categories"]
    assert (data["kpt_shape"], data["flip_idx"]) == ([68, 3], category["flip_idx"])
    assert [data["flip_idx"][point] for point in (0, 8, 17, 30, 36, 39, 48)] == [16, 8, 26, 30, 45, 42, 54]
    assert len(data["kpt_oks_sigmas"]) == len(set(data["kpt_names"][0])) == len(category["sigmas"]) == 68
    row = yolo_labels(out / f"images/all/{faces.images.id[0]}.jpg")[0, 5:].reshape(68, 3)
    np.testing.assert_allclose(row * [200, 200, 1], points[0], atol=1e-3)


def test_canthi_as_keypoints(store, tmp_path):
    truth = thermal(write_thermal_set(tmp_path / "set", 12), tmp_path / "thermal", workers=1)
    coco = json.loads(export(truth, tmp_path / "a.json", keypoints="canthi").path.read_text())
    points = np.reshape([head["keypoints"] for head in coco["annotations"]], (-1, 2, 3))
    np.testing.assert_allclose(points[..., :2], truth.thermal.canthus, atol=1e-4)
    np.testing.assert_array_equal(points[..., 2], 1 + truth.thermal.canthus_visible)
    assert coco["categories"][0]["flip_idx"] == [1, 0]
    with pytest.raises(InputError, match="has no landmarks"):
        export(store, tmp_path / "none", "yolo", keypoints="canthi")

    document = json.loads(next(export(truth, tmp_path / "t", "thermal").path.rglob("sub*.json")).read_text())
    assert (document["rotation_frame"], document["convention"]) == ("viewing_ray", "300w-lp")


@pytest.mark.parametrize("format", FILES)
@pytest.mark.parametrize("frame", ["viewing_ray", "camera", "depth_camera", "unknown"])
def test_a_file_alone_keeps_its_frame(format, frame, rows, tmp_path):
    store = convert(rows, tmp_path, frame=None if frame == "unknown" else frame.replace("_", "-"))
    file = export(store, tmp_path / f"biwi{FILES[format]}", format).path
    assert relabel(file, tmp_path / "back", workers=1).manifest.rotation_frame == frame
    if frame != "unknown":
        with pytest.raises(InputError, match=f"in the {frame} frame, but --frame"):
            relabel(file, tmp_path / "no", frame="camera" if frame != "camera" else "viewing-ray")
    with pytest.raises(InputError, match=r"but --convention says opal|--convention does not apply"):
        relabel(file, tmp_path / "no", convention="opal")


def test_the_other_formats_say_their_frame_too(rows, tmp_path):
    store = convert(rows, tmp_path, frame="camera")
    table = pd.read_csv(export(store, tmp_path / "a.csv", convention="opal").path)
    assert set(zip(table.rotation_frame, table.convention, strict=True)) == {("camera", "opal")}
    data = yaml.safe_load((export(store, tmp_path / "y", "yolo").path / "data.yaml").read_text())
    with tarfile.open(export(store, tmp_path / "w", "webdataset").path / "shard-000000.tar") as archive:
        document = json.load(archive.extractfile(archive.getnames()[1]))
    for entries in (data, document):
        assert (entries["rotation_frame"], entries["convention"]) == ("camera", "300w-lp")


@pytest.mark.parametrize("format", FILES)
def test_groups_sources_and_state_come_back(format, rows, faces, tmp_path):
    store = convert(rows.assign(note="model-labelled"), tmp_path)
    merged = relabel([store, faces], tmp_path / "merged", workers=1)
    back = relabel(export(merged, tmp_path / "out", format, workers=1).path, tmp_path / "back", workers=1)
    assert len(set(merged.heads.source)) == len(set(merged.heads.origin)) == 2
    for name in ("group", "source", "origin"):
        assert list(back.heads[name]) == list(merged.heads[name])


def test_opentracks_people_and_its_biwi_file(store, tmp_path):
    path = export(store, tmp_path / "own.h5").path
    with h5py.File(path, "r+") as file:
        assert file["individual"][()].tolist() == pd.factorize(store.heads.group)[0].tolist()
        file.attrs.clear()
        for name in ("group", "head_id", "note"):
            del file[name]
        file["individual"][:] = [0, 1] * 8
        file["sequence"] = np.array([b"pizza"] * 8 + [b"band"] * 8)
    back = relabel(path, tmp_path / "people")
    assert list(back.heads.group[6:10]) == [f"{a}/individual{b}" for a in ("pizza", "band") for b in (0, 1)]
    assert back.manifest.rotation_frame == "unknown"

    with h5py.File(path, "r+") as file:
        del file["individual"], file["sequence"]
    assert relabel(path, tmp_path / "other").manifest.rotation_frame == "unknown"
    biwi = relabel(path.rename(tmp_path / "biwi-v3.h5"), tmp_path / "biwi")
    assert biwi.manifest.rotation_frame == "camera"
