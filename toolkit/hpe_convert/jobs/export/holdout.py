"""Images to validate on, for a trainer that needs some where the split has none."""

from collections.abc import Hashable, Iterable

import numpy as np

from hpe_convert.store import Store
from hpe_datasets.arrays import Array

_SHARE = 0.1


def hold_out(store: Store, image_rows: Array) -> tuple[Array, str]:
    """Which of these images to keep from training, about a tenth, and a sentence that says how they were chosen."""
    position = np.full(store.image_count, -1)
    position[image_rows] = np.arange(len(image_rows))
    copies: list[tuple[int, Hashable]] = []
    if (digests := store.images.digest) is not None:
        copies += [(at, digest) for at, digest in enumerate(digests[image_rows].tolist()) if digest]
    if store.is_cropped:  # Crops of one picture overlap.
        copies += enumerate((path,) for path in store.images.path[image_rows])
    owner = position[store.heads.image]
    groups = zip(owner[owner >= 0].tolist(), store.heads.group[owner >= 0], strict=True)

    if (unit := _linked(len(image_rows), [*copies, *groups])).any():
        sizes = np.bincount(unit)
        order = np.random.default_rng(0).permutation(len(sizes))
        order = order[sizes[order] <= max(2 * _SHARE * len(unit), int(sizes.min()))]
        held = _first(order, unit)
        return (
            held,
            f"For val, {held.sum():,} of {len(held):,} training images are held out, in whole groups.",
        )
    if (unit := _linked(len(image_rows), copies)).any():
        held = _first(np.arange(unit.max(), 0, -1), unit)
        return held, (
            f"For val, the last {held.sum():,} of {len(held):,} training images are held out. "
            "They are all of one group, so val says nothing of other people."
        )
    return np.zeros(len(unit), bool), "There is one picture to train on, so there is no val."


def _first(order: Array, unit: Array) -> Array:
    """The images of the first units in `order` that together reach the share."""
    count = np.searchsorted(np.bincount(unit)[order].cumsum(), _SHARE * len(unit)) + 1
    return np.isin(unit, order[:count])


def _linked(count: int, keys: Iterable[tuple[int, Hashable]]) -> Array:
    """A number from 0 for each image, the same for those that share a key, also by way of others."""
    parent, first = list(range(count)), dict[Hashable, int]()

    def root(image: int) -> int:
        while parent[image] != image:
            parent[image] = parent[parent[image]]
            image = parent[image]
        return image

    for image, key in keys:
        if (other := first.setdefault(key, image)) != image:
            low, high = sorted((root(image), root(other)))
            parent[high] = low
    return np.unique([root(image) for image in range(count)], return_inverse=True)[1]
