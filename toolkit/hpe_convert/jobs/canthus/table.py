"""A measurement as a row of canthi.csv."""

import math
from typing import Any

import numpy as np
import orjson

from hpe_convert.jobs.canthus.meter import Measurement
from hpe_convert.scoring.canthus_result import ANGLES, PER_SIDE, RINGS, SIDES
from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.io.radiometric import rescale_points

Row = dict[str, Any]


def as_row(image: str, frame: int | None, face: Measurement, scale_xy: Floats) -> Row:
    """`scale_xy` takes the pixels that were measured to those that are reported."""
    reading, place = face.reading, face.location
    row: Row = {"image": image, "frame": frame, "face": face.face, "reason": face.reason, "unit": face.unit}
    values = {
        face.unit: reading.value,
        f"window_{face.unit}": face.window_value,
        "face_max": reading.face_max,
        "raw_celsius": face.raw_celsius,
        "reference_celsius": face.reference_celsius,
    }
    numbers = dict(
        zip(
            ("face_max_x", "face_max_y"),
            rescale_points(np.array(reading.face_max_xy), scale_xy).tolist(),
            strict=True,
        )
    )
    for index, side in enumerate(SIDES):
        values[f"{side}_reading"], row[f"{side}_reason"] = reading.sides[index], reading.side_reasons[index]
        if place:
            values[f"{side}_region_mean"] = reading.region_means[index]
            row[f"{side}_region_pixels"] = reading.region_pixels[index]
            points = (
                rescale_points(np.array([place.canthi[index], reading.refined[index]]), scale_xy)
                .ravel()
                .tolist()
            )
            numbers |= {f"{side}_{name}": value for name, value in zip(PER_SIDE, points, strict=False)}
            row[f"{side}_visible"] = bool(place.visible[index])
            hulls = rescale_points(place.regions[index], scale_xy)
            row |= {f"{side}_region_k{k}": _polygon_text(hulls[k - 1]) for k in RINGS}
    if place:
        numbers |= dict(zip(ANGLES, matrix_to_angles(place.rotation).tolist(), strict=True))
        numbers |= {"eye_match": face.eye_match, "face_score": place.score, "misfit_mm": place.misfit_mm}
        row |= {
            "px_per_mm": round(place.px_per_mm, 3),
            "polarity": "black-hot" if face.is_black_hot else "white-hot",
        }
    row |= {name: round(value, 2) for name, value in numbers.items()}
    return row | rounded(values, face.unit)


def rounded(values: dict[str, float], unit: str) -> Row:
    """The known values. An intensity may be on any scale, such as 0 to 1."""
    digits = ".2f" if unit == "celsius" else ".6g"
    return {name: float(format(value, digits)) for name, value in values.items() if math.isfinite(value)}


def _polygon_text(hull: Floats) -> str:
    return orjson.dumps(hull[np.isfinite(hull[:, 0])].round(2).tolist()).decode()
