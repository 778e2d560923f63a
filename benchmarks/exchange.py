"""Tables in, splits and exports out, each beside what a competent user would write with the usual libraries.

python benchmarks/exchange.py [tables] [exports] [--heads 1000000] [--images 5000]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import cv2
import h5py
import numpy as np
import pandas as pd
from harness import CLI, print_table, run_process, timed

from hpe_convert import open_store, relabel
from hpe_convert.demo.faces import random_faces
from hpe_convert.jobs.export import export
from hpe_datasets.images import encode_image

FOLDER_IMAGES = 1000


def write_table(folder, count, pictures=()):
    """A head a row, at full precision. The images are hard links to `pictures`, if there are any."""
    rng = np.random.default_rng(0)
    paths = [f"images/take{row // FOLDER_IMAGES:04d}/frame_{row:08d}.jpg" for row in range(count)]
    corner, side = rng.uniform(0, 150, (2, count)), rng.uniform(200, 300, count)
    columns = {"image": paths, "group": [path.split("/")[1] + path[-5] for path in paths]}
    columns |= zip(
        ("yaw", "pitch", "roll"), rng.uniform(-1, 1, (3, count)) * [[180], [60], [45]], strict=True
    )
    columns |= zip(
        ("x1", "y1", "x2", "y2", "nose_x", "nose_y"),
        [*corner, *corner + side, *corner + side / 2],
        strict=True,
    )
    folder.mkdir()
    pd.DataFrame(columns).to_csv(folder / "labels.csv", index=False)
    for row, path in enumerate(paths if pictures else ()):
        if row % FOLDER_IMAGES == 0:
            (folder / path).parent.mkdir(parents=True)
        if row % FOLDER_IMAGES < len(pictures):
            (folder / path).write_bytes(pictures[row % FOLDER_IMAGES])
        else:
            os.link(folder / paths[row - len(pictures)], folder / path)
    return folder / "labels.csv"


def run_tree(*command):
    """Seconds, and the peak memory in MB of a command and its workers together, with shared pages counted once."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(OSError, IndexError):
            workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            reports = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (process.pid, *workers)]
            peak = max(peak, sum(int(report.split("Pss:")[1].split()[0]) for report in reports))
        time.sleep(0.2)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, peak / 1e3


def tables(work, heads):
    rows, store = [], work / "labels"
    thumbnail = encode_image(np.zeros((450, 450), np.uint8))
    for title, count, pictures in (
        ("images absent", 1000, ()),
        ("image headers read", heads, [thumbnail]),
        ("images absent", heads, ()),
    ):
        table = write_table(work / f"table{len(rows)}", count, pictures)
        shutil.rmtree(store, ignore_errors=True)
        command = (CLI, "relabel", table, store, "--convention", "300w-lp", "--no-images")
        rows.append((f"relabel {count:,} rows, {title}", *run_tree(*command)))
    rows.append(
        (
            "pandas.read_csv alone",
            *run_tree(sys.executable, "-c", f"import pandas; pandas.read_csv({str(table)!r})"),
        )
    )
    for title, then in (("open", "heads['cube']"), ("open as a DataFrame", "to_frame()")):
        code = f"import hpe_convert; hpe_convert.open_store({str(store)!r}).{then}"
        rows.append((f"{title}, in a new process", *run_process(sys.executable, "-c", code)))
    rows.append(("split", *run_tree(CLI, "split", store)))
    for name in ("labels.csv", "labels.json"):
        rows.append((f"export {name}", *run_tree(CLI, "export", store, work / name)))
    code = f"import hpe_convert; hpe_convert.open_store({str(store)!r}).to_frame().to_csv({str(work / 'plain.csv')!r})"
    rows.append(("DataFrame.to_csv", *run_tree(sys.executable, "-c", code)))
    print_table(["Command", "Seconds", "Peak MB"], rows)


