"""The demo's Panoptic step: a generated dome, with every second frame labelled straight from its videos."""

from pathlib import Path

from hpe_convert.drawing.sheet import write_sheet
from hpe_convert.jobs.panoptic import panoptic
from hpe_convert.synth.panoptic import write_dome


def run(out: Path) -> list[Path]:
    folder = out / "panoptic"
    store = panoptic(write_dome(folder / "dome"), folder / "store", stride=2, overwrite=True)
    return [store.path, write_sheet(store, folder / "sheet.png", overwrite=True)]
