import hashlib
import json
import pickle
import shutil
from functools import partial

import h5py
import numpy as np
import pytest
from support import run_cli

from hpe_convert import InputError, StoreOptions, open_store, relabel
from hpe_convert.errors import DamagedStore
from hpe_convert.store import Plan, Provenance, Shard, make_shard, run, split_evenly
from hpe_convert.store.splits import format_split, save_splits, split_path
from hpe_datasets.errors import Skip
from hpe_datasets.records import Heads, Item


def crowd(name, **extra):
    """One frame with three heads, the last known only by its box."""
    rotation = np.stack([np.eye(3), np.eye(3), np.full((3, 3), np.nan)])
    boxes = np.array([[np.nan] * 4, [np.nan] * 4, [0, 0, 20, 20]])
    noses = np.array([(30.0, 30), (70, 40), (np.nan, np.nan)])
    heads = Heads(
        np.zeros(3, int), ["g"] * 3, rotation, noses, np.full(3, 16.0), ["0", "1", "b2"], box_xyxy=boxes
    )
    heads.ignore, heads.extra = np.array([False, False, True]), extra
    yield make_shard(
        [Item(name, name + ".mp4#1", None)], [np.full((60, 100, 3), 99, np.uint8)], [(100, 60)], heads
    )


def write_crowds(out, **options):
    tasks = [partial(crowd, "=é"), partial(crowd, "b", landmarks=np.ones((3, 68, 2)))]
    return run(
        Plan("test", tasks, Provenance("crowds", "test"), "", files={"model.npz": b"m"}),
        out,
        StoreOptions(workers=1, **options),
    )


def test_plain_h5py_reads_a_store(clean_store, rendered_pairs):
    manifest = json.loads((clean_store.path / "manifest.json").read_text())
    (shard,) = manifest["shards"]
    assert manifest["format_version"] == 1
    assert shard["checksum"] == hashlib.sha256((clean_store.path / shard["file"]).read_bytes()).hexdigest()
    assert str(rendered_pairs.parent) not in json.dumps(manifest), (
        "a shared store must not give away local paths"
    )
    with h5py.File(clean_store.path / shard["file"]) as file:
        assert file["heads/id"].asstr()[3] == "image00003#0"
        assert (file["heads/cube"].shape, file["heads/cube"].dtype) == ((12, 8, 2), np.float32)
        assert file["heads/ignore"].dtype == bool
        start, end = file["images/offsets"][11:13]
        assert file["images/bytes"][start:end].tobytes() == (rendered_pairs / "image00011.jpg").read_bytes()


def test_rows_count_through_all_shards(tmp_path):
    store = pickle.loads(pickle.dumps(write_crowds(tmp_path / "out")))
    assert store.heads["image"].tolist() == [0, 0, 0, 1, 1, 1]
    assert store.take("heads/id", [4, 0, 4]).tolist() == ["b#1", "=é#0", "b#1"]
    assert np.isnan(store.heads["landmarks"][:3]).all()
    np.testing.assert_array_equal(store.take("heads/landmarks", [5, 1]), store.heads["landmarks"][[5, 1]])
    assert (store[-1]["image_id"], store[-1]["image"].shape) == ("b", (60, 100, 3))
    assert store.read_shard(1).images == [store.image_bytes(1)]
    assert store.to_frame().loc[1, ["image", "nose_x", "nose_y", "edge", "yaw"]].tolist() == [
        "=é",
        70,
        40,
        16,
        0,
    ]
    with pytest.raises(IndexError):
        store[6]


def test_each_head_of_a_crowd_gets_its_own_crop(tmp_path):
    store = write_crowds(tmp_path / "out", size=32)
    assert (
        store.images["id"].tolist()
        == store.heads["id"].tolist()
        == ["=é#0", "=é#1", "=é#b2", "b#0", "b#1", "b#b2"]
    )
    assert store.heads["ignore"].tolist() == [False, False, True] * 2
    assert {sample["image"].shape for sample in store} == {(32, 32, 3)}


def test_an_image_goes_with_its_last_head():
    (shard,) = crowd("a")
    assert [(s.id, s.images) for s in shard.without({1: ("why", "")}).skipped] == [("a#1", 0)]
    nothing = shard.without(dict.fromkeys(range(3), ("why", "")))
    assert (nothing.image_count, sum(s.images for s in nothing.skipped), len(nothing.skipped)) == (0, 1, 3)


def test_shards_are_bounded_in_rows_and_bytes():
    assert [part.stop for part in split_evenly([1] * 600)] == [256, 512, 600]
    assert [part.stop for part in split_evenly([40 << 20] * 5)] == [2, 4, 5]


def test_the_same_command_leaves_a_finished_store_alone(source, tmp_path):
    def stamps():
        return {path.name: path.stat().st_mtime_ns for path in (tmp_path / "out").iterdir()}

    relabel(source, tmp_path / "out")
    before = stamps()
    assert len(relabel(source, tmp_path / "out")) == 12
    assert stamps() == before


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("change", ["option", "label", "fewer files"])
def test_another_run_never_mixes_with_the_store(source, tmp_path, change, finished):
    out = tmp_path / "out"
    shard = relabel(source, out).shard_paths[0]
    before = shard.read_bytes()
    if not finished:
        (out / "manifest.json").unlink()
    if change == "label":
        shutil.copy2(source / "image00001.mat", source / "image00000.mat")
    elif change == "fewer files":
        (source / "image00000.jpg").unlink()
    options = ["--size", 64] if change == "option" else []
    refused = run_cli("relabel", source, out, *options)
    assert (refused.exit_code, shard.read_bytes()) == (2, before)
    assert "--overwrite" in refused.stderr
    assert run_cli("relabel", source, out, *options, "--overwrite").exit_code == 0
    assert shard.read_bytes() != before


