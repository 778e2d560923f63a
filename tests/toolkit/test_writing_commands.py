"""Every command that writes, through everything that can go wrong with writing."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import run_cli
from support.interrupt import once_at
from support.models import require_face_models

import dl3dmm
import hpe_convert
from hpe_convert.runtime.output_dir import OutputDir
from hpe_convert.synth.faces import write_aflw2000
from hpe_convert.synth.panoptic import write_dome
from hpe_convert.synth.thermal import write_thermal_set
from hpe_convert.train import get_recipe
from hpe_convert.train.checkpoints import Model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux signals and limits")
TESTS = Path(__file__).parents[1]
TINY = "--set stages=1 --set size=32 --set batch_size=4 --set epochs=2 --weights none"
TIMED = ("metrics.csv", "resume.safetensors")  # They hold how long each epoch took.


class Command(NamedTuple):
    """`line` has `{}` where `out` goes. `own` is an input of the same sort as `out`. See `once_at` for `moment`."""

    line: str
    out: str
    own: str | None
    moment: str = "task"

    def arguments(self, out=None):
        return self.line.format(out or self.out).split()

    @property
    def writes_a_folder(self):
        return "." not in self.out


COMMANDS = {
    "relabel": Command("relabel photos {} --workers 1", "out", "photos"),
    "annotate": Command("annotate photos {} --faces-only --workers 1", "out", "photos"),
    "panoptic": Command("panoptic dome {} --workers 1", "out", "dome"),
    "thermal": Command("thermal frames {} --workers 1", "out", "frames"),
    "synth": Command("synth {} --count 2 --width 48 --workers 1", "out", None),
    "canthus": Command("canthus truth {} --keypoints labels --overlays --workers 1", "out", "truth"),
    "export a folder": Command("export store {} --format yolo --workers 1", "out", "store"),
    "export a file": Command("export store {} --workers 1", "out.csv", "store/skipped.csv"),
    "predict overlays": Command("predict net.safetensors store --threshold 0 --overlays {}", "out", "store"),
    "predict a store": Command("predict net.safetensors photos --threshold 0 --store {}", "out", "photos"),
    "predict a table": Command("predict net.safetensors store --table {}", "out.csv", "store/skipped.csv"),
    "train": Command(f"train store {{}} --preset headposr-cpu {TINY}", "out", "store", "epoch"),
    "onnx": Command("onnx pose.safetensors {}", "out.onnx", "pose.safetensors", "end"),
    "split": Command("split store", "store/splits/default.csv", None, "end"),
    "info": Command("info store --sheet {}", "out.png", "store/shard-00000.h5", "end"),
    "validate": Command("validate store --table {} --workers 1", "out.csv", "store/skipped.csv", "end"),
    "report": Command("report store {} --workers 1", "out.html", "store/manifest.json", "end"),
    "model export": Command("model export truth {}", "out.ply", "truth/model.npz", "end"),
    "model learn": Command(
        "model learn heads.npz {} --landmarks truth/model.npz", "out.npz", "heads.npz", "end"
    ),
}


def contents(folder):
    """Every file and folder, hidden ones too."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and (path.name in TIMED or path.read_bytes())
        for path in Path(folder).rglob("*")
    }


def finished_part(everything):
    return {name: data for name, data in everything.items() if ".partial" not in name}


def status_of(*arguments):
    return run_cli(*arguments).exit_code


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    hpe_convert.relabel(write_aflw2000(folder / "photos", 8, size_px=96), folder / "store", workers=1)
    hpe_convert.thermal(write_thermal_set(folder / "frames", 2), folder / "truth", workers=1)
    head = dl3dmm.builtin_head()
    shapes = head.shape(np.random.default_rng(0).normal(size=(4, head.n_components)))
    np.savez(folder / "heads.npz", vertices=shapes, triangles=head.triangles)
    write_dome(folder / "dome", 1, 2, 2, (480, 270))
    shutil.copy(
        TESTS / "released" / "checkpoints-1" / "cube-resnet18.safetensors", folder / "net.safetensors"
    )
    tiny = get_recipe("headposr-cpu", stages=1, size=32, layers=0).network
    Model(tiny.build()).save(folder / "pose.safetensors")
    return folder


