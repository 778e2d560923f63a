import json

import numpy as np
import pandas as pd
import pytest
from support import run_cli
from support.tables import convert, files_under, make_rows

from hpe_convert import InputError, relabel
from hpe_convert.jobs.split.balance import balance
from hpe_convert.jobs.split.job import split
from hpe_datasets.readers.biwi import PERSON_OF_VIDEO


@pytest.fixture
def labels(tmp_path):
    return convert(make_rows(images=600), tmp_path, images=False)


def assert_partition(store, parts, column):
    assert sorted(np.concatenate(list(parts.values()))) == list(range(len(store)))
    assert sum(len(set(column[rows])) for rows in parts.values()) == len(set(column))


def test_the_default_split_is_whole_sized_and_saved_without_images(labels):
    before = files_under(labels.path)
    result = split(labels)
    parts = labels.saved_split("default").rows_by_part()
    assert_partition(labels, parts, labels.heads["group"])
    assert {name: len(rows) for name, rows in parts.items()} == {n: p.heads for n, p in result.parts.items()}
    np.testing.assert_allclose([part.heads for part in result.parts.values()], [640, 80, 80], atol=2)
    assert files_under(labels.path).keys() - before.keys() == {"splits/default.csv"}
    assert list(pd.read_csv(result.paths[0]).columns) == ["id", "part"]


def test_the_seed_decides_and_no_other_split_is_replaced_unasked(labels):
    first = split(labels, seed=3).paths[0].read_bytes()
    assert split(labels, seed=3).paths[0].read_bytes() == first
    with pytest.raises(InputError, match="--overwrite"):
        split(labels, seed=4)
    assert split(labels, seed=4, overwrite=True).paths[0].read_bytes() != first


def test_groups_that_share_an_image_stay_together_even_as_crops(tmp_path):
    rows = make_rows(images=300)
    store = convert(rows.assign(group=range(len(rows))), tmp_path, images=False)
    for each in (store, relabel(store, tmp_path / "crops", crop=0.1)):
        split(each, "halves", parts={"a": 1, "b": 1})
        assert_partition(each, each.saved_split("halves").rows_by_part(), rows["image"].to_numpy())


@pytest.mark.parametrize(("units", "limit"), [(20_000, 0.003), (300, 0.03), (60, 0.08)])
def test_yaw_is_balanced_far_better_than_by_chance(units, limit):
    """Each unit has a yaw range of its own, and sizes vary widely."""
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(units), rng.integers(1, 40, units))
    yaw_bin = (rng.normal(12, 3, units)[unit] + rng.normal(0, 2, len(unit))).clip(0, 23).astype(int)
    fractions = np.array([0.6, 0.2, 0.2])

    def distance(part):
        shares = [np.bincount(yaw_bin[part == n], minlength=24) / (part == n).sum() for n in range(3)]
        return np.abs(shares - np.bincount(yaw_bin, minlength=24) / len(unit)).sum(axis=1).max() / 2

    results = [balance(unit, yaw_bin, fractions, np.random.default_rng(seed))[unit] for seed in range(3)]
    chance = np.mean([distance(rng.choice(3, units, p=fractions)[unit]) for _ in range(10)])
    for part in results:
        assert distance(part) < min(limit, chance / 3)
        np.testing.assert_allclose(np.bincount(part) / len(unit), fractions, atol=0.01)
    assert (results[0] != results[1]).mean() > 0.2


def test_no_part_is_left_empty_however_uneven_the_groups():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        parts = rng.integers(2, 6)
        unit = np.repeat(np.arange(count := parts + rng.integers(3)), rng.integers(1, 12, count) ** 3)
        part = balance(unit, rng.integers(0, 24, len(unit)), rng.dirichlet(np.ones(parts)), rng)
        assert set(part) == set(range(parts))


def test_every_head_is_validated_in_exactly_one_fold(labels):
    result = run_cli("split", labels.path, "--name=cv", "--folds=4", "--json")
    assert len(json.loads(result.stdout)["paths"]) == 5
    folds = {fold: labels.split(f"cv-{fold}", "val") for fold in (1, 2, 3, 4)}
    assert_partition(labels, folds, labels.heads["group"])
    for fold, rows in folds.items():
        np.testing.assert_array_equal(rows, labels.split("cv", f"fold{fold}"))
        assert abs(len(rows) - 200) <= 2
        assert len(labels.split(f"cv-{fold}", "train")) == 800 - len(rows)


def test_biwi_has_16_videos_against_8_and_nobody_on_both_sides(tmp_path):
    videos = list(PERSON_OF_VIDEO) * 2
    rows = make_rows(images=36).assign(
        image=[f"{video}/frame_{row:05d}.png" for row, video in enumerate(videos)],
        group=[PERSON_OF_VIDEO[video] for video in videos],
    )
    store = convert(rows, tmp_path, images=False)
    split(store, protocol="biwi")
    train, test = (
        {name[:2] for name in store.heads["id"][store.split("biwi", part)]} for part in ("train", "test")
    )
    assert (len(train), len(test)) == (16, 8)
    assert all(
        (first in test) == (second in test)
        for first, second in (["02", "21"], ["03", "15"], ["05", "18"], ["07", "22"])
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--name=../up", "cannot name"),
        ("--parts=train=1,../x=1", "cannot name"),
        ("--parts=80,20", "train=80"),
        ("--parts=train=1,val=0", "above 0"),
        ("--parts=a=1,b=1,a=2", "distinct"),
        ("--folds=0", "from 2"),
        ("--folds=1", "from 2"),
        ("--folds=9999999999", "from 2"),
        ("--folds=2 --parts=a=1,b=1", "only one"),
        ("--protocol=biwi --seed=1", "--seed does not apply"),
        ("--folds=7", "it has 6"),
        ("--protocol=biwi", "01/frame_00003"),
        ("--seed=-1", "0 or more"),
    ],
)
def test_mistakes_get_a_message(option, message, store):
    result = run_cli("split", store.path, *option.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (store.path / "splits").exists()


def test_an_id_that_starts_with_a_space_is_in_a_part(tmp_path):
    rows = make_rows()
    rows["id"] = [f"photo{n}#0" for n in range(len(rows))]
    rows = rows.drop_duplicates("image").assign(id=lambda rows: "' " + rows["id"])
    store = convert(rows, tmp_path, images=False)
    assert store.heads["id"][0] == " photo0#0"
    split(store)
    assert_partition(store, store.saved_split("default").rows_by_part(), store.heads["group"])


def test_a_split_by_image_holds_for_the_crops_of_those_images(store, tmp_path):
    (store.path / "splits").mkdir()
    (store.path / "splits" / "mine.csv").write_text("id,part\nphotos/take0/img_000,test\n")
    crops = relabel(store, tmp_path / "crops", size=16)
    assert crops.split("mine", "test").tolist() == store.split("mine", "test").tolist() == [0, 1]
