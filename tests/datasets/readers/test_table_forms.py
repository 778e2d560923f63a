"""Tables as other people and other tools write them."""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from support import assert_same_labels
from support.tables import ANGLES, BOX, make_rows, reasons, standard_rotation, worst_error_deg, write_picture

import dl3dmm
from hpe_convert import InputError, evaluate, relabel
from hpe_convert.scoring.table import read_boxes, read_named_rows
from hpe_datasets.io.id_lists import read_id_list
from hpe_datasets.io.video import write_video

POSES = np.array([[25, 10, -5], [-15, -12, 8]])
OPAL = "#;image;x1;y1;x2;y2;yaw;pitch;roll;\na.jpg;30;39;115;110;-25.0;10.0;-5.0\nb.jpg;43;53;127;118;15.0;-12.0;8.0\n"


def read(path, text=None, **options):
    if text is not None:
        path.write_text(text)
    return relabel(path, path.with_name(path.name + "-store"), workers=1, **options)


@pytest.fixture
def folder(tmp_path):
    for name in ("a.jpg", "b.jpg"):
        write_picture(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        OPAL,
        OPAL.replace("0\n", "0;;\n"),
        OPAL.replace("#;", "# ").replace(";", "  "),
        OPAL.replace("#;", "").replace(";", " ").replace(".0", ",0"),
        "# image x1 y1 x2 y2 yaw pitch roll\n" + OPAL.partition("\n")[2].replace(";", ","),
        OPAL.replace("a.jpg", "1;a.jpg").replace("b.jpg", "2;b.jpg"),
        OPAL.replace("x1;y1;x2;y2", "x_min;y_min;width;height")
        .replace("115;110", "85;71")
        .replace("127;118", "84;65"),
    ],
)
def test_headers_and_separators_in_every_command(text, folder):
    store, path = read(folder / "labels.txt", text, convention="opal"), folder / "labels.txt"
    boxes = [[30, 39, 115, 110], [43, 53, 127, 118]]
    assert list(store.images.id) == ["a", "b"]
    np.testing.assert_allclose(store.heads.euler_deg, POSES, atol=1e-4)
    np.testing.assert_allclose(store.heads.source_box_xyxy, boxes)
    np.testing.assert_allclose(read_boxes(read_named_rows(path)[0]), boxes)
    assert read_id_list(path) == {"a.jpg", "b.jpg"}
    scores = evaluate(path, store, convention="opal")
    assert (scores.missed, scores.all.geodesic) == (0, pytest.approx(0, abs=0.01))


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("title", ["", "Poses of batch 2\n\n"])
def test_rows_with_no_header_are_in_the_conventions_order(separator, title, folder):
    text = title + "a.jpg,10.0,25.0,-5.0\nb.jpg,-12.0,-15.0,8.0\n".replace(",", separator)
    store = read(folder / "list.txt", text, convention="img2pose-biwi", box="image")
    assert list(store.images.id) == ["a", "b"]
    np.testing.assert_allclose(store.heads.euler_deg, POSES, atol=1e-4)
    assert evaluate(folder / "list.txt", store, convention="img2pose-biwi").all.geodesic < 0.01
    assert read_id_list(folder / "list.txt") >= {"a.jpg", "b.jpg"}


def test_columns_with_no_header_can_be_named(folder):
    text = OPAL.partition("\n")[2]
    with pytest.raises(InputError, match=r"8 cells.*yaw=column_2"):
        read(folder / "t.txt", text, convention="opal")
    columns = {name: f"column_{at}" for at, name in enumerate(BOX + ANGLES, 2)}
    store = read(folder / "t.txt", convention="opal", columns=columns)
    np.testing.assert_allclose(store.heads.euler_deg, POSES, atol=1e-4)


