"""Batches for one process or for each rank of a distributed run."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Sampler

from hpe_convert.runtime.processes import process_context
from hpe_convert.train.data.datasets import Batch, StoreDataset
from hpe_convert.train.ranks import rank_and_world
from hpe_datasets.errors import InputError


class Batches(Sampler[list[int]]):
    """One rank's share of each batch of `batch_size` samples.

    For training, the order is shuffled by seed and epoch and the last, short batch is dropped, so that every
    rank takes the same steps. Otherwise every sample comes exactly once over all ranks, with no padding.
    Each pass is the next epoch, unless `set_epoch` says otherwise.
    """

    def __init__(
        self, dataset: StoreDataset, batch_size: int, train: bool, rank: int = 0, world: int = 1
    ) -> None:
        if batch_size < 1 or batch_size % world:
            raise InputError(f"the batch size must be a positive multiple of {world} processes: {batch_size}")
        if len(dataset) < (batch_size if train else world):
            need = f"a batch of {batch_size}. Lower the batch size." if train else f"{world} processes"
            raise InputError(f"{dataset.stores[0].path}: {len(dataset)} samples are too few for {need}")
        self.dataset, self.batch_size, self.train = dataset, batch_size, train
        self.rank, self.world, self.epoch = rank, world, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        if self.train:
            return len(self.dataset) // self.batch_size
        return len(range(self.rank, len(self.dataset), self.batch_size))

    def __iter__(self) -> Iterator[list[int]]:
        order = np.arange(len(self.dataset))
        if self.train:
            self.dataset.set_epoch(self.epoch)
            np.random.default_rng((self.dataset.seed, self.epoch, 1)).shuffle(order)
            self.epoch += 1
        for start in range(0, len(self) * self.batch_size, self.batch_size):
            yield order[start + self.rank : start + self.batch_size : self.world].tolist()


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)  # Workers are the parallelism.


def make_loader(
    dataset: StoreDataset, batch_size: int, *, train: bool, workers: int = 0, **options: Any
) -> DataLoader[Batch]:
    """A loader of whole batches. Under DDP, `batch_size` is the total over all ranks.

    Workers do not import the calling script, so it needs no `__main__` guard. Other keywords go to `DataLoader`.
    """
    defaults: dict[str, Any] = {
        "pin_memory": torch.cuda.is_available(),
        "persistent_workers": workers > 0,
        "multiprocessing_context": process_context() if workers else None,
        "worker_init_fn": _start_worker,
        "generator": torch.Generator(),  # Leaves the global random state alone.
    }
    sampler = Batches(dataset, batch_size, train, *rank_and_world())
    return DataLoader(dataset, None, sampler=sampler, num_workers=workers, **(defaults | options))
