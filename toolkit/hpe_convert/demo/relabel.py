"""The demo's main job: rendered heads in AFLW2000's layout, relabelled with cubes."""

from pathlib import Path

from hpe_convert.drawing.sheet import write_sheet
from hpe_convert.jobs.relabel.job import relabel
from hpe_convert.synth.faces import write_aflw2000


def run(out: Path) -> list[Path]:
    folder = out / "relabel"
    store = relabel(write_aflw2000(folder / "source", 120), folder / "store", overwrite=True)
    return [store.path, write_sheet(store, folder / "sheet.png", overwrite=True)]
