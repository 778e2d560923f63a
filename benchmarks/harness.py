"""What the benchmarks share: timing a call, timing a whole process, and printing a table."""

import json
import subprocess
import sys
import time
from pathlib import Path

CLI = str(Path(sys.executable).with_name("hpe-convert"))

# A child inherits its parent's peak memory, so the measuring is done from a small, new process.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(json.dumps([status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
"""


def timed(call, repeats=3):
    """The best time of a call, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def run_process(*command, repeats=1, before=None):
    """The best time of a command in seconds, and the peak memory of its largest process in MB.

    `before` is called ahead of each run, untimed.
    """
    results = []
    for _ in range(repeats):
        if before:
            before()
        run = subprocess.run([sys.executable, "-S", "-c", _MEASURE, *map(str, command)], capture_output=True)
        status, seconds, peak = json.loads(run.stdout)
        if status:
            raise RuntimeError(f"{command} ended with status {status}:\n{run.stderr.decode()}")
        results.append((seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)))
    return min(results)


def print_table(header, rows):
    """A Markdown table, with reals to three digits."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
