import errno
import json
import subprocess
import sys
import tarfile
from pkgutil import resolve_name

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest
from support import run_cli
from support.tables import ANGLES, convert, files_under, make_rows, standard_rotation, worst_error_deg

from hpe_convert import InputError, JobFailed, relabel
from hpe_convert.demo import export as demo
from hpe_convert.jobs.export import FORMATS, export
from hpe_convert.jobs.split.job import split
from hpe_convert.jobs.thermal import thermal
from hpe_convert.runtime.file_names import safe_names
from hpe_convert.store import Plan, Provenance, Shard, StoreOptions, run
from hpe_convert.synth.thermal import write_thermal_set
from hpe_datasets.conventions import CONVENTIONS

TABLES = ["csv", "tsv", "jsonl"]
POSE_FORMATS = [name for name in FORMATS if name != "thermal"]


@pytest.fixture
def hard(tmp_path):
    """Includes gimbal lock, rear views and upside-down heads."""
    rows = make_rows(tmp_path)
    rows.loc[:5, ANGLES] = [
        [90, 20, 10],
        [-90, 0, 0],
        [180, 0, 0],
        [0, 90, 30],
        [89.999, -170, 175],
        [400, 0, -1020],
    ]
    return convert(rows, tmp_path)


@pytest.mark.parametrize("format", [*TABLES, "coco", "directmhp", "fsanet", "opentrack"])
def test_export_then_import_returns_the_labels(format, hard, tmp_path):
    out = export(hard, tmp_path / "out", format).path
    back = relabel(out, tmp_path / "back", convention="300w-lp" if format in TABLES else None)
    assert worst_error_deg(back.heads["rotation"], hard.heads["rotation"]) < 1e-3
    assert list(back.heads["group"]) == list(hard.heads["group"])
    assert back.manifest["rotation_frame"] == hard.manifest["rotation_frame"]
    if format != "fsanet":
        np.testing.assert_allclose(back.heads["cube"], hard.heads["cube"], atol=1e-3)
        assert back.image_bytes(back.heads["image"][9]) == hard.image_bytes(hard.heads["image"][9])
    if format not in ("fsanet", "opentrack"):
        assert list(back.heads["id"]) == list(hard.heads["id"])


@pytest.mark.parametrize("convention", [*CONVENTIONS, "Ry(yaw) Rx(pitch) Rz(-roll) radians"])
def test_a_table_in_any_convention_comes_back(convention, hard, tmp_path):
    table = export(hard, tmp_path / "out.csv", convention=convention).path
    back = relabel(table, tmp_path / "back", convention=convention)
    assert worst_error_deg(back.heads["rotation"], hard.heads["rotation"]) < 1e-3


def test_the_files_hold_what_their_own_readers_expect(rows, store, tmp_path):
    for name, format in (("t.csv", None), ("d.json", "directmhp"), ("f.npz", None), ("o.h5", None)):
        export(store, tmp_path / name, format, **({"convention": "opal"} if name == "t.csv" else {}))
    np.testing.assert_allclose(pd.read_csv(tmp_path / "t.csv")[ANGLES], rows[ANGLES] * [-1, 1, 1], atol=1e-3)
    annotations = json.loads((tmp_path / "d.json").read_text())["annotations"]
    np.testing.assert_allclose(
        [a["euler_angles"] for a in annotations], rows[["pitch", "yaw", "roll"]], atol=1e-3
    )
    with np.load(tmp_path / "f.npz") as arrays:
        assert (arrays["image"].shape, arrays["image"].dtype, arrays["img_size"]) == (
            (16, 64, 64, 3),
            np.uint8,
            64,
        )
        np.testing.assert_allclose(arrays["pose"], rows[ANGLES], atol=1e-3)
    with h5py.File(tmp_path / "o.h5") as file:
        np.testing.assert_allclose(file["quats"], standard_rotation(rows[ANGLES]).as_quat(True), atol=1e-6)
        assert [file[name].attrs["category"] for name in ("images", "quats", "coords", "rois")] == [
            "img",
            "q",
            "xys",
            "roi",
        ]
        assert file["sequence_starts"][()].tolist() == [0, 3, 6, 8, 11, 14, 16]


