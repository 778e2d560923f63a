"""Single heads against their landmarks."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from support import run_cli
from support.validate import NASTY_IDS, heads_of, random_heads, turned, write_store

import dl3dmm
from dl3dmm.reproject import reproject
from hpe_convert import relabel
from hpe_convert.jobs.thermal import thermal
from hpe_convert.jobs.validate import validate
from hpe_convert.metrics import geodesic_deg
from hpe_datasets.conventions import angles_to_matrix


def reasons(result):
    return {(flag.row, flag.reason) for flag in result.flags}


@pytest.mark.parametrize("max_yaw_deg", [80, 180])
def test_turned_labels_are_flagged_and_no_others(tmp_path, max_yaw_deg):
    rows = range(0, 400, 20)
    result = validate(write_store(tmp_path, turned(random_heads(400, 1, max_yaw_deg), rows)))
    assert reasons(result) == {(row, "rotation") for row in rows}
    assert (result.ok, result.verdict) == (True, "flagged")
    assert set(result.worst_first[:20]) == set(rows)
    assert result.heads["turn_deg"][rows].mean() == pytest.approx(25, abs=2)


def test_the_implied_rotation_is_the_true_one_whatever_the_label():
    heads = random_heads(200, 2, 180)
    points = heads.extra["landmarks"]
    found = reproject(points, heads.rotation)
    assert geodesic_deg(found.rotation, heads.rotation).mean() < 3
    assert (
        geodesic_deg(found.rotation, dl3dmm.fit_landmarks(dl3dmm.builtin_head(), points).rotation).mean() < 3
    )
    np.testing.assert_array_equal(reproject(points, heads.rotation[::-1]).rotation, found.rotation)


def test_nme_of_a_worked_case(tmp_path):
    """The frontal mean head, with one point moved by a tenth of the face's size."""
    points = dl3dmm.builtin_head().mean_landmarks[:, :2] + 200
    size = np.sqrt(np.ptp(points[:17], axis=0).prod())
    both = np.stack([points, points])
    both[1, 40, 0] += size / 10
    heads = replace(
        random_heads(2), rotation=np.stack([np.eye(3)] * 2), euler_deg=None, extra={"landmarks": both}
    )
    result = validate(write_store(tmp_path, heads))
    assert result.heads["nme_rigid"][0] == pytest.approx(0, abs=1e-3)
    # Placing the head spreads a little of the error over the other 50 points.
    assert 10 / 51 < result.heads["nme_rigid"][1] < 2 * 10 / 51
    assert result.evidence[0].per_landmark["rigid"][40] == pytest.approx(5, abs=0.2)


def test_each_fault_of_a_head_has_its_reason(tmp_path):
    heads = random_heads(40, 3, 40)
    points, nose_xy, edge_px = heads.extra["landmarks"].copy(), heads.nose_xy.copy(), heads.edge_px.copy()
    points[0] = np.random.default_rng(0).permutation(points[0])
    points[1, 45] += 60
    nose_xy[2] += 70
    edge_px[3] *= 2.5
    points[4], nose_xy[4] = points[4, :, ::-1].copy(), nose_xy[4, ::-1].copy()
    points[5, 20:] = np.nan
    points[6] = 100
    broken = replace(heads, nose_xy=nose_xy, edge_px=edge_px, extra={"landmarks": points})
    result = validate(write_store(tmp_path, broken))
    assert reasons(result) == set(enumerate(["poor_fit", "wild_point", "position", "size", "swapped_xy"]))
    assert "point 45" in result.reasons[1]
    assert result.ok
    assert result.counts["checked"] == 38
    assert any("2 heads" in text for text in result.not_run)


def test_heads_to_ignore_are_not_judged(tmp_path):
    heads = turned(random_heads(20), [0, 1], 60)
    heads.rotation[2] = np.nan
    result = validate(write_store(tmp_path, replace(heads, ignore=np.isin(np.arange(20), [1, 2]))))
    assert reasons(result) == {(0, "rotation")}
    assert result.counts == {"heads": 20, "ignored": 2, "checked": 18, "flagged": 1}


@pytest.mark.parametrize("extra", [{}, {"landmarks": np.full((20, 68, 2), np.nan)}])
def test_without_landmarks_the_labels_are_not_called_good(tmp_path, extra):
    store = write_store(tmp_path, replace(random_heads(20), extra=extra))
    run = run_cli("validate", store.path, "--json")
    result = json.loads(run.stdout)
    assert (run.exit_code, result["verdict"], result["nme"]) == (0, "unchecked", None)
    assert "no usable landmarks" in result["not_run"][0]
    assert run_cli("validate", store.path, "--max-nme", 5).exit_code == 1


def test_it_says_which_evidence_is_independent(rendered):
    result = validate(rendered)
    assert [(one.name, one.independent) for one in result.evidence] == [
        ("landmarks", False),
        ("manual", True),
    ]
    assert result.verdict == "passed"
    assert "consistency, not accuracy" in validate(rendered, points="landmarks").headline


