"""The errors of `hpe-convert thermal` on real landmarks, through the command line.

python benchmarks/thermal_accuracy.py SAMPLES     (or set HPE_SAMPLES)

SAMPLES holds facedb/landmarks_only, sftl54/landmarks48_no_images.json, and the DL-3DMM and SLC files in models.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import CLI, print_table

from hpe_convert import open_store
from hpe_convert.metrics import face_size_px, nme_percent
from hpe_datasets.landmarks import CANTHI


def thermal(source, *options):
    out = tempfile.mkdtemp(dir=WORK)
    subprocess.run([CLI, "thermal", source, out, "--no-images", *options], check=True, capture_output=True)
    return open_store(out)


def subset(store, rows, *, blind=False):
    """Some of a store's landmarks as a new source; if `blind`, without the canthi."""
    landmarks = store.heads["landmarks"][rows].astype(float)
    if blind:
        landmarks[:, CANTHI] = np.nan
    path = Path(tempfile.mkdtemp(dir=WORK)) / "labels.json"
    path.write_text(json.dumps(dict(zip(store.images["id"][rows], landmarks.tolist(), strict=True))))
    return path


def errors(store, *options):
    """Per frame: inner NME, the canthi's, and theirs when left out of a fit with the same calibration."""
    reuse = (
        ["--calibration", store.path] if store.manifest["thermal"]["calibration"] else ["--no-calibration"]
    )
    blind = thermal(subset(store, slice(None), blind=True), *options, *reuse)
    given = store.heads["landmarks"]
    canthi = (
        nme_percent(one.thermal["canthus"], given[:, CANTHI], face_size_px(given)) for one in (store, blind)
    )
    return np.column_stack([store.thermal["nme"], *canthi])


def from_other_subjects(store):
    """Each half of the subjects, fitted with the other half's calibration."""
    half = np.unique(store.heads["group"], return_inverse=True)[1] % 2 == 0
    parts = [subset(store, rows) for rows in (half, ~half)]
    pairs = zip(parts, reversed(parts), strict=True)
    return np.concatenate(
        [errors(thermal(own, "--calibration", thermal(other).path)) for own, other in pairs]
    )


def main(samples):
    authors = ["--model", samples / "models"]
    rows = []
    for name, source in (
        ("FaceDB", "facedb/landmarks_only"),
        ("SF-TL54", "sftl54/landmarks48_no_images.json"),
    ):
        store = thermal(samples / source)
        results = {
            "defaults": errors(store),
            "calibration from other subjects": from_other_subjects(store),
            "`--no-calibration`": errors(thermal(samples / source, "--no-calibration")),
        }
        for label, options in (
            ("`--protocol paper`", ["--protocol", "paper"]),
            ("authors' mean and SLC", authors),
            ("authors' mean and SLC, `--protocol paper`", [*authors, "--protocol", "paper"]),
        ):
            results[label] = errors(thermal(samples / source, *options), *options)
        rows += [
            (name, label, len(nme), *(f"{mean:.2f}" for mean in nme.mean(axis=0)))
            for label, nme in results.items()
        ]
    print_table(["Set", "Run", "Frames", "Inner points", "Canthi", "Canthi left out"], rows)


if __name__ == "__main__":
    if folder := sys.argv[1] if sys.argv[1:] else os.environ.get("HPE_SAMPLES"):
        with tempfile.TemporaryDirectory() as WORK:
            main(Path(folder))
    else:
        print(__doc__)
