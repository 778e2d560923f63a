"""Take folders out of the text of a report that will be passed on.

An id made from an absolute path has lost its leading slash, and looks like any other. So every folder goes.
"""

import re
from collections.abc import Iterable

_GONE = "\N{HORIZONTAL ELLIPSIS}"
_WEB_ADDRESS = re.compile(r"(https?://\S+|doi:\S+)")
# From the start of a word with a slash to the last slash of its clause, since a folder's name may hold spaces.
_FOLDERS = re.compile(r"""(?<![^\s'"(=])[^\s'"(=/\\]*[/\\](?:(?:(?![:;] |, (?:and|but|or|so) ).)*[/\\])?""")


class WithoutFolders:
    """Turns `home/ann/faces/a.jpg` into `.../a.jpg`. The folders of `names` are found whatever signs they hold."""

    def __init__(self, names: Iterable[str]) -> None:
        folders = {name.rpartition("/")[0] for name in names}
        self._known = sorted(filter(None, folders), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        parts = _WEB_ADDRESS.split(text)
        parts[::2] = map(self._cut, parts[::2])
        return "".join(parts)

    def _cut(self, text: str) -> str:
        if "/" in text:
            for folder in filter(text.__contains__, self._known):
                # A group may be a whole folder, but a lone word is one only before a slash.
                text = (
                    text.replace(folder, _GONE) if "/" in folder else text.replace(f"{folder}/", f"{_GONE}/")
                )
        return _FOLDERS.sub(f"{_GONE}/", text)
