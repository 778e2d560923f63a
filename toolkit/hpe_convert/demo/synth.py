"""The demo's generated scenes: whole people from every side."""

from pathlib import Path

from hpe_convert.drawing.sheet import write_sheet
from hpe_convert.jobs.synth.job import synthesise


def run(out: Path) -> list[Path]:
    folder = out / "synth"
    store = synthesise(folder / "store", count=6, people=3, min_head=48, overwrite=True)
    return [store.path, write_sheet(store, folder / "sheet.png", overwrite=True)]
