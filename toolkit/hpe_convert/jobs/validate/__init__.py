"""Check a store: its files, its labels against its landmarks, and the dataset as a whole."""

from hpe_convert.jobs.validate.findings import Evidence, Finding, Flag
from hpe_convert.jobs.validate.job import validate
from hpe_convert.jobs.validate.result import Validation

__all__ = ["Evidence", "Finding", "Flag", "Validation", "validate"]
