"""Pieces that several networks are built from."""

import torch
from torch import Tensor, nn


def conv_bn_relu(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(True))


def rows_to_rotation(rows: Tensor) -> Tensor:
    """Two rough rows (..., 2, 3) to the rotation (..., 3, 3) nearest to their directions.

    Unlike Gram-Schmidt this favours neither row: the sum and difference of unit vectors are orthogonal.
    """
    first, second = nn.functional.normalize(rows, dim=-1).unbind(-2)
    along = nn.functional.normalize(first + second, dim=-1) * 0.5**0.5
    across = nn.functional.normalize(first - second, dim=-1) * 0.5**0.5
    first, second = along + across, along - across
    return torch.stack([first, second, torch.linalg.cross(first, second)], -2)
