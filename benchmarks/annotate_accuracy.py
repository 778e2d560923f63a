"""How well `annotate` finds and poses real heads, and how honest its expected errors are.

Usage: python benchmarks/annotate_accuracy.py AFLW2000 PANOPTIC_SEQUENCE FOLDER [--faces-only] [--tuning-half]

The constants of `annotate` were set on one half of each: AFLW2000's even positions in sorted order, and Panoptic's
cameras 0 and 15. This scores the other half. A rerun goes on from what FOLDER holds.
"""

import argparse
from pathlib import Path

import numpy as np
from harness import print_table

import hpe_convert
from hpe_convert.boxes import box_iou
from hpe_convert.metrics import angle_error_deg, geodesic_deg, match_nearest


def aflw_half(aflw, folder, tuning):
    """A store of the half's heads within 99 degrees."""
    source = folder / f"aflw-{'even' if tuning else 'odd'}-files"
    if not source.exists():
        source.mkdir(parents=True)
        for image in sorted(aflw.glob("*.jpg"))[not tuning :: 2]:
            for file in (image, image.with_suffix(".mat")):
                (source / file.name).write_bytes(file.read_bytes())
    store = hpe_convert.relabel(source, source.with_name(source.name.removesuffix("-files")))
    return store, ~store.heads.ignore & (np.abs(store.heads.euler_deg) <= 99).all(axis=1)


def panoptic_half(sequence, folder, tuning):
    cameras = [0, 15] if tuning else [8, 23]
    store = hpe_convert.panoptic(sequence, folder / f"panoptic-{cameras[0]}", cameras=cameras)
    return store, ~store.heads.ignore


def matched(truth, found):
    """For each true head, the row of the find that overlaps it by half or more, or -1."""
    image = {name: row for row, name in enumerate(truth.images.id)}
    images = np.array([image[name] for name in found.images.id])[found.heads.image]
    pairs = np.argwhere(truth.heads.image[:, None] == images)
    overlap = box_iou(truth.heads.box_xyxy[pairs[:, 0]], found.heads.box_xyxy[pairs[:, 1]])
    rows = match_nearest(pairs, 1 - overlap, 0.5, rank=found.heads.ignore[pairs[:, 1]])
    return np.array([rows.get(row, -1) for row in range(len(truth))])


def report(title, truth, scored, found):
    rows, labelled = matched(truth, found), ~found.heads.ignore
    is_found = scored & (rows >= 0) & labelled[rows]
    error = geodesic_deg(truth.heads.rotation, found.heads.rotation[rows])
    yaw = np.abs(truth.heads.euler_deg[:, 0])
    print(
        f"\n{title}: {labelled.sum()} labels, of which {labelled.sum() - labelled[rows[rows >= 0]].sum()} match no head"
    )
    mae = angle_error_deg(truth.heads.euler_deg, found.heads.euler_deg[rows])[is_found].mean()
    print(
        f"MAE {mae:.2f}; {(scored & (rows >= 0) & ~is_found).sum()} heads were found but marked as doubtful"
    )
    table = []
    for low, high in ((0, 180), (0, 30), (30, 60), (60, 90), (90, 180)):
        if (errors := error[is_found & (here := (yaw >= low) & (yaw <= high))]).size:
            shares = (f"{errors.size / (scored & here).sum():.1%}", f"{(errors > 20).mean():.1%}")
            table.append((f"{low}-{high}", (scored & here).sum(), *shares, errors.mean(), np.median(errors)))
    print_table(["yaw", "heads", "found", "over 20", "mean error", "median"], table)
    expected, table = found.heads.expected_error_deg[rows], []
    for low, high in ((0, 10), (10, 15), (15, 25), (25, 180)):
        if (here := is_found & (expected > low) & (expected <= high)).any():
            shares = (f"{(error <= limit)[here].mean():.1%}" for limit in (expected, high))
            table.append((f"{low}-{high}", here.sum(), *shares))
    print_table(["expected error", "heads", "within their own", "within the range's top"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("aflw", "panoptic", "folder"):
        parser.add_argument(name, type=Path)
    for name in ("--faces-only", "--tuning-half"):
        parser.add_argument(name, action="store_true")
    given = parser.parse_args()
    for title, half, source in (
        ("AFLW2000", aflw_half, given.aflw),
        ("Panoptic", panoptic_half, given.panoptic),
    ):
        truth, scored = half(source, given.folder, given.tuning_half)
        out = f"{truth.path}-{'faces' if given.faces_only else 'default'}"
        report(title, truth, scored, hpe_convert.annotate(truth, out, faces_only=given.faces_only))


if __name__ == "__main__":
    main()
