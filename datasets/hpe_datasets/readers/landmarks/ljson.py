"""menpo's LJSON, versions 1 to 3. Points are [y, x]."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from hpe_datasets.errors import BadSample
from hpe_datasets.landmarks import LANDMARK_COUNT
from hpe_datasets.readers.landmarks.faces import Face, Points, as_xy, attempt

_EYES = (list(range(36, 42)), list(range(42, 48)))
_EYE_LABEL = re.compile(r"(?:l|r|left|right)[ _-]?eye", re.IGNORECASE)


def ljson_faces(content: Mapping[str, Any], name: str, counts: Collection[int]) -> list[Face]:
    match content.get("groups"):
        case list(groups):
            bodies = {name: _joined_groups(groups)}
        case dict(groups):
            bodies = _face_groups(groups, name, counts)
        case _:
            bodies = {name: dict(content)}
    return [Face(place, attempt(_points, body, place)) for place, body in bodies.items()]


def _points(body: Mapping[str, Any], place: str) -> Points:
    """A version 2 file or a version 3 group."""
    rows = body["landmarks"]["points"]
    if len(rows) == LANDMARK_COUNT:
        _check_eyes(body.get("labels") or (), place)
    return Points(as_xy(rows, place)[:, ::-1])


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


def _face_groups(groups: Mapping[str, Any], name: str, counts: Collection[int]) -> dict[str, Any]:
    """Of a version 3 file's groups, the different ones that are whole faces. Others hold such things as pupils."""
    sizes = [len(body["landmarks"]["points"]) for body in groups.values()]
    size = max([size for size in sizes if size in counts] or sizes, default=0)
    faces = {
        repr(points): (f"{name}, {key}", body)
        for key, body in groups.items()
        if len(points := body["landmarks"]["points"]) == size
    }
    return dict(faces.values()) or {name: {"landmarks": {"points": []}}}
