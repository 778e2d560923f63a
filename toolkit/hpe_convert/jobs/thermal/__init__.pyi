from .job import MODEL_FILE, thermal
from .summary import fit_summary

__all__ = ["MODEL_FILE", "fit_summary", "thermal"]
