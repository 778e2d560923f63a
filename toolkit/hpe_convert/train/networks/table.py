"""Every network, and through them every preset."""

from typing import Any

from hpe_convert.train.networks import any_side, cube, headposr, landmarks, voting
from hpe_convert.train.networks.network import Network
from hpe_convert.train.networks.recipes import Recipe
from hpe_datasets.errors import InputError

NETWORKS: list[type[Network]] = [
    cube.CubeConfig,
    headposr.HeadPosrConfig,
    voting.VotingConfig,
    landmarks.LandmarksConfig,
    any_side.AnySideConfig,
]


def network_named(name: str) -> type[Network]:
    known = {network.name: network for network in NETWORKS}
    if name not in known:
        raise InputError(f"unknown network {name!r}. This hpe-convert has: {', '.join(known)}")
    return known[name]


def presets() -> dict[str, Recipe]:
    return {name: recipe for network in NETWORKS for name, recipe in network.presets().items()}


def get_recipe(preset: str, **changes: Any) -> Recipe:
    """A preset, with any of its settings changed."""
    known = presets()
    if preset.lower() not in known:
        raise InputError(f"unknown preset {preset!r}. Choose from: {', '.join(known)}")
    return known[preset.lower()].changed(changes)
