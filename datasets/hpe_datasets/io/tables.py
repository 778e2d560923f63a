"""Delimited text: read as people save it, and written so that text stays text in a spreadsheet."""

import csv
import io
import os
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np
import orjson

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.text import NOT_UTF8, decode_text

if TYPE_CHECKING:
    import pandas as pd

MAX_TABLE_BYTES = 4 << 30
_HEADER_SEARCH_LINES = 100
_SEPARATORS = (",", ";", "\t", "|")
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


def column_key(name: str) -> str:
    """A column's name as `Table` knows it: `Nose X` and `nose-x` are both `nose_x`."""
    return re.sub(r"[\s\-]+", "_", name.strip().lstrip("#").strip().lower())


@dataclass(frozen=True)
class Table:
    """The non-empty rows of a table, under names made by `column_key`. The frame's index is the line number."""

    name: str
    frame: pd.DataFrame
    decimal_mark: str = "."

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    @property
    def lines(self) -> Array:
        return self.frame.index.to_numpy()

    def text(self, column: str) -> Array:
        """A column named in `read_table`'s `text`, as an array of `str`; an empty cell is an empty string."""
        cells = [str(cell).strip() for cell in self._column(column).to_numpy(object, na_value="").tolist()]
        return np.array([unescape_cell(cell) if "'" in cell else cell for cell in cells], object)

    def numbers(self, *columns: str) -> Floats:
        """Columns as (rows, len(columns)). A cell that is empty or not a number is NaN."""
        return np.stack([self._numbers(column) for column in columns], axis=-1)

    def _numbers(self, column: str) -> Floats:
        import pandas as pd

        cells = self._column(column)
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

    def _column(self, column: str) -> pd.Series:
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
    # A table in another encoding is still a table, and reading it says what is wrong.
    header = _find_header([line.decode("utf-8-sig", "replace") for line in _first_lines(start)], keys)
    return header[2] if header else []


def _first_lines(data: bytes) -> list[bytes]:
    return data[: 1 << 20].splitlines(keepends=True)[:_HEADER_SEARCH_LINES]


def read_table(
    source: str | os.PathLike[str] | bytes,
    keys: Collection[str],
    *,
    text: Collection[str] = (),
    name: str = "",
) -> Table:
    """Read CSV or TSV from a path or from bytes, with any usual separator, decimal mark and letter case.

    The header is the line that has one of the columns `keys`; a title above it is passed over.
    Those columns and the ones in `text` are kept as written, so that an id `007` is not the number 7.
    """
    import pandas as pd

    if not isinstance(source, bytes):
        source, name = read_file(source), name or str(source)
    lines = [decode_text(line, name) for line in _first_lines(source)]
    header = _find_header(lines, keys)
    if header is None:
        raise InputError(f"{name}: found no header row with a column called {' or '.join(list(keys)[:3])}")
    line, separator, columns = header
    if repeated := sorted({column for column in columns if column and columns.count(column) > 1}):
        raise InputError(f"{name}, line {line + 1}: more than one column is called {', '.join(repeated)}")
    names = [column or f"column_{number + 1}" for number, column in enumerate(columns)]
    has_commas = separator != "," and any(re.search(r"\d,\d", row) for row in lines[line + 1 :])
    decimal_mark = "," if has_commas else "."
    stream = io.BytesIO(source)
    stream.seek(sum(map(len, _first_lines(source)[: line + 1])))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                stream,
                sep=separator,
                decimal=decimal_mark,
                names=names,
                index_col=False,
                dtype=dict.fromkeys([*keys, *text], object),
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: {NOT_UTF8}") from error
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        if "out of memory" in str(error):
            raise MemoryError(f"no memory to read {name}") from error
        raise InputError(
            f"{name}: a row does not fit the {len(names)} columns of the header, as happens with unquoted "
            f"decimal commas. Counting from the header: {str(error).strip()}"
        ) from error
    frame.index += line + 2
    return Table(name, frame.dropna(how="all"), decimal_mark)


def _find_header(lines: Sequence[str], keys: Collection[str]) -> tuple[int, str, list[str]] | None:
    """The number, separator and column names of the line that has one of the columns `keys`.

    A title may have such a word too, as in `File,labels.xlsx`, so it is the first one with the most names.
    """
    found = []
    for number, line in enumerate(lines):
        splits = {
            separator: [*map(column_key, next(csv.reader([line[:100_000]], delimiter=separator), []))]
            for separator in _SEPARATORS
        }
        separator = max(splits, key=lambda separator: len(splits[separator]))
        if any(column in keys for column in splits[separator]):
            found.append((number, separator, splits[separator]))
    return max(found, key=lambda line: sum(cell[:1].isalpha() for cell in line[2]), default=None)
