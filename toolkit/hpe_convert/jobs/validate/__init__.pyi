from .findings import Evidence, Finding, Flag
from .job import validate
from .result import Validation

__all__ = ["Evidence", "Finding", "Flag", "Validation", "validate"]
