"""The cube network (arXiv 2212.03623), which finds heads and their poses in whole images."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from hpe_convert.train.configs import CROP_AND_SCALE, check_fields
from hpe_convert.train.networks.network import Network
from hpe_convert.train.networks.recipes import Recipe, short_recipe
from hpe_datasets.errors import InputError

if TYPE_CHECKING:
    from hpe_convert.train.networks.pose_net import PoseNet
    from hpe_convert.train.networks.poses import Poses
    from hpe_datasets.arrays import Array


@dataclass(frozen=True)
class CubeConfig(Network):
    """The cube network. The defaults are the paper's; the four booleans are its ablations."""

    name = "cube"
    title = "the cube network"
    finds_heads = True

    trunk: str = "dla34"
    stages: int = 4
    size: int = 320
    stride: Literal[4, 8] = 4
    width: int = 64
    head_width: int = 256
    gru: bool = True
    heatmaps: bool = True
    displacements: bool = True
    edge_adjustment: bool = True
    radius: Literal["centernet", "exact"] = "centernet"

    def __post_init__(self) -> None:
        check_fields(self, stages=(2, 4), width=(8, 1024), head_width=(8, 1024))
        super().__post_init__()
        if self.head_width % 8:
            raise InputError(f"head_width must be a multiple of 8, not {self.head_width}")
        if self.stride == 8 and self.stages < 3:
            raise InputError("stride 8 needs at least 3 stages")
        if not (self.heatmaps or self.displacements):
            raise InputError("the cube network needs heatmaps or displacements to place its vertices")

    @classmethod
    def presets(cls) -> dict[str, Recipe]:
        augment = replace(CROP_AND_SCALE, flip=0.5, scale=0.4)
        return {
            "cube": Recipe(cls(), augment, epochs=300, batch_size=32, lr=1e-4, step_epochs=60),
            "cube-cpu": short_recipe(cls("resnet18", 3, 96, stride=8, width=48, head_width=32), epochs=80),
        }

    def build(self) -> PoseNet:
        from hpe_convert.train.networks.cube.layers import CubeNet

        return CubeNet(self)

    def read_outputs(self, outputs: Mapping[str, Array], threshold: float) -> Poses:
        from hpe_convert.train.networks.cube.decode import cube_poses, decode

        return cube_poses(decode(outputs, self.stride, threshold))
