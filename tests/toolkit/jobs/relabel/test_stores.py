"""A store as the source of `relabel`."""

import json

import numpy as np
import pandas as pd
import pytest
from support import assert_same_labels, run_cli
from support.tables import ANGLES, BOX, convert, files_under, make_rows, reasons, worst_error_deg

from hpe_convert import InputError, cube2pose, open_store, relabel
from hpe_convert.jobs.split.job import split
from hpe_convert.jobs.thermal import thermal
from hpe_convert.synth.thermal import write_thermal_set
from hpe_datasets.landmarks import MIRROR_ORDER


def test_a_copy_is_the_same_and_keeps_splits_and_credit(store, faces, tmp_path):
    split(store)
    before = files_under(store.path)
    copy = relabel(store, tmp_path / "copy")
    assert_same_labels(copy, store)
    np.testing.assert_array_equal(copy.split("default", "val"), store.split("default", "val"))
    assert files_under(store.path) == before
    assert (
        relabel(faces, tmp_path / "faces").manifest["source"]["terms"]
        == faces.manifest["source"]["terms"]
        != ""
    )


def test_cropping_a_store_equals_cropping_its_source(rows, store, tmp_path):
    later, direct = (
        relabel(store, tmp_path / "later", crop=0.1, size=32),
        convert(rows, tmp_path, "direct", crop=0.1, size=32),
    )
    assert list(later.heads["id"]) == list(direct.heads["id"])
    np.testing.assert_allclose(later.heads["cube"], direct.heads["cube"], atol=1e-3)
    assert later.image_bytes(3) == direct.image_bytes(3)


def test_corrections_reach_a_store_and_its_crops(store, tmp_path):
    ids = store.heads["id"]
    (file := tmp_path / "fixes.csv").write_text(
        f"id,decision,yaw,pitch,roll\n{ids[3]},reject\n{ids[2]},correct,10,20,30\n"
    )
    fixed = relabel(store, tmp_path / "fixed", corrections=file, size=32)
    assert list(fixed.heads["id"]) == list(np.delete(ids, 3))
    np.testing.assert_allclose(fixed.heads["euler_deg"][2], [10, 20, 30], atol=1e-3)


def test_a_store_without_images_stays_so(rows, store, tmp_path):
    bare = convert(rows, tmp_path, "bare", images=False)
    assert not relabel(bare, tmp_path / "copy").has_images
    with pytest.raises(InputError, match="--no-images"):
        relabel([store, bare], tmp_path / "mixed")
    assert len(relabel([store, bare], tmp_path / "mixed", images=False)) == 32


@pytest.mark.parametrize("source", ["store", "store.csv"])
def test_filters_count_every_head(source, rows, store, tmp_path):
    def kept(name, ignored, **options):
        result = relabel(tmp_path / source, tmp_path / name, convention="300w-lp", **options)
        assert result.manifest["counts"]["heads"]["found"] == 16
        assert "size" in options or result.manifest["counts"]["images"]["found"] == 12
        assert result.heads["ignore"].sum() == ignored
        return list(result.heads["id"][~result.heads["ignore"]])

    ids = list(store.heads["id"])
    assert kept("range", 0, size=8, within={"yaw": (-90, 90)}) == list(
        store.heads["id"][rows["yaw"].abs() <= 90]
    )
    assert kept("only", 1, only=["photos/take0/img_001.jpg", "photos/take0/img_000#0"]) == [ids[0], ids[2]]
    assert kept("exclude", 1, exclude=["photos/take0/img_000", ids[5]]) == [ids[2], ids[3], ids[4], *ids[6:]]
    pd.DataFrame({"id": ids, "flagged": [row == 1 for row in range(16)]}).to_csv(
        tmp_path / "flags.csv", index=False
    )
    assert kept("flags", 1, exclude=tmp_path / "flags.csv") == [ids[0], *ids[2:]]


def test_one_part_of_a_split_from_the_command_line(store, tmp_path):
    split(store)
    result = run_cli(
        "relabel", store.path, tmp_path / "val", "--split=default", "--part=val", "--within=edge=10:"
    )
    assert result.exit_code == 0
    part = open_store(tmp_path / "val")
    assert list(part.heads["id"]) == list(store.heads["id"][store.split("default", "val")])
    assert set(reasons(part).values()) == {"other_part"}


def test_merging_tells_shared_ids_apart_and_keeps_groups(store, faces, tmp_path):
    faces = relabel(faces, tmp_path / "faces")
    other = convert(make_rows(tmp_path / "b", seed=1), tmp_path / "b", "second")
    merged = relabel([store, faces, other], tmp_path / "merged")
    assert len(set(merged.heads["id"])) == len(merged) == 44
    assert list(merged.heads["id"][[0, 16, 28]]) == [
        "store/photos/take0/img_000#0",
        "image00000#0",
        "second/photos/take0/img_000#0",
    ]
    assert merged.heads["group"][0] == merged.heads["group"][28]
    np.testing.assert_array_equal(merged.heads["landmarks"][16:28], faces.heads["landmarks"])
    assert np.isnan(merged.heads["landmarks"][:16]).all()
    assert merged.image_bytes(24) == other.image_bytes(0)
    again = relabel([merged, store, other], tmp_path / "again")
    assert len(set(again.heads["id"])) == 76


