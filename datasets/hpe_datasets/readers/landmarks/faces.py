"""A face as a label file gives it, whatever the container, before a scheme says what its points are."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.readers.landmarks.schemes import Key, point_name
from hpe_datasets.records import MAX_COORDINATE_PX

_LEAST_MESH_POINTS = 468  # MediaPipe's third number is depth. Other 3-D points need not lie in any image.
_NUMBERED = re.compile(r"(\D*?)(\d{1,4})(?:\.0)?")


class Points(NamedTuple):
    """`xy` is (N, 2), with NaN for a missing point. Without `keys`, their order alone places them."""

    xy: Floats
    keys: tuple[Key, ...] | None = None
    fractions: bool = False  # Of the image's width and height.


class Face(NamedTuple):
    """`place` is the file, and the line or key in it. `image` is None if the file is its image's own."""

    place: str
    points: Points | BadSample
    image: str | None = None
    size_wh: tuple[int, int] | None = None
    group: str = ""
    ignore: bool = False


def attempt[**P](read: Callable[P, Points], *args: P.args, **kwargs: P.kwargs) -> Points | BadSample:
    """One face's points or its fault, which must not cost the file's other faces."""
    try:
        return read(*args, **kwargs)
    except BadSample as bad:
        return bad


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    try:
        size_wh = round(float(width)), round(float(height))
    except TypeError, ValueError, OverflowError:
        return None
    return size_wh if all(0 < side <= MAX_COORDINATE_PX for side in size_wh) else None


def without_placeholders(points: Floats) -> Floats:
    """Points (..., 2) with NaN for those half given, and for (0, 0) and (-1, -1), which tools write for "missing"."""
    x, y = points[..., :1], points[..., 1:]
    return np.where(((x == y) & ((x == 0) | (x == -1))) | np.isnan(x) | np.isnan(y), np.nan, points)


def as_xy(rows: Any, place: str, counts: Collection[int] = ()) -> Floats:
    """Points (N, 2) from pairs, triples with a confidence, objects with x and y, or one flat list.

    A flat list holds triples if that, and not pairs, gives one of the `counts` of points.
    """
    try:
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            rows = [row and (row["x"], row["y"]) for row in rows]
        if isinstance(rows, list) and None in rows:
            width = max((len(row) for row in rows if isinstance(row, list | tuple)), default=0)
            rows = [[None] * width if row is None and width else row for row in rows]
        points = np.array(rows, float)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise BadSample("unreadable_label", f"{place}: not every point is a pair of numbers") from error
    if points.ndim == 1:
        size = len(points)
        triples = size % 3 == 0 and size // 3 in counts and (size % 2 or size // 2 not in counts)
        points = points.reshape(-1, 3) if triples else points if size % 2 else points.reshape(-1, 2)
    if points.shape[1:] == (3,):
        if len(points) < _LEAST_MESH_POINTS:
            if ((points[:, 2] < -1) | (points[:, 2] > 2)).any():
                raise BadSample(
                    "not_2d", f"{place}: its points have three coordinates; expected two, in pixels"
                )
            points[points[:, 2] <= 0] = np.nan
        points = points[:, :2]
    if points.shape[1:] != (2,):
        raise BadSample("unreadable_label", f"{place}: expected points of shape (N, 2), got {points.shape}")
    if (np.abs(points) > MAX_COORDINATE_PX).any():
        raise BadSample("bad_position", f"{place}: a point lies over {MAX_COORDINATE_PX:,.0f} pixels out")
    return without_placeholders(points)


def in_order(rows: Any, place: str, counts: Collection[int] = ()) -> Points:
    return Points(as_xy(rows, place, counts))


def by_label(labels: Sequence[str], rows: Any, place: str) -> Points:
    """Points that each have a label: a number such as `07` or `p7`, a name, or a part's name and a number."""
    xy = as_xy(rows, place)
    if len(xy) != len(labels):
        raise BadSample("unreadable_label", f"{place}: not every point is a pair of numbers")
    found = [match for label in labels if (match := _NUMBERED.fullmatch(label.strip().lower()))]
    if not labels or len(found) < len(labels):
        if 2 * len(found) > len(labels):
            odd = next(label for label in labels if not _NUMBERED.fullmatch(label.strip()))
            raise BadSample("unreadable_label", f"{place}: the point {odd!r} has no number, as the others do")
        names = tuple(map(point_name, labels))
        return Points(xy, names if names and len(set(names)) == len(names) else None)
    parts, numbers = [match[1] for match in found], [int(match[2]) for match in found]
    if len(set(numbers)) == len(numbers):
        return Points(xy[np.argsort(numbers)], tuple(sorted(numbers)))
    (part, number), uses = Counter(zip(parts, numbers, strict=True)).most_common(1)[0]
    if uses > 1:
        reason = "several_faces" if len(numbers) > 1.5 * len(set(numbers)) else "conflicting_labels"
        raise BadSample(
            reason, f"{place}: point {part}{number} is there {uses} times. Give each face a group of its own"
        )
    # Each part counts anew, as in jaw_0 and nose_0.
    rank = {part: at for at, part in enumerate(dict.fromkeys(parts))}
    return Points(xy[np.lexsort((numbers, [rank[part] for part in parts]))])
