"""Faults of a whole dataset: each is named, and the command that is printed repairs it."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
from support import run_cli
from support.validate import FAULTS, heads_of, random_heads, standard, turned, write_store

from hpe_convert import open_store, relabel
from hpe_convert.jobs.validate import validate
from hpe_convert.metrics import geodesic_deg

# These happened before the store was made, and only the source can be read anew.
NOT_IN_THE_STORE = ("degrees", "composed ZYX")


def repaired(command, out, source=None):
    words = [{"OUT": out, "SOURCE": source}.get(word, word) for word in shlex.split(command)[1:]]
    run = run_cli(*words)
    assert run.exit_code == 0, run.stderr
    return open_store(out)


def check_fault(heads, name, folder):
    kind, words, commit = FAULTS[name]
    result = validate(write_store(folder / "wrong store", commit(heads)))
    assert [finding.kind for finding in result.findings] == [kind]
    assert words in result.findings[0].message
    assert not result.ok
    if name not in NOT_IN_THE_STORE:
        store = repaired(result.findings[0].commands[0], folder / "repaired")
        assert geodesic_deg(store.heads["rotation"], heads.rotation).max() < 0.01
        # In full profile, left and right cannot be told apart.
        same = np.isclose(store.heads["landmarks"], heads.extra["landmarks"], atol=0.01).all(axis=(1, 2))
        assert same.mean() >= 0.95
        assert validate(store).ok


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_named_and_repaired(tmp_path, name):
    check_fault(random_heads(100), name, tmp_path)


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_on_real_heads(aflw2000, tmp_path, name):
    check_fault(heads_of(aflw2000, slice(100)), name, tmp_path)


def test_untouched_real_heads_raise_nothing(aflw2000, tmp_path):
    for start in range(0, len(aflw2000), 100):
        heads = heads_of(aflw2000, slice(start, start + 100))
        assert validate(write_store(tmp_path, heads, overwrite=True)).findings == []


@pytest.mark.parametrize("seed", range(6))
def test_sound_sets_raise_nothing(tmp_path, seed):
    heads = random_heads([12, 30, 300][seed % 3], seed, max_yaw_deg=[5, 180][seed % 2], noise_mm=2)
    assert validate(write_store(tmp_path, heads)).findings == []


def test_noisy_labels_of_frontal_heads_are_no_wrong_unit(tmp_path):
    heads = turned(random_heads(300, spread=0.1), range(300), 9)
    assert validate(write_store(tmp_path, heads)).findings == []


def test_another_idea_of_frontal_is_no_fault(tmp_path):
    heads = random_heads(200)
    tilted = replace(heads, rotation=heads.rotation @ standard([(0, 8, 0)]), euler_deg=None)
    assert validate(write_store(tmp_path, tilted)).findings == []


@pytest.mark.parametrize("names", [("radians", "yaw negated"), ("pitch negated", "x and y")])
def test_two_faults_at_once(tmp_path, names):
    heads = wrong = random_heads(100)
    for name in names:
        wrong = FAULTS[name][2](wrong)
    (finding,) = validate(write_store(tmp_path / "wrong", wrong)).findings
    assert set(finding.kind.split("+")) == {FAULTS[name][0] for name in names}
    store = repaired(finding.commands[0], tmp_path / "repaired")
    assert geodesic_deg(store.heads["rotation"], heads.rotation).max() < 0.01
    assert validate(store).ok


@pytest.mark.parametrize("convention", ["opal", "Rz(roll) Ry(yaw) Rx(-pitch)", "300w-lp-radians"])
def test_a_wrong_convention_option_is_traced_to_the_source(tmp_path, convention):
    source = write_store(tmp_path / "source", random_heads(100))
    wrong = relabel(source.path, tmp_path / "wrong", convention=convention)
    (finding,) = validate(wrong).findings
    assert finding.commands[0] == "hpe-convert relabel SOURCE OUT --convention 300w-lp"
    assert (finding.convention, finding.option) == ("300w-lp", "--convention 300w-lp")
    for number, command in enumerate(finding.commands):
        assert validate(repaired(command, tmp_path / str(number), source.path)).verdict == "passed"


def test_noise_is_a_fault_with_no_convention(tmp_path):
    store = write_store(tmp_path, turned(random_heads(100), range(60), 50))
    assert [(one.kind, one.option) for one in validate(store).findings] == [("unexplained", None)]
    assert run_cli("validate", store.path).exit_code == 1


@pytest.mark.parametrize("wrong_heads", [30, 80, 130, 170])
def test_a_fault_of_one_source_is_named_but_not_applied_to_all(tmp_path, wrong_heads):
    wrong = write_store(tmp_path / "wrong", FAULTS["yaw negated"][2](random_heads(wrong_heads)))
    sound = write_store(tmp_path / "sound", random_heads(200 - wrong_heads, 1))
    (finding,) = validate(relabel([wrong.path, sound.path], tmp_path / "merged")).findings
    assert (finding.kind, finding.option, finding.commands) == ("negated_angle", "--convention opal", ())
    assert "but not in all" in finding.message


@pytest.mark.parametrize("seed", range(4))
def test_labels_turned_at_random_are_no_fault_of_a_part(tmp_path, seed):
    heads = random_heads(100, seed, spread=[1, 0.2][seed % 2])
    assert validate(write_store(tmp_path, turned(heads, range(12), 25, seed))).findings == []


def test_a_handful_of_heads_is_enough(tmp_path):
    check_fault(random_heads(6), "yaw negated", tmp_path)


def test_with_too_few_heads_no_fault_is_ruled_out(tmp_path):
    result = validate(write_store(tmp_path, FAULTS["yaw negated"][2](random_heads(4))))
    assert "no dataset-wide fault" not in result.headline
    assert any("Euler order" in text for text in result.not_run)


def test_swapped_positions(tmp_path):
    heads = random_heads(50)
    (finding,) = validate(write_store(tmp_path, replace(heads, nose_xy=heads.nose_xy[:, ::-1]))).findings
    assert finding.kind == "swapped_xy"
    assert "position" in finding.message


def test_radians_show_without_landmarks(tmp_path):
    heads = replace(FAULTS["radians"][2](random_heads(60)), extra={})
    assert [one.option for one in validate(write_store(tmp_path, heads)).findings] == [
        "--convention 300w-lp-radians"
    ]
