"""Where the rows of a delimited file start, what separates their cells, and what their columns are called."""

import csv
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

SPACES = " "
_SEPARATORS = (",", ";", "\t", "|")
_SAMPLE_ROWS = 20
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(?:\d++[.,]?\d*+|[.,]\d++)(?:e[-+]?\d+)?°?|nan", re.IGNORECASE)
_GAPS = re.compile(r"[\s\-]+")
_FILE_NAME = re.compile(r"\S\.[A-Za-z]\w{1,3}(?:#\d+)?$")


class Layout(NamedTuple):
    """The rows start after `skipped_lines`. With no header, all `titles` are empty."""

    skipped_lines: int
    separator: str
    titles: list[str]


def column_key(name: str) -> str:
    """A column's name as `Table` knows it: `Nose X` and `nose-x` are both `nose_x`."""
    return _GAPS.sub("_", name.strip().lstrip("#").strip().lower())


def _split(line: str, separator: str) -> list[str]:
    line = line.strip().replace("\t", " ") if separator == SPACES else line.rstrip("\r\n")
    if '"' in line:
        try:
            return [
                cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            ]
        except csv.Error:
            pass  # A cell past the module's limit. Reading the rows tells whether they fit.
    return line.split() if separator == SPACES else [cell.strip() for cell in line.split(separator)]


def _filled(cells: list[str]) -> int:
    """How many cells there are up to the last one that is not empty."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1]), 0)


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    return [cells for line in lines[:_SAMPLE_ROWS] if any(cells := _split(line, separator))]


def _is_data(cells: list[str]) -> bool:
    """Whether these cells are a name and then mostly numbers."""
    values = [cell for cell in cells[1:] if cell]
    return bool(values) and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in values) > len(values)


def find_header(lines: Sequence[str], keys: Collection[str]) -> Layout | None:
    """The layout under the line that has one of the columns `keys`.

    A title may have such a word too, as in `File,labels.xlsx`, so it is the first one with the most names.
    """
    words, found = {key.partition("_")[0] for key in keys}, []
    for number, line in enumerate(lines):
        if not any(map(line.lower().__contains__, words)):
            continue
        separator = max(_SEPARATORS, key=line.count)
        if '"' in line:
            separator = max(_SEPARATORS, key=lambda separator: len(_split(line, separator)))
        titles = _split(line, separator)
        if any(column_key(title) in keys for title in titles):
            found.append(Layout(number + 1, separator, titles))
        elif len(titles) == 1 and (spaced := _spaced_header(lines, number, keys)):
            found.append(spaced)
    best = max(found, key=lambda each: sum(column_key(t)[:1].isalpha() for t in each.titles), default=None)
    return best and best._replace(
        titles=_fitted(best.titles, _rows(lines[best.skipped_lines :], best.separator))
    )


def _spaced_header(lines: Sequence[str], number: int, keys: Collection[str]) -> Layout | None:
    """Words are a header, and not a sentence, if the next row has a cell for each and some are numbers."""
    titles = _split(lines[number].strip().lstrip("#"), SPACES)
    if any(map(_NUMBER.fullmatch, titles)) or not any(column_key(title) in keys for title in titles):
        return None
    for separator in (*_SEPARATORS, SPACES):
        for cells in _rows(lines[number + 1 :], separator)[:1]:
            if len(cells) == len(titles) and any(map(_NUMBER.fullmatch, cells)):
                return Layout(number + 1, separator, titles)
    return None


def _fitted(titles: list[str], rows: list[list[str]]) -> list[str]:
    """A title for each cell, where a header says less or more than that."""
    named, widest = _filled(titles), max(map(_filled, rows), default=0)
    if titles[0] == "#" and 0 < widest < named:
        # A mark that the line is no row, unless the rows are numbered under it.
        numbered = all(row[0].isdigit() and len(row) >= named for row in rows)
        return titles if numbered else [*titles[1:], "#"]
    point = re.fullmatch(r"(\w+)_x,\1_y", ",".join(map(column_key, titles[max(named - 2, 0) : named])))
    if point and widest >= 2 * named and (widest - named) % 2 == 0:
        # One pair of titles stands for all the points.
        count = (widest - named) // 2 + 1
        return titles[: named - 2] + [f"{point[1]}_{at}_{axis}" for at in range(count) for axis in "xy"]
    return titles


def find_bare_rows(lines: Sequence[str]) -> Layout | None:
    """The layout of rows that are a name and numbers. None if there are none, or if they have a header."""
    for number, line in enumerate(lines):
        for separator in (*reversed(_SEPARATORS), SPACES):
            if line.lstrip().startswith("#") or not _is_data(cells := _split(line, separator)):
                continue
            if _filled(cells) < 3:  # As a title with a year is.
                continue
            above = [_split(earlier, separator) for earlier in lines[:number]]
            # A first row with no numbers is still a row.
            start = next(
                (at for at, row in enumerate(above) if len(row) == len(cells) and _FILE_NAME.search(row[0])),
                number,
            )
            if any(
                _filled(cells) <= _filled(row) <= len(cells) + 1 for row in above[:start] if _is_titles(row)
            ):
                return None
            return Layout(start, separator, [""] * len(cells))
    return None


def _is_titles(cells: list[str]) -> bool:
    return not any(map(_NUMBER.fullmatch, cells))
