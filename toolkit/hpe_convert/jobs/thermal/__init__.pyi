from .job import fit_summary, thermal

__all__ = ["fit_summary", "thermal"]
