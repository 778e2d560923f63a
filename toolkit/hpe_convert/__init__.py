"""Head-pose and thermal-face datasets as checked, training-ready HDF5 shards."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from hpe_convert.cube import adjust_edges as adjust_edges
    from hpe_convert.cube import cube2euler as cube2euler
    from hpe_convert.cube import cube2pose as cube2pose
    from hpe_convert.cube import euler2cube as euler2cube
    from hpe_convert.cube import pose2cube as pose2cube
    from hpe_convert.errors import JobFailed as JobFailed
    from hpe_convert.jobs.relabel import relabel as relabel
    from hpe_convert.store import Store as Store
    from hpe_convert.store import StoreOptions as StoreOptions
    from hpe_convert.store import open_store as open_store
    from hpe_datasets.conventions import from_matrix as from_matrix
    from hpe_datasets.conventions import to_matrix as to_matrix
    from hpe_datasets.errors import InputError as InputError

# Imported on first use, so that the command line starts without NumPy.
_EXPORTS = {
    "hpe_convert.cube": ("adjust_edges", "cube2euler", "cube2pose", "euler2cube", "pose2cube"),
    "hpe_convert.errors": ("JobFailed",),
    "hpe_convert.jobs.relabel": ("relabel",),
    "hpe_convert.store": ("Store", "StoreOptions", "open_store"),
    "hpe_datasets.conventions": ("from_matrix", "to_matrix"),
    "hpe_datasets.errors": ("InputError",),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *(name for names in _EXPORTS.values() for name in names)})
