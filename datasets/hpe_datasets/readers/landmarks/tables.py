"""Tables with a face a row, in columns such as `x0, y0`, `part_0_x`, `left_eye_x` or `0, 1, 2`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, takewhile

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.named_rows import GROUP_COLUMNS, SIZE_COLUMNS, SUMMARY_ROWS, is_set
from hpe_datasets.io.tables import Table, read_header, read_table
from hpe_datasets.readers.landmarks.faces import (
    Face,
    Points,
    attempt,
    stated_size,
    without_placeholders,
)
from hpe_datasets.readers.landmarks.json_files import NAME_KEYS
from hpe_datasets.readers.landmarks.schemes import Key, Scheme, point_name
from hpe_datasets.readers.landmarks.settling import LEAST_POINTS
from hpe_datasets.records import MAX_COORDINATE_PX

TABLE_SUFFIXES = frozenset({".csv", ".tsv"})
_NUMBER_THEN_AXIS = re.compile(r"(?P<prefix>\D*)(?P<number>\d{1,4})[_.]?(?P<axis>[xy])")
_AXIS_THEN_NUMBER = re.compile(r"(?P<prefix>\D*)(?P<axis>[xy])[_.]?(?P<number>\d{1,4})")
_VALUE = re.compile(r"(?P<prefix>(?:landmarks?|(?:key)?points|k?pts)_?|)(?P<number>\d{1,4})")
# pandas leaves the column of its index without a name.
_UNNAMED_FIRST = re.compile(
    rb'^(?:\xef\xbb\xbf)?"?(?:unnamed: 0)?"?(?=([,;\t]) *"?(?:0"?\1 *"?1\b|\w*(?:x_?[01]|[01]_?x)\b))',
    re.I | re.M,
)
_HEADER_BYTES = 1 << 16
_CHARLOTTE_POINTS, _CHARLOTTE_PROFILE_POINTS = 73, 43


def numbered_points(columns: Iterable[str]) -> dict[int, tuple[str, str]]:
    """By a point's number, its columns of x and y: the largest family among these.

    A family is such as `x0`, `x_0`, `0_x` or `part_0_x`, or the bare `0, 1, 2, ...` of x and y in turn.
    """
    families = defaultdict[tuple[int, str], dict[tuple[int, str], str]](dict)
    values = defaultdict[str, dict[int, str]](dict)
    for column in columns:
        for form, pattern in enumerate((_NUMBER_THEN_AXIS, _AXIS_THEN_NUMBER)):
            if found := pattern.fullmatch(column):
                families[form, found["prefix"]][int(found["number"]), found["axis"]] = column
        if found := _VALUE.fullmatch(column):
            values[found["prefix"]][int(found["number"])] = column
    choices = [
        {
            n: (family[n, "x"], family[n, "y"])
            for n, axis in sorted(family)
            if axis == "x" and (n, "y") in family
        }
        for family in families.values()
    ]
    for run in values.values():
        names = [run[number] for number in takewhile(run.__contains__, count(min(run)))]
        if min(run) <= 1 and len(names) == len(run) and len(names) % 2 == 0:
            choices.append(dict(enumerate(zip(names[::2], names[1::2], strict=True))))
    return max(choices, key=len, default={})


def point_columns(table: Table) -> list[str]:
    """The run of columns of numbered points, counted from 0 or 1: x, y of the first point, and so on."""
    points = numbered_points(table.frame.columns)
    return [name for n in takewhile(points.__contains__, count(int(0 not in points))) for name in points[n]]


def points_of(columns: Sequence[str], schemes: Sequence[Scheme]) -> Mapping[Key, tuple[str, str]]:
    """The columns of a face's points, numbered or named; none if they are too few for one."""
    names = {key for scheme in schemes for key in scheme.slots if not scheme.count}
    named: dict[Key, tuple[str, str]] = {
        key: (column, f"{column[:-1]}y")
        for column in columns
        if column.endswith("x") and (key := point_name(column[:-1])) in names and f"{column[:-1]}y" in columns
    }
    numbered: dict[Key, tuple[str, str]] = {**numbered_points(columns)}  # type: ignore[dict-item]
    found = max(numbered, named, key=len)
    return found if len(found) >= LEAST_POINTS else {}


