from .cube import adjust_edges, cube2euler, cube2pose, euler2cube, pose2cube
from .drawing.sheet import write_sheet
from .errors import InputError, JobFailed
from .finders.weights import fetch_any_side, fetch_detector
from .jobs.canthus import CanthusMeter, canthus, draw_canthi
from .jobs.evaluate.job import compare, evaluate
from .jobs.export import export
from .jobs.info.job import store_info
from .jobs.model.info import model_info
from .jobs.model.learn import learn_model
from .jobs.model.mesh import export_head, view_head
from .jobs.panoptic import panoptic
from .jobs.predict.annotate import annotate
from .jobs.predict.job import predict
from .jobs.relabel.job import relabel
from .jobs.split.job import split
from .jobs.synth.job import synthesise
from .jobs.thermal import thermal
from .jobs.validate import validate
from .report import write_comparison, write_report
from .runtime.options import StoreOptions
from .scoring.canthi import score_canthi
from .store import Store, open_store

__version__: str

__all__ = [
    "CanthusMeter",
    "InputError",
    "JobFailed",
    "Store",
    "StoreOptions",
    "adjust_edges",
    "annotate",
    "canthus",
    "compare",
    "cube2euler",
    "cube2pose",
    "draw_canthi",
    "euler2cube",
    "evaluate",
    "export",
    "export_head",
    "fetch_any_side",
    "fetch_detector",
    "learn_model",
    "model_info",
    "open_store",
    "panoptic",
    "pose2cube",
    "predict",
    "relabel",
    "score_canthi",
    "split",
    "store_info",
    "synthesise",
    "thermal",
    "validate",
    "view_head",
    "write_comparison",
    "write_report",
    "write_sheet",
]
