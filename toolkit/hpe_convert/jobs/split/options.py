"""The options of `split`."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from hpe_convert.errors import InputError
from hpe_convert.runtime.options import WriteOptions, name_value_pairs, option


def _parse_shares(text: str) -> dict[str, float]:
    pairs = text.split(",")
    with suppress(ValueError):
        shares = {name.strip(): float(share.strip(" %")) for name, share in name_value_pairs(pairs).items()}
        if len(shares) == len(pairs):
            return shares
    raise ValueError(f"distinct names with numbers, as in train=80,val=10,test=10, not {text!r}")


@dataclass(frozen=True, kw_only=True)
class SplitOptions(WriteOptions):
    parts: Mapping[str, float] | None = option(
        None,
        "Each part's share of the heads, in any unit.  [default: train=80,val=10,test=10]",
        "SHARES",
        parse=_parse_shares,
    )
    folds: int | None = option(None, "Cross-validation: also write the splits NAME-1 to NAME-K.", "K")
    protocol: str | None = option(
        None, "biwi: 16 videos against 8, with no person on both sides.", "NAME", choices=("biwi",)
    )
    seed: int = option(0, "The same seed gives the same split.", "N", within=(0, math.inf))

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(choice is not None for choice in (self.parts, self.folds, self.protocol)) > 1:
            raise InputError("give only one of --parts, --folds and --protocol")
        if self.protocol:
            self.refuse("a protocol, whose split is fixed", ["seed"])
        if self.parts and not all(0 < share < math.inf for share in self.parts.values()):
            raise InputError("each part's share must be a number above 0")

    @property
    def shares(self) -> Mapping[str, float]:
        if self.folds is not None:
            return {f"fold{fold + 1}": 1 for fold in range(self.folds)}
        if self.protocol:
            return {"train": 16, "test": 8}
        return {"train": 0.8, "val": 0.1, "test": 0.1} if self.parts is None else self.parts
