"""Everything that decides what a training run learns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from hpe_convert.train.configs import Augmentation, check_fields
from hpe_convert.train.networks.network import Network
from hpe_datasets.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """batch_size: the total over all devices.
    schedule: "step" divides `lr` by 10 after each `step_epochs`; "one-cycle" rises to it and falls to nothing.
    box: what head crops are cut by. "stored" is the protocol's box if there is one, else the head box.
    any_box: crops are also cut by the head box, and by boxes between the two, so that no one kind is relied on.
    margin, protocol_margin: the fraction added on each side of that box; a protocol's has room already.
    """

    network: Network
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
    any_box: bool = False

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
            if (name := setting_name(key)) not in owners:
                raise InputError(f"this recipe has no setting {key!r}. It has: {', '.join(owners)}")
            grouped[owners[name]][name] = setting_value(value)
        network, augment = replace(self.network, **grouped[0]), replace(self.augment, **grouped[1])
        return replace(self, network=network, augment=augment, **grouped[2])


def setting_name(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def setting_value(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.lower())
    except ValueError:
        return value.strip().lower()


def short_recipe(network: Network, epochs: int) -> Recipe:
    """What suits a run of minutes on a CPU: every augmentation, and one cycle of a high rate."""
    return Recipe(
        network,
        Augmentation(),
        epochs,
        32,
        lr=2e-3,
        schedule="one-cycle",
        weight_decay=0.05,
        validate_every=10,
    )
