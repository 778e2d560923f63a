"""From the image paths in a label file, as people write them, to the files that they mean."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from hpe_datasets.io.files import FileTree, common_folder, split_suffix
from hpe_datasets.io.images import IMAGE_SUFFIXES

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def without_image_suffix(path: str) -> str:
    stem, suffix = split_suffix(path)
    return stem if suffix in IMAGE_SUFFIXES else path


class ImageFinder:
    """Finds files in a tree whatever their slashes, letter case, Unicode form or missing extension.

    Each folder is listed once, which costs far less than asking for a million files one by one.
    """

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree
        self._entries: dict[str, set[str]] = {}
        self._spellings: dict[str, dict[str, str | None]] = {}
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
            try:
                self._entries[folder] = set(os.listdir(os.path.join(self._tree.root, folder)))
            except OSError, ValueError:
                self._entries[folder] = set()
        return self._entries[folder]

    def _entry(self, folder: str, name: str) -> str | None:
        if name in (entries := self.entries(folder)) or name == "..":
            return name
        if not entries:
            return None
        if folder not in self._spellings:
            spellings = self._spellings[folder] = {}
            for entry in entries:
                for key in {_loose(entry), _loose(without_image_suffix(entry))}:
                    spellings[key] = None if key in spellings else entry  # Two candidates are no answer.
        return self._spellings[folder].get(_loose(name))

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
