"""The any-side network and the mesh together: on scripted answers, and whole on generated people."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import run_cli
from support.models import require_all_models

from hpe_convert import InputError, annotate, fetch_any_side, synthesise
from hpe_convert.boxes import box2pose, box_iou, square_box
from hpe_convert.finders.combined import CombinedSearch, combine
from hpe_convert.finders.picture import Head
from hpe_convert.finders.weights import backbone_file
from hpe_convert.metrics import geodesic_deg
from hpe_convert.runtime import extras
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles


def head(yaw_deg, error_deg, x=100.0, side=100, score=0.95, face=False, doubtful=False):
    pose = box2pose(angles_to_matrix([yaw_deg, 0, 0]), square_box(np.array([x, 100]), side))
    return Head(*pose, score, error_deg, doubtful, np.zeros((68, 2)) if face else None)


def yaw_of(found):
    return matrix_to_angles(found.rotation)[0]


def searched(faces, heads):
    class Faces:
        def __call__(self, *_):
            return faces

        def on(self, *_):
            return None

    class AnySide(SimpleNamespace):
        def __call__(self, *_):
            return heads

    return CombinedSearch(Faces(), AnySide(within=lambda *_: head(0, 60, doubtful=True)))(None, 24)


def test_each_counts_for_as_much_as_it_is_sure():
    assert yaw_of(combine(head(30, 20), head(10, 8, face=True))) == pytest.approx(10)
    even = combine(head(70, 20), head(60, 20, face=True))
    assert 62 < yaw_of(even) <= 65 and even.expected_error_deg < 20 and even.landmarks is not None
    assert combine(head(95, 20), head(55, 20, face=True)).expected_error_deg > even.expected_error_deg


def test_a_face_seen_on_the_back_of_a_head_is_not_averaged_in():
    found = combine(head(170, 20), head(20, 30, face=True))
    assert yaw_of(found) == pytest.approx(170) and found.landmarks is None and found.expected_error_deg > 90


def test_each_head_comes_once_whichever_saw_it():
    faces = [head(0, 8, face=True), head(50, 20, x=300, face=True), head(20, 15, x=700, face=True)]
    heads = [head(5, 20), head(170, 30, side=30), head(50, 20, x=305), head(180, 25, x=500)]
    found = sorted(searched(faces, heads), key=lambda one: one.box_xyxy[0])
    assert [one.landmarks is not None for one in found] == [True, True, False, True]
    assert not any(one.doubtful for one in found)


def test_two_faces_cheek_to_cheek_are_two_heads():
    assert len(searched([head(0, 8, face=True), head(0, 15, x=130, face=True)], [])) == 2


@pytest.mark.parametrize("sign", [1, -1])
def test_the_network_s_lag_is_made_up_on_both_sides(sign):
    assert 60 < sign * yaw_of(*searched([], [head(sign * 60, 20)])) < 80


def test_a_weak_find_that_faces_the_camera_needs_a_face():
    found = searched([], [head(0, 20, score=0.65), head(180, 20, x=300, score=0.95)])
    assert {round(abs(yaw_of(one))): one.doubtful for one in found} == {0: True, 180: False}


def test_annotate_labels_generated_people_from_every_side(tmp_path):
    require_all_models()
    truth = synthesise(tmp_path / "people", count=10, width=160, seed=77, workers=1)
    found = annotate(truth, tmp_path / "found", min_head=48, workers=1)
    images, errors_deg = found.images.id[found.heads.image], {}
    for row in np.flatnonzero(np.char.endswith(list(truth.heads.id), "#0") & ~truth.heads.ignore):
        true = truth.heads.at(row)
        overlap = box_iou(found.heads.box_xyxy, true.box_xyxy) * (images == truth.images.id[true.image])
        if overlap.max() > 0.5:
            errors_deg[true.rotation[2, 2]] = geodesic_deg(
                found.heads.rotation[overlap.argmax()], true.rotation
            )
    rear_deg = [error for facing, error in errors_deg.items() if facing < 0]
    assert len(errors_deg) >= 7 and rear_deg
    assert np.median([*errors_deg.values()]) < 20 and np.median(rear_deg) < 30


def test_without_pytorch_the_default_names_both_ways_out(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    run = run_cli("annotate", tmp_path, tmp_path / "out", "--workers", 1)
    assert run.exit_code == 2 and "[train]" in run.stderr and "--faces-only" in run.stderr


def test_a_folder_serves_offline(tmp_path, monkeypatch):
    require_all_models()
    cache = backbone_file().parent.parent
    (folder := tmp_path / "models").mkdir()
    for file in (backbone_file(), *(cache / "detector").iterdir()):
        (folder / file.name).write_bytes(file.read_bytes())
    monkeypatch.setenv("HPE_CONVERT_CACHE", str(tmp_path / "cache"))
    with pytest.raises(InputError, match=r"model\.safetensors"):
        fetch_any_side(cache / "detector")
    assert run_cli("model", "fetch", "any-side", "--from", folder).exit_code == 0
    require_all_models()
    assert backbone_file().is_relative_to(tmp_path)
