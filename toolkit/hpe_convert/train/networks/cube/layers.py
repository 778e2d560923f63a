"""The cube network: a trunk, an up-sampling neck, a convolutional GRU and seven heads."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from hpe_convert.train.networks.blocks import conv_bn_relu
from hpe_convert.train.networks.cube import CubeConfig
from hpe_convert.train.networks.cube.targets import cube_losses, encode_targets
from hpe_convert.train.networks.pose_net import PoseNet, Poses
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError

# Name: (channels, the GRU step that feeds it). Distances are in map cells.
HEADS = {
    "centre_heat": (1, 0),
    "centre_offset": (2, 0),
    "box_size": (2, 0),
    "vertex_heat": (8, 1),
    "vertex_offset": (16, 1),
    "displacements": (16, 1),
    "dimensions": (3, 2),
}
_HEAT_BIAS = -2.19  # A probability of 0.1, so that the background does not swamp the first steps.


def _upsample(channels: int) -> nn.ConvTranspose2d:
    """A learnable doubling that starts as bilinear."""
    layer = nn.ConvTranspose2d(channels, channels, 4, 2, 1, groups=channels, bias=False)
    taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
    layer.weight.data[:] = taps[:, None] * taps
    return layer


class _Merge(nn.Module):
    def __init__(self, fine: int, coarse: int, outputs: int) -> None:
        super().__init__()
        self.lateral = conv_bn_relu(fine, outputs, 1) if fine != outputs else nn.Identity()
        self.up = nn.Sequential(conv_bn_relu(coarse, outputs, 1), _upsample(outputs))
        self.node = conv_bn_relu(2 * outputs, outputs, 3)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        merged: Tensor = self.node(torch.cat([self.lateral(fine), self.up(coarse)], 1))
        return merged


class _Neck(nn.Module):
    """DLA's iterative up-sampling: each round lifts all deeper maps by one level, until all are finest."""

    def __init__(self, widths: list[int], width: int) -> None:
        super().__init__()
        rounds, deeper = [], widths[-1]
        for level in reversed(range(len(widths) - 1)):
            outputs = width << level
            fines = [widths[level]] + [outputs] * (len(widths) - 2 - level)
            coarses = [widths[level + 1]] + [deeper] * (len(fines) - 1)
            rounds.append(nn.ModuleList(_Merge(*pair, outputs) for pair in zip(fines, coarses, strict=True)))
            deeper = outputs
        self.rounds = nn.ModuleList(rounds)

    def forward(self, maps: list[Tensor]) -> Tensor:
        lifted = maps[-1:]
        for merges, x in zip(self.rounds, reversed(maps[:-1]), strict=True):
            coarser, lifted = lifted, [x]
            for merge, coarse in zip(merges.children(), coarser, strict=True):
                lifted.append(merge(lifted[-1], coarse))
        return lifted[-1]


class _ConvGru(nn.Module):
    """Three steps on the same input from a zero state, gated as `torch.nn.GRU` is."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_input = nn.Conv2d(width, 3 * width, 3, padding=1)
        self.from_state = nn.Conv2d(width, 3 * width, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> list[Tensor]:
        # The input's share is the same at every step, and the zero state's share is zero.
        reset, update, new = (
            part.contiguous(memory_format=torch.channels_last) for part in self.from_input(x).chunk(3, 1)
        )
        states = [update.sigmoid() * new.tanh()]
        for _ in range(2):
            state_reset, state_update, state_new = self.from_state(states[-1]).chunk(3, 1)
            candidate = (new + (reset + state_reset).sigmoid() * state_new).tanh()
            states.append(torch.lerp(states[-1], candidate, (update + state_update).sigmoid()))
        return states


class CubeNet(PoseNet[CubeConfig]):
    """RGB images (B, 3, H, W), uint8, to the float32 maps in `HEADS`; the heat maps are logits."""

    def __init__(self, config: CubeConfig) -> None:
        super().__init__(config)
        finest, sides = config.size // config.stride, [shape.side for shape in self.map_shapes]
        if finest not in sides[:-1] or any(fine != 2 * coarse for fine, coarse in pairwise(sides)):
            raise InputError(
                f"the cube network needs maps that halve from {finest} cells a side, and those of "
                f"{config.trunk} have {sides}. Choose another trunk or stride."
            )
        self.first_level = sides.index(finest)
        self.neck = _Neck([shape.channels for shape in self.map_shapes[self.first_level :]], config.width)
        self.gru = _ConvGru(config.width) if config.gru else None
        if config.any_size and self.trunk.pretrained_cfg.get("fixed_input_size"):
            raise InputError(f"{config.trunk} takes pictures of one size. Pass --set any_size=false.")
        self.heads = nn.ModuleDict({name: self._head(name) for name in HEADS if config.uses(name)})
        self.output_names = list(self.heads)

    def _head(self, name: str) -> nn.Sequential:
        hidden, outputs, is_single = self.config.head_width, HEADS[name][0], self.config.head_layers == 1
        last = (
            nn.Conv2d(self.config.width, outputs, 3, padding=1)
            if is_single
            else nn.Conv2d(hidden, outputs, 1)
        )
        last.weight.data *= 0.1
        assert last.bias is not None
        last.bias.data.fill_(_HEAT_BIAS if name.endswith("heat") else 0)
        if is_single:
            return nn.Sequential(last)
        first = nn.Conv2d(self.config.width, hidden, 3, padding=1)
        return nn.Sequential(first, nn.GroupNorm(hidden // 8, hidden), nn.ReLU(True), last)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        features = self.neck(self.features(images)[self.first_level :])
        steps = self.gru(features) if self.gru else [features] * 3
        maps = {name: head(steps[HEADS[name][1]]).float() for name, head in self.heads.items()}
        # Lengths span many cells; a gain lets the layers reach them with ordinary weights.
        gain = self.config.size / self.config.stride / 4
        return {name: x * gain if name in ("box_size", "displacements") else x for name, x in maps.items()}

    def loss(self, output: dict[str, Tensor], batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """One weighted loss per head of the network; the targets are drawn here, on the batch's device."""
        height, width = output["centre_heat"].shape[2:]
        labels = (batch["cube"], batch["box_xyxy"], batch["valid"], batch["ignore"])
        with torch.autocast(batch["cube"].device.type, enabled=False):
            targets = encode_targets(*labels, (width, height), self.config.stride, self.config.radius)
            return cube_losses(output, targets)

    def poses(self, output: dict[str, Tensor], threshold: float) -> Poses:
        return self.config.read_outputs(_as_arrays(output), threshold)

    def find(self, images: Tensor, threshold: float) -> Poses:
        if not self.config.any_size:
            return super().find(images, threshold)

        def run(views_rgb: Array) -> dict[str, Array]:
            return _as_arrays(self(torch.from_numpy(views_rgb).to(images.device)))

        return self.config.find(run, images.cpu().numpy(), threshold)


def _as_arrays(maps: dict[str, Tensor]) -> dict[str, Array]:
    return {name: x.detach().cpu().numpy() for name, x in maps.items()}
