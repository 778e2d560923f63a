"""Bytes as text or as JSON."""

import codecs
import re
from typing import Any

import orjson

from hpe_datasets.errors import InputError

NOT_UTF8 = "not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel)."
# As Python and C write them. A string is matched whole, so that such a word inside one stays.
_STRING_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|-?\b(?:NaN|nan|Infinity|inf)\b')
_NAN_OR_INF = re.compile(rb"n(?:an|f)")
_CONTROL = re.compile(rb"[\x00-\x08]")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_BINARY_KINDS = {
    b"PK\x03\x04": "a zip archive (as .npz, .xlsx and .pt files are)",
    b"\x1f\x8b": "a gzip archive",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"MATLAB": "a MATLAB file",
    b"PAR1": "a Parquet file",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}


def require_text(data: bytes, name: str) -> None:
    """Refuse a file that starts as no UTF-8 text does, and say what it is."""
    start = data[:1024]
    if not (_CONTROL.search(start) or start.startswith(_UTF16_MARKS)):
        return
    if start.startswith(_UTF16_MARKS) or re.match(rb"(?:[\t-~]\0){4}", start):
        raise InputError(f"{name}: {NOT_UTF8}")
    kind = next((kind for magic, kind in _BINARY_KINDS.items() if start.startswith(magic)), "a binary file")
    raise InputError(f"{name}: this is {kind}, where text was expected")


def decode_text(data: bytes, name: str) -> str:
    require_text(data, name)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: {NOT_UTF8}") from error


def parse_json(data: bytes) -> Any:
    """UTF-8 JSON, with or without a byte-order mark. NaN and infinity become None. Raises `JSONDecodeError`.

    The standard library takes NaN as it is, but four times as long over a file of points.
    """
    # Searches that start from one letter are quick, and spare nearly every file the slow substitution.
    if _NAN_OR_INF.search(data) or (data.find(b"N") >= 0 and b"NaN" in data):
        data = _STRING_OR_NOT_FINITE.sub(lambda match: match[1] or b"null", data)
    return orjson.loads(data.removeprefix(codecs.BOM_UTF8))
