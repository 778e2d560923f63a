"""A table of a million heads: relabelled, opened, split and exported.

Usage: python benchmarks/big_table.py [HEADS]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from harness import CLI, print_table, run_process

from hpe_datasets.io.images import encode_image

FOLDER_IMAGES = 1000


def write_table(folder, count, picture=None):
    """A head a row, at full precision. The images are hard links to `picture`, if there is one."""
    rng = np.random.default_rng(0)
    paths = [f"images/take{row // FOLDER_IMAGES:04d}/frame_{row:08d}.jpg" for row in range(count)]
    corner, side = rng.uniform(0, 150, (2, count)), rng.uniform(200, 300, count)
    columns = {"image": paths, "group": [path.split("/")[1] + path[-5] for path in paths]}
    columns |= zip(
        ("yaw", "pitch", "roll"), rng.uniform(-1, 1, (3, count)) * [[180], [60], [45]], strict=True
    )
    columns |= zip(
        ("x1", "y1", "x2", "y2", "nose_x", "nose_y"),
        [*corner, *corner + side, *corner + side / 2],
        strict=True,
    )
    folder.mkdir()
    pd.DataFrame(columns).to_csv(folder / "labels.csv", index=False)
    for row, path in enumerate(paths if picture else ()):
        if row % FOLDER_IMAGES == 0:
            (folder / path).parent.mkdir(parents=True)
            (folder / path).write_bytes(picture)
        else:
            os.link(folder / paths[row - 1], folder / path)
    return folder / "labels.csv"


def run_tree(*command):
    """Seconds, and the peak memory in MB of a command and its workers together, with shared pages counted once."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(OSError, IndexError):
            workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            reports = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (process.pid, *workers)]
            peak = max(peak, sum(int(report.split("Pss:")[1].split()[0]) for report in reports))
        time.sleep(0.2)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, peak / 1e3


def main(work, heads=1_000_000):
    rows, store = [], work / "labels"
    thumbnail = encode_image(np.zeros((450, 450), np.uint8))
    for title, picture in (("image headers read", thumbnail), ("images absent", None)):
        table = write_table(work / f"table{len(rows)}", heads, picture)
        shutil.rmtree(store, ignore_errors=True)
        command = (CLI, "relabel", table, store, "--convention", "300w-lp", "--no-images")
        rows.append((f"relabel {heads:,} rows, {title}", *run_tree(*command)))
    rows.append(
        (
            "pandas.read_csv alone",
            *run_tree(sys.executable, "-c", f"import pandas; pandas.read_csv({str(table)!r})"),
        )
    )
    for title, then in (("open", "heads['cube']"), ("open as a DataFrame", "to_frame()")):
        code = f"import hpe_convert; hpe_convert.open_store({str(store)!r}).{then}"
        rows.append((f"{title}, in a new process", *run_process(sys.executable, "-c", code)))
    rows.append(("split", *run_tree(CLI, "split", store)))
    for name in ("labels.csv", "labels.json"):
        rows.append((f"export {name}", *run_tree(CLI, "export", store, work / name)))
    code = f"import hpe_convert; hpe_convert.open_store({str(store)!r}).to_frame().to_csv({str(work / 'plain.csv')!r})"
    rows.append(("DataFrame.to_csv", *run_tree(sys.executable, "-c", code)))
    print_table(["Command", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *map(int, sys.argv[1:]))
