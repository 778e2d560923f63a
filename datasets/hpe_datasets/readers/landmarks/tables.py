"""Tables with a face a row, in columns `x0, y0, x1, y1, ...`, as Charlotte-ThermalFace has them."""

from collections.abc import Iterator
from itertools import count, product, takewhile

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.names import IMAGE_COLUMNS
from hpe_datasets.io.tables import Table, read_header, read_table
from hpe_datasets.readers.landmarks.files import to_ibug, unknown_scheme, without_placeholders

TABLE_SUFFIXES = frozenset({".csv", ".tsv"})
_NAME_COLUMNS = (*IMAGE_COLUMNS, "name", "id")
_POINT_PATTERNS = [
    f"{prefix}{pattern}"
    for prefix in ("landmark_", "landmark", "lm_", "lm", "pt_", "pt", "p", "")
    for pattern in ("{n}_{axis}", "{n}{axis}", "{axis}_{n}", "{axis}{n}")
]
_SUMMARY_ROWS = ("total", "sum", "mean", "average")
_CHARLOTTE_POINTS = 73


def is_landmark_table(start: bytes) -> bool:
    """Whether a table that starts with these bytes has more points than a box or a few keypoints."""
    return bool(read_header(start, ["x20"]))


def point_columns(table: Table) -> list[str]:
    """The longest run of columns of numbered points, counted from 0 or 1: x, y of the first point, and so on."""
    runs = []
    for pattern, first in product(_POINT_PATTERNS, (0, 1)):
        names = (pattern.format(n=number, axis=axis) for number in count(first) for axis in "xy")
        run = list(takewhile(table.__contains__, names))
        runs.append(run[: len(run) // 2 * 2])
    return max(runs, key=len)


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
