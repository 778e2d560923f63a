"""Lists and corrections reach the heads that they mean, and no others."""

import numpy as np
import pandas as pd
import pytest
from support import run_cli
from support.patches import decide, numbers_of, write_people

from hpe_convert import InputError, export, open_store, relabel
from hpe_datasets.conventions import angles_to_matrix

TURNED = angles_to_matrix([33, 22, 11])


def convert(table, out, **options):
    return relabel(table, out, convention="300w-lp", workers=1, **options)


def usable(store):
    return [
        number for number, ignore in zip(numbers_of(store), store.heads.ignore, strict=True) if not ignore
    ]


@pytest.fixture
def table(tmp_path):
    return write_people(tmp_path / "first", np.random.default_rng(0))[0]


@pytest.fixture
def a(table, tmp_path):
    return convert(table, tmp_path / "a")


@pytest.fixture
def b(tmp_path):
    """Other people under the same names."""
    return convert(write_people(tmp_path / "second", np.random.default_rng(1), first=8)[0], tmp_path / "b")


def test_a_name_in_one_source_drops_nothing_in_the_other(a, b, tmp_path):
    merged = relabel([a, b], tmp_path / "merged", exclude=["a/p1", "b/p0#1"])
    assert usable(merged) == [0, 1, 4, 5, 6, 7, 8, *range(10, 16)]
    assert usable(relabel(merged, tmp_path / "again", exclude=["a/p2"]))[:5] == [0, 1, 6, 7, 8]
    assert usable(relabel(a, tmp_path / "alone", exclude=["a/p0", "b/p1"])) == [2, 3, 4, 5, 6, 7]
    with pytest.raises(InputError, match="a/p1 or b/p1"):
        relabel([a, b], tmp_path / "either", exclude=["p1"])
    with pytest.raises(InputError, match="both x/ and y/"):
        relabel(a, tmp_path / "neither", exclude=["x/p0", "y/p1"])


def test_a_merged_store_keeps_each_heads_source_through_a_table(a, b, tmp_path):
    merged = relabel([a, b], tmp_path / "merged", frame="viewing_ray")
    back = relabel(export(merged, tmp_path / "table", "csv").path, tmp_path / "back")
    assert back.heads.source.tolist() == merged.heads.source.tolist() == ["a"] * 8 + ["b"] * 8


def test_a_pictures_name_stands_for_all_its_crops(a, tmp_path):
    crops = relabel(a, tmp_path / "crops", size=32)
    assert numbers_of(relabel(crops, tmp_path / "less", exclude=["p1", "p2#1"])) == [0, 1, 4, 6, 7]
    assert numbers_of(relabel(crops, tmp_path / "only", only=["p1.png", "p2#1"])) == [2, 3, 5]


def test_a_list_that_matches_nothing_is_refused(a, tmp_path):
    with pytest.raises(InputError, match="no name given with --exclude"):
        relabel(a, tmp_path / "out", exclude=["q1", "q2"])
    assert len(relabel(a, tmp_path / "out", exclude=[])) == 8


def test_two_ranges_of_one_angle_keep_both(a, tmp_path):
    ranges = ("--within", "yaw=30:180", "--within", "YAW=-180:-30")
    assert run_cli("relabel", a.path, tmp_path / "out", "--size", 32, *ranges).exit_code == 0
    yaw = a.heads.euler_deg[:, 0]
    assert yaw.min() < -30 < 30 < yaw.max()
    assert numbers_of(open_store(tmp_path / "out")) == np.flatnonzero(np.abs(yaw) >= 30).tolist()


def test_a_correction_follows_its_head_when_the_table_is_sorted(table, a, tmp_path):
    fixes = decide(a, decide(a, tmp_path / "fixes.csv", 2, TURNED), 5)
    pd.read_csv(table)[::-1].to_csv(table, index=False)
    for source in (table, convert(table, tmp_path / "sorted").path):
        fixed = convert(source, tmp_path / "fixed", corrections=fixes, overwrite=True)
        rotations = dict(zip(numbers_of(fixed), fixed.heads.rotation, strict=True))
        np.testing.assert_allclose(rotations[2], TURNED, atol=1e-5)
        np.testing.assert_allclose(rotations[3], a.heads.rotation[3], atol=1e-5)
        assert sorted(usable(fixed)) == [0, 1, 2, 3, 4, 6, 7]
    # The review goes on in the sorted store.
    decide(open_store(tmp_path / "sorted"), fixes, 4)
    assert usable(relabel(a, tmp_path / "more", corrections=fixes)) == [0, 1, 2, 3, 6, 7]


def test_a_decision_with_no_place_is_not_trusted_to_row_order(table, a, tmp_path):
    (fixes := tmp_path / "fixes.csv").write_text("id,decision\np0#1,reject\n")
    with pytest.raises(InputError, match="order of the source's rows"):
        convert(table, tmp_path / "out", corrections=fixes)
    assert usable(relabel(a, tmp_path / "out", corrections=fixes)) == [0, 2, 3, 4, 5, 6, 7]


def test_a_rejected_head_stays_out_of_a_merge(a, b, tmp_path):
    fixes = decide(a, tmp_path / "fixes.csv", 3)
    wanted = [number for number in range(16) if number != 3]
    assert usable(relabel([a, b], tmp_path / "at-once", corrections=fixes)) == wanted
    crops = relabel([a, b], tmp_path / "crops", size=32)
    assert numbers_of(relabel(crops, tmp_path / "later", corrections=fixes)) == wanted
    fixes.write_text("id,decision\np1#1,reject\n")
    with pytest.raises(InputError, match="may be a/p1#1 or b/p1#1"):
        relabel([a, b], tmp_path / "unsure", corrections=fixes)


def test_corrections_of_another_dataset_are_refused(a, b, tmp_path):
    with pytest.raises(InputError, match="match no head"):
        relabel(b, tmp_path / "out", corrections=decide(a, tmp_path / "fixes.csv", 3))
