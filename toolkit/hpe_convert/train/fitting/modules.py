"""The Lightning data module for stores, and the Lightning module around any network."""

import math
from contextlib import nullcontext
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR, StepLR
from torch.utils.data import DataLoader

from hpe_convert.train.checkpoints import Model
from hpe_convert.train.configs import DEFAULT_THRESHOLD
from hpe_convert.train.data.datasets import Batch, StoreDataset
from hpe_convert.train.data.loaders import Batches, make_loader
from hpe_convert.train.networks.pose_net import Poses, find_poses
from hpe_convert.train.networks.recipes import Recipe
from hpe_convert.train.ranks import SharedBatchStatistics

_WARM_UP = 0.1  # The part of a one-cycle run over which the rate rises.


def _one_cycle(step: int, steps: int) -> float:
    """A straight rise and a cosine fall. `OneCycleLR` gives both the same shape."""
    done = (step + 1) / (steps + 1)
    if done < _WARM_UP:
        return done / _WARM_UP
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2


class StoreDataModule(lightning.LightningDataModule):
    """Loaders for a training and a validation dataset. `batch_size` is the total over all ranks.

    They share out samples themselves, so give the trainer `use_distributed_sampler=False`.
    """

    def __init__(
        self,
        train: StoreDataset | None,
        val: StoreDataset | None = None,
        *,
        batch_size: int = 32,
        workers: int = 0,
    ) -> None:
        super().__init__()
        self.train, self.val, self.batch_size, self.workers = train, val, batch_size, workers

    def train_dataloader(self) -> DataLoader[Batch]:
        if self.train is None:
            raise ValueError("this data module has no training dataset")
        loader = make_loader(self.train, self.batch_size, train=True, workers=self.workers)
        # Lightning starts the workers before it tells the sampler which epoch a resumed run is in.
        if self.trainer and isinstance(loader.sampler, Batches):
            progress: Any = self.trainer.fit_loop.epoch_progress.current
            loader.sampler.set_epoch(progress.processed)
        return loader

    def val_dataloader(self) -> DataLoader[Batch] | list[Any]:
        if self.val is None:
            return []
        return make_loader(self.val, self.batch_size, train=False, workers=self.workers)


class PoseModule(lightning.LightningModule):
    """Trains a model by a recipe. Validation steps return `Poses`, for the callbacks."""

    def __init__(
        self, model: Model, recipe: Recipe | None = None, threshold: float = DEFAULT_THRESHOLD
    ) -> None:
        super().__init__()
        self.network, self.recipe, self.threshold = model.network, recipe, threshold

    def on_train_start(self) -> None:
        # Files hold tensors in C order, and the fused optimiser takes its moments to be laid out as the weights are.
        for weight, state in self.trainer.optimizers[0].state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                state[name] = torch.empty_like(weight).copy_(state[name])

    def on_train_epoch_start(self) -> None:
        assert self.recipe
        # Lightning's own interval can pass over the last epoch.
        is_last = self.current_epoch + 1 == self.recipe.epochs
        self.trainer.check_val_every_n_epoch = 1 if is_last else self.recipe.validate_every
        # Dropout's draws then do not depend on where a run was stopped.
        torch.manual_seed(hash((self.recipe.seed, self.current_epoch, self.global_rank)))

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        on_several_cpus = self.trainer.world_size > 1 and self.device.type == "cpu"
        with SharedBatchStatistics() if on_several_cpus else nullcontext():
            output = self.network(batch["image"])
        losses = self.network.loss(output, batch)
        return {"loss": torch.stack(list(losses.values())).sum()} | {n: x.detach() for n, x in losses.items()}

    def validation_step(self, batch: Batch) -> Poses:  # type: ignore[override]
        return find_poses(self.network, batch["image"], self.threshold)

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        assert recipe
        # Lightning's own estimate would start the loader before a resumed run knows its epoch.
        data: StoreDataModule = self.trainer.datamodule  # type: ignore[attr-defined]
        epoch_steps = len(data.train or ()) // data.batch_size
        adam = torch.optim.AdamW(self.parameters(), recipe.lr, weight_decay=recipe.weight_decay, fused=True)
        schedule = (
            StepLR(adam, epoch_steps * recipe.step_epochs, gamma=0.1)
            if recipe.schedule == "step"
            else LambdaLR(adam, lambda step: _one_cycle(step, epoch_steps * recipe.epochs))
        )
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
