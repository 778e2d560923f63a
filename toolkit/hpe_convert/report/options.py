"""The options of `report`, and of the page that compares models."""

from dataclasses import dataclass

from hpe_convert.jobs.validate.options import CheckOptions
from hpe_convert.runtime.options import WriteOptions, option


@dataclass(frozen=True, kw_only=True)
class ReportOptions(CheckOptions, WriteOptions):
    images: bool = option(True, "Leave out the dataset's pictures, and every folder's name.")


@dataclass(frozen=True, kw_only=True)
class PageOptions(WriteOptions):
    images: bool = option(True, "Leave the dataset's pictures, and every folder's name, out of the page.")
