"""How well the any-side network alone finds and poses real heads, and the CPU time that it takes.

Usage: python benchmarks/any_side.py AFLW2000 PANOPTIC_SEQUENCE FOLDER [--tuning-half] [--run RUN]

The halves are those of annotate_accuracy.py.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from annotate_accuracy import aflw_half, panoptic_half
from harness import print_table

from hpe_convert.boxes import box_iou
from hpe_convert.metrics import geodesic_deg, match_nearest
from hpe_convert.train.inference.any_side import SURE_SCORE, AnySide
from hpe_datasets.io.images import decode_image


def report(title, network, store, scored):
    heads, unmatched, seconds = store.heads, 0, []
    error, expected = np.full((2, len(store)), np.nan)
    for image in np.unique(heads.image[scored]):
        pixels, rows = decode_image(store.image_bytes(image)), np.flatnonzero(heads.image == image)
        start = time.process_time()
        found = network.find(pixels)
        seconds.append(time.process_time() - start)
        found = found.take(found.score >= SURE_SCORE)
        overlap = box_iou(heads.box_xyxy[rows, None], found.box_xyxy)
        pairs = match_nearest(np.argwhere(overlap >= 0), 1 - overlap.ravel(), 0.5)
        unmatched += len(found.score) - len(pairs)
        for true, find in pairs.items():
            error[rows[true]] = geodesic_deg(heads.rotation[rows[true]], found.rotation[find])
            expected[rows[true]] = found.expected_error_deg[find]
    print(f"\n{title}: {unmatched} sure finds match no labelled head")
    print(f"CPU ms a picture: mean {1e3 * np.mean(seconds):.0f}, median {1e3 * np.median(seconds):.0f}")
    yaw, table = np.abs(heads.euler_deg[:, 0]), []
    for low, high in ((0, 180), (0, 45), (45, 90), (90, 180)):
        here = scored & (yaw >= low) & (yaw <= high)
        if (errors := error[is_found := here & np.isfinite(error)]).size:
            shares = (errors.size / here.sum(), (errors > 20).mean(), (errors <= expected[is_found]).mean())
            table.append(
                (f"{low}-{high}", here.sum(), errors.mean(), np.median(errors), *map("{:.1%}".format, shares))
            )
    print_table(["yaw", "heads", "mean error", "median", "found", "over 20", "within expected"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("aflw", "panoptic", "folder", "--run"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--tuning-half", action="store_true")
    given = parser.parse_args()
    torch.set_num_threads(1)
    network = AnySide(given.run)
    report("Panoptic", network, *panoptic_half(given.panoptic, given.folder, given.tuning_half))
    report("AFLW2000", network, *aflw_half(given.aflw, given.folder, given.tuning_half))


if __name__ == "__main__":
    main()