def test_what_cannot_be_merged_or_copied(rows, store, tmp_path):
    for sources, message in (
        ([store, store], "given twice"),
        ([store, convert(rows, tmp_path, "camera", camera_frame=True)], "unknown and camera"),
        ([store, convert(rows, tmp_path, "boxed", edge="box")], "edge rule"),
    ):
        with pytest.raises(InputError, match=message):
            relabel(sources, tmp_path / "merged")
    with pytest.raises(InputError, match="not tables"):
        relabel([store, tmp_path / "store.csv"], tmp_path / "merged", convention="opal")
    with pytest.raises(InputError, match="source of this run"):
        relabel(store, store.path, overwrite=True)
    data = bytearray(store.shard_paths[0].read_bytes())
    data[-500] ^= 1
    store.shard_paths[0].write_bytes(data)
    with pytest.raises(InputError, match="has changed"):
        relabel(store, tmp_path / "copy")


@pytest.mark.parametrize("dropped", [[], ["nose_x", "nose_y"]])
@pytest.mark.parametrize(
    ("convention", "spoil"),
    [("opal", lambda angles: angles * [-1, 1, 1]), ("300w-lp-radians", np.radians)],
)
def test_a_wrong_convention_is_undone_without_the_source(convention, spoil, dropped, rows, tmp_path):
    rows = rows.drop(columns=dropped)
    right = convert(rows, tmp_path, "right")
    rows[ANGLES] = spoil(rows[ANGLES])
    wrong = convert(rows, tmp_path, "wrong", convention="300w-lp-degrees")
    mended = relabel(wrong, tmp_path / "mended", convention=convention)
    assert worst_error_deg(mended.heads["rotation"], right.heads["rotation"]) < 1e-3
    for name in ("cube", "box_xyxy", "euler_deg"):
        np.testing.assert_allclose(mended.heads[name], right.heads[name], atol=1e-3)
    assert list(mended.heads["note"]) == list(right.heads["note"])


def test_the_edge_rule_can_be_changed_and_changed_back(store, tmp_path):
    boxed = relabel(store, tmp_path / "boxed", edge="box")
    np.testing.assert_allclose(cube2pose(boxed.heads["cube"]).edge_px, 50, atol=1e-3)
    np.testing.assert_allclose(
        relabel(boxed, tmp_path / "back", edge="metric").heads["cube"], store.heads["cube"], atol=1e-3
    )


def test_repairs_touch_only_the_heads_that_need_them(faces, tmp_path):
    points = faces.heads["landmarks"].copy()
    points[::3], points[1::3] = points[::3, :, ::-1].copy(), points[1::3][:, MIRROR_ORDER]
    rows = faces.to_frame()[["path", *ANGLES, "edge"]].assign(
        landmarks=[json.dumps(p.tolist()) for p in points]
    )
    spoilt = convert(rows, tmp_path, images=False)
    mended = relabel(spoilt, tmp_path / "mended", repair=["swap-xy", "swap-sides"])
    np.testing.assert_array_equal(mended.heads["landmarks"], faces.heads["landmarks"])
    np.testing.assert_allclose(mended.heads["cube"], faces.heads["cube"], atol=1e-2)
    sides = relabel(spoilt, tmp_path / "sides", repair="swap-sides")
    np.testing.assert_array_equal(sides.heads["landmarks"][1::3], faces.heads["landmarks"][1::3])


def test_a_head_known_only_by_its_box_is_kept_as_ignored(rows, tmp_path):
    rows.loc[0, [*ANGLES, "nose_x", "nose_y"]] = np.nan
    store = convert(rows.assign(ignore=["yes"] + ["no"] * 15), tmp_path)
    for each in (store, relabel(store, tmp_path / "reread", convention="opal")):
        assert each.heads["ignore"].tolist() == [True] + [False] * 15
        np.testing.assert_allclose(each.heads["box_xyxy"][0], rows[BOX].iloc[0], atol=1e-3)


def test_a_thermal_store_keeps_its_model(tmp_path):
    source = thermal(write_thermal_set(tmp_path / "set", 4), tmp_path / "source")
    part = relabel(source, tmp_path / "part", only=source.images["id"][2:])
    np.testing.assert_array_equal(part.thermal["hull"], source.thermal["hull"][2:])
    assert (part.path / "model.npz").read_bytes() == (source.path / "model.npz").read_bytes()
    assert part.manifest["thermal"] == source.manifest["thermal"]
    with pytest.raises(InputError, match="mesh would no longer match"):
        relabel(source, tmp_path / "turned", convention="opal")
