"""The demo's thermal step: a generated set, its store of ground truth and a contact sheet."""

from pathlib import Path

from hpe_convert.drawing.sheet import write_sheet
from hpe_convert.jobs.thermal import thermal
from hpe_convert.synth.thermal import write_thermal_set


def run(out: Path) -> list[Path]:
    source = write_thermal_set(out / "thermal" / "source", 48)
    store = thermal(source, out / "thermal" / "store", workers=1, overwrite=True, progress=False)
    return [source, store.path, write_sheet(store, out / "thermal" / "sheet.png", count=12, overwrite=True)]
