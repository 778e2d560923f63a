"""Misplaced landmarks, and canthi behind glasses, from `thermal` to everything that reads its store."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import run_cli
from support.canthus import grey8
from support.thermal import annotate, faces, name_map, write

import dl3dmm
from hpe_convert import export, score_canthi, thermal, validate
from hpe_convert.jobs.thermal import fit_summary
from hpe_convert.store.thermal_fit import describe_fit
from hpe_convert.synth.thermal import thermal_faces
from hpe_datasets.errors import InputError
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.tables import write_csv

WEARS_GLASSES = np.arange(12) % 3 == 0
COVERED = np.column_stack([WEARS_GLASSES] * 2)


def kinds(result):
    return [finding.kind for finding in result.findings]


def on_the_pupils(count=32):
    landmarks = faces(count)
    for points in landmarks.values():
        points[[39, 42]] = dl3dmm.eye_centres(points)
    return landmarks


@pytest.fixture(scope="module")
def frames():
    """Degrees Celsius, landmarks and pixels a millimetre."""
    made = []
    for face, glasses in zip(thermal_faces(12, max_yaw_deg=30), WEARS_GLASSES, strict=True):
        celsius, points, scale = face.pixels / 100 - 273.15, face.landmarks[:, :2], face.edge_px / 200
        for eye in dl3dmm.eye_centres(points).round().astype(int).tolist() * int(glasses):
            cv2.ellipse(celsius, eye, (round(24 * scale), round(17 * scale)), 0, 0, 360, 25, -1)
        made.append((celsius, points, scale))
    return made


def pictured(folder, frames, picture=grey8, shift_mm=(0, 0), **options):
    names = [f"sub{n:02d}_0.png" for n in range(len(frames))]
    for name, (celsius, _, _) in zip(names, frames, strict=True):
        write(folder / "in", {name: encode_image(picture(celsius))})
    labels = [points + scale * np.array(shift_mm) for _, points, scale in frames]
    return thermal(
        name_map(folder / "in", dict(zip(names, labels, strict=True))), folder / "out", workers=1, **options
    )


@pytest.fixture(scope="module")
def store(frames, tmp_path_factory):
    return pictured(tmp_path_factory.mktemp("glasses"), frames)


@pytest.mark.parametrize("options", [[], ["--no-calibration"], ["--protocol", "paper"]])
def test_canthi_on_the_pupils_stop_every_kind_of_run(tmp_path, options):
    source = name_map(tmp_path / "in", on_the_pupils())
    result = run_cli("thermal", source, tmp_path / "out", "--no-images", *options)
    assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert "landmark 39 (the right inner canthus) lies 1" in result.stderr
    assert "mm to the left of its place" in result.stderr


def test_a_kept_mistake_is_not_calibrated_and_fails_validation(tmp_path):
    store = annotate(tmp_path, on_the_pupils(), keep_misplaced=True)
    assert store.manifest["thermal"]["calibration"] is None
    assert "MISPLACED landmark" in describe_fit(fit_summary(store))
    result = validate(store)
    assert (result.ok, kinds(result)) == (False, ["misplaced_landmarks"])


def test_a_calibration_that_learnt_a_mistake_is_refused_and_fails_its_store(tmp_path):
    store = annotate(tmp_path, faces(32))
    assert validate(store).findings == []
    text = describe_fit(summary := fit_summary(store))
    assert "before calibration (32 frames)\n  residual " in text
    plain = fit_summary(annotate(tmp_path / "plain", faces(32), calibration=False))
    for name in ("inner_nme", "canthus_nme"):
        assert summary["before_calibration"][name] == pytest.approx(plain[name], abs=0.002)

    sound = dl3dmm.load_calibration(file := store.path / "calibration.json")
    low = np.where(np.isin(np.arange(68), (39, 42))[:, None], (0, 10, 0), 0)
    replace(sound, offsets_mm=sound.offsets_mm + low).save(file)
    with pytest.raises(InputError, match=r"calibration has learnt(.|\n)*landmark 39.* mm below"):
        annotate(tmp_path / "again", faces(3), calibration=file)
    assert kinds(validate(store)) == ["wrong_calibration"]
    file.write_text("{")
    assert kinds(validate(store)) == ["unreadable_calibration"]


@pytest.mark.parametrize(("shift_mm", "words"), [((0, 10), "below"), ((-10, 0), "to the left of")])
def test_the_pictures_show_a_shift_of_all_landmarks(frames, tmp_path, shift_mm, words):
    with pytest.raises(InputError, match=f"mm {words} the warm eye corners"):
        pictured(tmp_path, frames, shift_mm=shift_mm)
    kept = pictured(tmp_path, frames, shift_mm=shift_mm, keep_misplaced=True)
    assert kinds(validate(kept)) == ["landmarks_off_the_eyes"]


@pytest.mark.parametrize(
    "picture",
    [
        lambda celsius: ((celsius + 273.15) * 100).astype(np.uint16),
        lambda celsius: 255 - grey8(celsius),
        lambda celsius: cv2.applyColorMap(grey8(celsius), cv2.COLORMAP_INFERNO),
    ],
    ids=["centikelvin", "black_hot", "palette"],
)
def test_glasses_are_marked_in_any_kind_of_thermal_picture(frames, tmp_path, picture):
    store = pictured(tmp_path, frames, picture)
    np.testing.assert_array_equal(store.thermal.canthus_covered, COVERED)
    assert fit_summary(store)["canthi"]["from_pictures_mm"] < 4


def test_the_dark_eyes_of_photographs_are_no_glasses(frames, tmp_path):
    def photograph(celsius, points, scale):
        y, x = np.indices(celsius.shape)
        reach = np.hypot(*(np.stack([x, y])[..., None] - dl3dmm.eye_centres(points).T[:, None, None])).min(
            axis=2
        )
        return celsius - 12 * np.exp(-((reach / (12 * scale)) ** 2)), points, scale

    bare = [photograph(*frame) for frame, glasses in zip(frames, WEARS_GLASSES, strict=True) if not glasses]
    assert pictured(tmp_path, bare).thermal.canthus_covered is None


def test_a_sound_set_passes_and_counts_what_is_covered(store):
    result = validate(store)
    assert (result.findings, result.not_run) == ([], [])
    assert store.thermal.canthus_visible.all()
    assert "covered   8 canthi" in describe_fit(fit_summary(store))


def test_exports_leave_covered_canthi_out(store, tmp_path):
    export(store, tmp_path / "thermal", format="thermal", workers=1)
    heads = [json.loads(path.read_text())["heads"][0] for path in sorted(tmp_path.rglob("sub*.json"))]
    right = [head["canthi"]["right"] for head in heads]
    said = [(one["covered"], not one["visible"], one["regions"][0]["mask"] is None) for one in right]
    assert said == [(glasses,) * 3 for glasses in WEARS_GLASSES]
    assert len([*tmp_path.rglob("*.k?.png")]) == 8 * (~WEARS_GLASSES).sum()
    for name, points in (("canthi", [0, 1]), ("landmarks", [39, 42])):
        export(store, tmp_path / name, format="coco", keypoints=name, workers=1)
        (file,) = (path for path in (tmp_path / name).rglob("*.json") if b'"categories"' in path.read_bytes())
        flags = np.array([one["keypoints"][2::3] for one in json.loads(file.read_text())["annotations"]])
        np.testing.assert_array_equal(flags[:, points], np.where(COVERED, 0, 2))


def test_covered_canthi_are_no_training_targets(store):
    pytest.importorskip("torch")
    from hpe_convert.train import HeadCrops, WholeImages

    for dataset in (HeadCrops(store, 96), WholeImages(store, 96)):
        for row, glasses in enumerate(WEARS_GLASSES[:2]):
            sample = dataset[row]
            assert sample["canthus_covered"].all() == sample["canthus"].isnan().all() == glasses
            assert sample["canthus_visible"].any() == sample["region_masks"].any() != glasses
            assert sample["landmarks"][..., 0].isnan().sum() == 2 * glasses


def test_covered_canthi_are_not_scored(store, tmp_path):
    found = store.thermal.canthus + 5 * COVERED[..., None]
    rows = [(name, *xy.ravel(), True, True) for name, xy in zip(store.images.id, found, strict=True)]
    header = ["image", "right_x", "right_y", "left_x", "left_y", "right_visible", "left_visible"]
    write_csv(tmp_path / "found.csv", header, rows)
    score = score_canthi(tmp_path / "found.csv", store)
    assert (score.matched, score.covered, score.landmarks["39"]["count"]) == (12, 8, 8)
    assert score.methods["unrefined"]["nme_generated"] == pytest.approx(0, abs=1e-3)
    assert score.occlusion_accuracy == 1