def test_a_first_row_without_numbers_is_not_taken_for_a_title(folder):
    store = read(folder / "t.txt", "a.jpg,n/a,n/a,n/a\nb.jpg,20,5,1\n", convention="300w-lp", box="image")
    assert reasons(store) == {"a": "non_finite_angle"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"image yaw pitch roll\na.jpg 10 20 30\nb.jpg 10 30\n", "line 3: fewer than 4"),
        (b"image yaw pitch roll\na.jpg 10 20 30\nb c.jpg 10 20 30\n", "line 3.*names that have spaces"),
        (b'image,yaw,pitch,roll\na.jpg,9,8,7\n"b.jpg,9,8,7\n', "line 3: a quotation mark"),
        (b"photo,a,b,c\na.jpg,10,20,30\n", "no header row"),
        (b"image,yaw,Yaw,pitch,roll\na.jpg,9,8,7,6\n", r"called yaw \(yaw, Yaw\)"),
        (b"image,yaw,pitch,roll\ntalk.mp4,10,20,30\n", "name a video"),
        (b'{"image": "a.jpg"}\n{"image": \n', "line 2: not one whole JSON object"),
        (b"PK\x03\x04\x14\x00\x00\x00\xb5", "zip archive"),
        (b"\x08\x06\x12\x07pytorch\x1a\x031.5\xe2", "a binary file"),
        (b"", "empty"),
    ],
)
def test_refusals_name_the_cause(data, message, folder):
    (folder / "t.txt").write_bytes(data)
    with pytest.raises(InputError, match=message) as refusal:
        read(folder / "t.txt", convention="300w-lp", box="image")
    assert "UTF-8" not in str(refusal.value)


def test_a_row_of_totals_is_no_head(tmp_path):
    store = read(tmp_path / "t.csv", OPAL + "Total;73;92;242;228;-10;-2;3\n", convention="opal", images=False)
    assert (len(store), reasons(store)) == (2, {"Total": "summary_row"})


def test_of_twin_columns_the_one_that_is_spelt_out(folder):
    text = "image,yaw,Yaw,pitch,roll\na.jpg,9,25,10,-5\n"
    store = read(folder / "t.csv", text, convention="300w-lp", box="image", columns={"yaw": "Yaw"})
    np.testing.assert_allclose(store.heads.euler_deg, POSES[:1], atol=1e-4)


def test_very_wide_rows(tmp_path):
    rows = make_rows()[:3]
    wide = pd.concat(
        [pd.DataFrame(0.5, rows.index, [f"embedding_{n}_of_the_face" for n in range(5000)]), rows], axis=1
    )
    options = {"convention": "300w-lp", "images": False}
    clean = read(tmp_path / "clean.csv", rows.to_csv(index=False), **options)
    assert_same_labels(read(tmp_path / "wide.csv", wide.to_csv(index=False), **options), clean)


@pytest.mark.parametrize(
    ("ids", "expected"), [((1, 2), {"2.jpg", "3.jpg"}), (("a#0", "a#1"), {"a#0", "a#1"})]
)
def test_a_list_goes_by_its_images_unless_its_ids_are_of_heads(ids, expected, tmp_path):
    pd.DataFrame({"id": ids, "image": ["2.jpg", "3.jpg"]}).to_csv(tmp_path / "a.csv", index=False)
    assert read_id_list(tmp_path / "a.csv") == expected


def test_a_table_with_nothing_to_pose_is_not_asked_for_a_convention_alone(tmp_path):
    with pytest.raises(InputError, match="neither a pose nor a face's landmarks; it has image, x, y, w, h"):
        read(tmp_path / "a.csv", "image,x,y,w,h\na.jpg,9,9,50,50\n", images=False)


