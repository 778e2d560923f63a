"""Which heads of each store are learnt from, and which are held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpe_convert.scoring.heads import scored_rows, usable_rows
from hpe_convert.scoring.learnt import Learnt
from hpe_convert.store import Store
from hpe_convert.store.splits import split_files
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError

_CHOOSE = "Name a split with --split, or pass --all-heads (in Python, split= or all_heads=True)."


class Chosen(NamedTuple):
    """The heads that are taken from one store. `withheld` more are left out because another store holds them out."""

    split: str | None
    rows: Array
    withheld: int = 0


def usual_split(store: Store) -> str | None:
    """The split that applies when none is named: `default`, or the store's only one."""
    names = list(split_files(store.path))
    if "default" not in names and len(names) > 1:
        raise InputError(f"{store.path} has the splits {', '.join(names)}, and none is `default`. {_CHOOSE}")
    return "default" if "default" in names else next(iter(names), None)


def choose_heads(stores: Sequence[Store], split: str | None, part: str, all_heads: bool) -> list[Chosen]:
    """One part of each store's split, or all of a store that has none."""
    if split and all_heads:
        raise InputError("give only one of --split and --all-heads")
    chosen = []
    for store in stores:
        name = None if all_heads else split or usual_split(store)
        try:
            chosen.append(Chosen(name, scored_rows(store, name, part)))
        except InputError as error:
            if split or not name:
                raise
            raise InputError(f"{error}. {_CHOOSE}") from error
    return _without_held_out(stores, chosen) if part == "train" and len(stores) > 1 else chosen


def _without_held_out(stores: Sequence[Store], chosen: list[Chosen]) -> list[Chosen]:
    """One store's test heads may be among another's training heads, as crops or in a merged store."""
    held_out = {
        number: Learnt.nothing([store]).with_heads([store], [rows])
        for number, (store, own) in enumerate(zip(stores, chosen, strict=True))
        if own.split and len(rows := _other_parts(store, own.split))
    }
    result = []
    for number, (store, own) in enumerate(zip(stores, chosen, strict=True)):
        barred = np.zeros(len(store), bool)
        for other in held_out.keys() - {number}:
            barred |= held_out[other].among(store)
        if barred[own.rows].all():
            raise InputError(f"{store.path}: another store's split holds out all of its heads. Leave it out.")
        result.append(Chosen(own.split, own.rows[~barred[own.rows]], int(barred[own.rows].sum())))
    return result


def _other_parts(store: Store, split: str) -> Array:
    parts = store.saved_split(split).rows_by_part()
    return np.concatenate([np.zeros(0, int), *(rows for name, rows in parts.items() if name != "train")])


def val_rows(store: Store, split: str | None) -> Array:
    """The usable heads of a split's `val` part; none if there is no such part."""
    saved = store.saved_split(split) if split else None
    return usable_rows(store, saved.rows("val")) if saved and "val" in saved.parts else np.zeros(0, int)
