"""One JSON object a line, as the columns of a table."""

import codecs
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from hpe_datasets.errors import InputError
from hpe_datasets.io.table_layout import column_key
from hpe_datasets.io.text import decode_text, parse_json

if TYPE_CHECKING:
    import pandas as pd

MAX_COLUMNS = 20_000
NO_HEADS = "_no_heads"  # Marks the row of a line whose list of heads is empty.
_CHUNK_CELLS = 1_000_000
_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*["}]')


def is_json_lines(start: bytes) -> bool:
    return _START.match(start) is not None


def first_keys(start: bytes) -> list[str]:
    """The columns that the first line gives; none if it is not a whole object."""
    try:
        return list(next(_json_rows(start, ""))[1])
    except InputError:
        return []


def read_json_lines(data: bytes, name: str, text: Collection[str]) -> pd.DataFrame:
    """A list becomes the columns `KEY_0`, `KEY_1`, ... and an object `KEY_NAME`. The index is the line number."""
    import pandas as pd

    rows, frames, keys = _json_rows(data, name), [], set(first_keys(data))
    while chunk := list(islice(rows, _CHUNK_CELLS // (len(keys) + 50))):
        lines, cells = zip(*chunk, strict=True)
        if len(keys := keys.union(*cells)) > MAX_COLUMNS:
            raise InputError(f"{name}: over {MAX_COLUMNS:,} values in a row")
        frame = pd.DataFrame(cells, lines, dtype=object)
        columns = {key: c if column_key(str(key)) in text else c.infer_objects() for key, c in frame.items()}
        frames.append(pd.DataFrame(columns, lines))
    return _joined_spellings(pd.concat(frames))


def _joined_spellings(frame: pd.DataFrame) -> pd.DataFrame:
    """Lines may spell one key differently. Keys that stand side by side in a line stay apart."""
    first: dict[str, str] = {}
    for key in list(frame.columns):
        known = first.setdefault(column_key(key), key)
        if known != key and not (frame[known].notna() & frame[key].notna()).any():
            frame[known] = frame[known].astype(object).where(frame[known].notna(), frame.pop(key).to_numpy())
    return frame


def _json_rows(data: bytes, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(io.BytesIO(data), 1):
        if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        try:
            row = parse_json(line)
            if not isinstance(row, dict):
                raise ValueError("expected an object")
            if b"[" not in line and line.count(b"{") == 1:
                yield number, row
                continue
            heads = row.pop("heads") if isinstance(row.get("heads"), list) else [{}]
            for head in heads or [{NO_HEADS: 1}]:
                yield number, _flattened(row | head)
        except (ValueError, TypeError, RecursionError) as error:
            decode_text(line, name)
            raise InputError(
                f"{name}, line {number}: not one whole JSON object, as each line must be"
            ) from error


def _flattened(row: dict[str, Any]) -> dict[str, Any]:
    for key in [key for key, value in row.items() if type(value) in (list, dict)]:
        value = row.pop(key)
        if isinstance(value, dict):
            row |= _flattened({f"{key}_{name}": cell for name, cell in value.items()})
        else:
            # A point that is null stands for both of its numbers.
            width = max((len(cell) for cell in value if isinstance(cell, list)), default=1)
            cells = (c for cell in value for c in (cell if isinstance(cell, list) else [cell] * width))
            row |= {f"{key}_{at}": cell for at, cell in enumerate(islice(cells, MAX_COLUMNS + 1))}
    return row
