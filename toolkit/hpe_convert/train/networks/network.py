"""What the commands know of a network. Free of torch, so that options are checked before it is imported."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from hpe_convert.train.configs import MAX_INPUT_PX, Augmentation, check_fields
from hpe_datasets.errors import InputError

if TYPE_CHECKING:
    from hpe_convert.store import Store
    from hpe_convert.train.data.datasets import StoreDataset
    from hpe_convert.train.networks.pose_net import PoseNet
    from hpe_convert.train.networks.poses import Poses
    from hpe_convert.train.networks.recipes import Recipe
    from hpe_datasets.arrays import Array, Floats

# A model and perhaps a tag. timm would take a name with a colon or a slash for a place to load from.
_TRUNK_NAME = re.compile(r"\w+(\.[\w-]+)?", re.ASCII)


@dataclass(frozen=True)
class Network(ABC):
    """A kind of network is a subclass, listed in `NETWORKS`. Its fields are its settings, for `--set` and checkpoints.

    name: what checkpoints call it.
    title: what messages call it.
    finds_heads: whether its dataset is `WholeImages`, in which it places the heads, or else `HeadCrops`.
    rotation_frame: that of its poses, if it does not learn them from the stores'.
    decoding: the settings that change only how its outputs are read, and so need no new training.
    trunk, stages: a timm model, and how many of its strides to use, from the finest that is at least 4.
    size: the input's side in pixels.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    finds_heads: ClassVar[bool]
    rotation_frame: ClassVar[str | None] = None
    decoding: ClassVar[tuple[str, ...]] = ()

    trunk: str
    stages: int
    size: int

    def __post_init__(self) -> None:
        check_fields(self, stages=(1, 4), size=(32, MAX_INPUT_PX))
        if not _TRUNK_NAME.fullmatch(self.trunk):
            raise InputError(
                f"trunk must be the plain name of a timm model, such as resnet18, not {self.trunk!r}"
            )
        if self.size % (2 << self.stages):
            raise InputError(f"size must be a multiple of {2 << self.stages}, not {self.size}")

    @classmethod
    @abstractmethod
    def presets(cls) -> dict[str, Recipe]:
        """Its recipes, by the names that `--preset` takes."""

    @abstractmethod
    def build(self) -> PoseNet:
        """Its layers and loss, with random weights. Only here is torch imported."""

    def own_samples(
        self, stores: Sequence[Store], augment: Augmentation, **options: Any
    ) -> StoreDataset | None:
        """What it learns from, if that is not the dataset that `finds_heads` chooses."""
        return None

    def check_labels(self, euler_deg: Floats) -> None:  # noqa: B027
        """Raise `InputError` if it cannot learn these poses (N, 3)."""

    @property
    def side_step_px(self) -> int | None:
        """What an input's height and width are multiples of, if it is run on other sides than `size`."""
        return None

    def picture_size(self, longest_px: int) -> int:
        """The side of the square in which it is shown a picture with this longer side, if it finds heads."""
        return self.size

    def find(self, run: Callable[[Array], Mapping[str, Array]], images: Array, threshold: float) -> Poses:
        """The poses in RGB images (B, 3, S, S), where `run` gives the outputs of its ONNX file for such images."""
        return self.read_outputs(run(images), threshold)

    def read_outputs(self, outputs: Mapping[str, Array], threshold: float) -> Poses:
        """What the outputs of its ONNX file say, with no use of torch."""
        from hpe_convert.train.networks.poses import poses_of_crops

        if list(outputs) not in (["euler_deg"], ["rotation"]):
            raise InputError(f"the ONNX file of {self.title} gives no poses by itself. Give its checkpoint.")
        return poses_of_crops(next(iter(outputs.values())).astype(float))
