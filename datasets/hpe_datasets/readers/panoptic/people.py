"""The faces and bodies of one frame, from the bytes of its two JSON files."""

from dataclasses import dataclass
from json import JSONDecodeError
from typing import Any

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.text import parse_json

MAX_PEOPLE = 100  # The dome holds about ten.
MIN_SCORE = 0.1  # The official toolbox trusts nothing at or below this.

# Rows of `Body.joints_cm`.
NECK, NOSE, HIP_CENTRE, LEFT_SHOULDER, RIGHT_SHOULDER = 0, 1, 2, 3, 9
LEFT_EYE, LEFT_EAR, RIGHT_EYE, RIGHT_EAR = 15, 16, 17, 18


@dataclass(frozen=True)
class Faces:
    """The F face records of a frame, in the file's order. A negative id marks a dummy record, or one without an id."""

    ids: list[int]
    landmarks_cm: Floats  # (F, 70, 3) iBUG's 68, then the pupils; NaN where missing
    views: Array  # (F, 70) how many cameras saw each point; 0 where the file does not say


@dataclass(frozen=True)
class Bodies:
    """The B body records of a frame. Their ids need not agree with those of the faces."""

    ids: list[int]
    joints_cm: Floats  # (B, 19, 3) NaN where missing


def parse_faces(data: bytes, name: str) -> Faces:
    """Read a `faceRecon3D` file. A malformed record becomes a face without points, and spares the rest."""
    ids, records = _records(data, name, "people")
    points, scores = np.zeros((len(ids), 210)), np.zeros((len(ids), 70))
    views = np.zeros((len(ids), 70), np.int64)
    for row, record in enumerate(records):
        try:
            face = record["face70"]
            points[row], scores[row] = _numbers(face["landmarks"], 210), _numbers(face["averageScore"], 70)
            if len(seen_by := face.get("visibility") or ()) == 70:
                views[row] = list(map(len, seen_by))
        except KeyError, TypeError, ValueError:
            scores[row] = 0
    return Faces(ids, _mask_missing(points.reshape(-1, 70, 3), scores), views)


def parse_bodies(data: bytes, name: str) -> Bodies:
    """Read a `body3DScene` file. A malformed record becomes a body without joints."""
    ids, records = _records(data, name, "bodies")
    joints = np.zeros((len(ids), 19, 4))
    for row, record in enumerate(records):
        try:
            joints[row] = _numbers(record["joints19"], 76).reshape(19, 4)
        except KeyError, TypeError, ValueError:
            continue
    return Bodies(ids, _mask_missing(joints[..., :3], joints[..., 3]))


def _records(data: bytes, name: str, key: str) -> tuple[list[int], list[Any]]:
    try:
        records = parse_json(data)[key]
        ids = [int(record.get("id", -1)) for record in records]
    except JSONDecodeError as error:
        if not data.strip():
            raise BadSample("empty_json", f"{name} is empty") from error
        if data.count(b"{") > data.count(b"}"):
            raise BadSample("truncated_json", f"{name} is cut short at {len(data)} bytes") from error
        raise BadSample("invalid_json", f"{name}: {error}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadSample("invalid_json", f"{name} has no list of {key} with whole numbers for ids") from error
    if len(ids) > MAX_PEOPLE:
        raise BadSample("invalid_json", f"{name} lists {len(ids)} {key}; the limit is {MAX_PEOPLE}")
    return ids, records


def _numbers(values: Any, count: int) -> Floats:
    if len(values) != count:
        raise ValueError
    return np.fromiter(values, np.float64, count)


def _mask_missing(points_cm: Floats, scores: Floats) -> Floats:
    # A missing point is written as the origin. Nothing real is a kilometre away.
    reach = np.abs(points_cm).max(axis=-1)
    return np.where(((scores > MIN_SCORE) & (reach > 0) & (reach < 1e5))[..., None], points_cm, np.nan)
