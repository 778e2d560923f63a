from .job import Exported, export
from .options import FORMATS

__all__ = ["FORMATS", "Exported", "export"]
