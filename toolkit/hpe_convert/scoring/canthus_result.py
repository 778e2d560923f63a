"""The files of a canthus result, and the columns of its table."""

import os
from collections.abc import Sequence
from pathlib import Path

FORMAT_VERSION = 1
TABLE, RECORD, SKIPPED, OVERLAYS = "canthi.csv", "canthi.json", "skipped.csv", "overlays"
SIDES = ("right", "left")
RINGS = (1, 2, 3, 4)
ANGLES = ("yaw", "pitch", "roll")
PER_SIDE = ("x", "y", "refined_x", "refined_y", "visible", "reading", "reason")
REGIONS = tuple(f"{side}_region_k{k}" for side in SIDES for k in RINGS)


def is_canthus_result(path: str | os.PathLike[str]) -> bool:
    """Whether a path is what `canthus` wrote: its folder, or the table in it."""
    return (Path(path) / TABLE).is_file() or (Path(path).name == TABLE and Path(path).is_file())


def columns(units: Sequence[str], recording: bool) -> list[str]:
    """A value's column is named for its unit, so that an intensity is never taken for degrees."""
    return [
        *("image", *(["frame"] if recording else []), "face"),
        *units,
        *(f"window_{unit}" for unit in units if recording),
        *("reason", "unit", *ANGLES),
        *(f"{side}_{name}" for side in SIDES for name in PER_SIDE),
        *("face_max", "face_max_x", "face_max_y"),
        *REGIONS,
    ]
