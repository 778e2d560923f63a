"""The options of `report`."""

from dataclasses import dataclass

from hpe_convert.jobs.validate.options import CheckOptions
from hpe_convert.runtime.options import WriteOptions, option


@dataclass(frozen=True, kw_only=True)
class ReportOptions(CheckOptions, WriteOptions):
    images: bool = option(True, "Draw the overlays without the dataset's pictures.")
