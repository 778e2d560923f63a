"""HeadPosr, which gives the pose of a crop."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from hpe_convert.train.configs import CROP_AND_SCALE, check_fields
from hpe_convert.train.networks.network import Network
from hpe_convert.train.networks.recipes import Recipe, short_recipe
from hpe_datasets.errors import InputError

if TYPE_CHECKING:
    from hpe_convert.train.networks.pose_net import PoseNet
    from hpe_datasets.arrays import Floats

_EULER_YAW_LIMIT_DEG = 120


@dataclass(frozen=True)
class HeadPosrConfig(Network):
    """HeadPosr. The defaults are the paper's EH38."""

    name = "headposr"
    title = "HeadPosr"
    finds_heads = False

    trunk: str = "resnet50"
    stages: int = 2
    size: int = 64
    width: int = 16
    layers: int = 3
    heads: int = 8
    feedforward: int = 2048
    dropout: float = 0.1
    activation: Literal["relu", "gelu"] = "relu"
    position: Literal["learnable", "sine", "none"] = "learnable"
    head: Literal["conv", "sum", "linear"] = "conv"
    output: Literal["euler", "rotation"] = "euler"

    def __post_init__(self) -> None:
        check_fields(
            self,
            size=(32, 512),
            width=(4, 1024),
            layers=(0, 48),
            heads=(1, 64),
            feedforward=(1, 16384),
            dropout=(0, 0.9),
        )
        super().__post_init__()
        if self.width % 4 or self.width % self.heads:
            raise InputError(f"width must be a multiple of 4 and of heads ({self.heads}), not {self.width}")

    @classmethod
    def presets(cls) -> dict[str, Recipe]:
        eh38 = Recipe(cls(), CROP_AND_SCALE, epochs=90, batch_size=16, lr=1e-3)
        small = cls(
            "resnet18", 3, 96, width=32, layers=1, heads=4, feedforward=64, dropout=0, output="rotation"
        )
        return {
            "eh38": eh38,
            "eh64": replace(eh38, network=cls(layers=6, heads=4)),
            "headposr-cpu": replace(short_recipe(small, epochs=150), protocol_margin=-0.1, any_box=True),
        }

    def build(self) -> PoseNet:
        from hpe_convert.train.networks.headposr.layers import HeadPosr

        return HeadPosr(self)

    def check_labels(self, euler_deg: Floats) -> None:
        rear = (abs(euler_deg[:, 0]) > _EULER_YAW_LIMIT_DEG).mean()
        if self.output == "euler" and rear > 0.05:
            raise InputError(
                f"{rear:.0%} of these heads are seen from behind, where yaw jumps from 180 to -180 and three angles "
                "cannot be learnt. Pass --set output=rotation."
            )
