"""A store in the formats of other tools."""

from hpe_convert.jobs.export.job import FORMATS, Exported, export

__all__ = ["FORMATS", "Exported", "export"]
