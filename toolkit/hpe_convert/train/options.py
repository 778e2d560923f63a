"""The options of `train`. Free of torch, so that they are checked before it is imported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any

from hpe_convert.errors import InputError
from hpe_convert.runtime.options import AnyPath, Options, WriteOptions, name_value_pairs, option
from hpe_convert.train.networks.recipes import Recipe
from hpe_convert.train.networks.table import get_recipe

if TYPE_CHECKING:
    from hpe_convert.store import Store


@dataclass(frozen=True)
class HardwareOptions(Options):
    device: str = option("auto", "auto, cpu or cuda.", "KIND", choices=("auto", "cpu", "cuda"))
    devices: int = option(1, "GPUs, or CPU processes, on each node.", "N", within=(1, 256))
    nodes: int = option(1, "Machines, under torchrun or srun.", "N", within=(1, 4096))
    precision: str = option("auto", "auto, 32, bf16 or fp16.", "KIND", choices=("auto", "32", "bf16", "fp16"))
    workers: int | None = option(
        None, "Loader processes per device.  [default: up to 16 for a GPU, else 0]", "N", within=(0, inf)
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "precision", str(self.precision))  # 32 may come as a number.
        super().__post_init__()


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


@dataclass(frozen=True, kw_only=True)
class TrainOptions(HardwareOptions, WriteOptions):
    split: str | None = option(
        None, "Learn from its train part; validate on its val.  [default: the store's own]", "NAME"
    )
    all_heads: bool = option(False, "Learn from every head, whatever splits the stores have.")
    val: AnyPath | Store | None = option(None, "Validate on this store.", "STORE")
    mix: Sequence[float] | None = option(None, "Each store's share of an epoch.", "W,W", parse=_numbers)
    weights: AnyPath = option("imagenet", "imagenet, none, a timm hub name or file, or a run.", "SOURCE")
    epochs: int | None = option(None, "Passes over the training heads.", "N")
    batch_size: int | None = option(None, "The total over all devices.", "N")
    lr: float | None = option(None, "The learning rate.", "RATE")
    seed: int | None = option(None, "For the first weights, the order and the augmentation.", "N")
    settings: Mapping[str, Any] | None = option(
        None,
        "Any setting, as in gru=false.",
        "KEY=VALUE",
        flag="--set",
        parse=name_value_pairs,
        repeated=True,
    )
    stop_after: int | None = option(None, "Stop after N more epochs, to resume later.", "N", within=(1, inf))
    hardware: HardwareOptions | None = option(None, "A `Hardware`, for its five options.", in_cli=False)
    progress: bool = option(True, "Show progress on stderr.", in_cli=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split and self.all_heads:
            raise InputError("give only one of --split and --all-heads")
        if self.hardware:
            self.refuse("a run that is given `hardware`", HardwareOptions.specs())

    def applied_to(self, recipe: str | Recipe) -> Recipe:
        """A preset or recipe with the changes that these options ask for."""
        named = {key: x for key, x in self.given().items() if key in ("epochs", "batch_size", "lr", "seed")}
        recipe = get_recipe(recipe) if isinstance(recipe, str) else recipe
        return recipe.changed({**(self.settings or {}), **named})
