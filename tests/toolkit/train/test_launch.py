"""Under any launcher, a run trains or stops at once with the right command."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from support import run_cli
from support.train import tiny_options

from hpe_convert import InputError
from hpe_convert.train import Hardware
from hpe_convert.train.networks.pose_net import full_precision

# What sbatch sets for a job of two tasks, and what srun adds.
BATCH = {"JOB_ID": 7, "JOB_NAME": "job", "NTASKS": 2, "NNODES": 1, "PROCID": 0, "LOCALID": 0, "NODEID": 0}
SRUN = BATCH | {"STEP_ID": 0, "STEP_NUM_TASKS": 2, "STEP_NUM_NODES": 1}
SECOND = {"PROCID": 1, "LOCALID": 1}


def variables(slurm):
    return {f"SLURM_{name}": str(value) for name, value in slurm.items()}


def launched(monkeypatch, slurm, **hardware):
    """The number of processes, this one's rank, and whether it leaves starting the others to a launcher."""
    for name, value in variables(slurm).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("lightning.fabric.utilities.rank_zero.rank_zero_only.rank", 0)  # Restored afterwards.
    with Hardware("cpu", **hardware).trainer() as trainer:
        is_external = trainer._accelerator_connector.cluster_environment.creates_processes_externally
        return trainer.world_size, trainer.global_rank, is_external


@pytest.mark.parametrize(
    ("slurm", "devices", "expected"),
    [
        (BATCH, 2, (2, 0, False)),
        (BATCH, 1, (1, 0, False)),
        (BATCH | {"STEP_ID": 0xFFFFFFFA, "JOB_NAME": "interactive"}, 2, (2, 0, False)),
        (SRUN | {"PTY_PORT": 4000, "JOB_NAME": "bash"}, 2, (2, 0, False)),
        (SRUN | {"STEP_NUM_TASKS": 1}, 2, (2, 0, False)),
        (SRUN | SECOND, 2, (2, 1, True)),
        (SRUN | SECOND | {"JOB_NAME": "bash"}, 2, (2, 1, True)),
        (SRUN | SECOND | {"JOB_NAME": "interactive", "NTASKS": 8}, 2, (2, 1, True)),
    ],
)
def test_who_starts_the_processes(monkeypatch, slurm, devices, expected):
    assert launched(monkeypatch, slurm, devices=devices) == expected


@pytest.mark.parametrize(
    ("slurm", "hardware", "words"),
    [
        (SRUN, {}, "--ntasks-per-node 2 hpe-convert ... --nodes 1 --devices 2"),
        (SRUN | {"JOB_NAME": "bash"}, {}, "--nodes 1 --devices 2"),
        (SRUN | {"STEP_NUM_NODES": 2}, {"devices": 2}, "--nodes 2 --devices 1"),
        (BATCH, {"nodes": 2, "devices": 4}, "srun --nodes 2 --ntasks-per-node 4"),
        (BATCH | SECOND, {"devices": 2}, "srun did not start"),
    ],
)
def test_a_launch_that_cannot_work_is_refused(monkeypatch, slurm, hardware, words):
    with pytest.raises(InputError, match=words):
        launched(monkeypatch, slurm, **hardware)


def test_torchrun_must_start_as_many_as_were_asked_for(monkeypatch, faces, headposr_run):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "torchrun started 2" in run_cli("evaluate", headposr_run, faces.path).stderr


def test_two_tasks_of_srun_train_one_run(tmp_path, faces):
    command = [
        "train",
        faces.path,
        tmp_path / "run",
        *tiny_options("headposr-cpu"),
        "--devices",
        2,
        "--epochs",
        1,
    ]
    shared = os.environ | {"MASTER_PORT": str(find_free_network_port())}
    tasks = [
        subprocess.Popen(
            [sys.executable, "-m", "hpe_convert", *map(str, command)],
            env=shared | variables(SRUN | {"JOB_NAME": "bash"} | own),
            stdout=subprocess.PIPE,
        )
        for own in ({}, SECOND)
    ]
    try:
        first, second = (task.communicate(timeout=240)[0] for task in tasks)
    finally:
        for task in tasks:
            task.kill()
    assert ([task.returncode for task in tasks], b"model.safetensors" in first, second) == ([0, 0], True, b"")


def test_scores_never_use_tf32():
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
    with full_precision(torch.device("cpu")):
        assert torch.backends.cudnn.conv.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"


def test_the_gpu_check_runs_on_a_cpu(capsys):
    main = runpy.run_path(Path(__file__).parents[3] / "scripts" / "gpu_check.py")["main"]
    tiny = ("size=32", "batch_size=4", "trunk=resnet18", "stages=2")
    assert (
        main(
            [
                "--device",
                "cpu",
                "--heads",
                "16",
                "--preset=eh38",
                "--preset=cube",
                *(f"--set={each}" for each in tiny),
            ]
        )
        == 0
    )
    assert "eh38" in capsys.readouterr().out
