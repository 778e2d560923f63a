"""Label checks and the report on 120,000 generated heads, and image checks against bare decoding."""

import os
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from harness import CLI, print_table, run_process, timed
from threadpoolctl import threadpool_limits

import dl3dmm
from hpe_convert.jobs.validate import validate
from hpe_convert.runtime.options import ParallelOptions
from hpe_convert.runtime.processes import run_calls
from hpe_convert.store import Plan, Provenance, StoreOptions, make_shard, run, split_evenly
from hpe_convert.synth.faces import random_faces
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.images import encode_image
from hpe_datasets.readers.aflw2000 import AFLW_TO_IBUG
from hpe_datasets.records import Heads, Item

HEADS = 120_000
IMAGES = 8_000
BASELINE_HEADS = 2_000


def generated_shard(rows, pictures, with_points):
    """Heads with 68 landmarks and 16 manual points each, as AFLW2000 has."""
    rng, model, count = np.random.default_rng(rows[0]), dl3dmm.builtin_head(), len(rows)
    rotation = angles_to_matrix(rng.uniform(-1, 1, (count, 3)) * (85, 30, 25))
    codes = rng.normal(0, 0.5, (count, model.n_components))
    points = (model.mean_landmarks + np.tensordot(codes, model.landmark_components, 1)) @ rotation[
        :, :2
    ].mT + 225
    manual = points + rng.normal(0, 2, points.shape)
    manual[:, ~np.isin(np.arange(68), list(AFLW_TO_IBUG.values()))] = np.nan
    ids = [f"image{row:06d}" for row in rows]
    extra = {"landmarks": points, "landmarks_manual": manual} if with_points else {}
    heads = Heads(np.arange(count), ids, rotation, points[:, 30], np.full(count, 200.0), extra=extra)
    # Bytes after the end marker make every file distinct.
    images = [pictures[row % len(pictures)] + str(row).encode() for row in rows]
    yield make_shard([Item(name, name, None) for name in ids], images, [(450, 450)] * count, heads)


def write_store(path, count, pictures, with_points):
    slices = split_evenly([len(pictures[0])] * count)
    tasks = [partial(generated_shard, range(count)[rows], pictures, with_points) for rows in slices]
    options = StoreOptions(images=bool(pictures[0]), progress=False)
    return run(Plan("relabel", tasks, Provenance("generated", "table"), ""), path, options)


def decode(pictures, count):
    for row in range(count):
        cv2.imdecode(np.frombuffer(pictures[row % len(pictures)], np.uint8), cv2.IMREAD_COLOR)


def general_fits(store):
    """The same measures from the library's general fit: rigid, deformed and free, for both sets of points."""
    model, rotation = dl3dmm.builtin_head(), store.heads["rotation"][:BASELINE_HEADS]
    for name in ("landmarks", "landmarks_manual"):
        for options in ({"rotation": rotation, "deform": False}, {"rotation": rotation}, {}):
            dl3dmm.fit_landmarks(model, store.heads[name][:BASELINE_HEADS], **options)


def main(folder):
    pictures = [encode_image(face.pixels) for face in random_faces(24)]
    labels = write_store(folder / "labels", HEADS, [b""], with_points=True)
    small = write_store(folder / "small", 100, pictures, with_points=True)
    validate(small)  # Compiles the kernel, if this is its first use.
    report = folder / "report.html"
    rows = [
        (f"validate, {HEADS:,} heads", *run_process(CLI, "validate", labels.path)),
        (f"report, {HEADS:,} heads", *run_process(CLI, "report", labels.path, report)),
        ("validate, 100 heads with images", *run_process(CLI, "validate", small.path, repeats=2)),
        ("report, 100 heads with images", *run_process(CLI, "report", small.path)),
    ]
    labels.load("heads/rotation", "heads/landmarks", "heads/landmarks_manual")
    with threadpool_limits(1):
        scaled = timed(partial(general_fits, labels), 2) * HEADS / BASELINE_HEADS / os.process_cpu_count()
    rows.append((f"dl3dmm.fit_landmarks alone, scaled to {HEADS:,} heads", scaled, ""))
    print_table([f"Whole process, {os.process_cpu_count()} cores", "Seconds", "Peak MB"], rows)
    sizes_mb = [path.stat().st_size / 1e6 for path in (report, folder / "small.report.html")]
    print("\nThe report has {:.2f} MB for the large store, and {:.2f} MB with pictures.".format(*sizes_mb))

    images = write_store(folder / "images", IMAGES, pictures, with_points=False)
    calls = [partial(decode, pictures, shard["images"]) for shard in images.manifest["shards"]]
    jobs = (
        partial(run_calls, calls, ParallelOptions(), lambda *_: None),
        partial(validate, images, progress=False),
    )
    turns = [[timed(job, 1) for job in jobs] for _ in range(3)]
    bare, checked = np.min(turns, axis=0).tolist()
    print_table(
        [f"{IMAGES:,} JPEGs of 450 x 450", "Seconds", "Ratio"],
        [
            ("cv2.imdecode from memory", bare, 1.0),
            ("validate: read, checksum, decode, digest", checked, checked / bare),
        ],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
