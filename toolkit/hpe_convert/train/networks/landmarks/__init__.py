"""The landmark network, which finds faces of any size and places their landmarks, the inner canthi among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from hpe_convert.train.configs import Augmentation, check_fields
from hpe_convert.train.networks.network import Network
from hpe_convert.train.networks.recipes import Recipe, short_recipe
from hpe_datasets.errors import InputError

if TYPE_CHECKING:
    from hpe_convert.store import Store
    from hpe_convert.train.data.datasets import StoreDataset
    from hpe_convert.train.networks.pose_net import PoseNet


@dataclass(frozen=True)
class LandmarksConfig(Network):
    """size: the longer side at which a picture is searched. It decides the smallest face, and nothing in training.
    window: the side of what it learns from, and of its close look at a face.
    """

    name = "landmarks"
    title = "the landmark network"
    finds_heads = True
    rotation_frame = "viewing_ray"

    trunk: str = "resnet34"
    stages: int = 4
    size: int = 640
    window: int = 192
    width: int = 192

    def __post_init__(self) -> None:
        check_fields(self, stages=(2, 4), window=(32, 1024), width=(8, 1024))
        super().__post_init__()
        if self.window % (2 << self.stages):
            raise InputError(f"window must be a multiple of {2 << self.stages}, not {self.window}")

    @classmethod
    def presets(cls) -> dict[str, Recipe]:
        augment = Augmentation(turn_deg=25, scale=0.18, shift=0.08, occlusion=0.3)
        small = short_recipe(cls("resnet18", 3, 320, window=96, width=96), epochs=12)
        return {
            "landmarks": replace(short_recipe(cls(), epochs=150), augment=augment, lr=1e-3),
            "landmarks-cpu": replace(small, augment=augment, batch_size=16),
        }

    def build(self) -> PoseNet:
        from hpe_convert.train.networks.landmarks.layers import LandmarkNet

        return LandmarkNet(self)

    def own_samples(self, stores: Sequence[Store], augment: Augmentation, **options: Any) -> StoreDataset:
        from hpe_convert.train.data.face_windows import FaceWindows

        return FaceWindows(stores, self.window, augment, **options)
