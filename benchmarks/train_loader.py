"""Augmented 224 px crops a second on one core, beside the loader that most head-pose code uses.

python benchmarks/train_loader.py [AFLW2000_FOLDER]    (generated heads by default)
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from harness import print_table
from PIL import Image
from scipy.io import loadmat
from torch.utils.data import DataLoader, Dataset

import hpe_convert
from hpe_convert.synth.faces import write_aflw2000
from hpe_convert.train import Augmentation, HeadCrops, WholeImages, make_loader

SIZE, BATCH, ROUNDS = 224, 32, 5


class FieldLoader(Dataset):
    """Per sample: loadmat, open with Pillow, crop, resize, to a float tensor. No augmentation."""

    def __init__(self, folder, store):
        self.paths = [folder / path for path in store.images["path"]]
        self.boxes = store.heads["box_xyxy"].round().astype(int).tolist()

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        pose = loadmat(self.paths[index].with_suffix(".mat"))["Pose_Para"][0, :3]
        image = Image.open(self.paths[index]).convert("RGB").crop(self.boxes[index])
        pixels = torch.from_numpy(np.array(image.resize((SIZE, SIZE), Image.Resampling.BILINEAR)))
        return pixels.permute(2, 0, 1).contiguous().float().div(255), torch.tensor(pose).float()


def epoch_rate(loader):
    start = time.process_time()
    for _ in loader:
        pass
    return len(loader) * BATCH / (time.process_time() - start)


def main():
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        folder = Path(sys.argv[1]) if sys.argv[1:] else write_aflw2000(scratch / "source", 512)
        store = hpe_convert.relabel(folder, scratch / "store")
        crops = hpe_convert.relabel(folder, scratch / "crops", crop=0.1, size=268)
        augment = Augmentation()
        plain = {"batch_size": BATCH, "shuffle": True, "drop_last": True}
        loaders = {
            "the field's loader, not augmented": DataLoader(FieldLoader(folder, store), **plain),
            "head crops": make_loader(HeadCrops(store, SIZE, augment), BATCH, train=True),
            "head crops, plain DataLoader": DataLoader(HeadCrops(store, SIZE, augment), **plain),
            "head crops, store of 268 px crops": make_loader(
                HeadCrops(crops, SIZE, augment), BATCH, train=True
            ),
            "head crops at 64 px": make_loader(HeadCrops(store, 64, augment), BATCH, train=True),
            "whole images at 320 px": make_loader(WholeImages(store, 320, augment), BATCH, train=True),
        }
        # Taking turns spreads the machine's moods evenly.
        rates = np.max([[epoch_rate(loader) for loader in loaders.values()] for _ in range(ROUNDS)], axis=0)
    rows = [(name, rate, rate / rates[0]) for name, rate in zip(loaders, rates.tolist(), strict=True)]
    print_table(["loader", "samples a second", "times the field's"], rows)


if __name__ == "__main__":
    main()
