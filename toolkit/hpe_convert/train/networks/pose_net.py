"""What the layers of every network share: a trunk, a loss and a way to read their output."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from hpe_convert.train.configs import DEFAULT_THRESHOLD
from hpe_convert.train.networks.network import Network
from hpe_convert.train.networks.poses import Poses as Poses
from hpe_convert.train.networks.poses import poses_of_crops
from hpe_convert.train.networks.trunks import feature_maps, load_trunk_weights, make_trunk, map_shapes


def crop_poses(output: Tensor) -> Poses:
    return poses_of_crops(output.detach().cpu().double().numpy())


class PoseNet[Config: Network = Any](nn.Module, ABC):
    """`forward` takes RGB images (B, 3, S, S), uint8, and gives one tensor or a dictionary of them.

    `map_shapes` has the channels and side of each of the trunk's maps, and `output_names` names the outputs for ONNX.
    """

    output_names: list[str]

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.trunk = make_trunk(config)
        self.map_shapes = map_shapes(self.trunk, config)

    def load_pretrained(self, source: str) -> None:
        """Start from "imagenet" (the trunk's published weights), a hub repository or a `.safetensors` file."""
        load_trunk_weights(self.trunk, self.config, source)

    def check_size(self, size: int) -> None:
        """Raise `InputError` if it cannot take images of this side."""
        map_shapes(self.trunk, replace(self.config, size=size))

    def features(self, images: Tensor) -> list[Tensor]:
        """The trunk's maps (B, C, H, W), finest first."""
        return feature_maps(self.trunk, images)

    @abstractmethod
    def loss(self, output: Any, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """The weighted terms of the loss, by the names that the log gives them."""

    def poses(self, output: Any, threshold: float) -> Poses:
        """What `forward`'s output says. A network that finds heads gives those above the threshold."""
        return crop_poses(output)

    def find(self, images: Tensor, threshold: float) -> Poses:
        """The poses in images. A network that looks more than once does that here."""
        return self.poses(self(images), threshold)

    def for_export(self) -> tuple[nn.Module, int]:
        """What ONNX holds, and the side of its input."""
        return self, self.config.size


def cell_centres(maps: Tensor, stride_px: int) -> Tensor:
    """The middles (H * W, 2) of the cells of maps (B, C, H, W), as x and y in pixels."""
    down, across = (torch.arange(count, device=maps.device) for count in maps.shape[2:])
    return torch.cartesian_prod(down, across).flip(1) * stride_px + (stride_px - 1) / 2


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """No gradients, no mixed precision and no TF32, so that a score is the same on any device."""
    cudnn: Any = torch.backends.cudnn
    with ExitStack() as restore, torch.no_grad(), torch.autocast(device.type, enabled=False):
        for backend in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):
            restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "ieee"
        yield


def find_poses(network: PoseNet, images: Tensor, threshold: float = DEFAULT_THRESHOLD) -> Poses:
    """Run a network on RGB images (B, 3, S, S), uint8, in full precision."""
    with full_precision(images.device):
        return network.find(images, threshold)