def test_a_merged_store_does_not_claim_to_know(rendered, tmp_path):
    other = write_store(tmp_path / "table", random_heads(5))
    merged = relabel([rendered.path, other.path], tmp_path / "merged", images=False)
    assert [one.independent for one in validate(merged).evidence] == [None, True]


def test_crops_and_workers_change_nothing(rendered, tmp_path):
    crops = relabel(rendered.path, tmp_path, size=64)
    np.testing.assert_allclose(validate(crops).heads["nme"], validate(rendered).heads["nme"], atol=0.01)
    many = write_store(tmp_path / "many", turned(random_heads(600), [5, 590]), shards=3)
    alone, together = (validate(many, workers=workers) for workers in (1, 2))
    assert alone.to_json() == together.to_json()
    assert reasons(alone) == {(5, "rotation"), (590, "rotation")}


def test_thermal_stores_report_points_left_out(thermal_store):
    result = validate(thermal_store)
    nme = result.evidence[0].nme
    assert result.verdict == "passed"
    np.testing.assert_allclose(result.heads["nme"], thermal_store.thermal["nme"], atol=1e-3)
    assert nme["deformed"] < nme["held_out"] < nme["rigid"]
    assert nme["held_out_canthi"] > 0


def test_the_gate_and_the_table(nasty, tmp_path):
    table = tmp_path / "heads.csv"
    assert run_cli("validate", nasty.path, "--table", table, "--max-nme", 50).exit_code == 0
    rows = list(csv.DictReader(table.read_text("utf-8").splitlines()))
    assert list(rows[0])[:4] == ["id", "nme", "flagged", "reason"]
    assert [row["id"] for row in rows[:4]] == [f"{name}#0".replace("=1", "'=1") for name in NASTY_IDS]
    assert [row["flagged"] for row in rows] == ["true"] * 4 + ["false"] * 16
    mean = np.mean([float(row["nme"]) for row in rows])
    assert run_cli("validate", nasty.path, "--max-nme", mean + 0.01).exit_code == 0
    assert run_cli("validate", nasty.path, "--max-nme", mean - 0.01).exit_code == 1
    assert len(relabel(nasty.path, tmp_path / "clean", exclude=table)) == 16


def test_mistakes_exit_with_2(rendered, tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    for arguments, words in [
        ([tmp_path / "nothing"], "no such store"),
        ([rendered.path, "--table", tmp_path / "mine.csv"], "--overwrite"),
        ([rendered.path, "--table", rendered.path / "skipped.csv", "--overwrite"], "an input of it"),
        ([rendered.path, "--points", "ears"], "landmarks, manual"),
        ([rendered.path, "--max-nme", "nan"], "positive"),
    ]:
        run = run_cli("validate", *arguments)
        assert run.exit_code == 2
        assert words in run.stderr
    assert (tmp_path / "mine.csv").read_text() == "mine"


@pytest.mark.parametrize(("points", "least_found"), [(None, 0.98), ("manual", 0.75)])
def test_real_turned_labels(aflw2000, tmp_path, points, least_found):
    wrong = np.random.default_rng(0).permutation(len(aflw2000)) < 0.05 * len(aflw2000)
    result = validate(write_store(tmp_path, turned(heads_of(aflw2000), np.flatnonzero(wrong))), points=points)
    assert result.flagged[wrong].mean() >= least_found
    assert result.flagged[~wrong].mean() <= 0.02
    assert result.ok


def test_real_profiles_fitted_with_another_model(samples, tmp_path):
    store = thermal(samples / "charlotte", tmp_path, model=samples / "models", images=False)
    assert validate(store).flagged.mean() <= 0.02


def test_real_rotated_copies_are_not_checked(samples, tmp_path):
    store = relabel(samples / "300W_LP", tmp_path)
    result = validate(store)
    assert np.isfinite(result.heads["nme"]).tolist() == [name.endswith("_0#0") for name in store.heads["id"]]
    assert result.verdict == "passed"


def test_the_pose_of_half_a_face_is_judged_with_its_jaw():
    near_side = np.r_[8:17, 22:31, 33:36, 42:48, 51:58]
    rotation = angles_to_matrix(np.random.default_rng(0).uniform((50, -25, -20), (80, 25, 20), (60, 3)))
    points = (dl3dmm.builtin_head().mean_landmarks @ rotation.mT)[..., :2]
    points += np.random.default_rng(1).normal(0, 2, points.shape)
    points[:, np.setdiff1d(np.arange(68), near_side)] = np.nan
    jawless = np.where(np.isin(np.arange(68), range(9, 17))[:, None], np.nan, points)
    errors = [geodesic_deg(reproject(one, rotation).rotation, rotation).mean() for one in (points, jawless)]
    assert errors[0] < 0.95 * errors[1]


def test_a_face_of_twenty_pixels_is_weak_evidence_against_its_label():
    points = dl3dmm.builtin_head().mean_landmarks[:, :2] * np.array([1, 0.25, 0.125])[:, None, None]
    evidence = reproject(points, angles_to_matrix([(17, 0, 0)] * 3)).evidence
    np.testing.assert_allclose(evidence / evidence[0], [1, 1, 0.25], rtol=0.01)
