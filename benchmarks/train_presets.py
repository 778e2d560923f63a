"""The CPU presets on one core: `cube-cpu` on generated scenes, and with AFLW2000 the rest of docs/training.md.

Usage: python benchmarks/train_presets.py FOLDER [AFLW2000]    (a rerun goes on from what FOLDER holds)
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from harness import print_table

import hpe_convert
from hpe_convert.boxes import box_side
from hpe_convert.train import train

SCENES = {"count": 1400, "people": 6, "width": 224, "min_head": 13, "seed": 100}
LARGE_SCENES = {"count": 80, "people": 8, "width": 640, "height": 480, "seed": 2}
SIDES_PX = ((24, 48), (48, 96), (96, 200), (24, 200))
BEST_EPOCHS = 30
BOXES = ("protocol", "jitter")
DECODINGS = ({}, {"edge_adjustment": False}, {"heatmaps": False}, {"displacements": False})


def trained(store, out, preset, **options):
    """The run's checkpoint, and the CPU minutes that it took."""
    run = train(store, out, preset, **options)
    return run.checkpoint, sum(row["cpu_seconds"] for row in run.history) / 60


def head_sizes(folder):
    for name, options in {"scenes": SCENES, "large-scenes": LARGE_SCENES}.items():
        if not (folder / name).exists():
            hpe_convert.synthesise(folder / name, **options)
    checkpoint, minutes = trained(folder / "scenes", folder / "run-scenes", "cube-cpu", epochs=8)
    store, table, rows = hpe_convert.open_store(folder / "large-scenes"), folder / "found.csv", []
    hpe_convert.predict(checkpoint, store.path, table=table, overwrite=True)
    sides = box_side(store.heads.box_xyxy)
    (store.path / "splits").mkdir(exist_ok=True)
    for least, most in SIDES_PX:
        parts = np.where((least <= sides) & (sides <= most), "test", "train")
        split = pd.DataFrame({"id": store.heads.id, "part": parts})
        split.to_csv(store.path / "splits" / f"{least}-{most}.csv", index=False)
        scores = hpe_convert.evaluate(table, store, split=f"{least}-{most}")
        rows.append((f"{least} to {most}", scores.heads, f"{scores.found:.1%}", scores.all.geodesic))
    print_table(["head box, px", "heads", "found", "geodesic error"], rows)
    false_detections = hpe_convert.evaluate(table, store).false_detections
    print(f"\n{false_detections} false detections; {minutes:.1f} CPU minutes")


def accuracy(folder, store, epochs=BEST_EPOCHS):
    (checkpoint, minutes), rows = trained(store, folder / "run-best", "best-cpu", epochs=epochs), []
    for box in BOXES:
        scores = hpe_convert.evaluate(checkpoint, store, split="default", box=box).all
        rows.append((box, scores.yaw, scores.pitch, scores.roll, scores.mae, scores.geodesic, minutes))
    print_table(["boxes", "yaw", "pitch", "roll", "MAE", "geodesic", "CPU minutes"], rows)


def other_boxes(folder, store):
    rows = []
    for any_box in (True, False):
        settings = {"trunk": "mobilenetv3_large_100", "any_box": any_box, "epochs": 8, "batch_size": 16}
        checkpoint, _ = trained(store, folder / f"run-any-box-{any_box}", "headposr-cpu", settings=settings)
        scores = (hpe_convert.evaluate(checkpoint, store, split="default", box=box) for box in BOXES)
        rows.append((any_box, *(each.all.mae for each in scores)))
    print_table(["any_box", *BOXES], rows)


def ablations(folder, store):
    """The network of the scenes, fine-tuned for one look at the whole picture, as in the paper."""
    options = {"epochs": 10, "weights": folder / "run-scenes", "settings": {"any_size": False}}
    (checkpoint, minutes), rows = trained(store, folder / "run-cube", "cube-cpu", **options), []
    for changes in DECODINGS:
        ways = ({"angles": angles} | changes for angles in ("slopes", "rotation"))
        scores = [hpe_convert.evaluate(checkpoint, store, split="default", settings=way).all for way in ways]
        rows.append((", ".join(changes) or "nothing", *(x.mae for x in scores), *(x.count for x in scores)))
    print_table(["without", "MAE by slopes", "MAE by rotation", "found by slopes", "found by rotation"], rows)
    print(f"\n{minutes:.1f} CPU minutes")


def main(folder, aflw2000=None):
    torch.set_num_threads(1)
    head_sizes(folder)
    if aflw2000:
        if not (store := folder / "aflw").exists():
            hpe_convert.relabel(aflw2000, store, protocol="fsanet")
            hpe_convert.split(store, parts={"train": 1200, "test": 275})
        ablations(folder, store)
        accuracy(folder, store)
        other_boxes(folder, store)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