@pytest.mark.parametrize("journal", [True, False])
def test_overwrite_removes_only_the_stores_own_files(rendered_pairs, tmp_path, journal):
    out = tmp_path / "out"
    write_crowds(out)
    save_splits(out, {"a": b"id,part"}, overwrite=False)
    for name in ("notes.txt", "shard-mine.h5", "splits/why.txt"):
        (out / name).write_text("x")
    if not journal:
        (out / ".journal").unlink()
    relabel(rendered_pairs, out, overwrite=True)
    assert sorted(path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()) == [
        *(
            ".journal",
            "manifest.json",
            "notes.txt",
            "shard-00000.h5",
            "shard-mine.h5",
            "skipped.csv",
            "splits/why.txt",
        )
    ]


def test_foreign_folders_are_safe(source, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "thesis.tex").write_text("x")
    with pytest.raises(InputError, match="not a store"):
        relabel(source, out)
    (out / "manifest.json").write_text('{"name": "my app"}')
    with pytest.raises(InputError, match="in the way"):
        relabel(source, out, overwrite=True)
    assert sorted(path.name for path in out.iterdir()) == ["manifest.json", "thesis.tex"]
    with pytest.raises(InputError, match="is the source"):
        relabel(source, source, overwrite=True)


def test_a_damaged_store_says_so_and_the_same_command_mends_it(source, tmp_path):
    shard = relabel(source, tmp_path / "out").shard_paths[0]
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-100])
    with pytest.raises(DamagedStore, match="shard-00000"):
        open_store(tmp_path / "out").heads["cube"]
    relabel(source, tmp_path / "out")
    assert shard.read_bytes() == whole


def test_unfinished_and_newer_stores_do_not_open(clean_store, tmp_path):
    out = shutil.copytree(clean_store.path, tmp_path / "out")
    (out / "manifest.json").write_text('{"format_version": 2}')
    assert "newer hpe-convert" in run_cli("info", out).stderr
    (out / "manifest.json").unlink()
    assert "unfinished" in run_cli("info", out).stderr


def test_a_sheet_replaces_no_other_file_unasked(clean_store, tmp_path):
    (sheet := tmp_path / "photo.png").write_bytes(b"mine")
    refused = run_cli("info", clean_store.path, "--sheet", sheet)
    assert (refused.exit_code, sheet.read_bytes()) == (2, b"mine")
    for options in (["--overwrite"], []):
        assert run_cli("info", clean_store.path, "--sheet", sheet, *options).exit_code == 0
        assert sheet.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("mistake", [{"only": ["typo"]}, {"format": "biwi"}, {"within": {"edge": (0, 1)}}])
def test_a_run_that_writes_nothing_leaves_the_folder_as_it_was(
    mistake, rendered_pairs, clean_store, tmp_path
):
    old = shutil.copytree(clean_store.path, tmp_path / "old")
    before = {path: path.read_bytes() for path in old.iterdir()}
    for out in (old, tmp_path / "new"):
        with pytest.raises(InputError):
            relabel(rendered_pairs, out, overwrite=True, **mistake)
    assert {path: path.read_bytes() for path in old.iterdir()} == before
    assert not (tmp_path / "new").exists()


def test_overwriting_gives_a_fresh_store_s_bytes_when_the_first_shard_is_empty(clean_store, tmp_path):
    empty = Shard(skipped=[Skip("lost", "no_image")])
    tasks = [lambda: [empty], lambda: [clean_store.read_shard(0)]]
    old = shutil.copytree(clean_store.path, tmp_path / "old")
    for out in (old, tmp_path / "new"):
        run(Plan("test", tasks, Provenance("a", "b"), ""), out, StoreOptions(workers=1, overwrite=True))
    assert {path.name: path.read_bytes() for path in old.iterdir()} == {
        path.name: path.read_bytes() for path in (tmp_path / "new").iterdir()
    }
    assert open_store(old).manifest["skipped_by_reason"] == {"no_image": 1}


def test_a_split_gives_all_its_parts_by_head_or_by_image(tmp_path):
    store = write_crowds(tmp_path / "out")
    path = split_path(store.path, "mine")
    path.parent.mkdir()
    path.write_bytes(format_split(["b#1", "=é", "b#b2", "b#0"], ["extra", "test", "train", ""]))
    saved = store.saved_split("mine")
    path.unlink()
    parts = [(part, rows.tolist()) for part, rows in saved.rows_by_part().items()]
    assert parts == [("train", [5]), ("test", [0, 1, 2]), ("extra", [4])]
    with pytest.raises(InputError, match="no part 'val'; it has: extra, test, train"):
        saved.rows("val")
    with pytest.raises(InputError, match="no split 'mine'; it has: none"):
        store.saved_split("mine")
