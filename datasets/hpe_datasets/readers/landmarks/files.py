"""Landmark files: `.pts`, menpo's LJSON, LabelMe shapes and JSON lists of points.

Everything comes out as (68, 2) in iBUG order: x, y in zero-based pixels, and NaN for a missing point.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import ArrayLike

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.text import decode_text, parse_json
from hpe_datasets.landmarks import LANDMARK_COUNT

LANDMARK_SUFFIXES = frozenset({".pts", ".ljson", ".json"})
MAX_COORDINATE_PX = 1e6

_WITHOUT_INNER_CORNERS = [point for point in range(LANDMARK_COUNT) if point not in (60, 64)]
# A scheme is known by its number of points, and lists the iBUG slots of its first ones.
SCHEMES: dict[int, Sequence[int]] = {
    68: range(68),
    73: range(68),  # Charlotte-ThermalFace adds five on the forehead.
    70: range(68),  # OpenPose and T-FAKE add the pupils.
    66: _WITHOUT_INNER_CORNERS,
    54: [*range(48), 48, 51, 54, 57, 62, 66],  # SF-TL54
    51: range(17, 68),
    49: _WITHOUT_INNER_CORNERS[17:],
    48: range(48),  # SF-TL54 without its mouth.
}
_CHARLOTTE_PROFILE_POINTS = 43
_EYES = (list(range(36, 42)), list(range(42, 48)))
_EYE_LABEL = re.compile(r"(?:l|r|left|right)[ _-]?eye", re.IGNORECASE)
_PTS_COUNT = re.compile(r"n_points\s*:\s*(\d{1,9})", re.IGNORECASE)


def read_landmarks(data: bytes, name: str) -> Floats:
    """The face in a `.pts`, `.ljson` or `.json` file, by the suffix of `name`. Raises `BadSample`."""
    if name.lower().endswith(".pts"):
        return to_ibug(parse_pts(data, name), name)
    return json_landmarks(label_json(data, name), name)


def parse_pts(data: bytes, name: str) -> Floats:
    """The points (N, 2) of a `.pts` file, which counts pixels from 1."""
    try:
        header, brace, rest = decode_text(data, name).partition("{")
    except InputError as error:
        raise BadSample("unreadable_label", str(error)) from error
    body, _, after = rest.partition("}")
    if "{" in after:
        raise BadSample("several_faces", f"{name}: more than one list of points; expected one face")
    if not brace:
        raise BadSample("unreadable_label", f"{name}: not a .pts file, which has `x y` lines between braces")
    rows = [_pts_cells(line) for line in body.splitlines() if line.strip()]
    stated = _PTS_COUNT.search(header)
    if stated and int(stated[1]) != len(rows):
        raise BadSample(
            "incomplete_label", f"{name}: its header says {stated[1]} points, and it has {len(rows)}"
        )
    return _as_points(rows, name) - 1


def _pts_cells(line: str) -> list[str]:
    """A comma is a decimal mark where something else separates the two numbers."""
    cells = line.replace(";", " ").replace(", ", " ").split()
    return [cell.replace(",", ".") for cell in cells] if len(cells) > 1 else line.split(",")


def label_json(data: bytes, name: str) -> Any:
    """The content of a JSON label file. Raises `BadSample`."""
    try:
        return parse_json(data)
    except ValueError as error:
        raise BadSample("unreadable_label", f"{name}: not valid JSON ({error})") from error


def is_name_map(content: Any) -> bool:
    """Whether parsed JSON is an object of image name to points."""
    if not isinstance(content, dict) or content.keys() & {"landmarks", "groups", "shapes", "points"}:
        return False
    lists = [value for value in content.values() if isinstance(value, list) and value]
    return any(isinstance(value[0], list) or len(value) // 2 in SCHEMES for value in lists)


def json_landmarks(content: Any, name: str) -> Floats:
    """The face in parsed JSON: LJSON of any version, LabelMe shapes, or a list of [x, y]."""
    try:
        match content:
            case {"landmarks": {"points": _}}:
                return _ljson(content, name)
            case {"groups": list(groups)}:
                return _ljson(_joined_groups(groups), name)
            case {"groups": dict(groups)}:
                return _ljson(_face_group(groups, name), name)
            case {"shapes": list(shapes)}:
                return _labelme(shapes, name)
            case list(points) | {"landmarks": list(points)} | {"points": list(points)}:
                return to_ibug(_as_points(points, name), name)
    except (KeyError, TypeError, AttributeError) as error:
        raise BadSample(
            "unreadable_label", f"{name}: a part of it is missing or misshapen ({error!r})"
        ) from error
    raise BadSample("not_landmarks", f"{name}: not LJSON, LabelMe shapes or a list of [x, y] points")


def to_ibug(points_xy: Floats, name: str) -> Floats:
    """Points (N, 2) of one of the `SCHEMES` in their iBUG slots (68, 2)."""
    count = len(points_xy)
    if count not in SCHEMES:
        raise BadSample(*unknown_scheme(count, name))
    slots = SCHEMES[count]
    if count == LANDMARK_COUNT:
        return points_xy
    landmarks = np.full((LANDMARK_COUNT, 2), np.nan)
    landmarks[slots] = points_xy[: len(slots)]
    return landmarks


def unknown_scheme(count: int, name: str) -> tuple[str, str]:
    """The reason and detail for leaving out a face with this number of points."""
    if count == _CHARLOTTE_PROFILE_POINTS:
        return (
            "profile_scheme",
            f"{name}: {count} points, as in Charlotte-ThermalFace's profile scheme, which is not iBUG's "
            "and does not say which side is shown",
        )
    known = ", ".join(map(str, sorted(SCHEMES)))
    reason = "too_few_points" if count < min(SCHEMES) else "unknown_scheme"
    return reason, f"{name}: {count} points; the known schemes have {known}"


def without_placeholders(points: Floats) -> Floats:
    """Points (..., 2) with NaN for those half given, and for (0, 0) and (-1, -1), which tools write for "missing"."""
    x, y = points[..., :1], points[..., 1:]
    return np.where(((x == y) & ((x == 0) | (x == -1))) | np.isnan(x + y), np.nan, points)


def format_pts(points_xy: ArrayLike) -> bytes:
    """Zero-based points (N, 2) as a `.pts` file."""
    rows = [f"{x:.3f} {y:.3f}\n" for x, y in (np.asarray(points_xy, float) + 1).tolist()]
    return f"version: 1\nn_points: {len(rows)}\n{{\n{''.join(rows)}}}\n".encode()


def format_ljson(points_xy: ArrayLike) -> bytes:
    """Zero-based points (N, 2) as LJSON version 2."""
    points = np.asarray(points_xy, float)[:, ::-1].round(3).tolist()
    labels = [{"label": "all", "mask": list(range(len(points)))}]
    content = {"labels": labels, "landmarks": {"connectivity": [], "points": points}, "version": 2}
    return orjson.dumps(content, option=orjson.OPT_INDENT_2)


def _as_points(rows: Sequence[Any], name: str) -> Floats:
    try:
        points = np.array(
            [(None, None) if row is None else row for row in rows] if None in rows else rows, float
        )
    except (ValueError, TypeError) as error:
        raise BadSample("unreadable_label", f"{name}: not every point is a pair of numbers") from error
    if points.ndim == 1 and len(points) % 2 == 0:
        points = points.reshape(-1, 2)
    if points.shape[1:] == (3,):
        raise BadSample("not_2d", f"{name}: its points have three coordinates; expected two, in pixels")
    if points.shape[1:] != (2,):
        raise BadSample("unreadable_label", f"{name}: expected points of shape (N, 2), got {points.shape}")
    if (np.abs(points) > MAX_COORDINATE_PX).any():
        raise BadSample("bad_position", f"{name}: a point lies over {MAX_COORDINATE_PX:,.0f} pixels out")
    return without_placeholders(points)


def _ljson(body: Mapping[str, Any], name: str) -> Floats:
    """A version 2 file or a version 3 group. Points are [y, x]."""
    rows = body["landmarks"]["points"]
    if len(rows) == LANDMARK_COUNT:
        _check_eyes(body.get("labels") or (), name)
    return to_ibug(_as_points(rows, name)[:, ::-1], name)


def _check_eyes(labels: Sequence[Mapping[str, Any]], name: str) -> None:
    """Tools disagree on which eye is the left one, so only the places of the two are checked."""
    for label in labels:
        if _EYE_LABEL.fullmatch(label["label"]) and (mask := sorted(label["mask"])) and mask not in _EYES:
            raise BadSample(
                "wrong_order",
                f"{name}: its group {label['label']!r} is points {mask[0]} to {mask[-1]}; "
                "iBUG order has the eyes at 36 to 41 and 42 to 47",
            )


def _joined_groups(groups: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Version 1 in the layout of version 2."""
    points: list[Any] = []
    labels = []
    for group in groups:
        start = len(points)
        points += [landmark["point"] for landmark in group["landmarks"]]
        labels.append({"label": group.get("label", ""), "mask": range(start, len(points))})
    return {"landmarks": {"points": points}, "labels": labels}


