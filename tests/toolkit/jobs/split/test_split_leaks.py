"""What a split keeps on one side, and what it spreads over all."""

import shutil

import numpy as np
import pytest
from support import run_cli
from support.tables import convert, make_rows, write_picture

from hpe_convert import open_store, relabel, split, thermal, validate
from hpe_convert.store import ImageColumns
from hpe_convert.synth.thermal import write_thermal_set

PEOPLE = ("ana", "ben", "cy", "dee", "eve")


def lone_heads(names, seed=0):
    return (
        make_rows(images=len(names), seed=seed)
        .drop_duplicates("image")
        .drop(columns="group")
        .assign(image=names)
    )


def sides(store, values):
    """The values in each part of the default split."""
    return [set(np.asarray(values)[rows]) for rows in store.saved_split("default").rows_by_part().values()]


@pytest.mark.parametrize("kind", ["whole", "crops", "no digests"])
def test_identical_images_stay_on_one_side(tmp_path, kind):
    names = [f"IMG_{n:04d}.jpg" for n in range(60)]
    for number, name in enumerate(names):
        write_picture(tmp_path / name, number % 20)
    store = convert(lone_heads(names), tmp_path, **({"crop": 0.1} if kind == "crops" else {}))
    if kind == "no digests":  # As in a store of 0.1.0.
        store.column_names.remove(ImageColumns.digest.name)
    assert split(store).notes[0].startswith("40 images are copies")
    assert [len(side) for side in sides(store, np.arange(60) % 20)] == [16, 2, 2]


def test_people_named_in_a_flat_folder_stay_on_one_side(tmp_path):
    people = PEOPLE * 8
    store = convert(
        lone_heads([f"{who}_frm{n:05d}.png" for n, who in enumerate(people)]), tmp_path, images=False
    )
    assert "5 stems" in run_cli("split", store.path).stdout
    assert [len(side) for side in sides(store, people)] == [3, 1, 1]


def test_thermal_counts_subjects_by_stem(tmp_path):
    source = write_thermal_set(tmp_path / "source", 4, subjects=2)
    for path in list(source.rglob("sub*")):
        shutil.move(path, path.with_name(path.name.replace("sub00", "ana").replace("sub01", "ben")))
    store = thermal(source, tmp_path / "store", workers=1)
    assert store.heads.group.tolist() == ["ana_frm", "ana_frm", "ben_frm", "ben_frm"]


def test_validation_against_another_store_sees_a_shared_stem(tmp_path):
    first = convert(lone_heads(["ana_1.png", "ben_1.png"]), tmp_path, "first", images=False)
    second = convert(lone_heads(["ana_2.png", "cy_1.png"], 1), tmp_path, "second", images=False)
    assert "shared_groups" in [finding.kind for finding in validate(first, against=[second.path]).findings]


def test_one_stem_for_all_is_no_group_and_that_is_said(tmp_path):
    store = convert(lone_heads([f"ana_frm{n:05d}.png" for n in range(40)]), tmp_path, images=False)
    assert "share one stem, 'ana_frm', so each image is its own group" in run_cli("split", store.path).stdout
    assert [len(side) for side in sides(open_store(store.path), np.arange(40))] == [32, 4, 4]


def merged(tmp_path, dome_groups):
    """200 frontal photos, and 600 heads of any yaw in a few groups."""
    photos = lone_heads([f"image{n:05d}.jpg" for n in range(200)])
    dome = lone_heads([f"view{n}.jpg" for n in range(600)], 1).assign(group=np.arange(600) % dome_groups)
    tables = {"photos": photos.assign(yaw=photos["yaw"] / 3), "dome": dome}
    stores = [convert(rows, tmp_path, name, images=False) for name, rows in tables.items()]
    return relabel(stores, tmp_path / "merged", workers=1)


@pytest.mark.parametrize("dome_groups", [3, 4, 10])
def test_every_part_has_every_source(tmp_path, dome_groups):
    store = merged(tmp_path, dome_groups)
    for seed in range(3):
        parts = split(store, seed=seed, overwrite=True).parts.values()
        assert sides(store, store.heads.source) == [{"photos", "dome"}] * 3
        np.testing.assert_allclose([part.sources["photos"] for part in parts], [160, 20, 20], atol=3)


def test_a_source_of_one_group_is_learnt_and_that_is_said(tmp_path):
    result = split(merged(tmp_path, 1))
    assert result.notes[-1].startswith("No head of dome is in val or test")
    assert [part.sources["photos"] for part in result.parts.values()] == pytest.approx([160, 20, 20], abs=3)
