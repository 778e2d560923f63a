"""`relabel` as a whole process on many generated AFLW2000 pairs, beside the usual script.

Usage: python benchmarks/relabel.py [PAIRS ...]
"""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import h5py
import numpy as np
from harness import CLI, print_table, run_process, timed
from scipy.io import loadmat

from hpe_convert.synth.faces import write_aflw2000

DISTINCT_PAIRS = 200
BASELINE_PAIRS = 4000


def make_source(folder, count):
    """Copies of rendered pairs, each a file of its own."""
    originals = write_aflw2000(folder.with_name("originals"), DISTINCT_PAIRS)
    files = [[path.read_bytes() for path in sorted(originals.glob(f"*.{kind}"))] for kind in ("jpg", "mat")]
    folder.mkdir()
    for number in range(count):
        for kind, contents in zip(("jpg", "mat"), files, strict=True):
            (folder / f"image{number:06d}.{kind}").write_bytes(contents[number % DISTINCT_PAIRS])
    os.sync()


def usual_script(labels, out, crop_px=None):
    """Per sample: loadmat, decode the JPEG, write a row to HDF5."""
    with h5py.File(out, "w") as file:
        images = file.create_dataset("images", (len(labels),), h5py.vlen_dtype(np.uint8))
        poses = file.create_dataset("poses", (len(labels), 3), np.float32)
        for row, label in enumerate(labels):
            variables = loadmat(label)
            data = np.fromfile(label.with_suffix(".jpg"), np.uint8)
            pixels = cv2.imdecode(data, cv2.IMREAD_COLOR)
            if crop_px:
                x, y = variables["pt3d_68"][:2].mean(axis=1).astype(int)
                crop = cv2.resize(
                    pixels[max(y - 180, 0) : y + 180, max(x - 180, 0) : x + 180], (crop_px,) * 2
                )
                data = cv2.imencode(".jpg", crop)[1].ravel()
            images[row], poses[row] = data, variables["Pose_Para"][0, :3]


def recode(labels, crop_px):
    """The floor of crops: decode every image and encode a small one."""
    for label in labels:
        cv2.imencode(
            ".jpg", cv2.imread(str(label.with_suffix(".jpg")))[113 : 113 + crop_px, 113 : 113 + crop_px]
        )


def measure(folder, count):
    source, out = folder / "source", folder / "store"
    make_source(source, count)
    labels = sorted(source.glob("*.mat"))[:BASELINE_PAIRS]
    usual = count / len(labels) * timed(lambda: usual_script(labels, folder / "plain.h5"), 2)
    clear = partial(shutil.rmtree, out, ignore_errors=True)
    seconds, peak_mb = run_process(CLI, "relabel", source, out, repeats=2, before=clear)
    return f"{count:,}", seconds, peak_mb, usual, usual / seconds


def main():
    cv2.setNumThreads(1)
    rows = []
    for count in map(int, sys.argv[1:] or (20_000, 200_000)):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(Path(folder), count))
    print_table(["Pairs", "Seconds", "Peak MB", "Usual script", "Times as fast"], rows)


if __name__ == "__main__":
    main()
