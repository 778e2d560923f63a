"""The pictures as evidence, on rendered faces in tables that have no landmarks."""

import json

import cv2
import numpy as np
import pytest
from support import run_cli
from support.models import require_all_models, require_face_models

from hpe_convert import InputError, annotate, relabel, validate, write_report
from hpe_convert.boxes import head_box
from hpe_convert.finders.at_hand import Models, models_at_hand
from hpe_convert.jobs.validate import pictures
from hpe_convert.synth.faces import random_faces
from hpe_datasets.conventions import matrix_to_angles

COUNT = 20


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """The folder, and each picture's angles and head box."""
    folder, rows = tmp_path_factory.mktemp("photos"), []
    for number, face in enumerate(random_faces(COUNT, max_yaw_deg=35, size_px=180)):
        wide = cv2.copyMakeBorder(face.pixels, 0, 0, 0, 300, cv2.BORDER_CONSTANT, value=(90, 90, 90))
        cv2.imwrite(folder / f"{number:02d}.jpg", wide)
        rows.append([*matrix_to_angles(face.rotation), *head_box(face.rotation, face.nose_xy, face.edge_px)])
    return folder, np.array(rows)


@pytest.fixture
def table(photos, tmp_path):
    def store_of(rows, **options):
        lines = [",".join([f"{number:02d}.jpg", *map(str, row)]) for number, row in enumerate(rows)]
        (path := tmp_path / "poses.csv").write_text("\n".join(["image,yaw,pitch,roll,x1,y1,x2,y2", *lines]))
        options |= {"convention": "300w-lp-degrees", "image_root": photos[0], "overwrite": True, "workers": 1}
        return relabel(path, tmp_path / "store", **options)

    return store_of


@pytest.fixture
def mesh(monkeypatch):
    require_face_models()
    monkeypatch.setattr(pictures, "models_at_hand", lambda: Models.FACES)


def test_a_clean_table_passes_and_names_its_evidence(photos, table, mesh, tmp_path):
    store = table(photos[1])
    result = json.loads(run_cli("validate", store.path, "--json").stdout)
    assert (result["verdict"], result["counts"]["checked"]) == ("passed", COUNT)
    (evidence,) = result["evidence"]
    assert (evidence["name"], evidence["independent"]) == ("pictures", True)
    assert "against their pictures" in write_report(store, tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (lambda angles: angles * (-1, 1, 1), "negated_angle", "yaw is negated"),
        (lambda angles: angles * (1, -1, 1), "negated_angle", "pitch is negated"),
        (lambda angles: angles * (1, 1, -1), "negated_angle", "roll is negated"),
        (lambda angles: angles[:, [1, 0, 2]], "swapped_columns", "yaw and pitch"),
        (np.radians, "radians_for_degrees", "radians"),
    ],
)
def test_a_fault_of_the_whole_table_is_named(photos, table, mesh, change, kind, words):
    rows = photos[1]
    (fault,) = validate(table(np.column_stack([change(rows[:, :3]), rows[:, 3:]]))).findings
    assert fault.kind == kind and words in fault.message and "with the pictures" in fault.message


def test_one_wrong_label_is_flagged_with_the_pose_that_is_seen(photos, table, mesh):
    rows = photos[1].copy()
    rows[7, 2] += 40
    result = validate(table(rows))
    assert (result.verdict, [flag[:2] for flag in result.flags]) == ("flagged", [(7, "rotation")])
    assert matrix_to_angles(result.implied_pose(7).rotation)[2] == pytest.approx(photos[1][7, 2], abs=8)


def test_cubes_on_no_head_are_flagged_and_many_are_a_fault(photos, table, monkeypatch):
    require_all_models()
    monkeypatch.setattr(pictures, "models_at_hand", models_at_hand)
    rows = photos[1][:6].copy()
    rows[1:, [3, 5]] += 280
    result = validate(table(rows[:2]), workers=1)
    assert (result.verdict, [flag[:2] for flag in result.flags]) == ("flagged", [(1, "no_head")])
    assert [finding.kind for finding in validate(table(rows), workers=1).findings] == ["misplaced"]


def test_the_sample_is_as_large_as_asked(photos, table, mesh):
    store = table(photos[1])
    result = validate(store, pictures=6)
    assert result.counts["checked"] == 6 and "--pictures all" in result.not_run[-1]
    assert "20 of 20 heads" in run_cli("validate", store.path, "--labels-only", "--pictures", "ALL").stdout
    assert validate(store, pictures=0).verdict == validate(store, labels_only=True).verdict == "unchecked"
    assert run_cli("validate", store.path, "--pictures", "some").exit_code == 2
    with pytest.raises(InputError, match="labels only"):
        validate(table(photos[1], images=False), pictures=5)


def test_independent_landmarks_need_no_pictures_unless_asked(faces, mesh):
    assert validate(faces).pictures is None
    result = validate(faces, pictures="all")
    assert result.verdict == "passed" and result.pictures.heads > 6


def test_annotate_s_labels_are_not_confirmed_by_its_own_models(photos, mesh, tmp_path):
    store = annotate(photos[0] / "00.jpg", tmp_path / "own", faces_only=True, workers=1)
    for result in (validate(store), validate(store, pictures="all")):
        assert (result.verdict, result.all_evidence) == ("unchecked", [])
        assert "its own models cannot confirm" in result.not_run[0]


def test_pictures_that_show_nobody_are_no_evidence(store, mesh):
    result = validate(store)
    assert result.verdict == "unchecked" and any("see no head" in text for text in result.not_run)


def test_without_models_it_says_how_to_get_them_and_fetches_nothing(photos, table, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "models_at_hand", models_at_hand)
    monkeypatch.setenv("HPE_CONVERT_CACHE", str(tmp_path / "cache"))
    result = validate(store := table(photos[1]))
    assert result.verdict == "unchecked" and "model fetch" in result.not_run[-1]
    with pytest.raises(InputError, match="model fetch"):
        validate(store, pictures=5)
    assert not (tmp_path / "cache").exists()


def test_real_biwi_frames_pass(samples, mesh, tmp_path):
    result = validate(relabel(samples / "biwi" / "hpdb", tmp_path / "biwi", workers=1))
    assert (result.verdict, result.counts["checked"]) == ("passed", 10)
