"""The files of a result, and the columns of its table."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import matrix_to_angles

if TYPE_CHECKING:
    from hpe_convert.jobs.canthus.meter import Measurement

FORMAT_VERSION = 1
TABLE, RECORD, SKIPPED, OVERLAYS = "canthi.csv", "canthi.json", "skipped.csv", "overlays"
SIDES = ("right", "left")
RINGS = (1, 2, 3, 4)
Row = dict[str, Any]

_PER_SIDE = ("x", "y", "refined_x", "refined_y", "visible", "reading", "reason")


def is_canthus_result(path: str | os.PathLike[str]) -> bool:
    """Whether a path is what `canthus` wrote: its folder, or the table in it."""
    return (Path(path) / TABLE).is_file() or (Path(path).name == TABLE and Path(path).is_file())


def columns(units: Sequence[str], video: bool) -> list[str]:
    """A value's column is named for its unit, so that an intensity is never taken for degrees."""
    return [
        *("image", *(["frame"] if video else []), "face"),
        *units,
        *(f"window_{unit}" for unit in units if video),
        *("reason", "unit", "yaw", "pitch", "roll"),
        *(f"{side}_{name}" for side in SIDES for name in _PER_SIDE),
        *("face_max", "face_max_x", "face_max_y"),
        *(f"{side}_region_k{k}" for side in SIDES for k in RINGS),
    ]


def as_row(image: str, frame: int | None, face: Measurement) -> Row:
    reading, place = face.reading, face.location
    row: Row = {"image": image, "frame": frame, "face": face.face, "reason": face.reason, "unit": face.unit}
    values = {
        face.unit: reading.value,
        f"window_{face.unit}": face.window_value,
        "face_max": reading.face_max,
    }
    numbers = dict(zip(("face_max_x", "face_max_y"), reading.face_max_xy, strict=True))
    for index, side in enumerate(SIDES):
        values[f"{side}_reading"], row[f"{side}_reason"] = reading.sides[index], reading.side_reasons[index]
        if place:
            points = [*place.canthi[index].tolist(), *reading.refined[index].tolist()]
            numbers |= {f"{side}_{name}": value for name, value in zip(_PER_SIDE, points, strict=False)}
            row[f"{side}_visible"] = bool(place.visible[index])
            row |= {f"{side}_region_k{k}": _polygon_text(place.regions[index, k - 1]) for k in RINGS}
    if place:
        numbers |= dict(zip(("yaw", "pitch", "roll"), matrix_to_angles(place.rotation).tolist(), strict=True))
    row |= {name: round(value, 2) for name, value in numbers.items()}
    # An intensity may be on any scale, such as 0 to 1.
    digits = ".2f" if face.unit == "celsius" else ".6g"
    return row | {
        name: float(format(value, digits)) for name, value in values.items() if math.isfinite(value)
    }


def _polygon_text(hull: Floats) -> str:
    return orjson.dumps(hull[np.isfinite(hull[:, 0])].round(2).tolist()).decode()