def test_names_in_numpy_files(tmp_path):
    np.savez(tmp_path / "a.npz", bbox=np.ones((1, 4)), images=["02/frame_00004_rgb.png"])
    assert read_id_list(tmp_path / "a.npz") == {"02/frame_00004_rgb.png"}
    np.savez(tmp_path / "b.npz", images=np.array(["a"], object))
    with pytest.raises(InputError, match="pickle"):
        read_id_list(tmp_path / "b.npz")
    np.savez(tmp_path / "c.npz", image=np.zeros((1, 4, 4)))
    with pytest.raises(InputError, match="no array of text"):
        read_id_list(tmp_path / "c.npz")
    text = "image,yaw,pitch,roll,x,y,w,h\n" + "".join(
        f"02/frame_0000{n}_rgb.png,25,10,-5,9,9,50,50\n" for n in (4, 5)
    )
    store = read(tmp_path / "t.csv", text, convention="300w-lp", images=False, only=tmp_path / "a.npz")
    assert list(store.images.id) == ["02/frame_00004_rgb"]


def write_counting_video(path):
    """Frame n is grey 20 n."""
    write_video(path, (np.full((120, 160, 3), 20 * n, np.uint8) for n in range(8)), 25)


def shown_frames(store):
    return [round(store.image(row).mean() / 20) for row in range(store.image_count)]


def points_of(poses):
    return dl3dmm.builtin_head().mean_landmarks @ standard_rotation(poses).as_matrix()[:, :2].swapaxes(
        1, 2
    ) / 3 + (80, 60)


def point_columns(points, axes="xy"):
    return {f"{axis}_{n}": points[:, n, at] for at, axis in enumerate(axes) for n in range(68)}


@pytest.mark.parametrize("images", [True, False])
def test_a_video_and_a_frame_column_give_an_image_a_frame(images, tmp_path):
    write_counting_video(tmp_path / "talk.mp4")
    rows = [(5, 25, 30), (0, 28, 30), (5, 31, 70), (3, 34, 30), (99, 20, 30), ("", 20, 30)]
    text = "frame,Yaw,x1,y1,x2,y2,Pitch,Roll,input\n" + "".join(
        f"{n},{yaw},{x},9,115,99,10,-5,talk.mp4\n" for n, yaw, x in rows
    )
    store = read(tmp_path / "faces.csv", text, convention="300w-lp", images=images)
    assert list(store.heads.id[:4]) == ["talk/000000#0", "talk/000003#0", "talk/000005#0", "talk/000005#1"]
    np.testing.assert_allclose(store.heads.euler_deg[:4, 0], [28, 34, 25, 31], atol=1e-4)
    assert (store.images.path[1], set(store.heads.group)) == ("talk.mp4#3", {"talk.mp4"})
    assert (store.images.size_wh == (160, 120)).all()
    assert reasons(store) == {"talk.mp4:7": "bad_frame_number"} | (
        {"talk/000099": "short_video"} if images else {}
    )
    if images:
        assert shown_frames(store) == [0, 3, 5]
    assert evaluate(tmp_path / "faces.csv", store).missed == 0
    assert read_id_list(tmp_path / "faces.csv") >= {"talk.mp4#0", "talk.mp4#5"}


def test_a_frame_column_beside_photos_changes_nothing(folder):
    text = "image,frame,yaw,pitch,roll\na.jpg,7,25,10,-5\nb.jpg,8,-15,-12,8\n"
    assert list(read(folder / "t.csv", text, convention="300w-lp", box="image").images.id) == ["a", "b"]


def test_the_table_that_predict_writes(tmp_path):
    from hpe_convert.jobs.predict.writers import COLUMNS

    write_counting_video(tmp_path / "clip.mp4")
    head = dict(zip(ANGLES + BOX, [1.5, 0.25, -1.1, 30, 20, 100, 90], strict=True))
    head |= {"score": 0.9, "rotation_frame": "viewing_ray", "convention": "300w-lp"}
    rows = [
        {"id": "clip/000002#t7", "image": "clip.mp4#2"} | head,
        {"id": "clip/000003", "image": "clip/000003", "note": "no_heads: none found"},
        {"id": "clip/000004#t7", "image": "clip.mp4#4"} | head,
    ]
    store = read(tmp_path / "poses.csv", pd.DataFrame(rows, columns=COLUMNS).to_csv(index=False))
    assert (list(store.heads.id), shown_frames(store)) == (["clip/000002#t7", "clip/000004#t7"], [2, 4])
    assert (reasons(store), store.manifest.rotation_frame) == ({"clip/000003": "no_heads"}, "viewing_ray")


