"""Lists of samples to keep, as papers publish them: ids, file names or paths, alone or first in a table."""

import io
import os
import re

import numpy as np

from hpe_datasets.errors import InputError, raise_if_passing
from hpe_datasets.io.named_rows import FILE_COLUMNS, file_column, read_pictures
from hpe_datasets.io.names import IMAGE_COLUMNS
from hpe_datasets.io.tables import column_key, read_file, read_header, read_table, unescape_cell
from hpe_datasets.io.text import decode_text

MAX_LIST_BYTES = 256 << 20
_ID_COLUMNS = ("id", "ids", *FILE_COLUMNS, "name")
_NUMPY_STARTS = (b"PK\x03\x04", b"\x93NUMPY")
_TRAILING_NUMBERS = re.compile(r"(?<![\s,;])( ++(?:[-+.,\de]++|nan)){3,}$")


def read_id_list(path: str | os.PathLike[str]) -> set[str]:
    data, name = read_file(path, MAX_LIST_BYTES), os.fspath(path)
    if data.startswith(_NUMPY_STARTS):
        ids = _array_names(data, name)
    elif read_header(data, _ID_COLUMNS):
        table = read_table(data, _ID_COLUMNS, name=name)
        files = file_column(table)
        key = next(name for name in ("id", "ids", files, "name", *_ID_COLUMNS) if name and name in table)
        # Beside the images' names, other ids than those of our heads only number the rows.
        if files in IMAGE_COLUMNS and "#" not in "".join(table.text(key)):
            key = files
        ids = set(read_pictures(table, key).names if key == files else table.text(key))
    else:
        lines = [line.strip() for line in decode_text(data, name).splitlines() if not line.startswith("#")]
        cells = (re.split(r"[,;\t]", _TRAILING_NUMBERS.sub("", line))[0].strip('" ') for line in lines)
        ids = set(map(unescape_cell, cells))
    ids.discard("")
    if not ids:
        raise InputError(f"{path}: the list is empty. Expected one id or file name a line.")
    return ids


def _array_names(data: bytes, name: str) -> set[str]:
    """The text in an .npy file, or in the array of an .npz that is called as a column of names would be."""
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = iter([loaded])
        else:
            if sum(member.file_size for member in loaded.zip.infolist()) > 4 * MAX_LIST_BYTES:
                raise InputError(
                    f"{name}: it unpacks to over {4 * MAX_LIST_BYTES:,} bytes, too much for a list"
                )
            keys = {column_key(key).removesuffix("s"): key for key in loaded.files}
            arrays = (loaded[keys[column]] for column in (*_ID_COLUMNS, "arr_0") if column in keys)
        names = next((array for array in arrays if array.dtype.kind in "US"), None)
        if names is not None:
            return {(n.decode() if isinstance(n, bytes) else n).strip() for n in names.ravel().tolist()}
    except InputError:
        raise
    except Exception as error:  # Each layer of the format has errors of its own.
        raise_if_passing(error)
        raise InputError(
            f"{name}: its arrays are damaged, or pickled, and pickles are never loaded"
        ) from error
    raise InputError(
        f"{name}: this is a zip archive or NumPy file with no array of text called images, ids or names. "
        "Expected such an array, or a text file with one name a line."
    )