def samples(store):
    """Each head's id, encoded image and labels, through plain h5py."""
    for path in store.shard_paths:
        with h5py.File(path) as file:
            data, offsets = file["images/bytes"][()], file["images/offsets"][()]
            labels = {name: file["heads"][name][()].tolist() for name in ("cube", "box_xyxy", "euler_deg")}
            for row, name in enumerate(file["images/id"].asstr()[()]):
                image = data[offsets[row] : offsets[row + 1]]
                yield name.replace("/", "_"), image, {key: values[row] for key, values in labels.items()}


def plain_coco(store, out):
    images, annotations = [], []
    for number, (name, image, labels) in enumerate(samples(store)):
        (out / f"{name}.jpg").write_bytes(image)
        images.append({"id": number, "file_name": f"{name}.jpg"})
        annotations.append({"id": number, "image_id": number, **labels})
    (out / "labels.json").write_text(json.dumps({"images": images, "annotations": annotations}))


def plain_csv(store, out):
    for name, image, _ in samples(store):
        (out / f"{name}.jpg").write_bytes(image)
    store.to_frame().to_csv(out / "labels.csv")


def plain_yolo(store, out):
    for name, image, labels in samples(store):
        (out / f"{name}.jpg").write_bytes(image)
        numbers = np.r_[labels["box_xyxy"], np.ravel(labels["cube"])] / 450
        (out / f"{name}.txt").write_text("0 " + " ".join(f"{number:.6f}" for number in numbers))


def plain_webdataset(store, out):
    import webdataset

    with webdataset.ShardWriter(str(out / "%06d.tar"), verbose=0) as writer:
        for name, image, labels in samples(store):
            writer.write({"__key__": name, "jpg": image.tobytes(), "json": labels})


def plain_fsanet(store, out):
    crops, poses = [], []
    for _, image, labels in samples(store):
        left, top, right, bottom = np.clip(labels["box_xyxy"], 0, None).astype(int)
        crops.append(cv2.resize(cv2.imdecode(image, cv2.IMREAD_COLOR)[top:bottom, left:right], (64, 64)))
        poses.append(labels["euler_deg"])
    np.savez(out / "labels.npz", image=np.array(crops), pose=np.array(poses), img_size=64)


def plain_opentrack(store, out):
    with h5py.File(out / "labels.h5", "w") as file:
        images = file.create_dataset("images", (len(store),), h5py.vlen_dtype(np.uint8))
        for row, (_, image, _) in enumerate(samples(store)):
            images[row] = image
        file["rois"] = store.heads["box_xyxy"]


def exports(work, count):
    table = write_table(work / "photos", count, [encode_image(face.pixels) for face in random_faces(20)])
    store, rows = relabel(table, work / "store", convention="300w-lp"), []
    fresh = (work / f"out{number}" for number in range(1000))

    def made():
        (out := next(fresh)).mkdir()
        return out

    def sweep():
        for out in work.glob("out*"):
            shutil.rmtree(out)

    for name in ("csv", "coco", "yolo", "webdataset", "fsanet", "opentrack"):
        plain = timed(lambda name=name: globals()[f"plain_{name}"](open_store(store.path), made()))
        sweep()
        ours = timed(lambda name=name: export(store.path, made(), name))
        command, _ = run_process(
            CLI, "export", store.path, work / "out", "--format", name, repeats=2, before=sweep
        )
        back = ""
        if name not in ("yolo", "webdataset"):
            options = {"convention": "300w-lp"} if name == "csv" else {}
            back = timed(lambda options=options: relabel(work / "out", made(), **options), 2)
        sweep()
        rows.append((name, plain, ours, command, back))
    print_table(
        [f"{count:,} images, seconds", "Plain script", "`export()`", "Command", "`relabel()` back"], rows
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", nargs="*", default=["tables", "exports"])
    parser.add_argument("--heads", type=int, default=1_000_000)
    parser.add_argument("--images", type=int, default=5000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "tables" in arguments.which:
            tables(Path(folder), arguments.heads)
        if "exports" in arguments.which:
            exports(Path(folder), arguments.images)
