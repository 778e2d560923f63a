"""Tables with a face a row, in columns `x0, y0, x1, y1, ...`, as Charlotte-ThermalFace has them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, takewhile

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.names import IMAGE_COLUMNS
from hpe_datasets.io.tables import Table, read_header, read_table
from hpe_datasets.readers.landmarks.files import to_ibug, unknown_scheme, without_placeholders

TABLE_SUFFIXES = frozenset({".csv", ".tsv"})
_NAME_COLUMNS = (*IMAGE_COLUMNS, "name", "id")
_NUMBER_THEN_AXIS = re.compile(r"(?P<prefix>\D*)(?P<number>\d{1,4})[_.]?(?P<axis>[xy])")
_AXIS_THEN_NUMBER = re.compile(r"(?P<prefix>\D*)(?P<axis>[xy])[_.]?(?P<number>\d{1,4})")
_VALUE = re.compile(r"(?P<prefix>(?:landmarks?|(?:key)?points|k?pts)_?|)(?P<number>\d{1,4})")
_SUMMARY_ROWS = ("total", "sum", "mean", "average")
_CHARLOTTE_POINTS = 73


def is_landmark_table(start: bytes) -> bool:
    """Whether a table that starts with these bytes has more points than a box or a few keypoints."""
    return bool(read_header(start, ["x20"]))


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


def read_landmark_table(data: bytes, name: str) -> Iterator[tuple[str, str, Floats | BadSample]]:
    """For each row: the image it names, its place in the file, and its landmarks (68, 2) or why it has none."""
    table = read_table(data, _NAME_COLUMNS, name=name)
    key = next(column for column in _NAME_COLUMNS if column in table)
    if not (columns := point_columns(table)):
        raise InputError(f"{name}: expected columns x0, y0, x1, y1 and so on")
    faces = without_placeholders(table.numbers(*columns).reshape(len(table), len(columns) // 2, 2))
    for image, line, points in zip(table.text(key), table.lines, faces, strict=True):
        place = f"{name}, line {line}"
        try:
            if image.lower() in _SUMMARY_ROWS:  # A sum or mean of faces would pass for one.
                raise BadSample("not_landmarks", f"{place}: the row {image!r} sums up the table")
            yield image, place, _landmarks(points, place)
        except BadSample as bad:
            yield image, place, bad


def _landmarks(points: Floats, place: str) -> Floats:
    # Charlotte's rows are filled from the left, so in a shorter one no column is known to be its iBUG point.
    if len(points) == _CHARLOTTE_POINTS:
        filled = int(np.flatnonzero(np.isfinite(points[:, 0])).max(initial=-1)) + 1
        if filled < _CHARLOTTE_POINTS:
            reason, detail = unknown_scheme(filled, place)
            odd = f"{place}: {filled} points, where a frontal row has {_CHARLOTTE_POINTS} and a profile 43"
            raise BadSample(reason, detail if reason == "profile_scheme" else odd)
    return to_ibug(points, place)
