"""Predictions with each fault that `validate` names in labels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import run_cli
from support.scoring import refusal, scores, write_table
from support.validate import FAULTS, heads_of, standard

import dl3dmm
from hpe_convert import evaluate
from hpe_datasets.conventions import matrix_to_angles

OF_LANDMARKS = ("x and y", "left and right", "left and right in half")


def with_fault(store, predicted_deg, name):
    """A fault of landmarks shows in the poses that are fitted to them."""
    rotation = standard(predicted_deg)
    points = dl3dmm.builtin_head().mean_landmarks @ rotation[:, :2].mT
    heads = replace(heads_of(store), rotation=rotation, euler_deg=predicted_deg, extra={"landmarks": points})
    heads = FAULTS[name][2](heads)
    if name in OF_LANDMARKS:
        fit = dl3dmm.fit_landmarks(dl3dmm.builtin_head(), heads.extra["landmarks"], deform=False)
        return matrix_to_angles(fit.rotation)
    return matrix_to_angles(heads.rotation) if heads.euler_deg is None else heads.euler_deg


def check_fault(folder, store, predicted_deg, name):
    kind, words, _ = FAULTS[name]
    table = write_table(folder / "p.csv", store.heads.id, with_fault(store, predicted_deg, name))
    if name == "radians":  # Such a table is refused, unless it is said to be in degrees.
        assert "300w-lp-radians" in refusal(table, store.path)
    (fault,) = evaluate(table, store, convention="300w-lp-degrees").faults
    assert fault.kind == kind
    assert words in fault.message or words == f"fit {fault.convention}"
    assert (fault.convention is None) == (name in (*OF_LANDMARKS, "degrees", "composed ZYX"))
    if fault.convention:
        repaired = evaluate(table, store, convention=fault.convention)
        sound = evaluate(write_table(folder / "sound.csv", store.heads.id, predicted_deg), store)
        assert repaired.faults == () and repaired.all.geodesic == pytest.approx(sound.all.geodesic, abs=0.01)


def noisy(store, seed=0, spread_deg=3):
    return store.heads.euler_deg + np.random.default_rng(seed).normal(0, spread_deg, (len(store), 3))


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_named(tmp_path, labels, name):
    check_fault(tmp_path, labels, noisy(labels), name)


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_named_in_real_predictions(tmp_path, protocol_heads, fsanet_deg, name):
    check_fault(tmp_path, protocol_heads, fsanet_deg, name)


def test_untouched_real_predictions_have_no_fault(tmp_path, protocol_heads, fsanet_deg):
    for rows in [slice(None), *(slice(start, start + 100) for start in range(0, 1475, 100))]:
        table = write_table(tmp_path / "p.csv", protocol_heads.heads.id[rows], fsanet_deg[rows])
        assert evaluate(table, protocol_heads).faults == ()


@pytest.mark.parametrize(("gain", "spread_deg"), [(1, 1), (1, 12), (0.6, 5)])
def test_a_weak_model_has_no_fault(tmp_path, labels, gain, spread_deg):
    table = write_table(tmp_path / "p.csv", labels.heads.id, gain * noisy(labels, 1, spread_deg))
    assert evaluate(table, labels).faults == ()


def test_the_fault_is_the_first_line(tmp_path, labels):
    table = write_table(tmp_path / "p.csv", labels.heads.id, noisy(labels) * (-1, 1, 1))
    first = run_cli("evaluate", table, labels.path).stdout.splitlines()[0]
    assert first.startswith("fault: yaw is negated") and first.endswith("Give --convention opal")
    mirrored = write_table(table, labels.heads.id, noisy(labels) * (-1, 1, -1))
    assert "mirrored picture" in evaluate(mirrored, labels).faults[0].message


def test_a_wrong_convention_option_is_named(tmp_path, labels):
    table = write_table(tmp_path / "p.csv", labels.heads.id, noisy(labels))
    assert scores(table, labels.path, "--convention", "opal")["faults"][0]["convention"] == "300w-lp"


def test_a_transposed_matrix_gets_a_matrix_convention(tmp_path, labels):
    header = "id," + ",".join(f"r{row}{column}" for row in range(3) for column in range(3))
    table = write_table(
        tmp_path / "p.csv", labels.heads.id, standard(noisy(labels)).mT.reshape(-1, 9), header
    )
    (fault,) = evaluate(table, labels, convention="matrix").faults
    assert (fault.kind, fault.convention) == ("transposed_matrix", "matrix-transposed")


def test_random_poses_and_swapped_boxes(tmp_path, labels):
    angles = matrix_to_angles(Rotation.random(100, rng=0).as_matrix())
    assert (
        evaluate(write_table(tmp_path / "p.csv", labels.heads.id, angles), labels).faults[0].kind
        == "unexplained"
    )
    values = np.hstack([noisy(labels), labels.heads.box_xyxy[:, [1, 0, 3, 2]]])
    table = write_table(tmp_path / "p.csv", labels.images.id, values, "image,yaw,pitch,roll,x1,y1,x2,y2")
    assert [fault.kind for fault in evaluate(table, labels).faults] == ["swapped_xy"]
