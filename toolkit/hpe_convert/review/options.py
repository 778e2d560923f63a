"""The options of `review`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hpe_convert.jobs.validate.options import SAMPLED_PICTURES, CheckOptions, count_or_all
from hpe_convert.runtime.options import ParallelOptions, option


@dataclass(frozen=True, kw_only=True)
class ReviewOptions(ParallelOptions):
    port: int = option(0, "The port to listen on; 0 takes any free one.", "N", within=(0, 65535))
    browser: bool = option(True, "Only print the address.")
    pictures: int | str | None = option(
        None,
        "How many heads to rank by what models see in their pictures.  "
        f"[default: {SAMPLED_PICTURES} in a store without landmarks]",
        "N|all",
        parse=count_or_all,
    )
    on_ready: Callable[[str, Path], object] = option(
        print, "Called with the page's address and the corrections file's path.", in_cli=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        CheckOptions(pictures=self.pictures)  # Refuses what `validate` would.
