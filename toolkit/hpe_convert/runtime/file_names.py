"""File names for ids. An id is anyone's text; a name stays inside its folder on any system."""

import re
import unicodedata
from collections.abc import Iterable

_MOST_FOLDERS = 6
_MOST_CHARACTERS = 120  # In ASCII. Other letters take up to four bytes each, and a name may have 255.
_PLAIN = re.compile(rf"(?:\w[\w-]{{0,59}}/){{0,{_MOST_FOLDERS}}}\w[\w-]{{0,119}}", re.ASCII)
_DEVICE = re.compile(r"(?<![^/])(con|prn|aux|nul|com\d|lpt\d)(?![^/])", re.IGNORECASE)
_UNSAFE = re.compile(r"^-|[^\w-]")


def _safe(text: str) -> str:
    if not _PLAIN.fullmatch(text):
        parts = [part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", text)) if part.strip(".")]
        parts = [_UNSAFE.sub("_", part) for part in parts[-1 - _MOST_FOLDERS :]]
        text = "/".join(
            part[-(_MOST_CHARACTERS if part.isascii() else _MOST_CHARACTERS // 4) :] for part in parts
        )
    return _DEVICE.sub(r"\1_", text) or "_"


def safe_names(ids: Iterable[str]) -> list[str]:
    """Relative paths of letters, digits, `_` and `-`, distinct even where letter case does not count.

    They have no dots: none can climb out of a folder, clash with a name that has an extension, or
    cut a WebDataset key short. Where two would be the same, the later gets `~` and its position.
    """
    names, used = [], set()
    for position, text in enumerate(ids):
        name = _safe(text)
        key = name.casefold()
        names.append(f"{name}~{position}" if key in used else name)
        used.add(key)
    return names
