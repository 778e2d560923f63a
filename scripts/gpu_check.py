"""Check a machine's GPU with every network, on generated heads and with no download.

Each network is trained, stopped, resumed, and scored on the device and on the CPU. Exits with 1 if a check fails.
"""

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path

import torch

import hpe_convert
from hpe_convert.synth.faces import write_aflw2000
from hpe_convert.train import train
from hpe_convert.train.checkpoints import load_model
from hpe_convert.train.data.datasets import HeadCrops
from hpe_convert.train.networks.pose_net import full_precision
from hpe_convert.train.networks.table import NETWORKS, get_recipe

RENDERED = 256  # A store repeats these, as rendering is slower than training.
MOST_DIFFERENCE = 1e-3  # Of an output's largest value. TF32 would give several times this.
MOST_WAIT = 0.05


def make_store(folder, count):
    source = write_aflw2000(folder / "source", min(count, RENDERED), max_yaw_deg=90)
    for number in range(RENDERED, count):
        for suffix in (".jpg", ".mat"):
            os.link(source / f"image{number % RENDERED:05d}{suffix}", source / f"image{number:05d}{suffix}")
    return hpe_convert.relabel(source, folder / "store", progress=False)


def difference(checkpoint, store, device):
    """How far the network's outputs on the device are from those on the CPU; NaN if it has none to compare."""
    network = load_model(checkpoint).network
    images = HeadCrops(store, network.config.size)[list(range(4))]["image"]
    with full_precision(torch.device(device)):
        ours, theirs = (network.to(where)(images.to(where)) for where in ("cpu", device))
    if ours is images:
        return math.nan
    pairs = zip(ours.values(), theirs.values(), strict=True) if isinstance(ours, dict) else [(ours, theirs)]
    return max(float((other.cpu() - own).abs().max() / own.abs().max()) for own, other in pairs)


def check(preset, recipe, store, folder, device):
    """Prints a row, and gives what is wrong."""
    options = {"weights": "none", "device": device, "epochs": 3, "progress": False}
    stopped = train(store, folder / preset, recipe, stop_after=1, **options)
    run = train(store, folder / preset, recipe, **options)
    first, _, last = run.history  # The last epoch has no workers to start.
    rate = len(store) // recipe.batch_size * recipe.batch_size / last["seconds"]
    apart = difference(run.checkpoint, store, device)
    print(
        f"{preset:<16}{rate:>12,.0f}{last['data_wait']:>12.1%}{first['loss']:>12.3f}{last['loss']:>12.3f}{apart:>12.0e}"
    )
    faults = {
        "the run did not go on from its first epoch": stopped.history != [first],
        "the loss did not fall": not last["loss"] < first["loss"],
        "the outputs differ from the CPU's": apart > MOST_DIFFERENCE,
    }
    if device == "cuda" and last["data_wait"] > MOST_WAIT:
        print(f"{preset}: the GPU waits for data. More cores, or a store of crops, would speed it up.")
    return [f"{preset}: {text}" for text, is_so in faults.items() if is_so]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--preset", action="append", help="by default, the first of each network")
    parser.add_argument("--heads", type=int, default=2048, help="in an epoch")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for train")
    options = parser.parse_args(arguments)
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA GPU. Pass --device cpu to try the check itself.")
    name = torch.cuda.get_device_name() if options.device == "cuda" else "CPU"
    print(f"{name}, {os.process_cpu_count()} cores, torch {torch.__version__}")
    print(
        f"{'preset':<16}"
        + "".join(
            f"{title:>12}" for title in ("samples/s", "data wait", "first loss", "last loss", "from CPU")
        )
    )
    faults, changes = [], dict(text.split("=", 1) for text in options.set)
    with tempfile.TemporaryDirectory() as scratch:
        store = make_store(Path(scratch), options.heads)
        for preset in options.preset or [next(iter(network.presets())) for network in NETWORKS]:
            faults += check(preset, get_recipe(preset, **changes), store, Path(scratch), options.device)
    print(*faults or ["All checks passed."], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