def test_landmarks_come_back_and_our_own_box_does_not(faces, tmp_path):
    for format in ("csv", "jsonl", "coco"):
        out = export(faces, tmp_path / format, format).path
        back = relabel(out, tmp_path / f"{format}-back", convention="300w-lp" if format in TABLES else None)
        assert "source_box_xyxy" not in back.heads
        assert back.manifest["source"]["terms"] == faces.manifest["source"]["terms"]
        if format in TABLES:
            np.testing.assert_array_equal(back.heads["landmarks"], faces.heads["landmarks"])


def test_fsanet_crops_are_bgr_squares_around_the_face(faces, tmp_path):
    back = relabel(export(faces, tmp_path / "b.npz", size=48).path, tmp_path / "back")
    for row in range(len(faces)):
        # Carried by the map between the two cubes, the source's pixels must land on the crop's.
        affine, _ = cv2.estimateAffinePartial2D(faces.heads["cube"][row], back.heads["cube"][row])
        moved = cv2.warpAffine(cv2.GaussianBlur(faces.image(row), (0, 0), 1), affine, (48, 48))
        assert np.abs(moved.astype(int) - back.image(row))[12:36, 12:36].mean() < 2.5


def test_pycocotools_loads_and_scores_the_keypoints(store, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    coco = COCO(export(store, tmp_path / "out", "coco").path / "labels.json")
    annotations = coco.loadAnns(coco.getAnnIds())
    points = np.reshape([a["keypoints"] for a in annotations], (16, 8, 3))
    np.testing.assert_allclose(points[..., :2], store.heads["cube"], atol=1e-4)
    for image in coco.loadImgs(coco.getImgIds()):
        assert cv2.imread(str(tmp_path / "out/images" / image["file_name"])).shape[:2] == (
            image["height"],
            image["width"],
        )
    results = [
        {key: a[key] for key in ("image_id", "category_id", "keypoints")} | {"score": 1} for a in annotations
    ]
    scorer = COCOeval(coco, coco.loadRes(results), "keypoints")
    scorer.params.kpt_oks_sigmas = np.array(coco.loadCats(1)[0]["sigmas"])
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert scorer.stats[0] == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_webdataset_loads_the_tars(store, tmp_path):
    import webdataset

    tars = sorted(map(str, export(store, tmp_path / "out", "webdataset").path.glob("*.tar")))
    samples = list(webdataset.WebDataset(tars, shardshuffle=False).decode("rgb8").to_tuple("jpg", "json"))
    assert [labels["id"] for _, labels in samples] == list(store.images["id"])
    assert np.abs(samples[3][0].astype(int) - store.image(3)).mean() < 1
    cubes = [head["cube"] for _, labels in samples for head in labels["heads"]]
    np.testing.assert_allclose(cubes, store.heads["cube"], atol=1e-4)


def test_yolo(tmp_path):
    rows = make_rows(tmp_path, images=1)
    rows[[*ANGLES, "edge", "nose_x", "nose_y"]] = [[0, 0, 0, 40, 80, 60], [0, 0, 0, 40, 10, 60]]
    out = export(convert(rows, tmp_path), tmp_path / "out", "yolo").path
    whole, cut = np.loadtxt(out / "labels/all/photos/take0/img_000.txt")
    np.testing.assert_allclose(
        whole[:11], [0, 0.5, 0.45, 50 / 160, 50 / 120, 60 / 160, 1 / 3, 2, 100 / 160, 1 / 3, 2], atol=1e-5
    )
    assert cut[7::3].tolist() == [0, 2, 2, 0] * 2
    assert cut[3] == pytest.approx(35 / 160)
    assert (out / "images/all/photos/take0/img_000.jpg").exists()
    assert "flip_idx: [1, 0, 3, 2, 5, 4, 7, 6]" in (out / "data.yaml").read_text()


def test_thermal_frames_and_masks(store, tmp_path):
    source = thermal(write_thermal_set(tmp_path / "set", 3), tmp_path / "thermal")
    out = export(source, tmp_path / "out", "thermal").path
    frames = {
        (frame := json.loads(path.read_text()))["id"]: frame for path in out.glob("annotations/**/*.json")
    }
    for row, name in enumerate(source.images["id"]):
        assert (out / frames[name]["image"]).read_bytes() == source.image_bytes(row)
        for side, title in enumerate(("right", "left")):
            canthus = frames[name]["heads"][0]["canthi"][title]
            np.testing.assert_allclose(canthus["xy"], source.thermal["canthus"][row, side], atol=1e-4)
            assert canthus["visible"] == source.thermal["canthus_visible"][row, side]
            assert [region["k"] for region in canthus["regions"]] == [1, 2, 3, 4]
            hull = np.float32(canthus["regions"][3]["hull"])
            mask = cv2.imread(str(out / canthus["regions"][3]["mask"]), cv2.IMREAD_UNCHANGED)
            assert mask.shape == source.image(row).shape[:2]
            near = np.argwhere(cv2.dilate(mask, np.ones((5, 5), np.uint8))).tolist()
            inside = [[y, x] for y, x in near if cv2.pointPolygonTest(hull, (x, y), False) >= 0]
            assert np.argwhere(mask == 255).tolist() == inside != []
    with pytest.raises(InputError, match="no thermal ground truth"):
        export(store, tmp_path / "none", "thermal")


@pytest.mark.parametrize("format", POSE_FORMATS)
def test_splits_and_ignored_heads(format, rows, tmp_path):
    rows.loc[0, ANGLES] = np.nan
    store = convert(rows.assign(ignore=[1] + [0] * 15), tmp_path)
    saved = split(store, parts={"train": 2, "val": 1})
    result = export(store, tmp_path / "out", format, split="default")
    marked = resolve_name(FORMATS[format]).keeps_ignored
    assert result.skipped == ({} if marked else {"ignored": 1})
    assert list(result.heads) == ["train", "val"]
    assert sum(result.heads.values()) == 15 + marked
    assert marked or list(pd.read_csv(result.path / "skipped.csv")["id"]) == [store.heads["id"][0]]
    assert export(store, tmp_path / "val", format, split="default", part="val").heads == {
        "val": result.heads["val"]
    }
    if format in (*TABLES, "coco"):
        for part in saved.parts:
            file = result.path / f"{part}{resolve_name(FORMATS[format]).suffix}"
            back = relabel(
                file, tmp_path / f"back-{part}", convention="300w-lp" if format in TABLES else None
            )
            rows_in_part = store.split("default", part)
            assert list(back.heads["id"]) == list(store.heads["id"][rows_in_part])
            np.testing.assert_array_equal(back.heads["ignore"], store.heads["ignore"][rows_in_part])


@pytest.mark.parametrize("format", POSE_FORMATS)
def test_many_shards_and_any_number_of_workers_give_the_same_files(format, store, faces, tmp_path):
    merged = relabel([store, faces], tmp_path / "merged")
    one, two = (export(merged, tmp_path / f"by{workers}", format, workers=workers) for workers in (1, 2))
    assert one.heads == {"all": 28}
    assert files_under(one.path) == files_under(two.path)
    if format not in ("yolo", "webdataset"):
        back = relabel(one.path, tmp_path / "back", convention="300w-lp" if format in TABLES else None)
        assert worst_error_deg(back.heads["rotation"], merged.heads["rotation"]) < 1e-3


def test_labels_alone_name_the_sources_files_unless_those_are_ambiguous(rows, store, tmp_path):
    assert list(pd.read_csv(export(store, tmp_path / "one.csv").path)["image"]) == list(rows["image"])
    merged = relabel([store, convert(rows, tmp_path, "twin")], tmp_path / "merged")
    table = export(merged, tmp_path / "two.csv").path
    back = relabel(table, tmp_path / "back", convention="300w-lp", images=False)
    assert list(back.heads["id"]) == list(merged.heads["id"])


def awkward_ids(folder):
    return [
        *(
            "../up",
            "../../../up",
            "a/../../up",
            "..\\..\\up",
            "..",
            f"{folder}/up",
            "C:\\up",
            "x" * 400,
            "é" * 400,
        ),
        *("=1+1", 'a,"b"\nc', "nul", "Same", "same", "a.b", "a_b", "a_b.jpg/c", "a/" * 300),
    ]


@pytest.mark.parametrize("format", POSE_FORMATS)
def test_no_id_or_part_makes_an_export_write_outside_its_folder(format, tmp_path):
    folder = tmp_path / "a" / "b" / "c" / "d"
    ids = [f"{name}#0" for name in awkward_ids(tmp_path)]
    rows = make_rows(folder, images=len(ids)).drop_duplicates("image").assign(id=ids)
    store = convert(rows, folder)
    assert list(store.heads["id"]) == ids
    (store.path / "splits").mkdir()
    parts = pd.DataFrame({"id": ids, "part": np.resize(["../../part", "export", ".."], len(ids))})
    parts.to_csv(store.path / "splits" / "odd.csv", index=False)
    before = files_under(tmp_path)

    result = export(store, folder / "out", format, split="odd")
    written = files_under(result.path)
    assert files_under(tmp_path) == before | {f"a/b/c/d/out/{name}": data for name, data in written.items()}
    assert sum(result.heads.values()) == len(ids)
    names = list(written)
    for path in result.path.glob("*.tar"):
        with tarfile.open(path) as archive:
            names += archive.getnames()
    assert not any(".." in name or name.startswith("/") for name in names)
    assert sum(name.endswith(".jpg") for name in names) == (
        0 if resolve_name(FORMATS[format]).holds_images else len(ids)
    )


def test_safe_names_are_distinct_and_plain():
    rng = np.random.default_rng(0)
    ids = ["".join(rng.choice(list("aA./\\~-_ é:\0"), rng.integers(0, 6))) for _ in range(3000)]
    names = safe_names(ids)
    assert len({name.casefold() for name in names}) == len(ids)
    assert all(part and set(part) <= set("aAé_-~0123456789") for name in names for part in name.split("/"))
    assert safe_names(["AFW_Flip/AFW_134212_1_0", "con/x", "a.b#1"]) == [
        "AFW_Flip/AFW_134212_1_0",
        "con_/x",
        "a_b_1",
    ]


def test_text_stays_text_in_a_spreadsheet_and_comes_back(rows, tmp_path):
    store = convert(rows.assign(group='=HYPERLINK("x")', note='two\nlines, "quoted"'), tmp_path)
    table = export(store, tmp_path / "out.csv").path
    assert pd.read_csv(table)["group"][0] == '\'=HYPERLINK("x")'
    back = relabel(table, tmp_path / "back", convention="300w-lp")
    assert (back.heads["group"][0], back.heads["note"][0]) == (
        store.heads["group"][0],
        store.heads["note"][0],
    )


def test_nothing_is_overwritten_unasked_and_others_files_stay(store, tmp_path):
    out = export(store, tmp_path / "out", "yolo").path
    (out / "notes.txt").write_text("mine")
    before = files_under(tmp_path)
    for target, format in ((out, "coco"), (tmp_path / "store.csv", "csv"), (tmp_path / "photos", "coco")):
        with pytest.raises(InputError, match="--overwrite"):
            export(store, target, format)
    for target, format in ((store.path, "coco"), (store.path / "shard-00000.h5", None)):
        with pytest.raises(InputError, match="source of this run"):
            export(store, target, format, overwrite=True)
    assert files_under(tmp_path) == before
    export(store, out, "coco", overwrite=True)
    assert sorted(path.name for path in out.iterdir()) == [
        ".journal",
        "export.json",
        "images",
        "labels.json",
        "notes.txt",
    ]
    (out / "labels.csv").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        export(store, out, "csv", overwrite=True)
    assert (out / "labels.json").exists()


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_an_export_cut_short_changes_nothing(error, store, tmp_path, monkeypatch):
    export(store, tmp_path / "earlier", "yolo")
    before = files_under(tmp_path)

    def fail(self, part):
        part.label_path.write_text("half")
        raise error

    monkeypatch.setattr(resolve_name(FORMATS["coco"]), "finish", fail)
    for name in ("earlier", "new", "new.json"):
        with pytest.raises(JobFailed if isinstance(error, OSError) else KeyboardInterrupt):
            export(store, tmp_path / name, "coco", overwrite=True)
    assert {name: data for name, data in files_under(tmp_path).items() if ".partial" not in name} == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("format", ["opentrack", "fsanet", "webdataset"])
def test_a_write_that_fails_ends_with_a_message(format, store, tmp_path):
    import resource

    process = subprocess.run(
        [
            sys.executable,
            "-B",
            "-m",
            "hpe_convert",
            "export",
            store.path,
            tmp_path / "out",
            "--format",
            format,
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, list(tmp_path.glob("out/[!.]*"))) == (1, [])
    assert "out: File too large." in process.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out"], "needs --format"),
        (["out", "--format=voc"], "Choose from"),
        (["out.csv", "--format=coco"], "a folder or a .json file"),
        (["out.csv", "--convention=euler"], "unknown convention"),
        (["out.json", "--convention=opal"], "does not apply"),
        (["out.csv", "--size=64"], "--size does not apply to the csv format"),
        (["out.csv", "--split=nonesuch"], "no split 'nonesuch'"),
        (["out.csv", "--split=default"], "Give --part"),
        (["out.csv", "--part=train"], "needs --split"),
        (["out.npz", "--no-images"], "hold their images"),
    ],
)
def test_mistakes_get_a_message(arguments, message, store, tmp_path):
    split(store)
    result = run_cli("export", store.path, tmp_path / arguments[0], *arguments[1:])
    assert (result.exit_code, (tmp_path / arguments[0]).exists()) == (2, False)
    assert message in result.stderr


