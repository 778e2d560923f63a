import io
import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from support import assert_same_labels, run_cli
from support.tables import (
    ANGLES,
    BOX,
    convert,
    make_rows,
    reasons,
    standard_rotation,
    worst_error_deg,
    write_picture,
)

from hpe_convert import InputError, cube2pose, relabel


def read(path, **options):
    return relabel(path, path.with_name(path.name + "-store"), **{"convention": "300w-lp", **options})


def test_a_worked_row(tmp_path):
    write_picture(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text(
        "image,yaw,pitch,roll,x1,y1,x2,y2,nose_x,nose_y\na.png,90,0,0,10,10,110,110,20,70\n"
    )
    head = read(tmp_path / "t.csv")[0]
    # The nose points to the image's left, so the back face lies one edge of 100 / 1.25 pixels to the right.
    np.testing.assert_allclose(
        head["cube"][[0, 2, 4, 6]], [[20, 30], [20, 110], [100, 30], [100, 110]], atol=1e-4
    )
    assert (head["id"], head["group"], head["note"]) == ("a#0", "a", "")


def test_heads_of_one_image_come_together_in_any_row_order(rows, tmp_path):
    shuffled = rows.sample(frac=1, random_state=1)
    store = convert(shuffled, tmp_path)
    assert (store.image_count, len(store), len(set(store.heads["id"]))) == (12, 16, 16)
    found, wanted = store.to_frame().sort_values("yaw"), rows.sort_values("yaw")
    assert found[["path", "group"]].values.tolist() == wanted[["image", "group"]].values.tolist()
    assert store.image_bytes(0) == (tmp_path / shuffled["image"].iloc[0]).read_bytes()


def _csv(rows, **options):
    return rows.to_csv(index=False, **options)


VARIANTS = {
    "semicolons and decimal commas": lambda rows: _csv(rows, sep=";", decimal=","),
    "quoted decimal commas": lambda rows: _csv(rows, decimal=","),
    "tabs": lambda rows: _csv(rows, sep="\t"),
    "byte-order mark": lambda rows: "\ufeff" + _csv(rows),
    "crlf": lambda rows: _csv(rows, lineterminator="\r\n"),
    "title": lambda rows: "Head poses, batch 2\n\n" + _csv(rows),
    "blank rows": lambda rows: _csv(rows).replace("\n", "\n\n,,,,,,,,,,\n", 3),
    "letter case": lambda rows: _csv(rows.rename(columns=str.upper)),
    "letter case in paths": lambda rows: _csv(rows.assign(image=rows["image"].str.upper())),
    "backslashes": lambda rows: _csv(rows).replace("/", "\\"),
    "no extensions": lambda rows: _csv(rows).replace(".jpg", ""),
    "index column": lambda rows: rows.to_csv(),
    "other names": lambda rows: _csv(rows).replace(
        "image,yaw,pitch,roll,x1,y1,x2,y2", "File Name,Yaw (deg),Pitch (deg),Roll (deg),xmin,ymin,xmax,ymax"
    ),
    "all at once": lambda rows: (
        "\ufeffPoses;;\r\n\r\n"
        + _csv(rows.rename(columns=str.title), sep=";", decimal=",", lineterminator="\r\n\r\n").replace(
            "/", "\\"
        )
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_as_people_save_it_gives_the_clean_store(variant, rows, store, tmp_path):
    (tmp_path / "saved.csv").write_bytes(VARIANTS[variant](rows).encode())
    saved = read(tmp_path / "saved.csv")
    assert_same_labels(saved, store)
    assert saved.manifest["counts"] == store.manifest["counts"]


def test_json_lines_flat_and_nested(rows, store, tmp_path):
    rows.to_json(tmp_path / "flat.jsonl", orient="records", lines=True)
    assert_same_labels(read(tmp_path / "flat.jsonl"), store)
    lines = [
        {"Image": image, "group": own["group"].iloc[0], "heads": [
            {"pose": dict(row[ANGLES]), "bbox": list(row[BOX]), "nose": [row["nose_x"], row["nose_y"]]}
            for _, row in own.iterrows()
        ]}
        for image, own in rows.groupby("image", sort=False)
    ]  # fmt: skip
    (tmp_path / "nested.jsonl").write_text(
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)), encoding="utf-8"
    )
    with pytest.raises(InputError, match="box_xyxy=bbox"):
        read(tmp_path / "nested.jsonl")
    assert_same_labels(read(tmp_path / "nested.jsonl", columns={"box_xyxy": "bbox"}), store)


@pytest.mark.parametrize(
    ("convention", "names", "values"),
    [
        ("quaternion-xyzw", "qw qx qy qz", lambda r: 2 * r.as_quat(scalar_first=True)),
        ("matrix", "r11 r12 r13 r21 r22 r23 r31 r32 r33", lambda r: r.as_matrix().reshape(-1, 9).round(6)),
        ("img2pose", "rx ry rz", lambda r: r.as_rotvec()),
        ("Ry(yaw) Rx(-pitch) Rz(roll) radians", "yaw pitch roll", lambda r: r.as_euler("YXZ") * (1, -1, 1)),
    ],
)
def test_other_ways_to_write_a_rotation(convention, names, values, rows, tmp_path):
    rotations = standard_rotation(rows[ANGLES])
    rows = rows.drop(columns=ANGLES)
    rows[names.split()] = values(rotations)
    assert worst_error_deg(convert(rows, tmp_path, convention=convention).heads["rotation"], rotations) < 1e-3


def test_mapped_columns_may_change_places(rows, store, tmp_path):
    own = rows.rename(columns={"yaw": "pitch", "pitch": "yaw", "image": "Photo No", "group": "Who"})
    own.to_csv(tmp_path / "own.csv", index=False)
    pairs = [f"--column={pair}" for pair in ("yaw=pitch", "pitch=yaw", "image=Photo No", "group=Who")]
    assert (
        run_cli("relabel", tmp_path / "own.csv", tmp_path / "own", "--convention=300w-lp", *pairs).exit_code
        == 0
    )
    assert_same_labels(type(store)(tmp_path / "own"), store)


def test_the_convention_is_required_and_the_error_lists_the_choices(rows, tmp_path):
    rows.to_csv(tmp_path / "t.csv", index=False)
    result = run_cli("relabel", tmp_path / "t.csv", tmp_path / "out")
    assert result.exit_code == 2
    assert all(word in result.stderr for word in ("--convention", "300w-lp", "quaternion-wxyz", "6drepnet"))
    assert not (tmp_path / "out").exists()


def test_a_cube_without_a_nose_fills_the_box_and_says_so(rows, tmp_path):
    rows = rows.drop(columns=["nose_x", "nose_y"])
    store = convert(rows, tmp_path)
    np.testing.assert_allclose(store.heads["box_xyxy"], rows[BOX], atol=1e-3)
    assert all(note.startswith("approximate") for note in store.heads["note"])
    sized = rows.drop(columns=BOX).assign(x=rows["x1"], y=rows["y1"], w=50, h=50)
    np.testing.assert_allclose(
        convert(sized, tmp_path, "sized").heads["cube"], store.heads["cube"], atol=1e-3
    )
    np.testing.assert_allclose(
        cube2pose(convert(rows, tmp_path, "face", box="face").heads["cube"]).edge_px, 75, 1e-5
    )


def test_a_nose_alone_or_nothing_at_all(rows, tmp_path):
    store = convert(rows.drop(columns=BOX), tmp_path)
    np.testing.assert_allclose(cube2pose(store.heads["cube"]).nose_xy, rows[["nose_x", "nose_y"]], atol=1e-3)
    assert all(note.startswith("approximate") for note in store.heads["note"])
    bare = rows[["image", *ANGLES]].drop_duplicates("image")
    with pytest.raises(InputError, match="--box image"):
        convert(bare, tmp_path, "bare")
    box = convert(bare, tmp_path, "bare", box="image").heads["box_xyxy"]
    np.testing.assert_allclose((box[:, :2] + box[:, 2:]) / 2, [[79.5, 59.5]] * 12, atol=1e-3)


@pytest.mark.parametrize("images", [True, False])
def test_every_bad_row_is_listed_and_counted(images, rows, tmp_path):
    rows = rows.astype({"yaw": object})
    (tmp_path / rows["image"][0]).unlink()  # It has two heads.
    rows.loc[2, "yaw"] = "n/a"
    rows.loc[3, "x2"] = rows["x1"][3] - 5
    rows.loc[6, "image"] = ""
    rows.loc[7, [*BOX, "nose_x", "nose_y"]] += 1000
    rows = pd.concat([rows, rows.loc[[10]], rows.loc[[11]].assign(yaw=1)])
    store = convert(rows, tmp_path, images=images)
    expected = {
        "photos/take0/img_001": "non_finite_angle",
        "photos/take1/img_002": "bad_scale",
        "store.csv:8": "no_image",
        "photos/take2/img_005": "outside_image",
        "photos/take3/img_007#1": "duplicate_label",
        "photos/take4/img_008#0": "conflicting_labels",
        "photos/take4/img_008#1": "conflicting_labels",
    }
    assert reasons(store) == expected | ({"photos/take0/img_000": "no_image"} if images else {})
    counts = store.manifest["counts"]
    assert (counts["heads"]["found"], counts["images"]["found"], len(store)) == (18, 11, 9 if images else 11)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop(columns="pitch"), {}, "needs the columns yaw, pitch, roll"),
        (lambda rows: rows[:0], {}, "no rows"),
        (lambda rows: rows.rename(columns={"image": "Photo"}), {}, "--column image=photo"),
        (lambda rows: rows.assign(group="x" * 5000), {}, "the limit is 4,096"),
        (lambda rows: rows.assign(**{name: rows[name] / 160 for name in BOX}), {}, "fractions"),
        (lambda rows: rows, {"columns": {"yaw": "heading"}}, "no column 'heading'"),
        (lambda rows: rows, {"columns": {"heading": "yaw"}}, "not one of ours"),
        (lambda rows: rows, {"protocol": "fsanet"}, "--protocol does not apply"),
        (lambda rows: rows.assign(image="gone.jpg"), {}, "--image-root"),
    ],
)
def test_unusable_tables_name_the_cause(change, options, message, rows, tmp_path):
    with pytest.raises(InputError, match=message):
        convert(change(rows), tmp_path, **options)


