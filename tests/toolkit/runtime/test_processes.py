"""Jobs work from wherever people call them, and keep to their own processes."""

import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from hpe_convert import JobFailed
from hpe_convert.runtime.options import ParallelOptions
from hpe_convert.runtime.processes import process_context, run_calls


def results_of(calls, workers=2):
    results = {}
    run_calls(calls, ParallelOptions(workers=workers), results.__setitem__)
    return [results[position] for position in range(len(calls))]


def in_a_worker(folder, action):
    """Two calls, of which this process's own waits until a worker has begun `action`."""
    here, begun = os.getpid(), folder / "begun"

    def call():
        if os.getpid() != here:
            begun.touch()
            return action()
        while not begun.exists():
            time.sleep(0.005)
        return None

    folder.mkdir(exist_ok=True)
    return next((result for result in results_of([call, call]) if result is not None), None)


def run_script(folder, text):
    (folder / "script.py").write_text(textwrap.dedent(text))
    command = [sys.executable, "-W", "error", "script.py"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Labels for many shards."""
    path = tmp_path_factory.mktemp("table") / "labels.csv"
    rows = (f"{row}.jpg,{row % 90},5,0,10,10,60,60\n" for row in range(3000))
    path.write_text("image,yaw,pitch,roll,x1,y1,x2,y2\n" + "".join(rows))
    return path


@pytest.mark.parametrize("workers", [1, 3])
def test_each_call_is_made_once(workers):
    assert results_of([partial(pow, number, 2) for number in range(40)], workers) == [
        n * n for n in range(40)
    ]


def test_a_worker_sees_the_callers_folder_and_environment_of_the_moment(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("MOMENT", name)
        seen = in_a_worker(tmp_path / name, lambda: (os.getcwd(), os.environ["MOMENT"]))
        assert seen == (str(tmp_path / name), name)


def test_a_killed_worker_is_named(tmp_path):
    with pytest.raises(JobFailed, match="worker process was killed"):
        in_a_worker(tmp_path, lambda: os._exit(9))


def test_a_failing_job_spares_other_jobs_and_the_callers_children(tmp_path):
    release, children = tmp_path / "release", []

    def wait_for_release():
        while not release.exists():
            time.sleep(0.005)
        return "finished"

    def start_a_child_and_fail(*_):
        children.append(process_context().Process(target=time.sleep, args=(60,)))
        children[0].start()
        raise ZeroDivisionError

    with ThreadPoolExecutor() as threads:
        other = threads.submit(in_a_worker, tmp_path / "other", wait_for_release)
        try:
            while not (tmp_path / "other" / "begun").exists():
                time.sleep(0.005)
            with pytest.raises(ZeroDivisionError):
                run_calls([int, int], ParallelOptions(workers=2), start_a_child_and_fail)
        finally:
            release.touch()
        assert other.result() == "finished"
    assert children[0].is_alive()
    children[0].terminate()
    children[0].join()


def test_a_script_needs_no_main_guard_and_may_have_threads(table, tmp_path):
    text = f"""
        import threading, time
        from concurrent.futures import ThreadPoolExecutor
        import hpe_convert

        print("script runs")
        threading.Thread(target=time.sleep, args=(100,), daemon=True).start()

        def convert(out):
            return len(hpe_convert.relabel({str(table)!r}, out, convention="300w-lp", images=False, workers=2))

        with ThreadPoolExecutor(3) as threads:
            print(list(threads.map(convert, "abc")))
    """
    assert run_script(tmp_path, text) == "script runs\n[3000, 3000, 3000]\n"


def test_a_job_runs_inside_a_pool(table, tmp_path):
    text = f"""
        import multiprocessing
        import hpe_convert

        def convert(out):
            return len(hpe_convert.relabel({str(table)!r}, out, convention="300w-lp", images=False, workers=2))

        if __name__ == "__main__":
            with multiprocessing.Pool(2) as pool:
                print(pool.map(convert, "ab"))
    """
    assert run_script(tmp_path, text) == "[3000, 3000]\n"


def test_jobs_in_several_threads_leave_the_thread_limits_as_they_were():
    import cv2

    cv2.setNumThreads(2)
    both_running = threading.Barrier(2)
    with ThreadPoolExecutor(2) as threads:
        jobs = [
            threads.submit(results_of, [both_running.wait, partial(time.sleep, wait_s), cv2.getNumThreads], 1)
            for wait_s in (0, 0.1)
        ]
    assert [job.result()[2] for job in jobs] == [1, 1]
    assert cv2.getNumThreads() == 2
