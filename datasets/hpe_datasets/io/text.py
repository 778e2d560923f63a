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


def decode_text(data: bytes, name: str) -> str:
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