def _with_name_column(data: bytes) -> bytes:
    start = data[:_HEADER_BYTES]
    if read_header(start, NAME_KEYS):
        return data
    return _UNNAMED_FIRST.sub(b"image", start, count=1) + data[_HEADER_BYTES:]


def landmark_header(start: bytes, schemes: Sequence[Scheme]) -> list[str]:
    """The columns of a table that starts with these bytes, if it has a face's points."""
    start = _with_name_column(start)
    header = read_header(start, NAME_KEYS) or read_header(start, ["x1", "x_1", "part_1_x", "landmark_1_x"])
    return header if points_of(header, schemes) else []


def table_points(table: Table, schemes: Sequence[Scheme]) -> tuple[Points | None, list[str]]:
    """All the rows' points, as `xy` of (rows, N, 2), if a row has a face's. Also the columns of numbered ones."""
    if not (points := points_of(list(table.frame.columns), schemes)):
        return None, []
    columns = [column for pair in points.values() for column in pair]
    xy = table.numbers(*columns).reshape(len(table), len(points), 2)
    keys = tuple(points)
    # Where every point has its columns, their count is the scheme's.
    is_whole = keys in (tuple(range(len(keys))), tuple(range(1, len(keys) + 1)))
    return Points(xy, None if is_whole else keys), columns if isinstance(keys[0], int) else []


def table_faces(data: bytes, name: str, schemes: Sequence[Scheme]) -> Iterator[Face]:
    """A face for each row. Raises `InputError` if the table as a whole cannot be used."""
    table = read_table(_with_name_column(data), NAME_KEYS, text=[*GROUP_COLUMNS, "ignore"], name=name)
    if (points := table_points(table, schemes)[0]) is None:
        raise InputError(
            f"{name}: expected columns x0, y0, x1, y1 and so on, for {LEAST_POINTS} points or more"
        )
    images, groups, ignore = (
        next((table.text(column) for column in columns if column in table), [""] * len(table))
        for columns in (NAME_KEYS, GROUP_COLUMNS, ["ignore"])
    )
    sizes = next((table.numbers(*pair) for pair in SIZE_COLUMNS if all(map(table.__contains__, pair))), None)
    for row, (line, xy) in enumerate(zip(table.lines, without_placeholders(points.xy), strict=True)):
        place, size_wh = f"{name}, line {line}", None if sizes is None else stated_size(*sizes[row])
        own = attempt(_row_points, images[row], xy, points.keys, place)
        yield Face(place, own, images[row], size_wh, groups[row], is_set(ignore[row]))


def _row_points(image: str, xy: Floats, keys: tuple[Key, ...] | None, place: str) -> Points:
    if image.lower() in SUMMARY_ROWS:
        raise BadSample("not_landmarks", f"{place}: the row {image!r} sums up the table")
    if (np.abs(xy) > MAX_COORDINATE_PX).any():
        raise BadSample("bad_position", f"{place}: a point lies over {MAX_COORDINATE_PX:,.0f} pixels out")
    if keys or len(xy) != _CHARLOTTE_POINTS:
        return Points(xy, keys)
    # Charlotte's rows are filled from the left, so in one that lacks a point no column is known.
    filled = int(np.flatnonzero(np.isfinite(xy[:, 0])).max(initial=-1)) + 1
    if filled not in (_CHARLOTTE_POINTS, _CHARLOTTE_PROFILE_POINTS):
        raise BadSample(
            "unknown_scheme" if filled else "too_few_points",
            f"{place}: {filled} points, where a frontal row has {_CHARLOTTE_POINTS} and a profile "
            f"{_CHARLOTTE_PROFILE_POINTS}",
        )
    return Points(xy[:filled])
