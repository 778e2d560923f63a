"""The options of `review`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hpe_convert.runtime.options import ParallelOptions, option


@dataclass(frozen=True, kw_only=True)
class ReviewOptions(ParallelOptions):
    port: int = option(0, "The port to listen on; 0 takes any free one.", "N", within=(0, 65535))
    browser: bool = option(True, "Only print the address.")
    on_ready: Callable[[str, Path], object] = option(
        print, "Called with the page's address and the corrections file's path.", in_cli=False
    )