def openface_rows(poses):
    yaw, pitch, roll = np.radians(poses).T
    return {"pose_Tx": 0, "pose_Ty": 0, "pose_Tz": 500, "pose_Rx": -pitch, "pose_Ry": yaw, "pose_Rz": roll}


def test_openface_on_a_video(tmp_path):
    poses = np.vstack([POSES, [0, 0, 0]])
    points = points_of(poses)
    columns = {"frame": [1, 2, 3], "confidence": [0.98, 0.98, 0], "success": [1, 1, 0]} | openface_rows(poses)
    table = pd.DataFrame(columns | point_columns(points) | point_columns(points * 9, "XY"))
    write_counting_video(tmp_path / "clip.mp4")
    (tmp_path / "processed").mkdir()
    write_video(tmp_path / "processed" / "clip.avi", [np.full((120, 160, 3), 255, np.uint8)] * 3, 25)
    path = tmp_path / "processed" / "clip.csv"
    store = read(path, table.to_csv(index=False).replace(",", ", "))
    assert (shown_frames(store), store.manifest.rotation_frame) == ([0, 1], "camera")
    assert reasons(store) == {"clip/000002": "detection_failed"}
    np.testing.assert_allclose(store.heads.euler_deg, POSES, atol=1e-4)
    np.testing.assert_allclose(store.heads.landmarks, points[:2], atol=1e-4)
    assert evaluate(path, store).all.geodesic < 0.01
    columns = {"image": "frame", "yaw": "pose_Ry", "pitch": "pose_Rx", "roll": "pose_Rz"}
    spelt = relabel(
        path,
        tmp_path / "spelt",
        images=False,
        columns=columns,
        convention="Rx(pitch) Ry(yaw) Rz(roll) radians",
    )
    np.testing.assert_array_equal(spelt.heads.cube, store.heads.cube)


def test_openface_on_photos_without_landmarks(tmp_path):
    for name, confidence in (("a", [0.9, 0.025]), ("b", [0.025, 0.025])):
        write_picture(tmp_path / "set" / f"{name}.jpg")
        table = pd.DataFrame({"face": [0, 1], "confidence": confidence} | openface_rows(np.zeros((2, 3))))
        table.to_csv(tmp_path / "set" / f"{name}.csv", index=False)
    store = read(tmp_path / "set")
    # At 160 x 120 the focal length is 125, and the nose is 11 mm above and 30 mm before the centre.
    np.testing.assert_allclose(store.heads.cube[0, :4].mean(0), [80, 60 - 11 * 125 / 470], atol=1e-3)
    assert reasons(store) == dict.fromkeys(["a:3", "b", "b:3"], "detection_failed")
    assert store.manifest["counts"]["images"] == {"found": 2, "written": 1, "skipped": 1}


def test_py_feat(tmp_path):
    box = {"FaceRectX": 30, "FaceRectY": 20, "FaceRectWidth": 70, "FaceRectHeight": 80, "FaceScore": 0.99}
    angles = {"Pitch": POSES[:, 1], "Roll": POSES[:, 2], "Yaw": POSES[:, 0]}
    table = pd.DataFrame(box | point_columns(points_of(POSES)) | angles).reindex([0, -1, 1])
    table = table.copy().assign(input="clip.mp4", frame=[0, 1, 2])
    write_counting_video(tmp_path / "clip.mp4")
    store = read(tmp_path / "fex.csv", table.to_csv(index=False))
    assert (shown_frames(store), reasons(store)) == ([0, 2], {"clip/000001": "detection_failed"})
    np.testing.assert_allclose(store.heads.euler_deg, POSES, atol=1e-4)
    np.testing.assert_allclose(store.heads.source_box_xyxy[0], [30, 20, 100, 100])
    with pytest.raises(InputError, match="--convention is required"):
        read(tmp_path / "other.csv", table.assign(X=0, Y=0, Z=9).to_csv(index=False))


