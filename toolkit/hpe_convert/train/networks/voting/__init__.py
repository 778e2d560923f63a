"""The voting network, which gives the pose of a crop. It is our own, made for short runs on few heads."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hpe_convert.train.configs import check_fields
from hpe_convert.train.networks.network import Network
from hpe_convert.train.networks.recipes import Recipe, short_recipe

if TYPE_CHECKING:
    from hpe_convert.train.networks.pose_net import PoseNet


@dataclass(frozen=True)
class VotingConfig(Network):
    """width: the channels between the trunk and the votes."""

    name = "voting"
    title = "the voting network"
    finds_heads = False

    trunk: str = "mobilenetv3_large_100"
    stages: int = 3
    size: int = 96
    width: int = 128

    def __post_init__(self) -> None:
        check_fields(self, size=(32, 512), width=(8, 1024))
        super().__post_init__()

    @classmethod
    def presets(cls) -> dict[str, Recipe]:
        recipe = short_recipe(cls(), epochs=100)
        return {"best-cpu": replace(recipe, batch_size=16, protocol_margin=-0.1, any_box=True)}

    def build(self) -> PoseNet:
        from hpe_convert.train.networks.voting.layers import VotingNet

        return VotingNet(self)
