"""Delimited text and JSON Lines: read as people save it, and written so that text stays text in a spreadsheet."""

import csv
import io
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np
import orjson

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.json_lines import MAX_COLUMNS, first_keys, is_json_lines, read_json_lines
from hpe_datasets.io.table_layout import SPACES, Layout, find_bare_rows, find_header
from hpe_datasets.io.table_layout import column_key as column_key
from hpe_datasets.io.text import NOT_UTF8, decode_text, require_text

if TYPE_CHECKING:
    import pandas as pd

MAX_TABLE_BYTES = 4 << 30
_HEADER_SEARCH_LINES = 100
_HEADER_SEARCH_BYTES = 1 << 20
# A leading apostrophe is the escape, so text that looks escaped already gets another one. So does text
# that starts with a space, which can hide a formula and would be lost on reading.
_FORMULA = re.compile(r"'*[\s=+\-@]")
_NEEDS_CARE = re.compile(r"[,\t\"\r\n]|\0[\s'=+\-@]")  # In cells that each follow a NUL.


def escape_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unescape_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """A UTF-8 CSV file. Strings are escaped; None and NaN become empty cells."""
    stream = io.StringIO(newline="")
    _write_rows(stream, header, rows)
    return stream.getvalue().encode(errors="backslashreplace")


