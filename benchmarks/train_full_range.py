"""The cube network and its four ablations on generated heads seen from every side, one core for each.

Usage: python benchmarks/train_full_range.py FOLDER [ABLATION ...]    (a rerun goes on from what FOLDER holds)
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
from harness import CLI, print_table

import hpe_convert
from hpe_convert.synth.faces import write_aflw2000

ABLATIONS = ("none", "gru", "heatmaps", "displacements", "edge_adjustment")
# Name: count and seed.
STORES = {"train": (3000, 1), "test": (1000, 2)}
EPOCHS = 20


def on_one_core(*arguments):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(
        [CLI, *map(str, arguments)], env=environment, check=True, stdout=subprocess.PIPE
    ).stdout


def measure(folder, ablation):
    run, switch = folder / f"without-{ablation}", [f"--set={ablation}=false"] * (ablation != "none")
    on_one_core("train", folder / "train", run, "--preset", "cube-cpu", "--epochs", EPOCHS, *switch)
    scores = json.loads(on_one_core("evaluate", run, folder / "test", "--json"))
    errors = (part["geodesic"] for part in (scores, scores["frontal"], scores["rear"]))
    minutes = pd.read_csv(run / "metrics.csv")["cpu_seconds"].sum() / 60
    return ablation, *errors, f"{scores['found']:.1%}", float(minutes)


def main(folder, ablations):
    for name, (count, seed) in STORES.items():
        if not (folder / name).exists():
            source = write_aflw2000(folder / f"{name}-source", count, seed, max_yaw_deg=180, size_px=192)
            hpe_convert.relabel(source, folder / name)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        rows = list(pool.map(partial(measure, folder), ablations))
    print_table(["without", "geodesic error", "frontal", "rear", "found", "minutes"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ABLATIONS)
