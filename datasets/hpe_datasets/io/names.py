"""From the name of an image, as people write it, to the image that it means: in a list, a store or on disk."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from hpe_datasets.io.files import FileTree, common_folder, split_suffix
from hpe_datasets.io.images import IMAGE_SUFFIXES
from hpe_datasets.io.radiometric import THERMAL_SUFFIXES
from hpe_datasets.io.video import VIDEO_SUFFIXES

# What a table may call its column of images, best first.
IMAGE_COLUMNS = (
    *("image", "image_path", "img_path", "path", "file_path", "filepath", "file_name", "filename", "file"),
    *("image_name", "image_file", "img_name", "img"),
)
FRAME_SUFFIXES = THERMAL_SUFFIXES | VIDEO_SUFFIXES
# Folders that sort files by their kind, and so say nothing about which frame a file is.
KIND_FOLDER = re.compile(
    r"(?:(?:images?|imgs?|frames?|png|jpe?g|tiff?|labels?|landmarks?|keypoints?|openpose|annotations?"
    r"|l?json|pts|data)[_ -]?)+",
    re.IGNORECASE,
)
# An image also goes by the name of its label file.
_LABEL_SUFFIXES = frozenset({".mat", ".txt", ".bin", ".json", ".ljson", ".pts", ".csv", ".tsv"})
_SUFFIXES = "|".join(sorted(suffix[1:] for suffix in FRAME_SUFFIXES | _LABEL_SUFFIXES))
_ENDING = re.compile(rf"(?:\.(?:{_SUFFIXES}))+(?=(?:#\d+)?$)", re.IGNORECASE)
_BIWI_ENDING = re.compile(r"(frame_\d+)_(?:rgb|pose)$")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def without_image_suffix(path: str) -> str:
    stem, suffix = split_suffix(path)
    return stem if suffix in IMAGE_SUFFIXES else path


def without_kind_folders(path: str) -> str:
    """`labels/ann/1` and `images/ann/1` both give `ann/1`."""
    *folders, last = path.split("/")
    return "/".join([*(folder for folder in folders if not KIND_FOLDER.fullmatch(folder)), last])


def _key(name: str) -> str:
    """What all spellings of a name share."""
    key = _ENDING.sub("", unicodedata.normalize("NFC", _tidy(name)).casefold())
    return _BIWI_ENDING.sub(r"\1", key) if key.endswith(("_rgb", "_pose")) else key


def _shorter(key: str) -> Iterator[str]:
    """`a/b/c` gives `b/c`, then `c`."""
    while key := key.partition("/")[2]:
        yield key


def _frame_suffix(name: str) -> str:
    suffix = split_suffix(name.rpartition("#")[0] if name[-1:].isdigit() and "#" in name else name)[1]
    return suffix if suffix in FRAME_SUFFIXES else ""


class _Rows:
    """Rows by key. Few keys have several, and a list for each would take most of the memory."""

    def __init__(self, pairs: Iterable[tuple[str, int]]) -> None:
        self._first: dict[str, int] = {}
        self._more: dict[str, list[int]] = {}
        for key, row in pairs:
            if self._first.setdefault(key, row) != row:
                self._more.setdefault(key, []).append(row)

    def __getitem__(self, key: str) -> list[int]:
        if key in self._more:
            return sorted({self._first[key], *self._more[key]})
        return [self._first[key]] if key in self._first else []


class NameIndex:
    """Finds the row of an image. Each column gives every row one name, as a store's ids and its paths do.

    Slashes, letter case, Unicode form, BIWI's `_rgb` and a missing extension make no difference, also before a
    `#frame`. A name may have more or fewer leading folders, but never other ones: `a/1` is not `b/1`.
    Each table is built when it is first needed, so exact names cost one look-up.
    """

    def __init__(self, *columns: Sequence[str]) -> None:
        self._columns = columns

    def find(self, name: str) -> int | None:
        """The row that a name means, or None if it fits none or several."""
        rows = self.candidates(name)
        return rows[0] if len(rows) == 1 else None

    def candidates(self, name: str) -> list[int]:
        """The rows that fit a name best."""
        if rows := self.same(name) or self.deeper(name):
            return rows
        return next(filter(None, (self._best(name, self._keys[key]) for key in _shorter(_key(name)))), [])

    def same(self, name: str) -> list[int]:
        """The rows that fit a name with just its folders."""
        return self.exact(name) or self._best(name, self._keys[_key(name)])

    def exact(self, name: str) -> list[int]:
        """The rows that have this very name, in the first column in which any has."""
        for table in self._exact:
            if rows := table[name]:
                return rows
        return []

    def deeper(self, name: str) -> list[int]:
        """The rows that fit a name under further folders."""
        return self._best(name, self._tails[_key(name)])

    def _best(self, name: str, rows: list[int]) -> list[int]:
        """Of rows with a name's key, those with its extension or else with none, and then with its spelling."""
        if suffix := rows and _frame_suffix(name):
            known = [{_frame_suffix(column[row]) for column in self._columns} for row in rows]
            wanted = suffix if any(suffix in suffixes for suffixes in known) else ""
            rows = [row for row, suffixes in zip(rows, known, strict=True) if wanted in suffixes]
        if len(rows) < 2:
            return rows
        stem = _ENDING.sub("", name)
        return [row for row in rows if any(_ENDING.sub("", c[row]) == stem for c in self._columns)] or rows

    @cached_property
    def _exact(self) -> list[_Rows]:
        return [_Rows((name, row) for row, name in enumerate(column)) for column in self._columns]

    @cached_property
    def _keys(self) -> _Rows:
        return _Rows(self._keyed())

    @cached_property
    def _tails(self) -> _Rows:
        return _Rows((tail, row) for key, row in self._keyed() for tail in _shorter(key))

    def _keyed(self) -> Iterator[tuple[str, int]]:
        return ((_key(name), row) for column in self._columns for row, name in enumerate(column))