def test_images_elsewhere_in_a_zip_or_under_another_machines_paths(rows, store, tmp_path):
    assert_same_labels(convert(rows, tmp_path / "away", image_root=tmp_path), store)
    assert_same_labels(convert(rows.assign(image="../" + rows["image"]), tmp_path / "up"), store)
    assert_same_labels(convert(rows.assign(image=f"{tmp_path}/" + rows["image"]), tmp_path, "whole"), store)
    windows = convert(
        rows.assign(image="D:\\me\\" + rows["image"].str.replace("/", "\\")), tmp_path, "windows"
    )
    assert windows.images["path"][0] == "take0/img_000.jpg"
    assert windows.image_bytes(5) == store.image_bytes(5)

    make_rows(tmp_path / "pack" / "set").to_csv(tmp_path / "pack" / "set" / "labels.csv", index=False)
    shutil.make_archive(tmp_path / "pack", "zip", tmp_path / "pack")
    assert_same_labels(read(tmp_path / "pack.zip"), store)
    assert_same_labels(read(tmp_path / "pack"), store)


def test_two_files_with_one_stem_keep_their_extensions(rows, tmp_path):
    for name in ("a.jpg", "a.png"):
        write_picture(tmp_path / name)
    assert list(convert(rows[:2].assign(image=["a.jpg", "a.png"]), tmp_path).images["id"]) == [
        "a.jpg",
        "a.png",
    ]


