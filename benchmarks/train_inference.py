"""`predict` and `evaluate` on one core, through the API and the command line, beside the networks alone."""

import os
import tempfile
from functools import partial
from pathlib import Path

import cv2
import torch
from harness import CLI, print_table, run_process, timed

import hpe_convert
from hpe_convert.demo.faces import write_aflw2000
from hpe_convert.jobs.evaluate import evaluate
from hpe_convert.train import Model, find_poses, get_recipe, predict
from hpe_convert.train.checkpoints import make_network

COUNT = 384


def network_alone(network):
    images = torch.zeros(32, network.config.size, network.config.size, 3, dtype=torch.uint8).permute(
        0, 3, 1, 2
    )
    for _ in range(COUNT // 32):
        find_poses(network, images)


def main():
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        photos = write_aflw2000(scratch / "photos", COUNT)
        store = hpe_convert.relabel(photos, scratch / "store").path
        rows = []
        for preset, boxes in (("headposr-cpu", store), ("cube-cpu", None)):
            network, path = make_network(get_recipe(preset).network).eval(), scratch / f"{preset}.safetensors"
            Model(network).save(path)
            calls = {
                "network alone": partial(network_alone, network),
                "predict": partial(predict, path, photos, boxes=boxes, progress=False),
                "evaluate": partial(evaluate, path, store),
            }
            rows += [(preset, name, COUNT / timed(call, 2)) for name, call in calls.items()]
        print_table(["preset", "call", "images a second"], rows)

        table = scratch / "poses.csv"
        hpe_convert.open_store(store).to_frame().to_csv(table, index=False)
        commands = {
            "evaluate a table": ["evaluate", table, store],
            "evaluate cube-cpu": ["evaluate", path, store],
            "predict one image": ["predict", path, photos / "image00000.jpg"],
        }
        print_table(
            ["command", "seconds", "peak MB"], [(name, *run_process(CLI, *c)) for name, c in commands.items()]
        )


if __name__ == "__main__":
    main()