@pytest.fixture(scope="module", params=COMMANDS.values(), ids=COMMANDS)
def command(request):
    if request.param.line.startswith("annotate"):
        require_face_models()
    return request.param


@pytest.fixture(scope="module")
def undisturbed(command, inputs, tmp_path_factory):
    """The inputs, and what the command makes of them."""
    with chdir(shutil.copytree(inputs, tmp_path_factory.mktemp("undisturbed") / "work")):
        result = run_cli(*command.arguments())
        assert result.exit_code == 0, result.stderr
        return Path.cwd()


def goes_on(command, undisturbed):
    result = run_cli(*command.arguments())
    assert result.exit_code == 0, result.stderr
    assert command.moment != "task" or "from an earlier run" in result.stderr
    assert command.moment != "epoch" or "epoch 1/2" not in result.stderr
    assert contents(".") == contents(undisturbed)


def a_foreign_folder(command, undisturbed, monkeypatch):
    theirs = Path(command.out, "notes.txt") if command.writes_a_folder else Path(command.out)
    theirs.parent.mkdir(exist_ok=True)
    theirs.write_text("mine")
    before = contents(".")
    assert status_of(*command.arguments()) == 2
    assert contents(".") == before
    for name, data in contents(undisturbed / command.out).items():
        if data:  # The user has a file of the same name as one of the result's.
            shutil.rmtree(command.out)
            Path(command.out, name).parent.mkdir(parents=True)
            Path(command.out, name).write_text("mine")
            before = contents(".")
            assert status_of(*command.arguments(), "--overwrite") == 2, name
            assert contents(".") == before, name


def its_own_source(command, undisturbed, monkeypatch):
    before = contents(".")
    if command.own:
        assert status_of(*command.arguments(command.own), "--overwrite") == 2
        assert contents(".") == before
    assert before.items() - contents(undisturbed).items() <= {("store/.journal", before["store/.journal"])}


def a_users_file_among_the_results(command, undisturbed, monkeypatch):
    shutil.copytree(undisturbed, ".", dirs_exist_ok=True)
    out = Path(command.out)
    for folder in [out, *out.rglob("*/")] if command.writes_a_folder else [out.parent]:
        (folder / "mine.txt").write_text("mine")
    before = contents(".")
    assert status_of(*command.arguments(), "--overwrite") == 0
    assert contents(".") == before


def two_runs_at_once_then_a_kill(command, undisturbed, monkeypatch):
    script = TESTS / "support" / "interrupt.py"
    with subprocess.Popen([sys.executable, "-P", script, command.moment, *command.arguments()]) as first:
        try:
            assert os.WIFSTOPPED(os.waitpid(first.pid, os.WUNTRACED)[1])
            second = run_cli(*command.arguments(), "--overwrite")
        finally:
            first.kill()
    assert (second.exit_code, "another run" in second.stderr) == (1, True)
    goes_on(command, undisturbed)


def a_full_disk(command, undisturbed, monkeypatch):
    """It fills while an earlier result is being replaced, which must stay whole."""
    import resource

    shutil.copytree(undisturbed, ".", dirs_exist_ok=True)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    largest = max(
        path.stat().st_size for path in [Path(command.out), *Path(command.out).rglob("*")] if path.is_file()
    )
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (largest // 2, usual[1])
    )  # Writes past it fail as on a full disk.
    try:
        result = run_cli(*command.arguments(), "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (result.exit_code, "File too large" in result.stderr) == (1, True), result.stderr
    assert finished_part(contents(".")) == contents(undisturbed)
    assert status_of(*command.arguments(), "--overwrite") == 0
    assert contents(".") == contents(undisturbed)


def ctrl_c(command, undisturbed, monkeypatch):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(OutputDir, *once_at(command.moment, lambda: signal.raise_signal(signal.SIGINT)))
            result = run_cli(*command.arguments())
    finally:
        signal.signal(signal.SIGINT, usual)
    assert (result.exit_code, "interrupted" in result.stderr) == (130, True)
    goes_on(command, undisturbed)


@pytest.mark.parametrize(
    "trial",
    [
        a_foreign_folder,
        its_own_source,
        a_users_file_among_the_results,
        two_runs_at_once_then_a_kill,
        a_full_disk,
        ctrl_c,
    ],
)
def test_a_command_survives(command, trial, inputs, undisturbed, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    trial(command, undisturbed, monkeypatch)
