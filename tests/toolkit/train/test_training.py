"""Training runs: learning, resuming, several processes and the hooks in someone else's loop."""

import json
import os
import shutil
import signal
import subprocess
import sys
from unittest.mock import Mock

import lightning
import pandas as pd
import pytest
import torch
from support import run_cli
from support.train import TINY, tiny_options

from hpe_convert import InputError, evaluate
from hpe_convert.train import (
    CubePreviews,
    Hardware,
    HeadCrops,
    HeadPosr,
    PoseMetrics,
    StoreDataModule,
    get_recipe,
    load_model,
    train,
)
from hpe_convert.train.fitting.modules import PoseModule


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command(*arguments):
    """Lightning starts further processes by running the command again, so this one needs its own."""
    result = subprocess.run(
        [sys.executable, "-m", "hpe_convert", *map(str, arguments), "--json"],
        capture_output=True,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    assert all(line.startswith("epoch ") or "learning from" in line for line in result.stderr.splitlines()), (
        result.stderr
    )
    return json.loads(result.stdout)


@pytest.mark.parametrize("preset", ["headposr-cpu", "cube-cpu"])
def test_a_network_learns_its_training_heads(tmp_path, faces, preset):
    still = dict.fromkeys(("flip", "turn_deg", "colour", "blur", "occlusion"), 0) | {"scale": 0.1}
    if preset == "cube-cpu":
        still |= {"scale": 0, "shift": 0, "width": 32, "head_width": 32, "heatmaps": False, "epochs": 100}
    recipe = get_recipe(preset, **TINY[preset] | {"epochs": 40} | still)
    run = train(faces, tmp_path, recipe, weights="none", precision=32, all_heads=True, progress=False)
    scores = evaluate(run.checkpoint, faces, keep_learnt=True)
    assert scores.found > 0.9 and scores.all.geodesic < 22  # A constant guess is 47 degrees off.


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, faces):
    options = [
        "--split",
        "s",
        *tiny_options("headposr-cpu", epochs=3, dropout=0.2, validate_every=2),
        "--json",
    ]
    assert run_cli("train", faces.path, tmp_path / "whole", *options).exit_code == 0
    stopped = run_cli("train", faces.path, tmp_path / "parts", *options, "--stop-after", 1)
    assert json.loads(stopped.stdout)["finished"] is False
    resumed = run_cli("train", faces.path, tmp_path / "parts", *options, "--workers", 1)
    assert "epoch 1/3" not in resumed.stderr and json.loads(resumed.stdout)["finished"]
    assert run_cli("train", faces.path, tmp_path / "parts", *options).stderr == ""
    whole, parts = (load_model(tmp_path / name).network.state_dict() for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole, rtol=0, atol=0)
    log = pd.read_csv(tmp_path / "parts" / "metrics.csv")
    assert log["epoch"].tolist() == [1, 2, 3] and log["val_mae"].notna().tolist() == [False, True, True]
    assert (tmp_path / "parts" / "best.safetensors").exists() and (
        tmp_path / "parts/previews/epoch-0003.jpg"
    ).exists()


def test_two_processes_train_stop_resume_and_evaluate_as_one(tmp_path, faces, cube_run):
    arguments = ["train", faces.path, tmp_path, "--split", "s", *tiny_options("cube-cpu"), "--devices", 2]
    assert not command(*arguments, "--stop-after", 1)["finished"]
    assert command(*arguments)["finished"]
    one, two = (
        pd.read_csv(folder / "metrics.csv").loc[:, "loss":"dimensions"] for folder in (cube_run, tmp_path)
    )
    pd.testing.assert_frame_equal(one, two, rtol=5e-4)
    shared = command("evaluate", tmp_path, faces.path, "--threshold", 0, "--iou", 1e-4, "--devices", 2)
    alone = evaluate(tmp_path, faces, threshold=0, min_iou=1e-4)
    assert (shared["count"], shared["false_detections"]) == (alone.all.count, alone.false_detections)
    assert shared["mae"] == pytest.approx(alone.all.mae, abs=1e-3)


def test_two_processes_share_the_statistics_of_timms_own_norm_layers(tmp_path, faces):
    """This trunk's norm layers hold an activation too."""
    options = tiny_options("headposr-cpu", trunk="mobilenetv3_small_050", epochs=1)
    alone = json.loads(run_cli("train", faces.path, tmp_path / "one", *options, "--json").stdout)
    shared = command("train", faces.path, tmp_path / "two", *options, "--devices", 2)
    assert shared["loss"] == pytest.approx(alone["loss"], rel=5e-4)
    one, two = (load_model(tmp_path / name).network.trunk.bn1.running_var for name in ("one", "two"))
    torch.testing.assert_close(one, two, rtol=1e-3, atol=0)


