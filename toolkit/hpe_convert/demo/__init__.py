"""Every job on generated heads, with nothing to download."""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from hpe_datasets.errors import InputError

STEPS = ("relabel", "panoptic", "thermal", "canthus", "export", "report")
_MARKER = ".hpe-convert-demo"


def run_demo(out: str | os.PathLike[str]) -> Iterator[tuple[str, list[Path]]]:
    """Run each job in turn under `out`, yielding its name and what it wrote. An earlier demo there is replaced."""
    out = Path(out).absolute()
    if out.exists() and any(out.iterdir()) and not (out / _MARKER).exists():
        raise InputError(f"{out} is not empty and is not an earlier demo. Use another folder.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()
    for step in STEPS:
        yield step, import_module(f"{__name__}.{step}").run(out)