def _face_group(groups: Mapping[str, Any], name: str) -> Any:
    """Of a version 3 file's groups, the one that is a face; others hold such things as pupils."""
    faces = {key: body for key, body in groups.items() if len(body["landmarks"]["points"]) in SCHEMES}
    if len(faces) > 1 and len({repr(body["landmarks"]["points"]) for body in faces.values()}) > 1:
        raise BadSample("several_faces", f"{name}: the groups {', '.join(faces)} each hold a face; keep one")
    largest = max(groups.values(), key=lambda body: len(body["landmarks"]["points"]), default=None)
    return next(iter(faces.values()), largest or {"landmarks": {"points": []}})


def _labelme(shapes: Sequence[Mapping[str, Any]], name: str) -> Floats:
    """SF-TL54's files: a box called `face`, and the landmarks in the order of the other shapes."""
    marks = [
        shape
        for shape in shapes
        if str(shape.get("label")).lower() != "face" and shape.get("shape_type") != "rectangle"
    ]
    if len(shapes) - len(marks) > 1:
        raise BadSample("several_faces", f"{name}: {len(shapes) - len(marks)} face boxes; expected one face")
    if all(str(shape.get("label")).isdecimal() for shape in marks):
        marks.sort(key=lambda shape: float(shape["label"]))
    return to_ibug(_as_points([point for shape in marks for point in shape["points"]], name), name)
