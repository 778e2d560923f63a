"""State lives in columns and in the manifest, and a shard belongs to one store."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import run_cli
from support.validate import heads_of, random_heads, write_store

from hpe_convert import open_store, relabel, validate
from hpe_convert.errors import DamagedStore
from hpe_convert.store import Origin, Placement
from hpe_convert.store.migration import state_from_notes

RELEASED = Path(__file__).parents[2] / "released"
FROM_BOX = "approximate: placed from the box"


def corrected(store, out, **cells):
    file = out.with_suffix(".csv")
    file.write_text(f"id,decision,{','.join(cells)}\nh0003,correct,{','.join(map(str, cells.values()))}\n")
    return relabel(store, out, corrections=file, images=False, workers=1)


@pytest.mark.parametrize("comment", ["moved by eye", "approximate position", FROM_BOX, f"so; {FROM_BOX}"])
@pytest.mark.parametrize("placement", [Placement.MEASURED, Placement.FROM_BOX])
def test_a_comment_cannot_excuse_a_wrong_nose(tmp_path, comment, placement):
    heads = replace(random_heads(20), placement=np.full(20, placement))
    x, y = heads.nose_xy[3]
    store = corrected(
        write_store(tmp_path / "a", heads), tmp_path / "b", nose_x=x + 90, nose_y=y, comment=comment
    )
    assert np.flatnonzero(store.heads.corrected).tolist() == [3]
    assert [flag[:2] for flag in validate(store, workers=1).flags] == [(3, "position")]


@pytest.mark.parametrize(
    ("cells", "placement"),
    [
        ({"yaw": 1, "pitch": 2, "roll": 3}, Placement.FROM_BOX),
        ({"edge": 99}, Placement.FROM_BOX),
        ({"nose_x": 1, "nose_y": 2}, Placement.SIZE_GUESSED),
        ({"nose_x": 1, "nose_y": 2, "edge": 99}, Placement.MEASURED),
    ],
)
def test_what_a_person_set_is_no_guess(tmp_path, cells, placement):
    source = write_store(tmp_path / "a", replace(random_heads(5), placement=np.full(5, Placement.FROM_BOX)))
    assert corrected(source, tmp_path / "b", **cells).heads.placement[2:4].tolist() == [
        Placement.FROM_BOX,
        placement,
    ]


def test_a_writer_s_columns_count_and_not_its_notes(tmp_path):
    state = {"placement": np.array([Placement.MEASURED]), "origin": np.array([Origin.NETWORK])}
    heads = write_store(tmp_path, replace(random_heads(1), note=[FROM_BOX], extra=state)).heads
    assert (heads.placement[0], heads.origin[0]) == (Placement.MEASURED, Origin.NETWORK)


@pytest.mark.parametrize(
    ("note", "state"),
    [
        ("", (Placement.MEASURED, Origin.JOB, False)),
        ("approximate age; fitted glasses", (Placement.MEASURED, Origin.JOB, False)),
        (f"{FROM_BOX}; corrected in review", (Placement.FROM_BOX, Origin.JOB, True)),
        (f"corrected in review: no; {FROM_BOX}", (Placement.MEASURED, Origin.JOB, True)),
        ("rejected in review: x; model-labelled", (Placement.MEASURED, Origin.JOB, False)),
        (
            "fitted to the landmarks; approximate: a pixel is 3.1 mm",
            (Placement.ROUGH, Origin.LANDMARKS, False),
        ),
        ("approximate: model-labelled, placed from the box", (Placement.ROUGH, Origin.NETWORK, False)),
    ],
)
def test_old_notes_count_only_as_far_as_the_tool_wrote_them(note, state):
    columns = state_from_notes(np.array(["hidden", note, "hidden"], object))
    assert tuple(column[1] for column in columns.values()) == state


def test_a_released_store_has_the_state_too():
    store = open_store(RELEASED / "panoptic-1")
    assert store.heads.at([3]).placement.tolist() == [Placement.MEASURED]
    assert store.heads.corrected.tolist() == [False] * 4
    assert store.read_shard(1).heads.origin.tolist() == [Origin.JOB] * 2
    assert store.manifest.source_formats == ["panoptic"]


def test_the_manifest_is_its_json_and_typed(rendered):
    manifest = rendered.manifest
    assert (
        manifest
        == json.loads(json.dumps(manifest))
        == json.loads((rendered.path / "manifest.json").read_text())
    )
    assert manifest.counts["heads"].written == manifest["counts"]["heads"]["written"] == 20
    assert manifest.source.name == manifest["source"]["name"]
    assert (manifest.corrections, manifest.job_entries) == (None, {})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("files", ["../x"]),
        ("shards", []),
        ("rotation_frame", "sideways"),
        ("options", 3),
        ("source", "x"),
        ("job", None),
    ],
)
def test_a_faulty_manifest_names_its_entry(rendered, tmp_path, key, value):
    (tmp_path / "manifest.json").write_text(json.dumps(rendered.manifest | {key: value}))
    with pytest.raises(DamagedStore, match=f"manifest.json.*{key}"):
        open_store(tmp_path)


@pytest.fixture(params=["sealed", "released"])
def mixed(request, rendered, tmp_path):
    """A store with the shard of another, which has the same labels or at least the same counts."""
    if request.param == "sealed":
        images = [rendered.image_bytes(row) for row in range(20)]
        own = write_store(tmp_path / "own", heads_of(rendered), images=images).path
        other = write_store(tmp_path / "other", heads_of(rendered), images=images[::-1]).path
    else:
        own = shutil.copytree(RELEASED / "store-1", tmp_path / "own")
        other = relabel(own, tmp_path / "other", size=32, workers=1).path
    shutil.copyfile(other / "shard-00000.h5", own / "shard-00000.h5")
    return own


def test_every_way_to_read_refuses_another_store_s_shard(mixed):
    for read in (
        lambda store: store.heads.cube,
        lambda store: store.take("heads/cube", [0]),
        lambda store: store.read_shard(0),
        lambda store: store.image_bytes(0),
    ):
        with pytest.raises(DamagedStore, match=r"shard-00000.*another store"):
            read(open_store(mixed))
    assert not validate(mixed, labels_only=True, workers=1).ok


@pytest.mark.parametrize(
    "command", [["info"], ["split", "--name", "new"], ["export", "OUT.csv"], ["relabel", "OUT"]]
)
def test_every_command_refuses_another_store_s_shard(mixed, tmp_path, command):
    run = run_cli(command[0], mixed, *(word.replace("OUT", str(tmp_path / "out")) for word in command[1:]))
    assert run.exit_code == 2
    assert "shard-00000.h5" in run.stderr


def test_training_refuses_another_store_s_shard(mixed):
    from hpe_convert.train import HeadCrops

    with pytest.raises(DamagedStore, match="another store"):
        HeadCrops(mixed)


def test_a_sealed_store_is_read_without_hashing(rendered, monkeypatch):
    monkeypatch.delattr("hpe_convert.store.reader.checksum")
    assert len(open_store(rendered.path).heads.id) == 20
