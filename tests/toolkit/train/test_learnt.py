"""No default learns a held-out head, or scores one that was learnt."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import run_cli
from support.tables import convert, make_rows
from support.train import TINY, tiny_options

from hpe_convert import InputError, evaluate, export, open_store, relabel, split
from hpe_convert.scoring.learnt import Learnt
from hpe_convert.train import HeadCrops, WholeImages, load_model, train

RELEASED = Path(__file__).parents[2] / "released"


def trained(stores, out, **options):
    usual = {
        "settings": TINY["headposr-cpu"],
        "epochs": 1,
        "weights": "none",
        "precision": 32,
        "progress": False,
    }
    return train(stores, out, "headposr-cpu", **usual | options)


def learnt_rows(run, store):
    return np.flatnonzero(load_model(run).learnt.among(store)).tolist()


@pytest.fixture
def copy(tmp_path, unsplit_faces):
    return open_store(shutil.copytree(unsplit_faces.path, tmp_path / "copy"))


@pytest.mark.parametrize(("options", "count"), [((), 24), (("--all-heads",), 31)])
def test_train_keeps_to_a_stores_split_unless_told_otherwise(tmp_path, faces, options, count):
    result = run_cli("train", faces.path, tmp_path, *tiny_options("headposr-cpu", epochs=1), *options)
    assert f"learning from {count} of 31 heads" in result.stderr
    assert learnt_rows(tmp_path, faces) == list(range(count))
    assert (tmp_path / "best.safetensors").exists() == (count == 24)


@pytest.mark.parametrize("kind", [HeadCrops, WholeImages])
def test_a_dataset_takes_the_default_split_or_the_only_one(copy, kind):
    assert len(kind(copy, 8)) == 31
    split(copy, "one", parts={"train": 20, "test": 11})
    assert (len(kind(copy, 8)), len(kind(copy, 8, part="test")), len(kind(copy, 8, all_heads=True))) == (
        20,
        11,
        31,
    )
    split(copy, "two", seed=1)
    with pytest.raises(InputError, match=r"none is `default`.*--all-heads"):
        kind(copy, 8)
    split(copy, parts={"train": 16, "test": 15})
    assert kind(copy, 8).head_rows[0].tolist() == copy.split("default", "train").tolist()


def test_no_store_gives_what_another_holds_out(tmp_path, faces, copy):
    crops = relabel(copy, tmp_path / "crops", crop=0.4, workers=1)
    assert [rows.tolist() for rows in HeadCrops([faces, crops], 8).head_rows] == [list(range(24))] * 2


def test_validation_leaves_out_what_is_learnt(tmp_path, faces, copy):
    result = run_cli("train", faces.path, tmp_path / "a", "--val", copy.path, *tiny_options("headposr-cpu"))
    assert "validation leaves out 24 heads" in result.stderr
    last = float((tmp_path / "a" / "metrics.csv").read_text().splitlines()[-1].split(",")[-3])
    assert last == pytest.approx(evaluate(tmp_path / "a", faces, split="s").all.mae, abs=1e-3)
    with pytest.raises(InputError, match="none is left for --val"):
        trained(copy, tmp_path / "b", val=faces)


def test_a_split_made_later_does_not_stop_a_run(tmp_path, copy):
    trained(copy, tmp_path / "run", epochs=2, stop_after=1)
    split(copy)
    assert trained(copy, tmp_path / "run", epochs=2).finished
    assert len(learnt_rows(tmp_path / "run", copy)) == 31


def test_evaluate_leaves_out_and_counts_what_was_learnt(faces, headposr_run):
    result = json.loads(run_cli("evaluate", headposr_run, faces.path, "--json").stdout)
    assert (result["heads"], result["learnt"], result["ignored"]) == (7, 24, 0)
    assert result["mae"] == evaluate(headposr_run, faces, split="s").all.mae
    kept = evaluate(headposr_run, faces, keep_learnt=True)
    assert (kept.heads, kept.learnt) == (31, 0) and "learnt from 24" in kept.notes[0]
    refused = run_cli("evaluate", headposr_run, faces.path, "--split", "s", "--part", "train")
    assert refused.exit_code == 2 and "nothing is left" in refused.stderr


@pytest.mark.parametrize("format", ["csv", "coco", "directmhp", "opentrack", "fsanet"])
def test_heads_are_known_after_crops_an_export_and_a_merge(tmp_path, copy, scenes, headposr_run, format):
    export(relabel(copy, tmp_path / "crops", size=40, workers=1), tmp_path / "export", format, workers=1)
    options = {"convention": "300w-lp"} if format == "csv" else {}
    back = relabel(next((tmp_path / "export").glob("labels.*")), tmp_path / "back", workers=1, **options)
    assert learnt_rows(headposr_run, back) == list(range(24))
    merged = relabel([back, scenes, copy], tmp_path / "merged", workers=1)
    assert learnt_rows(headposr_run, merged) == [*range(24), *range(49, 73)]


def test_rounding_hides_no_head_and_no_other_head_is_taken_for_one(tmp_path):
    rows = make_rows(images=3000).drop_duplicates("image").assign(group="one")
    store = convert(rows, tmp_path, images=False)
    learnt = Learnt.nothing([store]).with_heads([store], [np.arange(1500)])
    moved = convert(rows.assign(yaw=rows["yaw"] + 0.0005), tmp_path, "moved", images=False)
    assert np.flatnonzero(learnt.among(moved)).tolist() == list(range(1500))


def test_round_angles_of_one_group_are_told_apart(tmp_path):
    rows = make_rows().drop_duplicates("image").assign(group="one", yaw=30, pitch=0, roll=0)
    store = convert(rows, tmp_path, images=False)
    learnt = Learnt.nothing([store]).with_heads([store], [np.arange(5)])
    assert np.flatnonzero(learnt.among(store)).tolist() == list(range(5))


def test_a_checkpoint_holds_no_id_and_16_bytes_a_head(faces, headposr_run):
    for name in ("model.safetensors", "resume.safetensors"):
        data = (headposr_run / name).read_bytes()
        assert faces.images.id[0].encode() not in data and faces.images.digest[0].tobytes() not in data
    assert load_model(headposr_run).learnt.marks.nbytes == 24 * 16


def test_fine_tuning_remembers_both_even_when_the_first_checkpoint_is_gone(
    tmp_path, faces, scenes, headposr_run
):
    first = shutil.copytree(headposr_run, tmp_path / "first")
    trained(scenes, tmp_path / "run", weights=first, epochs=2, stop_after=1)
    shutil.rmtree(first)
    trained(scenes, tmp_path / "run", weights=first, epochs=2)
    assert learnt_rows(tmp_path / "run", faces) == list(range(24))
    assert len(learnt_rows(tmp_path / "run", scenes)) == 18


def test_a_checkpoint_without_a_record_says_that_it_cannot_tell(tmp_path, faces):
    scores = evaluate(RELEASED / "run-1", faces)
    assert scores.heads == 31 and "cannot tell" in scores.notes[0]
    small = {"stages": 1, "size": 32, "width": 8, "heads": 2, "feedforward": 8, "batch_size": 8}
    trained(faces, tmp_path, weights=RELEASED / "run-1", settings=small)
    scores = evaluate(tmp_path, faces)
    assert scores.learnt == 24 and "fine-tuned from one that cannot tell" in scores.notes[0]
