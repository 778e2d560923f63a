"""A run that version 0.1.0 began goes on by its own recipe, though its preset has changed since."""

from dataclasses import asdict
from typing import Any

from hpe_convert.train.configs import Augmentation
from hpe_convert.train.networks.recipes import Recipe
from hpe_convert.train.networks.table import get_recipe

# What these presets had, where they have something else today.
_RELEASED: dict[str, dict[str, Any]] = {
    "cube": {"head_layers": 2},
    "cube-cpu": {"trunk": "resnet18", "head_layers": 2, "any_size": False, "batch_size": 32},
    "headposr-cpu": {"any_box": False},
}


def released_recipe(recorded: dict[str, Any], asked: Recipe) -> Recipe | None:
    """The recipe in a run.json of that version, if the same command would have asked for it then."""
    if not isinstance(recorded, dict) or recorded.keys() == asdict(asked).keys():
        return None
    try:  # A setting that it lacks has its default, which is what that version did.
        network, augment = type(asked.network)(**recorded["network"]), Augmentation(**recorded["augment"])
        rest = {name: value for name, value in recorded.items() if name not in ("network", "augment")}
        begun = Recipe(network, augment, **rest)
    except KeyError, TypeError, ValueError:  # Another network's.
        return None
    then, now = _settings(begun), _settings(asked)
    changed = [name for name in now if then[name] != now[name]]
    for preset, released in _RELEASED.items():
        today = _settings(get_recipe(preset))
        if all(
            name in released and (then[name], now[name]) == (released[name], today[name]) for name in changed
        ):
            return begun
    return None


def _settings(recipe: Recipe) -> dict[str, Any]:
    own = asdict(recipe)
    return {**own.pop("network"), **own.pop("augment"), **own}
