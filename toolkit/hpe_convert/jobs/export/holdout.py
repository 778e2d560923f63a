"""Images to validate on, for a trainer that needs some where the split has none."""

import numpy as np

from hpe_convert.store import Store
from hpe_convert.store.digests import head_units
from hpe_convert.store.groups import head_groups
from hpe_datasets.arrays import Array

_SHARE = 0.1


def hold_out(store: Store, image_rows: Array) -> tuple[Array, str]:
    """Which of these images to keep from training, about a tenth, and a sentence that says how they were chosen."""
    if (unit := _units(store, image_rows, head_groups(store).of_head)).any():
        sizes = np.bincount(unit)
        order = np.random.default_rng(0).permutation(len(sizes))
        order = order[sizes[order] <= max(2 * _SHARE * len(unit), int(sizes.min()))]
        held = _first(order, unit)
        return (
            held,
            f"For val, {held.sum():,} of {len(held):,} training images are held out, in whole groups.",
        )
    if (unit := _units(store, image_rows, store.heads.image)).any():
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


def _units(store: Store, image_rows: Array, groups: Array) -> Array:
    """A number from 0 for each of these images, the same for those that share a group or a picture."""
    unit = np.zeros(store.image_count, int)
    unit[store.heads.image] = head_units(store, groups)[0]
    return np.unique(unit[image_rows], return_inverse=True)[1]
