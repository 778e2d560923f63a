"""The corrections file, applied by a job."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_same_labels, run_cli
from support.validate import random_heads, standard, write_store

from hpe_convert import InputError, cube2pose, relabel
from hpe_convert.boxes import head_box
from hpe_convert.jobs.validate import validate
from hpe_convert.store.corrections import load_corrections
from hpe_convert.transforms import transform_points

HEADER = "id,decision,yaw,pitch,roll,nose_x,nose_y,edge\n"
ROWS = "image00001#0,correct,30.5,-10,5,70,80,90\nimage00002#0,reject\nimage00003#0,accept\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="fixes.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def test_a_worked_case(rendered, write, tmp_path):
    store = relabel(rendered.path, tmp_path / "out", corrections=write(HEADER + ROWS))
    head = store[1]
    np.testing.assert_allclose(head["rotation"], standard([(30.5, -10, 5)])[0], atol=1e-6)
    np.testing.assert_allclose(head["euler_deg"], (30.5, -10, 5), atol=1e-4)
    np.testing.assert_allclose(np.r_[cube2pose(head["cube"])[1:]], (70, 80, 90), atol=1e-3)
    np.testing.assert_allclose(head["box_xyxy"], head_box(*cube2pose(head["cube"])), atol=1e-3)
    assert head["note"] == "corrected in review"
    np.testing.assert_allclose(store.heads["cube"][2:], rendered.heads["cube"][3:], atol=1e-3)
    assert store.skipped()[["id", "reason"]].to_numpy().tolist() == [["image00002", "rejected"]]
    record = store.manifest["corrections"]
    assert [record[key] for key in ("file", "accept", "correct", "reject", "unmatched")] == [
        "fixes.csv",
        1,
        1,
        1,
        [],
    ]
    assert validate(store).ok


def test_it_is_the_same_on_crops_and_a_second_time(rendered, write, tmp_path):
    file = write(HEADER + ROWS)
    whole = relabel(rendered.path, tmp_path / "whole", corrections=file)
    crops = relabel(rendered.path, tmp_path / "crops", crop=0.2, size=48)
    later = relabel(crops.path, tmp_path / "later", corrections=file)
    cubes = transform_points(later.heads["cube"], later.images["to_source"])
    np.testing.assert_allclose(cubes, whole.heads["cube"], atol=1e-2)
    twice = relabel(whole.path, tmp_path / "twice", corrections=file)
    np.testing.assert_allclose(twice.heads["cube"], whole.heads["cube"], atol=1e-3)
    assert twice.heads["note"][1] == "corrected in review"


def test_empty_cells_keep_what_the_head_has(write, tmp_path):
    heads, ray = random_heads(3), standard([(20, -7, 0)])[0]
    boxes = np.array([[np.nan] * 4, [np.nan] * 4, [1, 2, 300, 200]])
    heads = replace(heads, box_xyxy=boxes, extra={"rotation_camera": ray @ heads.rotation})
    file = write(HEADER + "h0000,correct,10,20,30\nh0001,correct,,,,,,50\nh0002,correct,0,0,0\n")
    store = write_store(tmp_path / "out", heads, corrections=file)
    pose = cube2pose(store.heads["cube"])
    np.testing.assert_allclose(pose.nose_xy, heads.nose_xy, atol=1e-3)
    np.testing.assert_allclose(pose.edge_px, [heads.edge_px[0], 50, heads.edge_px[2]], atol=1e-3)
    np.testing.assert_allclose(store.heads["euler_deg"][:2], [(10, 20, 30), heads.euler_deg[1]], atol=1e-3)
    np.testing.assert_allclose(store.heads["rotation_camera"], ray @ store.heads["rotation"], atol=1e-5)
    assert store.heads["box_xyxy"][2].tolist() == [1, 2, 300, 200]


def test_a_rejected_head_beside_others_stays_to_be_ignored(write, tmp_path):
    heads = replace(random_heads(4), item=np.array([0, 0, 1, 1]), person=list("0101"))
    file = write("id,decision\nh0000#1,reject\nh0001#0,reject\nh0001#1,reject\n")
    store = write_store(tmp_path / "out", heads, corrections=file)
    assert store.heads["ignore"].tolist() == [False, True]
    assert store.manifest["counts"]["heads"] == {"found": 4, "written": 2, "skipped": 2}
    assert store.manifest["corrections"]["unmatched"] == []


def test_heads_are_added_and_ignored_and_points_moved(rendered, write, tmp_path):
    rows = "image00001#new1,add,40,0,0,20,30,25\nimage00002,correct,,,,,,,YES\n"
    file = write(
        HEADER.replace("\n", ",ignore,points\n") + rows + "image00003,correct,,,,,,,,p8 1 2 m36 3.5 4\n"
    )
    store = relabel(rendered.path, tmp_path / "out", corrections=file)
    added, ignored, moved = (store.heads.at(row) for row in (2, 3, 4))
    assert (added.id, added.image, added.group) == ("image00001#new1", 1, rendered.heads.group[1])
    np.testing.assert_allclose(added.rotation, standard([(40, 0, 0)])[0], atol=1e-6)
    np.testing.assert_allclose(np.r_[added.pose[1:]], (20, 30, 25), atol=1e-3)
    assert np.isnan(added.landmarks).all()
    assert np.flatnonzero(store.heads.ignore).tolist() == [3] and ignored.note == "ignored in review"
    assert (moved.landmarks[8].tolist(), moved.landmarks_manual[36].tolist()) == ([1, 2], [3.5, 4])
    assert validate(store).ok
    twice = relabel(store, tmp_path / "twice", corrections=file)
    assert twice.heads.id.tolist() == store.heads.id.tolist()
    assert twice.heads.note.tolist() == store.heads.note.tolist()

    assert "image00001#new1" in relabel(rendered, tmp_path / "cropped", corrections=file, size=32).heads.id
    with pytest.raises(InputError, match="before cropping"):
        relabel(relabel(rendered, tmp_path / "crops", size=32), tmp_path / "late", corrections=file)


def test_ids_that_match_nothing_stop_the_run(rendered, write, tmp_path):
    file = write(HEADER + ROWS + "typo#0,reject\n")
    with pytest.raises(InputError, match="1 of the 4 decisions"):
        relabel(rendered.path, tmp_path / "out", corrections=file)
    store = relabel(rendered.path, tmp_path / "out", corrections=file, allow_unmatched=True)
    assert store.manifest["corrections"]["unmatched"] == ["typo#0"]
    # A head that the run itself leaves out needs no excuse.
    assert (
        len(relabel(rendered.path, tmp_path / "part", corrections=write(HEADER + ROWS), only=["image00000"]))
        == 1
    )


def test_a_changed_file_is_not_mistaken_for_the_old_one(rendered, write, tmp_path):
    relabel(rendered.path, tmp_path / "out", corrections=write(HEADER + ROWS))
    with pytest.raises(InputError, match="--overwrite"):
        relabel(rendered.path, tmp_path / "out", corrections=write(HEADER + ROWS.replace("30.5", "31")))


def test_as_a_spreadsheet_saves_it(rendered, write, tmp_path):
    saved = "\ufeffMy fixes\r\n\r\n" + (HEADER.upper() + ROWS).replace(",", ";").replace(".", ",")
    saved = saved.replace("correct", "Correct").replace("\n", "\r\n") + ";;;\r\n"
    clean = relabel(rendered.path, tmp_path / "clean", corrections=write(HEADER + ROWS))
    other = relabel(rendered.path, tmp_path / "other", corrections=write(saved))
    assert_same_labels(clean, other)
    assert clean.manifest["corrections"] == other.manifest["corrections"]
    assert load_corrections(write(HEADER)).decisions == {}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER + "a,keep\n", "line 2: the decision is 'keep'"),
        (HEADER + "a,correct,1,2\n", "all of yaw, pitch and roll"),
        (HEADER + "a,correct,1,2,three\n", "roll is not a number"),
        (HEADER + "a,correct,1,2,inf\n", "beyond"),
        (HEADER + "a,correct,,,,,,-4\n", "positive"),
        (HEADER + "a,correct\n", "needs angles"),
        (HEADER + "a,accept\na#0,reject\n", "line 3: a second, different decision"),
        (HEADER + "a,add,1,2,3,4,5,6\n", "an added head's id"),
        (HEADER + "a#new1,add,1,2,3\n", "an added head needs"),
        (HEADER + "a,accept,1,2,3\n", "needs the decision 'correct'"),
        ("id,decision,ignore\na,correct,maybe\n", "not yes, no or empty"),
        ("id,decision,points\na,correct,p68 1 2\n", "p0 to p67"),
        ("id,nme\na,1\n", "no column 'decision'"),
        ("id,decision,version\na,accept,3\n", "newer hpe-convert"),
        ("id,decision,yaw,pitch,roll,frame\na,correct,1,2,3,camera\n", "camera frame"),
    ],
)
def test_bad_files_are_refused_before_anything_is_written(rendered, write, tmp_path, text, words):
    run = run_cli("relabel", rendered.path, tmp_path / "out", "--corrections", write(text))
    assert run.exit_code == 2
    assert words in run.stderr
    assert "fixes.csv" in run.stderr
    assert not (tmp_path / "out").exists()
