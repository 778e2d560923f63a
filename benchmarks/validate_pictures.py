"""What `validate` finds by the pictures alone, in tables of 100 AFLW2000 heads that have no landmarks.

Usage: python benchmarks/validate_pictures.py AFLW2000 FOLDER [TABLES]

The heads are those of the half on which no constant was set.
"""

import sys
from pathlib import Path

import numpy as np
from annotate_accuracy import aflw_half
from harness import print_table
from scipy.spatial.transform import Rotation

import hpe_convert
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.io.tables import format_csv

HEADS, TURN_DEG = 100, 30


def checked(truth, rows, euler_deg, folder):
    """Validate these heads as a user's table would give them: an image, angles and a box."""
    folder.mkdir(exist_ok=True)
    heads, lines = truth.heads.at(rows), []
    for number, image in enumerate(heads.image):
        (folder / f"{number:03d}.jpg").write_bytes(truth.image_bytes(image))
        lines.append([f"{number:03d}.jpg", *euler_deg[number].tolist(), *heads.box_xyxy[number].tolist()])
    (folder / "poses.csv").write_bytes(
        format_csv(["image", "yaw", "pitch", "roll", "x1", "y1", "x2", "y2"], lines)
    )
    store = hpe_convert.relabel(
        folder / "poses.csv", f"{folder}-store", convention="300w-lp", overwrite=True, workers=1
    )
    return hpe_convert.validate(store, workers=1, progress=False)


def main(aflw, folder, tables=2, tuning=False):
    truth, scored = aflw_half(aflw, folder, tuning)
    rng, results = np.random.default_rng(0), []
    for rows in np.flatnonzero(scored)[: tables * HEADS].reshape(tables, HEADS):
        angles, row = truth.heads.euler_deg[rows], []
        clean = checked(truth, rows, angles, folder / "table")
        for sign in 1 - 2 * np.eye(3):
            findings = checked(truth, rows, angles * sign, folder / "table").findings
            row.append("; ".join(finding.message.split(".")[0] for finding in findings))
        caught = []
        for turned in rng.permutation(HEADS)[: HEADS // 5 * 2].reshape(2, -1):  # A fifth at a time.
            axes = Rotation.random(len(turned), rng=rng).apply([1, 0, 0])
            rotation = truth.heads.rotation[rows].astype(float)
            rotation[turned] @= Rotation.from_rotvec(TURN_DEG * axes, degrees=True).as_matrix()
            caught += [*checked(truth, rows, matrix_to_angles(rotation), folder / "table").flagged[turned]]
        counts = (clean.counts["checked"], clean.counts["flagged"], f"{sum(caught)} of {len(caught)}")
        results.append((clean.verdict, *counts, *row))
    header = ["clean", "checked", "flagged", "turned labels flagged", "-yaw", "-pitch", "-roll"]
    print_table(header, results)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
