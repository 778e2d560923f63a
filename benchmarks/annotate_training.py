"""HeadPosr trained on `annotate`'s labels of 1,200 AFLW2000 pictures, beside one trained on their true labels.

Usage: python benchmarks/annotate_training.py AFLW2000 FOLDER [--epochs N] [--stop-after N] [--faces-only]

Both are scored on the other pictures within 99 degrees, against the true labels.
A rerun goes on from what FOLDER holds.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table

import hpe_convert
from hpe_convert.train import train

PICTURES = 1200


def main(aflw, folder, epochs=None, stop_after=None, faces_only=False):
    every = hpe_convert.relabel(aflw, folder / "every")
    ids = every.heads.id[(np.abs(every.heads.euler_deg) <= 99).all(axis=1)]
    stores = {}
    for name, part in zip(
        ("true", "test"), np.split(np.random.default_rng(0).permutation(ids), [PICTURES]), strict=True
    ):
        (listed := folder / f"{name}.txt").write_text("\n".join(part))
        stores[name] = hpe_convert.relabel(every, folder / name, only=listed)
    rows = []
    for name in ("true", "annotated"):
        store = stores.get(name) or hpe_convert.annotate(stores["true"], folder / name, faces_only=faces_only)
        train(store.path, run := folder / f"{name}-run", "headposr-cpu", epochs=epochs, stop_after=stop_after)
        score = hpe_convert.evaluate(run, stores["test"]).all
        minutes = pd.read_csv(run / "metrics.csv")["cpu_seconds"].sum() / 60
        rows.append((name, (~store.heads.ignore).sum(), score.mae, score.geodesic, float(minutes)))
    print_table(["labels", "heads", "MAE", "geodesic", "CPU minutes"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aflw", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--stop-after", type=int)
    parser.add_argument("--faces-only", action="store_true")
    main(**vars(parser.parse_args()))
