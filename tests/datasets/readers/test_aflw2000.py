import json
import shutil
import zipfile

import cv2
import numpy as np
import pytest
from scipy.io import loadmat, savemat
from support import assert_same_labels, run_cli

from hpe_convert import InputError, cube2pose, open_store, relabel
from hpe_convert.metrics import geodesic_deg
from hpe_convert.synth.faces import random_faces
from hpe_convert.transforms import transform_points


def edit_label(path, change):
    variables = {name: value for name, value in loadmat(path).items() if not name.startswith("_")}
    change(variables)
    savemat(path, variables)


def set_pose(path, index, value):
    edit_label(path, lambda variables: variables["Pose_Para"].put(index, value))


def reasons(store):
    return dict(zip(*store.skipped()[["id", "reason"]].T.values, strict=True))


def test_labels_are_those_of_the_rendered_heads(clean_store, rendered_pairs):
    for row, face in enumerate(random_faces(12)):
        sample = clean_store[row]
        assert sample["id"] == f"image{row:05d}#0"
        np.testing.assert_allclose(sample["euler_deg"], face.euler_deg, atol=1e-4)
        np.testing.assert_allclose(sample["landmarks"], face.landmarks[:, :2], atol=1e-3)
        np.testing.assert_allclose(sample["cube"][:4].mean(axis=0), face.nose_xy, atol=1e-3)
        np.testing.assert_allclose(cube2pose(sample["cube"]).edge_px, face.edge_px, atol=1e-3)
        assert np.nanmax(np.abs(sample["landmarks_manual"] - sample["landmarks"])) < 6
        assert np.abs(sample["image"].astype(int) - face.pixels[..., ::-1]).mean() < 2
        assert clean_store.image_bytes(row) == (rendered_pairs / f"image{row:05d}.jpg").read_bytes()


@pytest.mark.parametrize("zipped", [False, True])
def test_litter_and_nesting_change_nothing(source, clean_store, tmp_path, zipped):
    top = tmp_path / "Mes données"
    inner = shutil.move(source, top / "tête 2" / "AFLW2000")
    for junk in (
        "__MACOSX/AFLW2000/._image00000.jpg",
        "tête 2/AFLW2000/._image00001.mat",
        "tête 2/AFLW2000/Code/Model.mat",
    ):
        (top / junk).parent.mkdir(parents=True, exist_ok=True)
        (top / junk).write_bytes(b"junk")
    (inner / "image00002.mat").rename(inner / "image00002.MAT")
    (inner / "readme.txt").write_text("read me")
    store = relabel(shutil.make_archive(tmp_path / "all", "zip", top) if zipped else top, tmp_path / "out")
    assert_same_labels(store, clean_store)
    assert store.skipped().empty


def test_each_bad_sample_is_listed_with_its_reason(source, tmp_path):
    def path(number, suffix):
        return source / f"image{number:05d}.{suffix}"

    path(0, "jpg").write_bytes(path(0, "jpg").read_bytes()[:5000])
    path(1, "jpg").write_bytes(b"<html>")
    path(2, "mat").write_bytes(path(2, "mat").read_bytes()[:900])
    edit_label(path(3, "mat"), lambda variables: variables.pop("pt3d_68"))
    set_pose(path(4, "mat"), 1, np.nan)
    set_pose(path(5, "mat"), 6, -0.001)
    path(6, "jpg").unlink()
    path(7, "mat").unlink()
    edit_label(path(8, "mat"), lambda variables: variables["pt3d_68"].fill(5000))
    set_pose(path(9, "mat"), 0, 7.0)
    path(10, "jpg").rename(path(10, "JPG"))
    result = run_cli("relabel", source, tmp_path / "out")
    assert result.exit_code == 0
    assert "3 written, 9 skipped, of 12 found" in result.stdout
    assert list(reasons(open_store(tmp_path / "out")).values()) == [
        *("truncated_image", "broken_image", "unreadable_label", "incomplete_label", "non_finite_angle"),
        *("bad_scale", "no_image", "no_label", "outside_image"),
    ]


def test_two_images_of_one_name_are_told_apart(source, tmp_path):
    cv2.imwrite(source / "image00000.png", cv2.imread(source / "image00000.jpg"))
    assert relabel(source, tmp_path / "out").images["id"][:2].tolist() == ["image00000.jpg", "image00000.png"]


