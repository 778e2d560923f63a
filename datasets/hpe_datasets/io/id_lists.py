"""Lists of samples to keep, as papers publish them: ids, file names or paths, alone or first in a table."""

import os
import re

from hpe_datasets.errors import InputError
from hpe_datasets.io.names import IMAGE_COLUMNS
from hpe_datasets.io.tables import read_file, read_header, read_table, unescape_cell
from hpe_datasets.io.text import decode_text

MAX_LIST_BYTES = 256 << 20
_ID_COLUMNS = ("id", "ids", *IMAGE_COLUMNS, "name")
_TRAILING_NUMBERS = re.compile(r"(\s+[-+.\de]+){3,}$")


def read_id_list(path: str | os.PathLike[str]) -> set[str]:
    data, name = read_file(path, MAX_LIST_BYTES), os.fspath(path)
    if columns := read_header(data, _ID_COLUMNS):
        key = next(column for column in _ID_COLUMNS if column in columns)
        ids = set(read_table(data, _ID_COLUMNS, name=name).text(key))
    else:
        lines = [line.strip() for line in decode_text(data, name).splitlines() if not line.startswith("#")]
        cells = (re.split(r"[,;\t]", line)[0].strip('" ') for line in lines)
        ids = {unescape_cell(_TRAILING_NUMBERS.sub("", cell)) for cell in cells}
    ids.discard("")
    if not ids:
        raise InputError(f"{path}: the list is empty. Expected one id or file name a line.")
    return ids