def test_opals_lists(folder):
    store = read(folder / "p.txt", "#;image;x_min;y_min;w;h;yaw;pitch;roll\na.jpg;30;39;60;60;-25;10;-5\n")
    assert store.manifest.rotation_frame == "camera"
    np.testing.assert_allclose(store.heads.euler_deg, POSES[:1], atol=1e-4)
    points = points_of(POSES[:1])
    row = ";".join(map(str, ["images/a.jpg", "a", -25, 10, -5, *(points.ravel() + 1)]))
    store = read(folder / "a.txt", f"#;image;yaw;pitch;roll;pt_x;pt_y\n{row}\n", image_root=folder)
    np.testing.assert_allclose(store.heads.landmarks, points, atol=1e-4)
    assert store.image_bytes(0) == (folder / "a.jpg").read_bytes()


def test_damaged_tables_end_in_a_result_or_a_named_refusal(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "t.txt"
    row = {
        "input": "a.mp4",
        "frame": 1,
        "pose": [25, 10, -5],
        "box_xyxy": [1, 2, 30, 40],
        "convention": "opal",
    }
    samples = [OPAL, OPAL.replace(";", " "), "a.jpg,25,10,-5\nb.jpg,9,8,7\n", 3 * (json.dumps(row) + "\n")]
    pieces = [
        *(bytes([byte]) for byte in b'\0\xff\r\n\t ,;|#"{}[]-.e9'),
        b"nan",
        b"1e999",
        b"image",
        b"9" * 30,
    ]
    results = 0
    for number in range(400):
        data = bytearray(samples[number % len(samples)].encode())
        for at in rng.integers(len(data), size=rng.integers(1, 4)):
            data[at : at + rng.integers(4)] = pieces[rng.integers(len(pieces))]
        path.write_bytes(data)
        with contextlib.suppress(InputError):
            read_id_list(path)
        try:
            rows = read_named_rows(path)[0]
            read_boxes(rows)
            results += len(rows.read_pose("opal", None)[1]) == len(rows.table)
        except InputError as refusal:
            assert path.name in str(refusal)
    assert results > 50


@pytest.mark.skipif("HPE_SAMPLES" not in os.environ, reason="needs real files")
def test_published_biwi_lists_agree_with_each_other_and_with_the_dataset(tmp_path):
    samples = Path(os.environ["HPE_SAMPLES"])
    theirs = samples / "other_tools/img2pose/BIWI_annotations.txt"
    opal = relabel(samples / "other_tools/opal/biwi_ann.txt", tmp_path / "opal", images=False)
    rows, _, names = read_named_rows(theirs)
    convention, values = rows.read_pose("img2pose-biwi", None)
    ours = relabel(samples / "biwi", tmp_path / "ours", images=False, protocol="fsanet")
    by_frame = [
        {"/".join(name.split("/")[-2:])[:14]: rotation for name, rotation in zip(*pair, strict=True)}
        for pair in (
            (opal.heads.id, opal.heads.rotation),
            (names, convention.to_matrix(values)),
            (ours.heads.id, ours.heads.rotation),
        )
    ]
    assert (len(by_frame[0]), opal.manifest.rotation_frame) == (13_219, ours.manifest.rotation_frame)
    for other in by_frame[1:]:
        shared = sorted(by_frame[0].keys() & other.keys())
        assert len(shared) > 5
        assert (
            worst_error_deg(
                [other[n] for n in shared], Rotation.from_matrix([by_frame[0][n] for n in shared])
            )
            < 1e-3
        )