def write_csv(path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """The same as a file, which is written as the rows come."""
    with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        _write_rows(stream, header, rows)


def _write_rows(stream: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(stream)
    writer.writerow(map(escape_cell, header))
    writer.writerows(
        [escape_cell(cell) if isinstance(cell, str) else cell if cell == cell else "" for cell in row]
        for row in rows
    )


def format_columns(
    text: Mapping[str, Array], numbers: Mapping[str, Array], separator: str = ",", *, header: bool = True
) -> bytes:
    """What `format_csv` writes, from whole columns: those of text, and then numbers as float32.

    A JSON writer prints the numbers, with the fewest digits. Row by row, an export takes twice as long.
    """
    table = np.stack(list(numbers.values()), axis=1, dtype=np.float32)
    printed = orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].replace(b"null", b"")
    ends = re.sub(rb"\.0\b", b"", printed).decode().replace(",", separator).split(f"]{separator}[")
    rows = zip(
        *(_cells(column.tolist()) for column in text.values()), ends if len(table) else [], strict=True
    )
    titles = [_cells([*text, *numbers])] if header else []
    return "\r\n".join([*map(separator.join, titles), *map(separator.join, rows), ""]).encode(
        errors="backslashreplace"
    )


def _cells(texts: list[str]) -> list[str]:
    """Escaped and quoted. One search of a whole column nearly always shows that it needs neither."""
    if not _NEEDS_CARE.search("\0" + "\0".join(texts)):
        return texts
    return ['"' + escape_cell(text).replace('"', '""') + '"' if text else "" for text in texts]


@dataclass(frozen=True)
class Table:
    """The non-empty rows of a table, under names made by `column_key`. The frame's index is the line number.

    `titles` are the header's cells as written. `twins` are the columns that share a name, each with the names that
    they have in the frame. Such a name is refused only when it is asked for.
    """

    name: str
    frame: pd.DataFrame
    decimal_mark: str = "."
    titles: Sequence[str] = ()
    twins: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def with_frame(self, frame: pd.DataFrame) -> Table:
        return replace(self, frame=frame)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    @property
    def lines(self) -> Array:
        return self.frame.index.to_numpy()

    def text(self, column: str) -> Array:
        """A column named in `read_table`'s `text`, as an array of `str`; an empty cell is an empty string."""
        cells = [str(cell).strip() for cell in self.column(column).to_numpy(object, na_value="").tolist()]
        return np.array(list(map(unescape_cell, cells)) if "'" in "".join(cells) else cells, object)

    def numbers(self, *columns: str) -> Floats:
        """Columns as (rows, len(columns)). A cell that is empty or not a number is NaN."""
        return np.stack([self._numbers(column) for column in columns], axis=-1)

    def _numbers(self, column: str) -> Floats:
        import pandas as pd

        cells = self.column(column)
        if not pd.api.types.is_numeric_dtype(cells):
            # Parts of a long column may have been parsed already: write those as the file did.
            cells = cells.map(
                lambda cell: cell if isinstance(cell, str) else str(cell).replace(".", self.decimal_mark)
            )
            cells = cells.str.strip(" '\N{DEGREE SIGN}").str.replace("\N{MINUS SIGN}", "-")
            comma = cells.str.fullmatch(r"[+-]?\d*,\d+([eE][+-]?\d+)?", na=False)
            if comma.any() and cells.str.contains(r"\d\.\d", na=False).any():
                raise InputError(
                    f"{self.name}, line {comma.idxmax()}: {cells[comma].iloc[0]!r} in column {column} has a comma "
                    "where other cells have a point. Save the numbers with one decimal mark and no grouping."
                )
            cells = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
        return cells.to_numpy(float, na_value=np.nan)

    def column(self, column: str) -> pd.Series:
        if column in self.twins:
            raise InputError(
                f"{self.name}: more than one column is called {column} ({', '.join(self.twins[column])}). "
                "Rename all but one, or spell out the right one with --column."
            )
        if column not in self:
            raise InputError(f"{self.name}: no column {column!r}; it has {', '.join(self.frame.columns)}")
        return self.frame[column]


def read_file(path: str | os.PathLike[str], limit_bytes: int = MAX_TABLE_BYTES) -> bytes:
    """A file that the user named. Raises `InputError` if it is missing or past the limit."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    if (size := Path(path).stat().st_size) > limit_bytes:
        raise InputError(f"{path}: {size:,} bytes; the limit is {limit_bytes:,}")
    return Path(path).read_bytes()


def read_header(start: bytes, keys: Collection[str]) -> list[str]:
    """The columns that `read_table` would find in a file that starts like this; none if it has no such header."""
    if is_json_lines(start):
        names = [column_key(key) for key in first_keys(start)]
        return names if any(name in keys for name in names) else []
    # A table in another encoding is still a table, and reading it says what is wrong.
    layout = find_header(_as_text(_first_lines(start)), keys)
    return [column_key(title) for title in layout.titles] if layout else []


def _first_lines(data: bytes) -> list[bytes]:
    return data[:_HEADER_SEARCH_BYTES].splitlines(keepends=True)[:_HEADER_SEARCH_LINES]


def _as_text(lines: Iterable[bytes]) -> list[str]:
    return [line.decode("utf-8-sig", "replace") for line in lines]


def read_table(
    source: str | os.PathLike[str] | bytes,
    keys: Collection[str],
    *,
    text: Collection[str] = (),
    name: str = "",
    needs_header: bool = True,
) -> Table:
    """Read JSON Lines, or delimited text with any usual separator, decimal mark and letter case.

    The header is the line that has one of the columns `keys`; a title above it is passed over.
    Those columns and the ones in `text` are kept as written, so that an id `007` is not the number 7.
    A column with no title is `column_1`, `column_2` and so on, as all are if there is no header.
    """
    if not isinstance(source, bytes):
        source, name = read_file(source), name or str(source)
    require_text(source, name)
    if is_json_lines(source):
        return _json_table(source, name, keys, {*keys, *text})
    first_lines = _first_lines(source)
    lines = _as_text(first_lines)
    layout = find_header(lines, keys) or (None if needs_header else find_bare_rows(lines))
    if layout is None:
        if not source.strip():
            raise InputError(f"{name}: the file is empty, with no rows")
        raise InputError(f"{name}: found no header row with a column called {' or '.join(list(keys)[:3])}")
    if len(layout.titles) > MAX_COLUMNS:
        raise InputError(f"{name}: {len(layout.titles):,} columns; the limit is {MAX_COLUMNS:,}")
    above = b"".join(first_lines[: layout.skipped_lines])
    decode_text(above, name)
    names, twins = _distinct_names(layout.titles)
    as_text = [column for column in names if column_key(column) in {*keys, *text, "column_1"}]
    rows = lines[layout.skipped_lines :]
    decimal_mark = "," if layout.separator != "," and any(re.search(r"\d,\d", row) for row in rows) else "."
    stream = io.BytesIO(source)
    stream.seek(len(above))
    frame = _parsed(stream, name, layout, names, as_text, decimal_mark)
    return Table(name, frame, decimal_mark, layout.titles, twins)


def _distinct_names(titles: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """A name for each column, and `Table.twins`. Of twins, all but one keep their letter case."""
    names = [column_key(title) or f"column_{at + 1}" for at, title in enumerate(titles)]
    places, twins = defaultdict(list), {}
    for at, name in enumerate(names):
        places[name].append(at)
    for name, shared in places.items():
        if len(shared) > 1:
            first, *others = sorted(shared, key=lambda at: titles[at] != name)
            spellings = [titles[at] for at in shared]
            for at in others:
                names[at] = titles[at] if spellings.count(titles[at]) == 1 else f"{name} (column {at + 1})"
            # Of numbered points, x_0 is in pixels and X_0 in space.
            if not (re.search(r"(^|_)[xy]_\d+$", name) and spellings.count(name) == 1):
                twins[name] = [names[at] for at in (first, *others)]
    return names, twins


def _parsed(
    stream: io.BytesIO, name: str, layout: Layout, names: list[str], as_text: list[str], decimal_mark: str
) -> pd.DataFrame:
    import pandas as pd

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                stream,
                sep=r"\s+" if layout.separator == SPACES else layout.separator,
                decimal=decimal_mark,
                names=names,
                index_col=False,
                dtype=dict.fromkeys(as_text, object),
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: {NOT_UTF8}") from error
    except (ValueError, OverflowError, pd.errors.ParserWarning) as error:
        if "out of memory" in str(error):
            raise MemoryError(f"no memory to read {name}") from error
        raise InputError(_misfit(str(error), name, layout)) from error
    frame.index += layout.skipped_lines + 1
    if frame.iloc[:, 0].isna().any():  # Else no row is empty, and a copy is spared.
        frame = frame.dropna(how="all")
    if layout.separator == SPACES and (short := frame.iloc[:, -1].isna()).any():
        raise InputError(
            f"{name}, line {short.idxmax()}: fewer than {len(names)} values. "
            "With spaces as the separator, nothing shows which one is missing."
        )
    return frame


def _misfit(complaint: str, name: str, layout: Layout) -> str:
    """The parser's complaint in our words, with the line counted from the top of the file."""
    if found := re.search(r"EOF inside string starting at row (\d+)", complaint):
        return f"{name}, line {int(found[1]) + layout.skipped_lines + 1}: a quotation mark is never closed"
    found = re.search(r"in line (\d+)", complaint)
    place = f"{name}, line {int(found[1]) + layout.skipped_lines}" if found else name
    cause = "names that have spaces" if layout.separator == SPACES else "decimal commas"
    return f"{place}: a row does not fit the table's {len(layout.titles)} columns, as happens with unquoted {cause}"


def _json_table(data: bytes, name: str, keys: Collection[str], text: Collection[str]) -> Table:
    frame = read_json_lines(data, name, text)
    titles = list(frame.columns)
    names, twins = _distinct_names(titles)
    if not any(key in names for key in keys):
        raise InputError(f"{name}: no line has a key called {' or '.join(list(keys)[:3])}")
    return Table(name, frame.set_axis(names, axis=1), titles=titles, twins=twins)