def test_any_number_of_workers_gives_the_same_store(tmp_path):
    rows = make_rows(images=900)
    one, two = (convert(rows, tmp_path, f"by{workers}", images=False, workers=workers) for workers in (1, 2))
    assert len(one.shard_paths) > 2
    assert_same_labels(one, two)
    assert worst_error_deg(two.heads["rotation"], standard_rotation(rows[ANGLES])) < 1e-3


def _tagged_photo(path, orientation):
    """A photo with a white spot at (30, 20) of its stored pixels. Returns where viewers show it, and their size."""
    pixels = np.zeros((120, 160, 3), np.uint8)
    pixels[18:23, 28:33] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, exif=exif, lossless=True)
    plain = Image.fromarray(pixels)
    plain.getexif()[0x0112] = orientation
    shown = ImageOps.exif_transpose(plain)
    return _spot(np.array(shown)), shown.size


def _spot(pixels):
    return np.argwhere(pixels[..., 1] > 128).mean(axis=0)[::-1]


@pytest.mark.parametrize(
    ("suffix", "orientation"),
    [
        *((".jpg", turn) for turn in range(1, 9)),
        *((kind, turn) for kind in (".png", ".webp", ".tif") for turn in (3, 6)),
    ],
)
def test_exif_rotation_leaves_pixels_and_labels_agreeing_for_every_decoder(suffix, orientation, tmp_path):
    (x, y), size_wh = _tagged_photo(tmp_path / f"a{suffix}", orientation)
    row = {"image": f"a{suffix}", "yaw": 0, "pitch": 0, "roll": 0, "nose_x": x, "nose_y": y, "edge": 20}
    store = convert(pd.DataFrame([row]), tmp_path)
    data = store.image_bytes(0)
    for pixels in (
        store.image(0),
        cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR),
        np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data)))),
    ):
        np.testing.assert_allclose(_spot(pixels), cube2pose(store.heads["cube"][0]).nose_xy, atol=0.3)
    assert (data == (tmp_path / f"a{suffix}").read_bytes()) == (orientation == 1)
    assert tuple(store.images["size_wh"][0]) == size_wh
    if suffix != ".webp":
        assert (
            tuple(convert(pd.DataFrame([row]), tmp_path, "bare", images=False).images["size_wh"][0])
            == size_wh
        )


