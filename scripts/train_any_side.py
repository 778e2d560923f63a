"""Rebuild the any-side network's shipped heads from `hpe-convert synth` alone.

    python scripts/train_any_side.py WORK

WORK keeps the generated stores and the backbone's features of them (about 1.5 GB), so that a second run only trains.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import torch
from safetensors.torch import load_file, save, save_file
from torch import Tensor, nn

from hpe_convert import synthesise
from hpe_convert.store import Store, is_store
from hpe_convert.train.configs import Augmentation
from hpe_convert.train.data.datasets import HeadCrops, StoreDataset, WholeImages
from hpe_convert.train.networks.any_side import heads as parts
from hpe_convert.train.networks.any_side.backbone import Backbone
from hpe_convert.train.networks.any_side.layers import make_heads, practice_crops
from hpe_convert.train.networks.any_side.weights import HEADS_FILE, require_backbone

type Batch = dict[str, Tensor]

SCENES = {
    "scenes": {"count": 1400, "people": 6, "width": 224, "min_head": 13, "seed": 100},
    "thermal": {"count": 100, "people": 3, "width": 224, "min_head": 30, "seed": 200, "thermal": True},
}
PORTRAITS = {"portraits-0": {"count": 3000, "width": 176, "seed": 0}}
PORTRAIT_VIEWS = 2
SCENE_CHANGES = Augmentation(turn_deg=8, scale=0.2, shift=0.08, colour=0.2, blur=0.05, occlusion=0)
CROP_CHANGES = Augmentation(turn_deg=15, scale=0.16, shift=0.08, colour=0.2, blur=0.05, occlusion=0.1)
FINDER_EPOCHS, POSER_EPOCHS = 6, 10
MOST_HEADS = 6


def batches(dataset: StoreDataset, view: int = 0, count: int | None = None) -> Iterator[Batch]:
    dataset.set_epoch(view)
    for rows in torch.arange(count or len(dataset)).split(8):
        yield dataset[rows.tolist()]


def cut_off(crops: Tensor) -> Tensor:
    """Some crops with black sides, as of heads at the edge of a picture."""
    for crop in crops:
        if torch.rand(()) < 0.2:
            left, right, top, bottom = (torch.rand(4) * 60 - 25).clamp(min=0).int().tolist()
            crop[..., :left] = crop[..., parts.CROP_PX - right :] = 0
            crop[:, :top] = crop[:, parts.CROP_PX - bottom :] = 0
    return crops


class Lessons:
    """The features and labels that the heads learn from."""

    def __init__(self, work: Path) -> None:
        self.work, self.backbone = work, Backbone()
        self.backbone.load_state_dict(load_file(require_backbone()))
        low, mean, high = self.kept("ranges", self._ranges)["ranges"].unbind(1)
        # Photographs reach further than renders.
        self.ranges = torch.stack([low.amin(0), mean.mean(0), high.amax(0)])
        self.ranges = self.ranges[1].lerp(self.ranges, 1.2).half().float()
        self.backbone.for_inference(self.ranges)

    def store(self, name: str) -> Store:
        path = self.work / name
        return Store(path) if is_store(path) else synthesise(path, **(SCENES | PORTRAITS)[name])

    def kept(self, name: str, make: Callable[[], Iterator[Batch]]) -> Batch:
        """Batches joined, and saved for the next run."""
        if not (path := self.work / f"{name}.safetensors").exists():
            torch.manual_seed(0)
            made = list(make())
            save_file({key: torch.cat([batch[key] for batch in made]) for key in made[0]}, path)
            print(time.strftime("%X"), name, flush=True)
        return load_file(path)

    def _ranges(self) -> Iterator[Batch]:
        for kind, size in ((WholeImages, 140), (HeadCrops, parts.CROP_PX)):
            for batch in batches(kind(self.store("scenes"), size, SCENE_CHANGES), count=48):
                yield {"ranges": self.backbone.measure_ranges(batch["image"])[None]}

    def _features(self, images: Tensor) -> Tensor:
        return self.backbone(images).permute(0, 2, 3, 1).half()

    def _pictures(self, name: str) -> Iterator[Batch]:
        return batches(WholeImages(self.store(name), parts.VIEW_PX, SCENE_CHANGES, margin=-0.06))

    def pictures(self, name: str) -> Iterator[Batch]:
        for batch in self._pictures(name):
            labels = {key: batch[key] for key in ("valid", "ignore")}
            labels["square"] = parts.squares_of(batch["box_xyxy"])
            padded = {key: x.new_zeros(len(x), MOST_HEADS, *x.shape[2:]) for key, x in labels.items()}
            for key, x in labels.items():
                padded[key][:, : x.shape[1]] = x
            padded["square"][..., 2].clamp_(min=1)
            yield padded | {"features": self._features(batch["image"])}

    def scene_crops(self, name: str, features: Tensor, finder: nn.Module) -> Iterator[Batch]:
        for batch, seen in zip(self._pictures(name), features.split(8), strict=True):
            crops, labels = practice_crops(
                *parts.decode_maps(finder(seen.permute(0, 3, 1, 2).float())), batch
            )
            yield labels._asdict() | {"features": self._features(crops)}

    def portraits(self, name: str, view: int) -> Iterator[Batch]:
        people, changes = self.store(name), replace(CROP_CHANGES, flip=view % 2)
        dataset = HeadCrops(people, parts.CROP_PX, changes, margin=(parts.CROP_BOXES - 1) / 2)
        is_subject = torch.tensor([head.endswith("#0") for head in people.heads.id])
        for batch in batches(dataset, view):
            rows = is_subject[batch["row"]]
            squares = parts.squares_of(batch["box_xyxy"])
            labels = parts.CropLabels(squares[rows], batch["rotation"][rows], rows[rows])
            yield labels._asdict() | {"features": self._features(cut_off(batch["image"][rows]))}

    def blanks(self) -> Iterator[Batch]:
        """Crops of one colour, and of what lies outside a picture."""
        colours = 255 * torch.rand(96, 1, 1, 1) ** 2 * (1 - 0.5 * torch.rand(96, 3, 1, 1) ** 2)
        colours[:12] = 0
        crops = cut_off(colours.repeat(1, 1, parts.CROP_PX, parts.CROP_PX))
        labels = parts.CropLabels(torch.ones(96, 3), torch.zeros(96, 3, 3), torch.zeros(96, dtype=torch.bool))
        yield labels._asdict() | {"features": self._features(crops)}

    def for_finder(self) -> dict[str, Batch]:
        return {name: self.kept(f"{name}.whole", partial(self.pictures, name)) for name in SCENES}

    def for_poser(self, finder: nn.Module) -> list[Batch]:
        sets = [self.kept("blanks", self.blanks)]
        for name, whole in self.for_finder().items():
            sets.append(
                self.kept(f"{name}.crops", partial(self.scene_crops, name, whole["features"], finder))
            )
        for name, view in product(PORTRAITS, range(PORTRAIT_VIEWS)):
            sets.append(self.kept(f"{name}.{view}", partial(self.portraits, name, view)))
        return sets


def fit(
    head: nn.Module, sets: list[Batch], losses: Callable[..., Batch], epochs: int, batch_size: int
) -> None:
    torch.manual_seed(0)
    samples = [(each, row) for each in sets for row in range(len(each["features"]))]
    steps = len(samples) // batch_size
    head.train().to(memory_format=torch.channels_last)
    adam = torch.optim.AdamW(head.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        adam, 2e-3, epochs * steps, pct_start=0.1, anneal_strategy="linear", cycle_momentum=False
    )
    for epoch in range(epochs):
        totals: dict[str, float] = {}
        for numbers in torch.randperm(len(samples))[: steps * batch_size].view(steps, -1).tolist():
            chosen = [samples[number] for number in numbers]
            batch = {key: torch.stack([each[key][row] for each, row in chosen]) for key in sets[0]}
            terms = losses(head(batch.pop("features").permute(0, 3, 1, 2).float()), batch)
            adam.zero_grad()
            sum(terms.values()).backward()
            nn.utils.clip_grad_norm_(head.parameters(), 2.0)
            adam.step()
            schedule.step()
            totals = {name: totals.get(name, 0) + value.item() / steps for name, value in terms.items()}
        print(time.strftime("%X"), epoch + 1, *(f"{name} {x:.3f}" for name, x in totals.items()), flush=True)
    head.eval()


def finder_losses(maps: Tensor, batch: Batch) -> Batch:
    return parts.finder_losses(maps, batch["square"], batch["valid"], batch["ignore"])


def poser_losses(said: parts.Judged, batch: Batch) -> Batch:
    return parts.poser_losses(said, parts.CropLabels(**batch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--out", type=Path, default=HEADS_FILE)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    lessons = Lessons(arguments.work)
    torch.manual_seed(0)
    heads = make_heads()
    heads.get_buffer("ranges").copy_(lessons.ranges)
    fit(heads["finder"], list(lessons.for_finder().values()), finder_losses, FINDER_EPOCHS, 8)
    fit(heads["poser"], lessons.for_poser(heads["finder"]), poser_losses, POSER_EPOCHS, 32)
    arguments.out.write_bytes(save({name: x.half().contiguous() for name, x in heads.state_dict().items()}))
    print(f"{arguments.out}: {arguments.out.stat().st_size} bytes")


if __name__ == "__main__":
    main()