def test_unusable_sources_say_what_was_expected(source, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04 and no more")
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("holiday.doc", "")
    for image in source.glob("*.jpg"):
        image.write_bytes(b"")
    for name, message in [
        ("missing", "no such file"),
        ("empty", "is empty. Expected"),
        ("other.zip", "Pose_Para"),
        ("cut.zip", "not a whole zip"),
        ("AFLW2000", "12 broken_image"),
    ]:
        result = run_cli("relabel", tmp_path / name, tmp_path / "out")
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr
        assert not any(tmp_path.glob("out/*"))


def test_fsanet_filters_on_stored_angles_and_gives_its_box(source, tmp_path):
    set_pose(source / "image00001.mat", 2, np.radians(365))
    points = np.tile([[-1.0], [452.0]], 21)
    points[:, :2] = [[100, 200], [50, 400]]
    edit_label(source / "image00000.mat", lambda variables: variables.update(pt2d=points))
    store = relabel(source, tmp_path / "out", protocol="fsanet")
    assert reasons(store) == {"image00001": "beyond_99_degrees"}
    assert store.heads["box_xyxy"][0].tolist() == [40, 0, 260, 449]
    assert store.manifest["protocol"] == "fsanet"


@pytest.mark.parametrize(
    "text",
    [
        "image00001\nimage00003\nabsent\n",
        "\ufeffD:\\data\\AFLW2000\\IMAGE00001.JPG\r\n\r\nimage00003.mat\r\nabsent",
        "Subset\nyaw;ID\n1,5;image00001#0\n2;image00003\n3;absent\n",
        "AFLW2000/image00001.jpg 1.5 -2 3e-1\nimage00003.jpg 1 2 3\nabsent 1 2 3\n",
    ],
)
def test_only(rendered_pairs, tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    store = relabel(rendered_pairs, tmp_path / "out", only=tmp_path / "list.txt")
    assert store.images["id"].tolist() == ["image00001", "image00003"]
    assert store.manifest["skipped_by_reason"] == {"not_listed": 10, "not_in_source": 1}


def test_edge_from_the_box(rendered_pairs, clean_store, tmp_path):
    heads = relabel(rendered_pairs, tmp_path / "out", edge="box").heads
    np.testing.assert_allclose(
        cube2pose(heads["cube"]).edge_px, np.ptp(heads["landmarks"], axis=1).mean(axis=1), 1e-5
    )
    np.testing.assert_array_equal(heads["box_xyxy"], clean_store.heads["box_xyxy"])


def test_no_images(source, clean_store, tmp_path):
    (source / "image00000.jpg").unlink()
    store = relabel(source, tmp_path / "out", images=False)
    np.testing.assert_array_equal(store.heads["cube"], clean_store.heads["cube"])
    assert store.images["size_wh"][:2].tolist() == [[0, 0], [450, 450]]
    assert (store.image_bytes(1), store[1]["image"]) == (b"", None)


@pytest.mark.parametrize(("crop", "size"), [(0.3, None), (0.1, 224), (None, 64)])
def test_crops_move_labels_with_the_pixels(source, tmp_path, crop, size):
    # A blob on the nose shows where the pixels went, to a fraction of one.
    for number, face in enumerate(random_faces(12)):
        (source / f"image{number:05d}.jpg").unlink()
        distance = np.linalg.norm(np.indices((450, 450)).T - face.nose_xy, axis=-1)
        cv2.imwrite(
            source / f"image{number:05d}.png", (60_000 * np.exp(-((distance / 12) ** 2))).astype(np.uint16)
        )
    whole, crops = (
        relabel(source, tmp_path / "whole"),
        relabel(source, tmp_path / "crops", crop=crop, size=size),
    )
    for sample in crops:
        side = len(sample["image"])
        assert sample["image"].dtype == np.uint16
        assert side == (size or side) == crops.images["size_wh"][sample["image_row"], 0]
        moments = cv2.moments(sample["image"].astype(float))
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        np.testing.assert_allclose(sample["cube"][:4].mean(axis=0), centre, atol=0.05)
        np.testing.assert_allclose(
            (sample["box_xyxy"][2] - sample["box_xyxy"][0]) * (1 + 2 * (crop or 0)), side, atol=1
        )
    for name in ("cube", "landmarks", "landmarks_manual"):
        back = transform_points(crops.heads[name], crops.images["to_source"])
        np.testing.assert_allclose(back, whole.heads[name], atol=1e-3)
    np.testing.assert_array_equal(crops.heads["rotation"], whole.heads["rotation"])


@pytest.mark.parametrize(
    "options", [{"crop": 20}, {"size": 0}, {"protocol": "x"}, {"format": "x"}, {"edge": "x"}]
)
def test_bad_options(rendered_pairs, tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        relabel(rendered_pairs, tmp_path / "out", **options)


def test_info(clean_store, tmp_path):
    result = run_cli("info", clean_store.path, "--json", "--sheet", tmp_path / "sheet.png")
    info = json.loads(result.stdout)
    assert info["counts"]["heads"] == {"found": 12, "written": 12, "skipped": 0}
    assert info["angles_deg"]["yaw"]["max"] == pytest.approx(
        clean_store.heads["euler_deg"][:, 0].max(), abs=0.01
    )
    assert (cv2.imread(tmp_path / "sheet.png") == (70, 70, 255)).all(axis=-1).sum() > 12 * 300
    assert "AFLW2000 (aflw2000)" in run_cli("info", clean_store.path).stdout


def test_real_files(samples, tmp_path):
    store = relabel(samples / "AFLW2000", tmp_path / "out")
    heads = store.heads
    assert (len(store), reasons(store)) == (1499, {"image04157": "bad_scale"})
    row = heads["id"].tolist().index("image00004#0")
    np.testing.assert_allclose(heads["euler_deg"][row], (68.15524, 26.93274, 17.24367), atol=1e-4)
    np.testing.assert_allclose(heads["rotation"][row, 0], (0.35537, -0.11030, 0.92820), atol=1e-5)
    np.testing.assert_allclose(heads["landmarks"][row, 30], (185.152, 261.358), atol=1e-3)
    assert geodesic_deg(cube2pose(heads["cube"]).rotation, heads["rotation"]).max() < 0.001
    assert np.abs(heads["cube"][:, :4].mean(axis=1) - heads["landmarks"][:, 30]).max() < 0.01
    assert np.isfinite(heads["landmarks_manual"][:, 30]).all()
    assert np.nanmedian(np.linalg.norm(heads["landmarks_manual"] - heads["landmarks"], axis=-1)) < 5
    assert len(relabel(samples / "AFLW2000", tmp_path / "fsanet", protocol="fsanet")) == 1475