def test_a_process_ends_quietly_with_its_status_and_stops_its_workers(tmp_path, faces):
    """Workers that lived on would keep the pipes open, and this would time out."""
    arguments = ["train", faces.path, tmp_path, *tiny_options("headposr-cpu", epochs=1), "--workers", 1]
    assert command(*arguments)["finished"]
    refused = [sys.executable, "-m", "hpe_convert", "onnx", tmp_path / "absent", tmp_path / "m.onnx"]
    result = subprocess.run(refused, capture_output=True, text=True, timeout=600)
    assert (result.returncode, result.stderr) == (2, f"error: {tmp_path / 'absent'}: no such file\n")


def test_onnx_as_a_process_prints_its_file_and_nothing_else(tmp_path, headposr_run):
    arguments = [sys.executable, "-m", "hpe_convert", "onnx", headposr_run, tmp_path / "m.onnx"]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=600)
    assert (result.returncode, result.stdout.strip(), result.stderr) == (0, str(tmp_path / "m.onnx"), "")


UNGUARDED_SCRIPT = """
import sys
import threading

from hpe_convert.train import Hardware, HeadCrops, get_recipe, make_loader, train

print("started")
threading.Thread(target=threading.Event().wait, daemon=True).start()
store, out = sys.argv[1:]
loader = make_loader(HeadCrops(store, 16), 8, train=False, workers=1, collate_fn=lambda batch: batch["row"])
print(sum(len(rows) for rows in loader))
recipe = get_recipe("headposr-cpu", stages=1, size=32, batch_size=8, epochs=2)
print(train(store, out, recipe, weights="none", hardware=Hardware("cpu", workers=1), progress=False).finished)
"""


def test_a_script_with_a_live_thread_and_no_guard_can_use_workers(tmp_path, faces):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    arguments = [sys.executable, "-W", "error", tmp_path / "script.py", faces.path, tmp_path / "run"]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=600)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.split() == ["started", "24", "True"]


def test_a_terminated_run_fails_and_says_how_to_go_on(tmp_path, faces, monkeypatch):
    def terminate(self):
        if self.current_epoch == 1:
            os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(PoseModule, "on_train_epoch_start", terminate)
    result = run_cli("train", faces.path, tmp_path, *tiny_options("headposr-cpu"))
    assert result.exit_code == 1 and "stopped after 1 of 2 epochs" in result.stderr


def test_the_papers_schedule_divides_the_rate_by_ten(tmp_path, faces):
    recipe = get_recipe("eh38", trunk="resnet18", size=32, layers=1, epochs=5, step_epochs=2)
    run = train(faces, tmp_path, recipe, weights="none", progress=False)
    assert [row["lr"] for row in run.history] == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4, 1e-5])


def test_fine_tuning_starts_from_a_checkpoint(tmp_path, faces, headposr_run):
    recipe = get_recipe("headposr-cpu", **TINY["headposr-cpu"] | {"epochs": 1, "lr": 1e-9})
    train(faces, tmp_path, recipe, weights=headposr_run, progress=False)
    torch.testing.assert_close(
        load_model(tmp_path).network.head.weight, load_model(headposr_run).network.head.weight
    )


def test_a_run_never_replaces_the_model_that_it_starts_from(tmp_path, faces, headposr_run):
    run = shutil.copytree(headposr_run, tmp_path / "run")
    for weights in (run, run / "model.safetensors", run / "best.safetensors"):
        options = [*tiny_options("headposr-cpu"), "--weights", weights, "--overwrite"]
        result = run_cli("train", faces.path, run, *options)
        assert result.exit_code == 2 and "an input of it" in result.stderr
    assert files_of(run) == files_of(headposr_run)


