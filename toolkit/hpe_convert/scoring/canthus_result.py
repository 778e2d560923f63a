"""The files of a canthus result, and the columns of its table."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hpe_convert.runtime.journal import Journal
from hpe_convert.runtime.options import AnyPath
from hpe_convert.runtime.output_dir import Kind
from hpe_datasets.io.tables import unescape_cell
from hpe_datasets.io.text import parse_json

FORMAT_VERSION = 1
TABLE, RECORD, SKIPPED, OVERLAYS = "canthi.csv", "canthi.json", "skipped.csv", "overlays"
PEOPLE, LEARNT = "people.csv", "learnt.json"
SIDES = ("right", "left")
RINGS = (1, 2, 3, 4)
ANGLES = ("yaw", "pitch", "roll")
PER_SIDE = ("x", "y", "refined_x", "refined_y", "visible", "reading", "reason")
REGIONS = tuple(f"{side}_region_k{k}" for side in SIDES for k in RINGS)


def _unjournalled(folder: Path) -> Journal | None:
    """The files of a result that version 0.1 wrote. Its overlays are named for the frames in its tables."""
    files = set()
    with suppress(OSError, ValueError, TypeError, csv.Error):
        if {"format_version", "no_reading"} <= set(parse_json((folder / RECORD).read_bytes())):
            files = {TABLE, SKIPPED, RECORD}
            for table in (TABLE, SKIPPED):
                with (folder / table).open(encoding="utf-8", newline="") as lines:
                    for name in (unescape_cell(row[0]) for row in csv.reader(lines) if row):
                        drawn = f"{name}.png", f"{name.rpartition('#')[0]}.mp4"
                        files.update(f"{OVERLAYS}/{n}" for n in drawn if (folder / OVERLAYS / n).is_file())
    return Journal(RESULT.name, None, files) if files else None


RESULT = Kind("canthus", "a canthus result", last=RECORD, released=_unjournalled)


def is_canthus_result(path: AnyPath) -> bool:
    """Whether a path is what `canthus` wrote: its folder, or the table in it."""
    return (Path(path) / TABLE).is_file() or (Path(path).name == TABLE and Path(path).is_file())


def columns(units: Sequence[str], recording: bool, reference: bool) -> list[str]:
    """A value's column is named for its unit, so that an intensity is never taken for degrees."""
    return [
        *("image", *(["frame"] if recording else []), "face"),
        *units,
        *(f"window_{unit}" for unit in units if recording),
        *(["raw_celsius", "reference_celsius"] if reference else []),
        *("reason", "unit", *ANGLES),
        *(f"{side}_{name}" for side in SIDES for name in PER_SIDE),
        *("face_max", "face_max_x", "face_max_y"),
        *REGIONS,
        *(f"{side}_{name}" for side in SIDES for name in ("region_pixels", "region_mean")),
        *("px_per_mm", "eye_match", "face_score", "misfit_mm", "polarity"),
    ]


def people_columns(units: Sequence[str], reference: bool) -> list[str]:
    return [
        *("image", "face", *units, *(["raw_celsius"] if reference else []), "spread", "reason", "unit"),
        *("frames_used", "frames_seen", "first_frame", "last_frame", "best_frame", "best_image"),
    ]
