"""A linear layer that can work in 8-bit integers, which is twice as fast on an x86 CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_MOST_WEIGHT = 63  # With 127, AVX2's sums of two products would overflow.


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int, gelu: bool = False) -> None:
        super().__init__(inputs, outputs)
        self.gelu = gelu
        self._integers: tuple[Tensor, ...] | None = None

    def use_integers(self, low: Tensor, mean: Tensor, high: Tensor) -> None:
        """Given the range of each input. Those of wide range hand half of it to their weights (SmoothQuant)."""
        span = (high - low).clamp(min=1e-4)
        step = (span / self.weight.square().mean(0).sqrt().clamp(min=1e-6)).sqrt()
        step *= (span / step).max() / 255
        offset = -255 * low / span  # Room to spare is shared out as the range is.
        weight = self.weight * step
        scale = weight.abs().amax(1).clamp(min=1e-12) / _MOST_WEIGHT
        whole = (weight / scale[:, None]).round()
        # The mean input gives exactly what it did.
        bias = self.bias + self.weight @ mean - scale * (whole @ (mean / step + offset))
        packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), [128, self.in_features])
        self._integers = (offset + 0.5, 1 / step, packed, scale, torch.zeros_like(scale).long(), bias)

    def forward(self, x: Tensor) -> Tensor:
        if self._integers is None or not x.is_cpu:
            x = super().forward(x)
            return functional.gelu(x) if self.gelu else x
        offset, gain, *layer = self._integers
        whole = torch.addcmul(offset, x, gain).clamp_(0, 255).to(torch.uint8)
        then: tuple[str, list[float], str] = ("gelu", [], "none") if self.gelu else ("none", [], "")
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, *layer, 1.0, 0, torch.float32, *then
        )
        return result