def test_an_earlier_run_stays_until_the_first_epoch_ends_and_then_goes_whole(
    tmp_path, faces, headposr_run, monkeypatch
):
    run = shutil.copytree(headposr_run, tmp_path / "run")
    arguments = [
        "train",
        faces.path,
        run,
        *tiny_options("headposr-cpu", epochs=1),
        "--overwrite",
        "--all-heads",
    ]
    with monkeypatch.context() as patch:
        patch.setattr(HeadPosr, "loss", Mock(side_effect=KeyboardInterrupt))
        handler = signal.getsignal(signal.SIGINT)
        assert run_cli(*arguments).exit_code == 130 and signal.getsignal(signal.SIGINT) is handler
    assert files_of(run) == files_of(headposr_run)
    assert run_cli(*arguments).exit_code == 0
    gone = files_of(headposr_run).keys() - files_of(run).keys()
    assert gone == {"best.safetensors", "epoch-0001.jpg", "epoch-0002.jpg"}


def test_a_rerun_restores_lost_results_but_never_trains_over_a_model(tmp_path, faces, headposr_run):
    run = shutil.copytree(headposr_run, tmp_path / "run")
    arguments = ["train", faces.path, run, "--split", "s", *tiny_options("headposr-cpu")]
    (run / "model.safetensors").unlink()
    (run / "metrics.csv").write_text("of the epoch before")
    assert run_cli(*arguments).exit_code == 0 and files_of(run) == files_of(headposr_run)
    for name in ("resume.safetensors", "run.json"):
        (run / name).unlink()
        result = run_cli(*arguments)
        assert result.exit_code == 2 and f"a model but no {name}" in result.stderr


def test_the_keywords_are_the_commands_options(tmp_path, faces, headposr_run):
    options = {"settings": TINY["headposr-cpu"] | {"epochs": 9}, "weights": "none", "progress": False}
    train(faces, tmp_path, "headposr-cpu", split="s", epochs=2, precision=32, workers=0, **options)
    assert files_of(tmp_path)["model.safetensors"] == files_of(headposr_run)["model.safetensors"]
    with pytest.raises(InputError, match="--devices does not apply"):
        train(faces, tmp_path, "cube", hardware=Hardware("cpu"), devices=2)


def test_nothing_is_overwritten_unasked(tmp_path, faces, headposr_run):
    before = (headposr_run / "model.safetensors").read_bytes()
    (tmp_path / "mine.txt").write_text("mine")
    options = ["--split", "s", *tiny_options("headposr-cpu", epochs=1)]
    for out, message in [
        (headposr_run, "epochs was 2, now 1"),
        (tmp_path, "not empty"),
        (faces.path, "is a store"),
    ]:
        result = run_cli("train", faces.path, out, *options)
        assert result.exit_code == 2 and message in result.stderr
    assert (headposr_run / "model.safetensors").read_bytes() == before
    assert run_cli("train", faces.path, tmp_path, *options, "--overwrite").exit_code == 0
    assert (tmp_path / "mine.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "gru=false"], "no setting 'gru'"),
        (["--set", "head=flat"], "head must be one of conv, sum, linear"),
        (["--set", "size=33"], "size must be a multiple of 8"),
        (["--set", "flip=often"], "flip must be of type float"),
        (["--set", "output=euler"], "seen from behind"),
        (["--batch-size", 64], "too few for a batch of 64"),
        (["--mix", "1,2"], "one positive weight for each"),
        (["--mix", "much"], "--mix takes W,W"),
        (["--set", "size"], "--set takes KEY=VALUE"),
        (["--device", "tpu"], "unknown device 'tpu'"),
        (["--split", "absent"], "has no split 'absent'"),
        (["--weights", "absent.safetensors"], "not a readable .safetensors file"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, scenes, options, message):
    result = run_cli("train", scenes.path, tmp_path / "run", *tiny_options("headposr-cpu"), *options)
    assert result.exit_code == 2 and message in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning",
    "ignore:`isinstance.treespec, LeafSpec.`:FutureWarning",
)
def test_the_hooks_score_anyones_lightning_module(tmp_path, faces):
    class TenDegreesOff(lightning.LightningModule):
        def validation_step(self, batch):
            cos, sin = 0.98480775, 0.17364818
            return batch["rotation"] @ torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])

    crops = HeadCrops(faces, 32, part="val")
    callbacks = [PoseMetrics(crops), CubePreviews(tmp_path)]
    trainer = lightning.Trainer(
        accelerator="cpu", callbacks=callbacks, logger=False, enable_progress_bar=False
    )
    (logged,) = trainer.validate(TenDegreesOff(), StoreDataModule(None, crops, batch_size=8), verbose=False)
    assert logged == pytest.approx({"val_mae": 10 / 3, "val_geodesic": 10, "val_found": 1}, abs=1e-3)
    assert (tmp_path / "epoch-0001.jpg").exists()
