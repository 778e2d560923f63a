"""Frames as text: a matrix of numbers with a line for each row of pixels, as thermal cameras export them."""

import io
import re
from contextlib import suppress
from itertools import pairwise

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import File, FileTree, split_suffix
from hpe_datasets.io.text import NOT_UTF8

MATRIX_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
MIN_SIDE_PX = 24
_LEAST_BYTES = 3 * MIN_SIDE_PX**2
_START_BYTES, _START_LINES, _SAMPLE_ROWS = 1 << 18, 100, 10
_FRAME_TITLE = re.compile(r"Frame \d+", re.IGNORECASE)  # FLIR's programs put it before a frame's first row.
_NUMBER = re.compile(r"(?<![^\s,;|])[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?![^\s,;|])")
_DRESSING = re.compile("\"|'| ?\N{DEGREE SIGN} ?[CF]?|\ufeff")
_SEPARATORS = ";\t|,"

type _Rows = list[tuple[int, str]]  # Lines with their numbers.


def is_matrix(tree: FileTree, file: File) -> bool:
    """Whether a file starts like a picture and not like a table of labels. Reading it may still fail."""
    if split_suffix(file.name)[1] not in MATRIX_SUFFIXES or file.size < _LEAST_BYTES:
        return False
    try:
        start = tree.read_start(file, min(file.size, _START_BYTES))
        # A matrix in another encoding is still a matrix, and reading it says what is wrong.
        lines = start.decode("ascii", "ignore").replace("\0", "").splitlines()[:-1]
        rows = _rows(lines[:_START_LINES], file.name)
        if len(rows) < MIN_SIDE_PX - 1 and file.size <= _START_BYTES:
            return False
    except BadSample:
        return False
    # A broken cell or an edge in the scene spoils one sample. What makes a table spoils both.
    for sample in filter(None, (rows[:_SAMPLE_ROWS], rows[_SAMPLE_ROWS : 2 * _SAMPLE_ROWS])):
        with suppress(BadSample):
            if _is_picture(_parse(sample, file.name)):
                return True
    return False


def read_matrices(data: bytes, name: str) -> list[Array]:
    """The frames (h, w) of a text file. Titles, and numbers of rows and columns, are left out.

    An empty cell is NaN. Raises `BadSample`.
    """
    try:
        rows = _rows(data.decode("utf-8-sig").splitlines(), name)
    except UnicodeDecodeError as error:
        raise BadSample("broken_image", f"{name}: {NOT_UTF8}") from error
    starts = [at for at, (_, line) in enumerate(rows) if at == 0 or _FRAME_TITLE.match(line)]
    return [_parse(rows[start:end], name) for start, end in pairwise([*starts, len(rows)])]


def _rows(lines: list[str], name: str) -> _Rows:
    """From the first line of many numbers to the last."""
    plain = (_DRESSING.sub("", line) if _is_dressed(line) else line for line in lines)
    rows = [
        (number, line.replace("\N{MINUS SIGN}", "-"))
        for number, line in enumerate(plain, 1)
        if line.strip(_SEPARATORS + " ")
    ]
    first = next((at for at, (_, line) in enumerate(rows) if _has_many_numbers(line)), None)
    # Names of columns make a table.
    if first is None or (first and max(map(rows[first - 1][1].strip(_SEPARATORS).count, _SEPARATORS)) > 20):
        raise BadSample("not_a_frame", f"{name}: text, but no matrix with a number for each pixel")
    while not _has_many_numbers(rows[-1][1]) and re.search(r"[^-+.\d\s,;|]", rows[-1][1]):
        rows.pop()
    return rows[first:]


def _is_dressed(line: str) -> bool:
    return '"' in line or "'" in line or not line.isascii()


def _has_many_numbers(line: str) -> bool:
    return len(_NUMBER.findall(line[: 40 * MIN_SIDE_PX])) >= MIN_SIDE_PX


def _parse(rows: _Rows, name: str) -> Array:
    last = rows[-1][1]
    separator = next((mark for mark in _SEPARATORS[:-1] if mark in last), None)
    if separator is None and "," in last and not re.search(r"\d,\d+ +-?\d", last):
        separator = ","
    lines = [_FRAME_TITLE.sub("", line, 1) if line[0] in "Ff" else line for _, line in rows]
    if separator != ",":
        lines = [line.replace(",", ".") for line in lines]
    try:
        values = np.loadtxt(io.StringIO("\n".join(lines)), delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        values = _parse_by_cell([number for number, _ in rows], lines, separator, name)
    known = np.flatnonzero(np.isfinite(values).any(axis=0))
    if len(values) < 2 or len(known) < MIN_SIDE_PX:
        raise BadSample("not_a_frame", f"{name}: too few numbers for a frame")
    values = values[:, known[0] : known[-1] + 1]
    if _counts_up(values[0, 1:]):
        values = values[1:]
    return values[:, 1:] if _counts_up(values[:, 0]) else values


def _parse_by_cell(numbers: list[int], lines: list[str], separator: str | None, name: str) -> Array:
    """The slow way, which takes empty cells and says where a fault is."""
    rows: list[list[float]] = []
    for number, line in zip(numbers, lines, strict=True):
        row: list[float] = []
        for cell in map(str.strip, line.split(separator)):
            try:
                row.append(float(cell or "nan"))
            except ValueError:
                raise BadSample(
                    "broken_image", f"{name}, line {number}: {cell[:40]!r} is not a number"
                ) from None
        if rows and len(row) != len(rows[0]):
            raise BadSample(
                "broken_image",
                f"{name}, line {number}: {len(row)} values, where the first row has {len(rows[0])}",
            )
        rows.append(row)
    return np.array(rows)


def _counts_up(values: Array) -> bool:
    return len(values) > 2 and values[0] in (0, 1) and bool((values[1:] == values[:-1] + 1).all())


def _is_picture(values: Array) -> bool:
    """Neighbours in a picture are about as alike across as down. In a table x and y alternate, or rows differ."""
    values = np.nan_to_num(values.clip(-1e9, 1e9), nan=np.median(values[np.isfinite(values)]))
    if len(values) < 2:
        return False
    across, two_across, down = (
        np.abs(first - second).mean()
        for first, second in (
            (values[:, 1:], values[:, :-1]),
            (values[:, 2:], values[:, :-2]),
            (values[1:], values[:-1]),
        )
    )
    # Under half a degree anything goes: an even background shows only the sensor's stripes.
    is_even = max(across, down) < 0.5 and np.abs(values).mean() > 5
    return bool(is_even or (across <= 1.25 * two_across and down <= 4 * across and across <= 10 * down))
