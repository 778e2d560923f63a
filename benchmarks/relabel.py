"""`relabel` on generated AFLW2000 pairs, beside the usual script and the cost of moving the bytes.

Usage: python benchmarks/relabel.py [PAIRS ...]
"""

import hashlib
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import cv2
import h5py
import numpy as np
from harness import CLI, print_table, run_process, timed
from scipy.io import loadmat

import hpe_convert
from hpe_convert.demo.faces import write_aflw2000
from hpe_convert.parallel import core_count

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


def move_bytes(labels, out):
    """The floor: read every file, and checksum and write the images."""
    digest = hashlib.sha256()
    with out.open("wb") as stream:
        for label in map(str, labels):
            with open(label, "rb", 0) as mat, open(label[:-3] + "jpg", "rb", 0) as jpeg:
                mat.read()
                data = jpeg.read()
            digest.update(data)
            stream.write(data)
        os.fsync(stream.fileno())


def recode(labels, crop_px):
    """The floor of crops: decode every image and encode a small one."""
    for label in labels:
        cv2.imencode(
            ".jpg", cv2.imread(str(label.with_suffix(".jpg")))[113 : 113 + crop_px, 113 : 113 + crop_px]
        )


def measure(folder, count):
    source, out, scratch = folder / "source", folder / "store", folder / "scratch"
    make_source(source, count)
    labels = sorted(source.glob("*.mat"))[:BASELINE_PAIRS]
    scale, repeats = count / len(labels), 3 if count <= 20_000 else 1
    usual = scale * timed(lambda: usual_script(labels, scratch), 1)
    floor = scale * timed(lambda: move_bytes(labels, scratch)) / core_count()

    def clear():
        shutil.rmtree(out, ignore_errors=True)

    def command(name, path, *options, usual=usual, floor=floor, repeats=repeats):
        seconds, peak_mb = run_process(CLI, "relabel", path, out, *options, repeats=repeats, before=clear)
        return name, f"{count:,}", seconds, peak_mb, usual, usual / seconds, floor

    yield command("folder", source)
    clear()
    seconds = timed(lambda: hpe_convert.relabel(source, out, progress=False), 1)
    yield "folder, from Python", f"{count:,}", seconds, "", usual, usual / seconds, floor
    with zipfile.ZipFile(folder / "source.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(source.iterdir()):
            archive.write(path, f"AFLW2000/{path.name}")
    inflate = timed(lambda: zipfile.ZipFile(folder / "source.zip").testzip(), 1)
    yield command("zip", folder / "source.zip", usual=usual + inflate, floor=floor + inflate / core_count())
    if count <= 20_000:
        usual = scale * timed(lambda: usual_script(labels, scratch, 224), 1)
        floor = scale * timed(lambda: recode(labels, 224), 1) / core_count()
        yield command(
            "224 px crops", source, "--crop", 0.1, "--size", 224, usual=usual, floor=floor, repeats=1
        )


def main():
    cv2.setNumThreads(1)
    rows = []
    for count in map(int, sys.argv[1:] or (2000, 20_000)):
        with tempfile.TemporaryDirectory() as folder:
            rows += measure(Path(folder), count)
    print_table(["relabel", "pairs", "s", "peak MB", "usual script, s", "times as fast", "floor, s"], rows)
    print(f"\n--help: {run_process(CLI, '--help', repeats=10)[0]:.3f} s")


if __name__ == "__main__":
    main()
