"""Every command and its Python function, on a small input and one ten times its size, beside a baseline and a floor.

Usage: python benchmarks/commands.py [PART_OF_A_NAME ...]
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import canthus
import cv2
import floors
import numpy as np
import pandas as pd
import panoptic
import plain_exports
import relabel
import thermal_recipe
import validate
from floors import files_in
from harness import CLI, print_table, run_process, timed
from inputs import ONE_LOOK_NETWORK, Inputs

import dl3dmm
import hpe_convert as hc
from hpe_convert.jobs.export import FORMATS
from hpe_convert.review.editor import Editor
from hpe_convert.review.options import ReviewOptions

SMALL, LARGE = 1000, 10_000
SAMPLE = 100  # Slow baselines run on this many items and are scaled up.


class Case(NamedTuple):
    """`floor` leaves out writing, which is timed from the files that the call leaves in `out`.

    `baseline` is a call and the factor that scales its time to the whole input.
    """

    command: list | None
    call: Callable
    floor: Callable
    baseline: tuple[Callable, float] | None = None
    writes_store: bool = False


def relabel_case(source, *options, floor, baseline, out, **keywords):
    call = partial(hc.relabel, source, out / "store", progress=False, **keywords)
    return Case(["relabel", source, out / "store", *options], call, floor, baseline, writes_store=True)


def relabel_folder(data, out):
    labels, files = sorted(data.pairs.glob("*.mat"))[: 10 * SAMPLE], files_in(data.pairs)
    usual = partial(relabel.usual_script, labels, out / "plain.h5"), data.count / len(labels)
    return relabel_case(data.pairs, floor=partial(floors.read, files), baseline=usual, out=out)


def relabel_zip(data, out):
    def unpack_first():
        shutil.unpack_archive(data.archive, out)
        relabel.usual_script(sorted(out.glob("*/*.mat")), out / "plain.h5")

    return relabel_case(
        data.archive, floor=partial(floors.inflate, data.archive), baseline=(unpack_first, 1), out=out
    )


def relabel_crops(data, out):
    labels = sorted(data.pairs.glob("*.mat"))
    usual = (
        partial(relabel.usual_script, labels[: 10 * SAMPLE], out / "plain.h5", 224),
        data.count / 10 / SAMPLE,
    )
    floor = partial(relabel.recode, labels, 224)
    return relabel_case(data.pairs, "--size", 224, size=224, floor=floor, baseline=usual, out=out)


def relabel_table(data, out):
    options = {"convention": "300w-lp", "images": False}
    plain, floor = (partial(floors.plain_table, data.table, out), 1), partial(pd.read_csv, data.table)
    return relabel_case(
        data.table, "--convention", "300w-lp", "--no-images", floor=floor, baseline=plain, out=out, **options
    )


def relabel_store(data, out):
    floor = partial(floors.read_checked, files_in(data.store))
    return relabel_case(data.store, floor=floor, baseline=None, out=out)


def relabel_export(name, data, out):
    source = data.folder / name
    hc.export(data.store, source, name, progress=False)
    return relabel_case(source, floor=partial(floors.read, files_in(source)), baseline=None, out=out)


def panoptic_labels(data, out):
    return Case(
        ["panoptic", data.dome, out / "store", "--stride", 1, "--no-images"],
        partial(hc.panoptic, data.dome, out / "store", stride=1, images=False, progress=False),
        partial(floors.parse_json, files_in(data.dome, "*.json")),
        (partial(panoptic.plain_script, data.dome, 10), data.count / 100),
        writes_store=True,
    )


def thermal(data, out):
    labels = sorted(data.frames.glob("*.ljson"))
    return Case(
        ["thermal", data.frames, out / "store"],
        partial(hc.thermal, data.frames, out / "store", progress=False),
        partial(floors.read, files_in(data.frames)),
        (
            partial(thermal_recipe.annotate, labels[:SAMPLE], out / "plain.h5", data.head),
            len(labels) / SAMPLE,
        ),
        writes_store=True,
    )


def info(data, out):
    floor = partial(floors.columns, data.store, "heads/euler_deg", "heads/group", "heads/ignore")
    return Case(
        ["info", data.store],
        partial(hc.store_info, data.store),
        floor,
        (partial(floors.plain_info, data.store), 1),
    )


def info_sheet(data, out):
    def floor():
        floors.columns(data.store, "heads/euler_deg", "heads/cube", "heads/landmarks")
        tiles = [
            cv2.imread(str(data.pairs / f"image{number:06d}.jpg"))[97:353, 97:353] for number in range(24)
        ]
        cv2.imencode(".png", np.concatenate(tiles))

    call = partial(hc.write_sheet, data.store, out / "sheet.png")
    return Case(["info", data.store, "--sheet", out / "sheet.png"], call, floor)


def checking(data):
    """The floor and the baseline of a full validation."""
    pictures, store = files_in(data.pairs, "*.jpg"), hc.open_store(data.store)

    def floor():
        floors.read_checked(files_in(data.store))
        floors.decode(pictures)

    def plain():
        floors.decode(pictures[: validate.BASELINE_HEADS])
        validate.general_fits(store)

    return floor, (plain, data.count / validate.BASELINE_HEADS)


def validate_all(data, out):
    return Case(["validate", data.store], partial(hc.validate, data.store, progress=False), *checking(data))


def report(data, out):
    call = partial(hc.write_report, data.store, out / "report.html")
    return Case(["report", data.store, out / "report.html"], call, checking(data)[0])


def review_start(data, out):
    def first_list():
        editor = Editor(data.store, out / "corrections.csv", ReviewOptions())
        editor.catalogue.select({}, editor.ranking)

    names = ("id", "cube", "rotation", "euler_deg", "box_xyxy")
    return Case(None, first_list, partial(floors.columns, data.store, *(f"heads/{name}" for name in names)))


def split(data, out):
    return Case(
        ["split", data.store, "--overwrite"],
        partial(hc.split, data.store, overwrite=True),
        partial(floors.columns, data.store, "heads/id", "heads/group", "heads/euler_deg"),
        (partial(floors.plain_split, data.store, out), 1),
    )


def export(name, data, out):
    store = data.thermal_store if name == "thermal" else data.store
    pictures = files_in(data.pairs, "*.jpg") if name == "fsanet" else []
    plain = getattr(
        plain_exports, "plain_" + {"tsv": "csv", "jsonl": "csv", "directmhp": "coco"}.get(name, name), None
    )

    def floor():
        floors.read_checked(files_in(store))
        floors.decode(pictures, cv2.IMREAD_REDUCED_COLOR_4)

    return Case(
        ["export", store, out / "export", "--format", name],
        partial(hc.export, store, out / "export", name, progress=False),
        floor,
        plain and (lambda: plain(hc.open_store(store), out), 1),
    )


def canthus_files(data, out):
    pictures, model = files_in(data.frames, "*.png"), dl3dmm.builtin_head()
    rings = [side[-1] for side in dl3dmm.canthus_regions(model).rings]
    rows = pd.read_csv(data.keypoints, index_col="image")

    def plain():
        for name, points in rows[:SAMPLE].iterrows():
            canthus.plain_pipeline(
                model, rings, cv2.imread(data.frames / name, 0), points.to_numpy().reshape(5, 2)
            )

    return Case(
        ["canthus", data.frames, out / "result", "--keypoints", data.keypoints],
        partial(hc.canthus, data.frames, out / "result", keypoints=data.keypoints, progress=False),
        partial(floors.decode, pictures),
        (plain, len(rows) / SAMPLE),
    )


def evaluate_table(data, out):
    def floor():
        pd.read_csv(data.predictions)
        floors.columns(data.store, "heads/id", "heads/rotation")

    call, plain = (
        partial(function, data.predictions, data.store) for function in (hc.evaluate, floors.plain_scores)
    )
    return Case(["evaluate", data.predictions, data.store], call, floor, (plain, 1))


def model_learn(data, out):
    call = partial(hc.learn_model, data.meshes, out / "model.npz", landmarks=data.head)
    command = ["model", "learn", data.meshes, out / "model.npz", "--landmarks", data.head]
    return Case(command, call, partial(floors.read, files_in(data.meshes)))


def network_alone(data, learn=False):
    """Decoding, and the network on one core."""
    import torch

    pictures, size = files_in(data.few_pairs, "*.jpg"), data.network.config.size
    batch = torch.zeros(32, size, size, 3).permute(0, 3, 1, 2)

    def floor():
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        floors.decode(pictures, cv2.IMREAD_REDUCED_COLOR_4)
        mixed = torch.autocast("cpu", enabled=learn and torch.cpu._is_avx512_bf16_supported())
        for _ in range(round(len(pictures) / len(batch))):
            with torch.set_grad_enabled(learn), mixed:
                total = sum(maps.sum() for maps in data.network.train(learn)(batch).values())
            if learn:
                total.backward()
        torch.set_num_threads(threads)

    return floor


def train_an_epoch(data, out):
    from hpe_convert.train import get_recipe, train

    settings = ONE_LOOK_NETWORK | {"epochs": 1}
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    return Case(
        ["train", data.few_store, out / "run", "--preset", "cube-cpu", "--weights", "none", *flags],
        partial(
            train,
            data.few_store,
            out / "run",
            get_recipe("cube-cpu", **settings),
            weights="none",
            progress=False,
        ),
        network_alone(data, learn=True),
    )


def evaluate_network(data, out):
    call = partial(hc.evaluate, data.checkpoint, data.few_store)
    return Case(["evaluate", data.checkpoint, data.few_store], call, network_alone(data))


def predict(data, out):
    from hpe_convert.train import predict

    call = partial(predict, data.checkpoint, data.few_pairs, progress=False)
    return Case(["predict", data.checkpoint, data.few_pairs], call, network_alone(data))


CASES = {
    "relabel a folder": relabel_folder,
    "relabel a zip": relabel_zip,
    "relabel to 224 px crops": relabel_crops,
    "relabel a table": relabel_table,
    "relabel a store": relabel_store,
    **{f"relabel {name}": partial(relabel_export, name) for name in ("coco", "opentrack", "fsanet")},
    "panoptic, labels": panoptic_labels,
    "thermal": thermal,
    "info": info,
    "info --sheet": info_sheet,
    "validate": validate_all,
    "report": report,
    "review, until it serves": review_start,
    "split": split,
    **{f"export {name}": partial(export, name) for name in FORMATS},
    "canthus, keypoints given": canthus_files,
    "evaluate a table": evaluate_table,
    "model learn": model_learn,
    "train, one epoch": train_an_epoch,
    "evaluate a network": evaluate_network,
    "predict": predict,
}


def empty(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.sync()


def best_of_two(call, out):
    return min(timed(call, 1) for _ in range(2) if not empty(out))


def measure(name, small, large, out):
    figures = []
    for data in (small, large):
        case = CASES[name](data, out)
        whole = run_process(CLI, *case.command, before=partial(empty, out)) if case.command else ("", "")
        figures.append((*whole, best_of_two(case.call, out)))
    sizes = [os.path.getsize(path) for path in files_in(out)]
    writing = best_of_two(partial(floors.write, sizes, out, case.writes_store), out)
    floor = (best_of_two(case.floor, out) + writing) / os.process_cpu_count()
    baseline = best_of_two(case.baseline[0], out) * case.baseline[1] if case.baseline else ""
    commands, peaks, calls = zip(*figures, strict=True)
    print(f"{name}: {calls[1]:.2f} s, floor {floor:.2f} s", file=sys.stderr)
    return name, *commands, *calls, baseline, floor, calls[1] / floor, *peaks


def fixed_costs(data, out):
    commands = {
        "--help": [],
        "model info": [],
        "model export": [data.thermal_store, out / "head.ply"],
        "onnx": [data.checkpoint, out / "cube.onnx"],
        "demo": [out / "demo"],
    }
    for name, arguments in commands.items():
        yield name, *run_process(CLI, *name.split(), *arguments, repeats=2, before=partial(empty, out))


def main(folder, wanted):
    cv2.setNumThreads(1)
    small, large, out = Inputs(folder / "small", SMALL), Inputs(folder / "large", LARGE), folder / "out"
    rows = [
        measure(name, small, large, out) for name in CASES if not wanted or any(w in name for w in wanted)
    ]
    header = [
        "",
        "Command, small",
        "large",
        "Function, small",
        "large",
        "Baseline",
        "Floor",
        "Times the floor",
    ]
    print_table([*header, "MB, small", "large"], sorted(rows, key=lambda row: -row[7]))
    if not wanted:
        print_table(["Command", "Seconds", "Peak MB"], fixed_costs(small, out))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
