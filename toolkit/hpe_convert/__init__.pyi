from .cube import adjust_edges, cube2euler, cube2pose, euler2cube, pose2cube
from .errors import InputError, JobFailed
from .jobs.info import store_info
from .jobs.panoptic import panoptic
from .jobs.relabel import relabel
from .jobs.thermal import thermal
from .sheet import write_sheet
from .store import Store, StoreOptions, open_store

__version__: str

__all__ = [
    "InputError",
    "JobFailed",
    "Store",
    "StoreOptions",
    "adjust_edges",
    "cube2euler",
    "cube2pose",
    "euler2cube",
    "open_store",
    "panoptic",
    "pose2cube",
    "relabel",
    "store_info",
    "thermal",
    "write_sheet",
]