def test_labels_made_on_the_stored_pixels(tmp_path):
    _tagged_photo(tmp_path / "a.jpg", 6)
    row = {"image": "a.jpg", "yaw": 0, "pitch": 0, "roll": 0, "nose_x": 30, "nose_y": 20, "edge": 20}
    rows = pd.DataFrame([row | {"image_width": 160, "image_height": 120}])
    with pytest.raises(InputError, match=r"size_mismatch.*--exif"):
        convert(rows, tmp_path)
    data = convert(rows, tmp_path, exif="stored").image_bytes(0)
    untouched = cv2.imread(str(tmp_path / "a.jpg"), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    np.testing.assert_array_equal(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR), untouched)


@pytest.mark.parametrize("title", ["Image", "File,labels.xlsx", "Poses, by image, 2024", "image,,,,,,,,,,"])
def test_a_title_that_has_a_column_s_name(title, rows, store, tmp_path):
    (tmp_path / "titled.csv").write_text(f"{title}\n{rows.to_csv(index=False)}")
    titled = relabel(tmp_path / "titled.csv", tmp_path / "titled", convention="300w-lp")
    assert_same_labels(titled, store)


@pytest.mark.parametrize("placeholder", [-1, 0])
def test_a_placeholder_is_not_taken_for_a_nose(placeholder, rows, tmp_path):
    rows.loc[2, ["nose_x", "nose_y"]] = placeholder
    store = convert(rows, tmp_path)
    assert store.heads["note"][2].startswith("approximate")
    np.testing.assert_allclose(store.heads["box_xyxy"][2], rows.loc[2, BOX].astype(float), atol=1e-3)


def test_a_row_with_only_a_nose_among_rows_with_boxes(rows, tmp_path):
    rows.loc[2, BOX] = np.nan
    store = convert(rows, tmp_path)
    assert (len(store), store.heads["note"][2]) == (len(rows), "approximate: size guessed from the image")


def test_a_json_line_with_no_heads_is_counted(rows, tmp_path):
    head = rows.iloc[0][ANGLES + BOX].to_dict()
    lines = [{"image": rows["image"][2], "heads": []}, {"image": rows["image"][0], "heads": [head]}]
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, lines)))
    store = relabel(tmp_path / "labels.jsonl", tmp_path / "out", convention="300w-lp")
    assert reasons(store) == {"photos/take0/img_001": "no_heads"}
    assert store.manifest["counts"] == {
        "images": {"found": 2, "written": 1, "skipped": 1},
        "heads": {"found": 1, "written": 1, "skipped": 0},
    }


@pytest.mark.parametrize(("name", "advice"), [("biwi.tgz", "Unpack it"), ("poses.XLSX", "as CSV")])
def test_files_that_need_a_step_first(name, advice, tmp_path):
    (tmp_path / name).write_bytes(b"packed")
    with pytest.raises(InputError, match=advice):
        relabel(tmp_path / name, tmp_path / "out")
