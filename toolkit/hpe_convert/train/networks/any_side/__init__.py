"""The any-side network: small heads on a frozen DINOv2, which find heads and pose them from every side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpe_convert.train.configs import Augmentation
from hpe_convert.train.networks.network import Network
from hpe_convert.train.networks.recipes import Recipe
from hpe_datasets.errors import InputError

if TYPE_CHECKING:
    from hpe_convert.train.networks.pose_net import PoseNet

TRUNK = "vit_small_patch14_dinov2.lvd142m"
PATCH_PX = 14


@dataclass(frozen=True)
class AnySideConfig(Network):
    """The any-side network. Its layers are those of the shipped heads, so only `size` can change."""

    name = "any-side"
    title = "the any-side network"
    finds_heads = True

    trunk: str = TRUNK
    stages: int = 1
    size: int = 448

    def __post_init__(self) -> None:
        if (self.trunk, self.stages) != (TRUNK, 1):
            raise InputError(f"the any-side network's trunk is always {TRUNK}, with one stage")
        super().__post_init__()

    @classmethod
    def presets(cls) -> dict[str, Recipe]:
        augment = Augmentation(turn_deg=15, colour=0.2, occlusion=0)
        tuning = Recipe(
            cls(), augment, 3, 8, lr=4e-4, schedule="one-cycle", weight_decay=0.01, validate_every=3
        )
        return {"any-side": tuning}

    def build(self) -> PoseNet:
        from hpe_convert.train.networks.any_side.layers import AnySideNet

        return AnySideNet(self)
