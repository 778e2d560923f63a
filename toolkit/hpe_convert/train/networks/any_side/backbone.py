"""DINOv2-small, frozen. It is timm's model in a few lines, which start seconds sooner and run faster on a CPU."""

from contextlib import ExitStack
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpe_convert.train.networks.any_side import PATCH_PX
from hpe_convert.train.networks.any_side.integers import Linear
from hpe_convert.train.networks.trunks import normalise

_WIDTH, _DEPTH, _HEADS, _PUBLISHED_CELLS = 384, 12, 6, 37
_TAPPED = (7, 11)  # The earlier block knows better where things are, and the last what they are.
CHANNELS = _WIDTH * len(_TAPPED)
RANGES = 7 * _WIDTH * _DEPTH


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(_WIDTH, 1e-6), nn.LayerNorm(_WIDTH, 1e-6)
        self.attn = nn.ModuleDict({"qkv": Linear(_WIDTH, 3 * _WIDTH), "proj": Linear(_WIDTH, _WIDTH)})
        self.mlp = nn.ModuleDict({"fc1": Linear(_WIDTH, 4 * _WIDTH, True), "fc2": Linear(4 * _WIDTH, _WIDTH)})
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": torch.ones(_WIDTH)}) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            self.attn["qkv"](self.norm1(x)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        )
        # On a CPU this is twice as fast as the fused attention.
        attended = ((query * (_WIDTH / _HEADS) ** -0.5) @ key.mT).softmax(-1) @ value
        x = x.addcmul(self.attn["proj"](attended.transpose(1, 2).flatten(2)), self.ls1["gamma"])
        return x.addcmul(self.mlp["fc2"](self.mlp["fc1"](self.norm2(x))), self.ls2["gamma"])


class Backbone(nn.Module):
    """RGB images (B, 3, H, W), from 0 to 255, to features (B, CHANNELS, H / 14, W / 14). Its names are timm's."""

    def __init__(self) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, 1, _WIDTH))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + _PUBLISHED_CELLS**2, _WIDTH))
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, _WIDTH, PATCH_PX, PATCH_PX)})
        self.blocks = nn.ModuleList(_Block() for _ in range(_DEPTH))
        self.norm = nn.LayerNorm(_WIDTH, 1e-6)
        self.requires_grad_(False)
        self._places: dict[tuple[int, ...], Tensor] | None = None

    def linear_layers(self) -> list[Linear]:
        return [layer for layer in self.modules() if isinstance(layer, Linear)]

    def for_inference(self, ranges: Tensor) -> Self:
        """Work in 8 bits where that is faster, given `measure_ranges`. Call it once the weights are final."""
        if self.cls_token.is_cpu and ranges.any() and torch.cpu._is_avx2_supported():
            layers = self.linear_layers()
            for layer, own in zip(
                layers, torch.split(ranges, [x.in_features for x in layers], 1), strict=True
            ):
                layer.use_integers(*own)
        self._places = {}
        return self

    def measure_ranges(self, images: Tensor) -> Tensor:
        """The least, mean and greatest value (3, RANGES) of every input of every linear layer."""
        seen: list[Tensor] = []

        def note(_: nn.Module, inputs: tuple[Tensor]) -> None:
            x = inputs[0].flatten(0, 1)
            seen.append(torch.stack([x.amin(0), x.mean(0), x.amax(0)]))

        with ExitStack() as hooks:
            for layer in self.linear_layers():
                hooks.enter_context(layer.register_forward_pre_hook(note))
            self(images)
        return torch.cat(seen, 1)

    def _place_codes(self, cells: tuple[int, ...]) -> Tensor:
        known = {} if self._places is None else self._places
        if cells not in known:
            grid = self.pos_embed[:, 1:].reshape(1, _PUBLISHED_CELLS, -1, _WIDTH).permute(0, 3, 1, 2)
            resized = functional.interpolate(grid.float(), cells, mode="bicubic", antialias=True)
            known[cells] = resized.to(grid.dtype)
        return known[cells]

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](normalise(images))
        cells = tuple(patches.shape[2:])
        first = (self.cls_token + self.pos_embed[:, :1]).expand(len(images), -1, -1)
        x, tapped = torch.cat([first, (patches + self._place_codes(cells)).flatten(2).mT], 1), []
        for number, block in enumerate(self.blocks):
            x = block(x)
            if number in _TAPPED:
                tapped.append(functional.layer_norm(x[:, 1:], (_WIDTH,)))
        return torch.cat(tapped, 2).reshape(len(images), *cells, CHANNELS).permute(0, 3, 1, 2)
