"""What describes a network and an augmentation. Free of torch, so that options are checked before it is imported."""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from hpe_datasets.errors import InputError

TrunkName = Literal["resnet18", "resnet34", "resnet50", "dla34"]
MAX_INPUT_PX = 4096
DEFAULT_THRESHOLD = 0.3  # The least confidence of a detection.


def check_fields(config: Any, **ranges: tuple[float, float]) -> None:
    """Refuse a dataclass whose field has the wrong type, is not among its choices or is outside its range."""
    for field in fields(config):
        value = getattr(config, field.name)
        if get_origin(field.type) is Literal and value not in get_args(field.type):
            choices = ", ".join(map(str, get_args(field.type)))
            raise InputError(f"{field.name} must be one of {choices}, not {value!r}")
        allowed = {bool: (bool,), int: (int,), float: (int, float)}.get(field.type)  # type: ignore[arg-type]
        if allowed and type(value) not in allowed:
            raise InputError(f"{field.name} must be of type {allowed[-1].__name__}, not {value!r}")
        low, high = ranges.get(field.name, (None, None))
        if low is not None and not low <= value <= high:
            raise InputError(f"{field.name} must be between {low} and {high}, not {value!r}")


def _check_size(size: int, stages: int) -> None:
    if size % (2 << stages):
        raise InputError(f"size must be a multiple of {2 << stages}, not {size}")


@dataclass(frozen=True)
class CubeConfig:
    """The cube network. The defaults are the paper's; the four booleans are its ablations."""

    trunk: TrunkName = "dla34"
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
        check_fields(self, stages=(2, 4), size=(32, MAX_INPUT_PX), width=(8, 1024), head_width=(8, 1024))
        _check_size(self.size, self.stages)
        if self.head_width % 8:
            raise InputError(f"head_width must be a multiple of 8, not {self.head_width}")
        if self.stride == 8 and self.stages < 3:
            raise InputError("stride 8 needs at least 3 stages")
        if not (self.heatmaps or self.displacements):
            raise InputError("the cube network needs heatmaps or displacements to place its vertices")


@dataclass(frozen=True)
class HeadPosrConfig:
    """HeadPosr. The defaults are the paper's EH38."""

    trunk: TrunkName = "resnet50"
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
            stages=(1, 4),
            size=(32, 512),
            width=(4, 1024),
            layers=(0, 48),
            heads=(1, 64),
            feedforward=(1, 16384),
            dropout=(0, 0.9),
        )
        _check_size(self.size, self.stages)
        if self.width % 4 or self.width % self.heads:
            raise InputError(f"width must be a multiple of 4 and of heads ({self.heads}), not {self.width}")


NetworkConfig = CubeConfig | HeadPosrConfig


@dataclass(frozen=True)
class Augmentation:
    """How samples vary. Each change is uniform within its range, and 0 turns it off.

    flip, blur, occlusion: the chance of a mirror image, a Gaussian blur and a covered rectangle.
    turn_deg: the largest in-plane turn.
    scale: the view's side is multiplied by 1 - scale to 1 + scale.
    shift: the view moves by up to this fraction of its side.
    colour: the strength of changes to brightness, contrast, saturation and white balance.
    """

    flip: float = 0.5
    turn_deg: float = 30.0
    scale: float = 0.2
    shift: float = 0.1
    colour: float = 0.3
    blur: float = 0.15
    occlusion: float = 0.5

    def __post_init__(self) -> None:
        fractions = dict.fromkeys(("flip", "shift", "colour", "blur", "occlusion"), (0, 1))
        check_fields(self, turn_deg=(0, 180), scale=(0, 0.9), **fractions)


CROP_AND_SCALE = Augmentation(flip=0, turn_deg=0, colour=0, blur=0, occlusion=0)
