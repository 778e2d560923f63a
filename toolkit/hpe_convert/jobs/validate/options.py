"""The options of `validate`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpe_convert.errors import InputError
from hpe_convert.runtime.options import AnyPath, ParallelOptions, WriteOptions, option

if TYPE_CHECKING:
    from hpe_convert.store import Store

SAMPLED_PICTURES = 200


def count_or_all(text: str) -> int | str:
    return int(text) if text.isdecimal() else text.lower()


@dataclass(frozen=True, kw_only=True)
class CheckOptions(ParallelOptions):
    """What `validate` and `report` share."""

    against: AnyPath | Store | Iterable[AnyPath | Store] = option(
        (), "A store that must share no group or image. May be repeated.", "OTHER", repeated=True
    )
    labels_only: bool = option(False, "Do not check checksums and images, which take most of the time.")
    pictures: int | str | None = option(
        None,
        "How many heads to compare with what models see in their pictures.  "
        f"[default: {SAMPLED_PICTURES} of those without landmarks]",
        "N|all",
        parse=count_or_all,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.pictures in (None, "all") or (type(self.pictures) is int and self.pictures >= 0)):
            raise InputError(f"--pictures takes a number of heads or 'all', not {self.pictures!r}")


@dataclass(frozen=True, kw_only=True)
class ValidateOptions(CheckOptions, WriteOptions):
    table: AnyPath | None = option(None, "Write id, nme, flagged and reason for every head.", "FILE.csv")
    max_nme: float | None = option(None, "Fail if the mean NME is above this, or unknown.", "PERCENT")
    points: str | None = option(
        None, "Use only the 'landmarks' or only the 'manual' points.", "NAME", choices=("landmarks", "manual")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_nme is not None and not self.max_nme > 0:
            raise InputError(f"--max-nme is a positive number of percent, such as 2.5, not {self.max_nme:g}")
        if self.table is None:
            self.refuse("a validation without --table", ["overwrite"])