def test_the_demo_step_and_the_command(tmp_path):
    for _ in range(2):
        assert all(path.exists() for path in demo.run(tmp_path))
    result = run_cli(
        "export", tmp_path / "export/store", tmp_path / "t", "--format=table", "--split=default", "--json"
    )
    assert json.loads(result.stdout)["heads"] == {"train": 32, "val": 4, "test": 4}


@pytest.mark.parametrize("format", POSE_FORMATS)
def test_a_damaged_shard_is_not_exported(format, store, tmp_path):
    data = bytearray(store.shard_paths[0].read_bytes())
    data[data.index(store.image_bytes(3)) + 900] ^= 1
    store.shard_paths[0].write_bytes(data)
    with pytest.raises(InputError, match=r"shard-00000\.h5.*has changed"):
        export(store, tmp_path / "out", format)
    assert not (tmp_path / "out").exists()


def test_no_id_makes_a_thermal_export_write_outside_its_folder(tmp_path):
    ids = awkward_ids(tmp_path)
    source = thermal(write_thermal_set(tmp_path / "set", len(ids)), tmp_path / "thermal")
    shard = Shard.join([source.read_shard(number) for number in range(len(source.shard_paths))])
    shard.columns["images/id"] = np.array(ids, object)
    plan = Plan("thermal", [lambda: [shard]], Provenance("odd", "test"), "")
    store = run(plan, tmp_path / "odd", StoreOptions(workers=1))
    before = files_under(tmp_path)
    written = files_under(export(store, tmp_path / "a/b/c/d/out", "thermal").path)
    assert files_under(tmp_path) == before | {f"a/b/c/d/out/{name}": data for name, data in written.items()}
    assert sum(name.startswith("masks/") for name in written) == 8 * len(ids)


@pytest.mark.parametrize("format", [*TABLES, "coco", "directmhp", "opentrack"])
def test_an_approximate_cube_comes_back_as_approximate(format, rows, tmp_path):
    store = convert(rows.drop(columns=["nose_x", "nose_y"]), tmp_path)
    out = export(store, tmp_path / "out", format).path
    back = relabel(out, tmp_path / "back", convention="300w-lp" if format in TABLES else None)
    assert set(back.heads["note"]) == {"approximate: placed from the box"}
