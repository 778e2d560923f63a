"""What the processes of a distributed run share, so that they learn what one would from the same batches."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.overrides import TorchFunctionMode


def rank_and_world() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


class _MeanOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone()
        distributed.all_reduce(total)
        return total / distributed.get_world_size()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _MeanOverRanks.forward(ctx, gradients[0].contiguous())


def mean_over_ranks(values: Tensor) -> Tensor:
    """The differentiable mean of a tensor over the ranks; the tensor itself in a single process."""
    if rank_and_world()[1] > 1:
        mean: Tensor = _MeanOverRanks.apply(values)
        return mean
    return values


def _batch_norm_over_ranks(
    values: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    x = values.float().movedim(1, -1)
    axes = tuple(range(x.ndim - 1))
    mean = mean_over_ranks(x.mean(axes))  # Every rank has a batch of the same size.
    centred = x - mean
    variance = mean_over_ranks(centred.square().mean(axes))
    if running_mean is not None and running_var is not None:
        count = x[..., 0].numel() * rank_and_world()[1]
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    gain = (variance + eps).rsqrt() * (1 if weight is None else weight)
    return (centred * gain + (0 if bias is None else bias)).movedim(-1, 1).to(values.dtype)


class SharedBatchStatistics(TorchFunctionMode):
    """Within it, every kind of batch norm layer learns from all ranks. `SyncBatchNorm` does not run on a CPU."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is nn.functional.batch_norm and kwargs["training"]:
            return _batch_norm_over_ranks(*args, **kwargs)
        return func(*args, **kwargs)
