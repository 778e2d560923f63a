"""Batch normalisation over all ranks on the CPU, where `torch.nn.SyncBatchNorm` does not run."""

from typing import Any

import torch
from torch import Tensor, nn


class _MeanOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone()
        torch.distributed.all_reduce(total)
        return total / torch.distributed.get_world_size()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _MeanOverRanks.forward(ctx, gradients[0].contiguous())


def mean_over_ranks(values: Tensor) -> Tensor:
    """The differentiable mean of a tensor over the ranks; the tensor itself in a single process."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        mean: Tensor = _MeanOverRanks.apply(values)  # type: ignore[no-untyped-call]
        return mean
    return values


class _SharedNorm(nn.BatchNorm2d):
    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        x = input.float()
        mean = mean_over_ranks(x.mean((0, 2, 3)))  # Every rank has a batch of the same size.
        centred = x - mean[:, None, None]
        variance = mean_over_ranks(centred.square().mean((0, 2, 3)))
        count = x[:, 0].numel() * torch.distributed.get_world_size()
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum)
        gain = self.weight * (variance + self.eps).rsqrt()
        return (centred * gain[:, None, None] + self.bias[:, None, None]).to(input.dtype)


def share_batch_statistics(network: nn.Module) -> None:
    """Make several CPU processes learn what one process would from the same batches."""
    for module in network.modules():
        if type(module) is nn.BatchNorm2d:
            module.__class__ = _SharedNorm
