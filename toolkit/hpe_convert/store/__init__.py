"""Stores: folders of HDF5 shards with a manifest, and the one runner that writes them."""

from hpe_convert.store.labels import make_shard
from hpe_convert.store.manifest import Manifest, Provenance
from hpe_convert.store.plan import (
    Plan,
    StoreKeywords,
    StoreOptions,
    Task,
    fingerprint,
    split_evenly,
)
from hpe_convert.store.reader import Store, is_store, open_store
from hpe_convert.store.runner import run
from hpe_convert.store.schema import (
    SCHEMA,
    Column,
    HeadColumns,
    ImageColumns,
    Origin,
    Placement,
    ThermalColumns,
    move_columns,
    split_head_id,
)
from hpe_convert.store.shard import Shard

__all__ = [
    "SCHEMA",
    "Column",
    "HeadColumns",
    "ImageColumns",
    "Manifest",
    "Origin",
    "Placement",
    "Plan",
    "Provenance",
    "Shard",
    "Store",
    "StoreKeywords",
    "StoreOptions",
    "Task",
    "ThermalColumns",
    "fingerprint",
    "is_store",
    "make_shard",
    "move_columns",
    "open_store",
    "run",
    "split_evenly",
    "split_head_id",
]
