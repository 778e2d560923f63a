"""Lists of samples to keep, as papers publish them: ids, file names or paths, alone or first in a table."""

import csv
import os
import re
import unicodedata
from collections.abc import Collection, Iterator

from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.tables import decode_text, find_header, read_file, unescape_cell
from hpe_datasets.records import Listing

MAX_LIST_BYTES = 256 << 20
_ID_COLUMNS = ("id", "ids", "image", "name", "path", "file", "filename")
_FILE_ENDING = re.compile(r"(_rgb|_pose)?\.(jpe?g|png|bmp|tiff?|webp|mat|txt|bin)$")
_TRAILING_NUMBERS = re.compile(r"(\s+[-+.\de]+){3,}$")


def read_id_list(path: str | os.PathLike[str]) -> set[str]:
    lines = decode_text(read_file(path, MAX_LIST_BYTES), os.fspath(path)).splitlines()
    if header := find_header(lines, _ID_COLUMNS):
        line, separator, columns = header
        column = next(columns.index(name) for name in _ID_COLUMNS if name in columns)
        cells = [
            row[column] for row in csv.reader(lines[line + 1 :], delimiter=separator) if len(row) > column
        ]
    else:
        cells = [
            re.split(r"[,;\t]", line.strip())[0].strip('" ') for line in lines if not line.startswith("#")
        ]
    ids = {unescape_cell(_TRAILING_NUMBERS.sub("", cell.strip())) for cell in cells} - {""}
    if not ids:
        raise InputError(f"{path}: the list is empty. Expected one id or file name a line.")
    return ids


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").lower().removesuffix("#0")


def _spellings(name: str) -> Iterator[str]:
    """What a listed name may stand for, best first: itself, without its extension, under fewer folders."""
    while name:
        yield name
        yield _FILE_ENDING.sub("", name)
        name = name.partition("/")[2]


def keep_listed(listing: Listing, ids: Collection[str]) -> Listing:
    """The listing with only these samples. The rest, and ids that match nothing, are listed as skipped."""
    known = {_key(entry.id) for entries in (listing.items, listing.skipped) for entry in entries}
    matches = {name: next((key for key in _spellings(_key(name)) if key in known), None) for name in ids}
    wanted = set(matches.values())
    kept = Listing([], list(listing.skipped), listing.fingerprint)
    for item in listing.items:
        if _key(item.id) in wanted:
            kept.items.append(item)
        else:
            kept.skipped.append(Skip(item.id, "not_listed", "not in the list given with --only"))
    kept.skipped += [
        Skip(name, "not_in_source", "listed with --only, but the source has no such sample")
        for name, key in matches.items()
        if key is None
    ]
    return kept
