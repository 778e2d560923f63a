"""Stores: folders of HDF5 shards with a manifest, and how they are read and written."""

from hpe_convert.runtime.options import StoreOptions
from hpe_convert.runtime.output_dir import fingerprint
from hpe_convert.store.labels import make_shard
from hpe_convert.store.manifest import Manifest, Provenance
from hpe_convert.store.plan import Plan, Task, split_evenly
from hpe_convert.store.reader import Store, is_store, open_store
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
from hpe_convert.store.writer import run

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
