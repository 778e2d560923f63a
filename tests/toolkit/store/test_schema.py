"""Columns: how they move, how they are read, and what it takes to add one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.validate import random_heads, standard, write_store

from hpe_convert import relabel, transforms, validate
from hpe_convert.cube import pose2cube
from hpe_convert.store import SCHEMA, HeadColumns, Shard, ThermalColumns, move_columns, moves, split_head_id
from hpe_convert.store.schema import OptionalColumn, join_columns, misfits


@pytest.fixture
def ears():
    """What this line in `HeadColumns` would do."""
    HeadColumns.ears = OptionalColumn((2, 2), np.float32, moves.points, (1, 0))
    HeadColumns.ears.__set_name__(HeadColumns, "ears")
    yield
    del HeadColumns.ears, SCHEMA["heads/ears"]


def heads_with(**extra):
    """Two frontal heads, each in a box from (30, 30) to (69, 69)."""
    boxes = np.array([(30.0, 30, 70, 70)] * 2) - 0.5
    frontal = replace(random_heads(2), rotation=np.stack([np.eye(3)] * 2), euler_deg=None)
    return replace(frontal, box_xyxy=boxes, extra=extra)


def test_a_new_point_column_is_one_line(ears, tmp_path):
    points = np.array([[(30, 50), (65, 52)]] * 2)
    store = write_store(tmp_path / "whole", heads_with(ears=points))
    assert store.heads.ears.dtype == np.float32
    np.testing.assert_array_equal(store.heads.ears, points)
    assert validate(store, workers=1).ok

    crops = relabel(store, tmp_path / "crops", size=80, images=False, workers=1)
    np.testing.assert_allclose(crops.heads.ears[0], [(0.5, 40.5), (70.5, 44.5)])
    flipped = HeadColumns(move_columns(store.read_shard(0).columns, transforms.flip_affine(100)))
    np.testing.assert_allclose(flipped.ears[0], [(34, 52), (69, 50)])

    wrong = write_store(tmp_path / "wrong", heads_with(ears=np.zeros((2, 3, 2))))
    assert "heads/ears" in validate(wrong, workers=1).findings[0].message
    assert write_store(tmp_path / "none", heads_with()).heads.ears is None


def test_a_column_that_the_schema_lacks_is_carried(tmp_path):
    store = write_store(tmp_path / "whole", heads_with(age=np.array([31, 64])))
    crops = relabel(store, tmp_path / "crops", size=80, images=False, workers=1)
    assert crops.heads["age"].tolist() == [31, 64]
    assert validate(crops, workers=1).ok


def test_the_schema_has_every_column_that_thermal_writes(thermal_store):
    shard = thermal_store.read_shard(0, images=False)
    assert shard.columns.keys() <= SCHEMA.keys()
    assert misfits(shard.columns) == []
    del shard.columns["thermal/hull"]
    shard.heads.ignore = shard.heads.ignore.astype(float)
    assert misfits(shard.columns) == ["heads/ignore", "thermal/hull"]


def random_affines(count, seed=0):
    """Crops, of which some are also flipped, turned, or both."""
    rng, kind = np.random.default_rng(seed), np.arange(count) % 4
    crop = transforms.crop_affine(rng.uniform(0, 99, (count, 2)), rng.uniform(50, 200, count), 64)
    flip = np.where((kind % 2 == 1)[:, None, None], transforms.flip_affine(64), np.eye(2, 3))
    turn = transforms.turn_affine(np.where(kind > 1, rng.uniform(-180, 180, count), 0), (32, 32))
    return transforms.compose(crop, flip, turn)


def test_moved_columns_still_agree_with_each_other(thermal_store):
    before = thermal_store.read_shard(0, images=False)
    affine = random_affines(before.head_count)
    after = Shard(move_columns(before.columns, affine))
    heads, thermal = after.heads, after.thermal
    np.testing.assert_allclose(pose2cube(*heads.pose), heads.cube, atol=1e-3)
    np.testing.assert_allclose(standard(heads.euler_deg), heads.rotation, atol=1e-5)
    np.testing.assert_allclose(thermal.landmarks_fit[:, 30], heads.pose.nose_xy, atol=1e-3)
    # A point of the model falls where its old pixel went.
    old, new = (camera @ (10, 20, 30, 1) for camera in (before.thermal.camera, thermal.camera))
    np.testing.assert_allclose(new, (affine @ np.c_[old, np.ones(len(old))][..., None])[..., 0], atol=1e-3)
    old, new = (
        np.linalg.norm(v[:, 7] - v[:, 900], axis=1) for v in (before.thermal.vertices, thermal.vertices)
    )
    np.testing.assert_allclose(new / old, np.linalg.norm(affine[:, 0, :2], axis=1), rtol=1e-4)

    back = move_columns(after.columns, transforms.invert(affine))
    for name, column in before.columns.items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(back[name], column, atol=1e-2, err_msg=name)
        else:
            np.testing.assert_array_equal(back[name], column, err_msg=name)


def test_a_flip_exchanges_the_sides():
    hull = np.zeros((2, 4, 3, 2))
    hull[0] = (10, 1)
    columns = {
        "thermal/canthus": np.array([(10.0, 1), (20, 2)]),
        "thermal/canthus_visible": np.array([True, False]),
        "thermal/canthus_covered": np.array([True, False]),
        "thermal/hull": hull,
        "heads/euler_deg": np.array([200.0, 10, 5]),
    }
    moved = move_columns(columns, transforms.flip_affine(100))
    thermal = ThermalColumns(moved)
    assert thermal.canthus.tolist() == [[79, 2], [89, 1]]
    assert thermal.canthus_visible.tolist() == thermal.canthus_covered.tolist() == [False, True]
    assert thermal.hull[:, 3, 2].tolist() == [[99, 0], [89, 1]]
    assert HeadColumns(moved).euler_deg.tolist() == [-200, 10, -5]


def test_one_affine_moves_all_the_heads_of_its_image():
    rotation = Rotation.random(12, rng=0).as_matrix().reshape(4, 3, 3, 3)
    columns = {"heads/rotation": rotation, "heads/cube": pose2cube(rotation, (5, 6), 7)}
    affine = random_affines(4)
    moved = move_columns(columns, affine[:, None])
    for image, head in np.ndindex(4, 3):
        alone = move_columns({name: column[image, head] for name, column in columns.items()}, affine[image])
        for name in columns:
            np.testing.assert_allclose(moved[name][image, head], alone[name], atol=1e-9)


def test_a_store_and_a_shard_are_read_alike(tmp_path):
    given = random_heads(9)
    store = write_store(tmp_path, given, shards=3)
    for heads in (store.heads.at([3, 4, 5]), store.read_shard(1).heads):
        assert type(heads) is HeadColumns
        np.testing.assert_allclose(heads.pose.nose_xy, given.nose_xy[3:6], atol=1e-3)
        np.testing.assert_allclose(heads.at(2).pose.edge_px, given.edge_px[5], atol=1e-3)
        assert (heads.at(2).id, heads.landmarks_manual) == ("h0005#0", None)
    assert store.heads.at([[8], [0]]).image.tolist() == [[8], [0]]
    assert store.heads.cube is store.heads["cube"]
    with pytest.raises(AttributeError, match="read-only"):
        store.heads.cube = store.heads.cube
    with pytest.raises(IndexError):
        store.take("heads/group", [9])


def test_gaps_are_filled_with_what_says_unknown():
    parts = [{"heads/a": np.array([1.5]), "images/b": np.array(["x"], object)}, {"heads/c": np.array([7, 8])}]
    joined = join_columns(parts, head_counts=[1, 2], image_counts=[1, 1])
    np.testing.assert_array_equal(joined["heads/a"], [1.5, np.nan, np.nan])
    assert (joined["images/b"].tolist(), joined["heads/c"].tolist()) == (["x", ""], [0, 7, 8])


def test_an_image_s_id_may_hold_the_separator():
    assert split_head_id("clip.mp4#12#b2") == ("clip.mp4#12", "b2")
