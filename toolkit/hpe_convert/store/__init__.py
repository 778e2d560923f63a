"""Stores: folders of HDF5 shards with a manifest, and the one runner that writes them."""

from hpe_convert.store.labels import make_shard
from hpe_convert.store.plan import (
    Plan,
    Provenance,
    StoreKeywords,
    StoreOptions,
    Task,
    fingerprint,
    split_evenly,
)
from hpe_convert.store.reader import Store, is_store, open_store
from hpe_convert.store.runner import run
from hpe_convert.store.shard import Shard

__all__ = [
    "Plan",
    "Provenance",
    "Shard",
    "Store",
    "StoreKeywords",
    "StoreOptions",
    "Task",
    "fingerprint",
    "is_store",
    "make_shard",
    "open_store",
    "run",
    "split_evenly",
]
