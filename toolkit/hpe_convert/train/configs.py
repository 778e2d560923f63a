"""Checks of settings, and the augmentation's. Free of torch, so that options are checked before it is imported."""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from hpe_datasets.errors import InputError

MAX_INPUT_PX = 4096
DEFAULT_THRESHOLD = 0.3  # The least confidence of a detection.
# Of a window's side, for a network that searches every scale: the heads that it learns, and one in a close look.
HEAD_SHARES, CLOSE_HEAD_SHARE = (0.19, 0.85), 0.65
_ACCEPTED_TYPES: dict[object, tuple[type, ...]] = {
    bool: (bool,),
    int: (int,),
    float: (int, float),
    str: (str,),
}


def check_fields(config: Any, **ranges: tuple[float, float]) -> None:
    """Refuse a dataclass whose field has the wrong type, is not among its choices or is outside its range."""
    for field in fields(config):
        value = getattr(config, field.name)
        if get_origin(field.type) is Literal and value not in get_args(field.type):
            choices = ", ".join(map(str, get_args(field.type)))
            raise InputError(f"{field.name} must be one of {choices}, not {value!r}")
        allowed = _ACCEPTED_TYPES.get(field.type)
        if allowed and type(value) not in allowed:
            raise InputError(f"{field.name} must be of type {allowed[-1].__name__}, not {value!r}")
        low, high = ranges.get(field.name, (None, None))
        if low is not None and not low <= value <= high:
            raise InputError(f"{field.name} must be between {low} and {high}, not {value!r}")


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
