"""The cube network (arXiv 2212.03623), which finds heads and their poses in whole images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from hpe_convert.train.configs import CROP_AND_SCALE, Augmentation, check_fields
from hpe_convert.train.networks.network import Network
from hpe_convert.train.networks.recipes import Recipe, short_recipe
from hpe_datasets.errors import InputError

if TYPE_CHECKING:
    from hpe_convert.store import Store
    from hpe_convert.train.data.datasets import StoreDataset
    from hpe_convert.train.networks.cube.decode import Detections
    from hpe_convert.train.networks.pose_net import PoseNet
    from hpe_convert.train.networks.poses import Poses
    from hpe_datasets.arrays import Array

_LARGEST_SEARCH_PX = 1920
# The ablation that each map belongs to.
_SWITCHES = {
    "vertex_heat": "heatmaps",
    "vertex_offset": "heatmaps",
    "displacements": "displacements",
    "dimensions": "edge_adjustment",
}


@dataclass(frozen=True)
class CubeConfig(Network):
    """The cube network. `gru`, `heatmaps`, `displacements` and `edge_adjustment` are the paper's ablations.

    head_layers: 1 as in the paper, or 2 as in CenterPose, with `head_width` channels between them.
    angles: from the rotation nearest to the cube, or from its edges' slopes as in the paper.
    any_size: it learns from windows of `size` pixels, and searches a picture at every scale.
    """

    name = "cube"
    title = "the cube network"
    finds_heads = True
    decoding = ("angles", "heatmaps", "displacements", "edge_adjustment", "any_size")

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
    head_layers: Literal[1, 2] = 2
    angles: Literal["rotation", "slopes"] = "rotation"
    any_size: bool = False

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
        paper = Recipe(cls(head_layers=1), augment, epochs=300, batch_size=32, lr=1e-4, step_epochs=60)
        small = cls(
            "mobilenetv3_large_100", 3, 96, stride=8, width=48, head_width=32, head_layers=1, any_size=True
        )
        return {
            "cube": paper,
            "cube-panoptic": replace(paper, validate_every=20),
            "cube-cpu": replace(short_recipe(small, epochs=80), batch_size=16),
        }

    def build(self) -> PoseNet:
        from hpe_convert.train.networks.cube.layers import CubeNet

        return CubeNet(self)

    def uses(self, map_name: str) -> bool:
        """False for a map that an ablation takes out."""
        return map_name not in _SWITCHES or bool(getattr(self, _SWITCHES[map_name]))

    def own_samples(
        self, stores: Sequence[Store], augment: Augmentation, **options: Any
    ) -> StoreDataset | None:
        from hpe_convert.train.data.head_windows import HeadWindows

        return HeadWindows(stores, self.size, augment, **options) if self.any_size else None

    @property
    def side_step_px(self) -> int | None:
        return 2 << self.stages if self.any_size else None

    def picture_size(self, longest_px: int) -> int:
        return max(min(longest_px, _LARGEST_SEARCH_PX), self.size) if self.any_size else self.size

    def find(self, run: Callable[[Array], Mapping[str, Array]], images: Array, threshold: float) -> Poses:
        from hpe_convert.train.networks.cube.decode import cube_poses
        from hpe_convert.train.networks.cube.search import Search

        if not self.side_step_px:
            return super().find(run, images, threshold)

        def detect(views_rgb: Array, least: float) -> list[Detections]:
            return self._decode(run(views_rgb.transpose(0, 3, 1, 2)), least)

        search = Search(detect, self.size, self.side_step_px)
        found = [search.find(rgb, threshold) for rgb in images.transpose(0, 2, 3, 1)]
        return cube_poses(found, by_slopes=self.angles == "slopes")

    def read_outputs(self, outputs: Mapping[str, Array], threshold: float) -> Poses:
        from hpe_convert.train.networks.cube.decode import cube_poses

        return cube_poses(self._decode(outputs, threshold), by_slopes=self.angles == "slopes")

    def _decode(self, maps: Mapping[str, Array], threshold: float) -> list[Detections]:
        from hpe_convert.train.networks.cube.decode import decode

        return decode({name: x for name, x in maps.items() if self.uses(name)}, self.stride, threshold)
