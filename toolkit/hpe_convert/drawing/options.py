"""The options of a contact sheet, which are those of `info`."""

from dataclasses import dataclass

from hpe_convert.runtime.options import WriteOptions, option


@dataclass(frozen=True, kw_only=True)
class SheetOptions(WriteOptions):
    count: int = option(24, "Heads on the sheet.", "N", within=(1, 400))
