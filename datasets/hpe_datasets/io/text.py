"""Bytes as text or as JSON."""

import codecs
import re
from typing import Any

import orjson

from hpe_datasets.errors import InputError

NOT_UTF8 = "not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel)."
# As Python and C write them. A string is matched whole, so that such a word inside one stays.
_STRING_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|-?\b(?:NaN|nan|Infinity|inf)\b')


def decode_text(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: {NOT_UTF8}") from error


def parse_json(data: bytes) -> Any:
    """UTF-8 JSON, with or without a byte-order mark. NaN and infinity become None. Raises `JSONDecodeError`.

    The standard library takes NaN as it is, but four times as long over a file of points.
    """
    if _may_hold_non_finite(data):
        data = _STRING_OR_NOT_FINITE.sub(lambda match: match[1] or b"null", data)
    return orjson.loads(data.removeprefix(codecs.BOM_UTF8))


def _may_hold_non_finite(data: bytes) -> bool:
    """Looking for one byte costs next to nothing, and most files lack the rare letters."""
    find = data.find
    return (
        find(b"nan") >= 0
        or (find(b"N") >= 0 and find(b"NaN") >= 0)
        or (find(b"f") >= 0 and find(b"inf") >= 0)
        or (find(b"I") >= 0 and find(b"Infinity") >= 0)
    )