class TreeIndex:
    """Finds image files in a tree, with a `NameIndex` for each folder in which a name is not spelt exactly.

    Only the folders that are named are listed, once: far cheaper than a walk, or than asking for each file.
    """

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree
        self._entries: dict[str, set[str]] = {}
        self._indexes: dict[str, tuple[list[str], NameIndex]] = {}
        self._folders: dict[str, str | None] = {"": "", "/": "/"}
        if tree.is_zip:
            self._entries = defaultdict(set)
            for file in tree.files:
                parts = file.name.split("/")
                for depth, part in enumerate(parts):
                    self._entries["".join(f"{name}/" for name in parts[:depth])].add(part)

    def entries(self, folder: str) -> set[str]:
        """The names in a folder, which is given with its final slash."""
        if folder not in self._entries and not self._tree.is_zip:
            self._entries[folder] = set(self._tree.names_in(folder))
        return self._entries[folder]

    def _entry(self, folder: str, name: str) -> str | None:
        if name in (entries := self.entries(folder)) or name == "..":
            return name
        if not entries:
            return None
        if folder not in self._indexes:
            names = [entry for entry in entries if split_suffix(entry)[1] not in _LABEL_SUFFIXES]
            self._indexes[folder] = names, NameIndex(names)
        names, index = self._indexes[folder]
        found = [names[row] for row in index.same(name)]
        if len(found) > 1:  # An array or a video may share an image's name.
            found = [entry for entry in found if split_suffix(entry)[1] in IMAGE_SUFFIXES]
        return found[0] if len(found) == 1 else None

    def _folder(self, folder: str) -> str | None:
        if folder not in self._folders:
            found: str | None = folder
            if self._tree.is_zip or not os.path.isdir(os.path.join(self._tree.root, folder)):
                found = "/" if folder.startswith("/") else ""
                for part in folder.strip("/").split("/"):
                    if (entry := self._entry(found, part)) is None:
                        found = None
                        break
                    found += entry + "/"
            self._folders[folder] = found
        return self._folders[folder]

    def find(self, path: str) -> str | None:
        """A tidy path as it is spelt on disk, or None."""
        cut = path.rfind("/") + 1
        folder = self._folder(path[:cut])
        if folder is None or (name := self._entry(folder, path[cut:])) is None:
            return None
        found = folder + name
        return path if found == path else found  # The same object, as a million copies would add up.

    def resolve(self, written: Sequence[str], bases: Sequence[str]) -> tuple[list[str], list[str]]:
        """Each path as a store records it, and the file's name in the tree, which is empty if there is none.

        Relative paths are under the first of the folders `bases` that has some of them. Absolute ones
        lose their common folder, since stores get shared.
        """
        paths = [_tidy(path) for path in written]
        absolute = [row for row, path in enumerate(paths) if _ABSOLUTE.match(path)]
        sample = [path for path in paths[:: len(paths) // 50 + 1] if not _ABSOLUTE.match(path)]
        base = self._base_of(sample, bases)
        files = [self.find(_tidy(base + path) if base else path) or "" for path in paths]
        if absolute:
            root = f"{self._tree.root.as_posix()}/"
            common = "/" * paths[absolute[0]].startswith("/") + common_folder(
                paths[row] for row in absolute
            ).lstrip("/")
            common = root if common.startswith(root) else common
            for row in absolute:
                paths[row] = paths[row].removeprefix(common)
            # Written on another machine, the paths may still end in ones that are here.
            tails = [common[match.end() :] for match in re.finditer("/", common)]
            places = [common, *(base + tail for tail in tails)]
            moved = self._base_of([paths[row] for row in absolute[:50]], places)
            for row in absolute:
                files[row] = self.find(moved + paths[row]) or ""
        return [_as_on_disk(path, file) for path, file in zip(paths, files, strict=True)], files

    def _base_of(self, paths: Sequence[str], bases: Sequence[str]) -> str:
        return next(
            (base for base in bases if any(self.find(_tidy(base + path)) for path in paths)), bases[0]
        )


def _tidy(path: str) -> str:
    if "\\" in path or "./" in path or "//" in path:
        return posixpath.normpath(path.replace("\\", "/"))
    return path


def _as_on_disk(path: str, file: str) -> str:
    while path.startswith("../"):
        path = path[3:]
    return path if not file or file.endswith(path) else "/".join(file.split("/")[-1 - path.count("/") :])
