"""Kills, Ctrl-C, lost workers and lost sources, on real processes."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from hpe_convert import InputError, export, open_store, relabel
from hpe_convert.synth.faces import write_aflw2000

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux signals and limits")
PAIRS = 2600
OPTIONS = ("--size", "48")


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """Enough small pairs for eleven shards, one in fifty of them damaged."""
    originals = write_aflw2000(tmp_path_factory.mktemp("few"), 10, size_px=160)
    folder, rng = tmp_path_factory.mktemp("big"), random.Random(0)
    for number in range(PAIRS):
        for suffix in ("jpg", "mat"):
            data = (originals / f"image{number % 10:05d}.{suffix}").read_bytes()
            (folder / f"{number:05d}.{suffix}").write_bytes(
                data[: rng.randrange(len(data))] if rng.random() < 0.01 else data
            )
    return folder


@pytest.fixture(scope="module")
def undisturbed(big, tmp_path_factory):
    store = relabel(big, tmp_path_factory.mktemp("undisturbed"), size=48, workers=1)
    skipped = store.skipped()["id"].tolist()
    assert sorted([*store.images["id"], *skipped]) == [f"{number:05d}" for number in range(PAIRS)]
    assert store.manifest["counts"]["images"] == {
        "found": PAIRS,
        "written": len(store),
        "skipped": len(skipped),
    }
    assert skipped
    return contents(store.path)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def start(source, out, *options, **keywords):
    command = [
        sys.executable,
        "-m",
        "hpe_convert",
        "relabel",
        source,
        out,
        *OPTIONS,
        "--workers",
        "2",
        *options,
    ]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0, **keywords
    )


def wait_for(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def wait_for_a_shard(process, out):
    wait_for(lambda: len(list(out.glob(".partial/*/shard-*"))) > 2 or process.poll() is not None)


def finish(process):
    """Its pipes close only when its workers have gone too."""
    _, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors
    return process.returncode, errors


def assert_unfinished_then_resumes(source, out, undisturbed):
    with pytest.raises(InputError, match="unfinished"):
        open_store(out)
    assert finish(start(source, out))[0] == 0
    assert contents(out) == undisturbed


def test_two_workers_give_the_same_bytes_as_one(big, undisturbed, tmp_path):
    assert contents(relabel(big, tmp_path, size=48, workers=2).path) == undisturbed


@pytest.mark.parametrize("seed", range(3))
def test_kills_at_random_moments(big, undisturbed, tmp_path, seed):
    rng, out = random.Random(seed), tmp_path / "out"
    for _ in range(3):
        process = start(big, out, *rng.choice([(), ("--overwrite",)]))
        wait_for(lambda process=process: process.poll() is not None or (out / ".partial").exists())
        time.sleep(rng.uniform(0, 0.3))
        with suppress(ProcessLookupError):
            rng.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        finish(process)
        if (out / "manifest.json").exists():
            assert all((out / name).read_bytes() == data for name, data in undisturbed.items())
    assert finish(start(big, out))[0] == 0
    assert contents(out) == undisturbed


def test_ctrl_c_keeps_finished_shards(big, undisturbed, tmp_path):
    process = start(big, tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: len(list(tmp_path.glob(".partial/*/shard-*"))) > 3)
    os.killpg(process.pid, signal.SIGINT)
    status, errors = finish(process)
    assert status == 130
    assert "interrupted" in errors
    before = {tmp_path / path.name: path.stat().st_mtime_ns for path in tmp_path.glob(".partial/*/shard-*")}
    assert_unfinished_then_resumes(big, tmp_path, undisturbed)
    assert (
        sum(path.stat().st_mtime_ns == stamp for path, stamp in before.items()) >= len(before) - 2
    )  # One a process.


def test_a_killed_worker(big, undisturbed, tmp_path):
    process = start(big, tmp_path)
    wait_for_a_shard(process, tmp_path)
    next(child for child in psutil.Process(process.pid).children() if "--pipe" in child.cmdline()).kill()
    status, errors = finish(process)
    assert status == 1
    assert "worker process was killed" in errors
    assert_unfinished_then_resumes(big, tmp_path, undisturbed)


def test_a_source_that_is_gone_for_a_while(big, undisturbed, tmp_path):
    source, out = shutil.copytree(big, tmp_path / big.name), tmp_path / "out"
    process = start(source, out)
    wait_for_a_shard(process, out)
    source.rename(tmp_path / "away")
    status, errors = finish(process)
    assert (status, "run the same command again" in errors) == (1, True)
    (tmp_path / "away").rename(source)
    shutil.copytree(source, tmp_path / "linked", copy_function=os.link)  # As `cp -al`, which changes no file.
    assert_unfinished_then_resumes(source, out, undisturbed)


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes on loopback: its address, and the processes."""
    address_file, processes = tmp_path / "scheduler.json", []

    def launch(*arguments):
        shared = ["--scheduler-file", address_file, "--host", "127.0.0.1", "--no-dashboard"]
        command = [sys.executable, "-m", "dask", *arguments, *shared, "--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path))

    try:
        launch("scheduler", "--port", "0")
        for _ in range(2):
            launch("worker", "--nthreads", "1", "--no-nanny")
        wait_for(lambda: address_file.exists() and address_file.read_text().rstrip().endswith("}"))
        from distributed import Client

        address = json.loads(address_file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_store(big, undisturbed, cluster, tmp_path):
    address, (_, worker, _) = cluster
    process = start(big.name, tmp_path / "out", "--scheduler", address, cwd=big.parent)
    wait_for_a_shard(process, tmp_path / "out")
    worker.kill()
    assert not (tmp_path / "out" / "manifest.json").exists()
    assert finish(process)[0] == 0
    assert contents(tmp_path / "out") == undisturbed


def test_an_export_on_a_cluster_equals_the_local_one(big, cluster, tmp_path, monkeypatch):
    relabel(big, tmp_path / "store", size=16)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")  # The workers have another working folder.
    local, remote = (
        export("../store", name, "webdataset", scheduler=scheduler).path
        for name, scheduler in (("local", None), ("remote", cluster[0]))
    )
    assert len(contents(local)) > 10
    assert contents(remote) == contents(local)


def test_a_lost_scheduler(big, undisturbed, cluster, tmp_path):
    address, (scheduler, _, _) = cluster
    process = start(big, tmp_path / "out", "--scheduler", address)
    wait_for_a_shard(process, tmp_path / "out")
    scheduler.kill()
    status, errors = finish(process)
    assert status == 1
    assert "lost the Dask scheduler" in errors
    assert_unfinished_then_resumes(big, tmp_path / "out", undisturbed)
