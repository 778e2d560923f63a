"""Everything that decides what a training run learns, and the named presets."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from hpe_convert.train.configs import (
    CROP_AND_SCALE,
    Augmentation,
    CubeConfig,
    HeadPosrConfig,
    NetworkConfig,
    check_fields,
)
from hpe_datasets.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """batch_size: the total over all devices.
    schedule: "step" divides `lr` by 10 after each `step_epochs`; "one-cycle" rises to it and falls to nothing.
    box: what HeadPosr's crops are cut by. "stored" is the protocol's box if there is one, else the head box.
    margin, protocol_margin: the fraction added on each side of that box; a protocol's has room already.
    """

    network: NetworkConfig
    augment: Augmentation
    epochs: int
    batch_size: int
    lr: float
    schedule: Literal["step", "one-cycle"] = "step"
    step_epochs: int = 30
    weight_decay: float = 0.0
    box: Literal["stored", "source"] = "stored"
    margin: float = 0.1
    protocol_margin: float = 0.0
    validate_every: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        counts = dict.fromkeys(("epochs", "batch_size", "step_epochs", "validate_every"), (1, 1_000_000))
        margins = dict.fromkeys(("margin", "protocol_margin"), (-0.4, 4))
        check_fields(self, lr=(1e-12, 10), weight_decay=(0, 10), seed=(0, 2**31), **counts, **margins)

    def changed(self, changes: Mapping[str, Any]) -> Recipe:
        """A copy with other values for any fields of the recipe, its network or its augmentation.

        Values may be text, as on the command line.
        """
        parts: list[Any] = [self.network, self.augment, self]
        owners = {field.name: number for number, part in enumerate(parts) for field in fields(part)}
        del owners["network"], owners["augment"]
        grouped: list[dict[str, Any]] = [{}, {}, {}]
        for key, value in changes.items():
            name = key.strip().lower().replace("-", "_")
            if name not in owners:
                raise InputError(f"this recipe has no setting {key!r}. It has: {', '.join(owners)}")
            grouped[owners[name]][name] = _parsed(value)
        network, augment = replace(self.network, **grouped[0]), replace(self.augment, **grouped[1])
        return replace(self, network=network, augment=augment, **grouped[2])


def _parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.lower())
    except ValueError:
        return value.strip().lower()


_EH38 = Recipe(HeadPosrConfig(), CROP_AND_SCALE, epochs=90, batch_size=16, lr=1e-3)
_SHORT = Recipe(
    HeadPosrConfig(
        "resnet18", 3, 96, width=32, layers=1, heads=4, feedforward=64, dropout=0, output="rotation"
    ),
    Augmentation(),
    epochs=150,
    batch_size=32,
    lr=2e-3,
    schedule="one-cycle",
    weight_decay=0.05,
    validate_every=10,
)
PRESETS = {
    "cube": Recipe(CubeConfig(), replace(CROP_AND_SCALE, flip=0.5, scale=0.4), 300, 32, 1e-4, step_epochs=60),
    "cube-cpu": replace(_SHORT, network=CubeConfig("resnet18", 3, 96, 8, width=48, head_width=32), epochs=80),
    "eh38": _EH38,
    "eh64": replace(_EH38, network=HeadPosrConfig(layers=6, heads=4)),
    "headposr-cpu": replace(_SHORT, protocol_margin=-0.1),
}


def get_recipe(preset: str, **changes: Any) -> Recipe:
    """A preset, with any of its settings changed."""
    if preset.lower() not in PRESETS:
        raise InputError(f"unknown preset {preset!r}. Choose from: {', '.join(PRESETS)}")
    return PRESETS[preset.lower()].changed(changes)
