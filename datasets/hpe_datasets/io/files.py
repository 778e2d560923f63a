"""One way to list and read a dataset, whether it is a folder or still in its zip."""

import os
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from hpe_datasets.errors import BadSample, InputError

MAX_LABEL_BYTES = 16 << 20
MAX_IMAGE_BYTES = 256 << 20
# Photographs hardly compress, and even blank bitmaps with text labels stay far below this.
MAX_ZIP_EXPANSION = 200
_SMALL_ZIP_BYTES = 1 << 30
_UTF8_FLAG = 0x800


class File(NamedTuple):
    """A file in a tree: its path with forward slashes, and a stamp that changes when it does."""

    name: str
    size: int
    stamp: int

    @classmethod
    def from_stat(cls, name: str, stat: os.stat_result) -> File:
        return cls(name, stat.st_size, stat.st_mtime_ns + stat.st_ctime_ns)

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]


def split_suffix(name: str) -> tuple[str, str]:
    """A path without its last extension, and that extension in lower case: `a.b.JPG` gives `a.b`, `.jpg`."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, "." + suffix.lower()) if dot and "/" not in suffix else (name, "")


def _is_litter(part: str) -> bool:
    return part.startswith(".") or part == "__MACOSX"


class FileTree:
    """The files of a folder or a zip archive. Any other file stands for itself, alone in its folder.

    A tree is cheap to pickle, and safe to use after a fork.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.abspath(path))
        if not self.path.exists():
            raise InputError(f"{path}: no such file or folder")
        self.is_folder = self.path.is_dir()
        self.is_zip = not self.is_folder and self.path.suffix.lower() == ".zip"
        self.root = self.path if self.is_folder or self.is_zip else self.path.parent
        self._stamp = File.from_stat("", self.path.stat()).stamp

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "files"}

    @cached_property
    def files(self) -> list[File]:
        """Every file but hidden ones and archive litter, sorted by name."""
        if self.is_folder:
            return sorted(_walk(str(self.path), "", frozenset()))
        if not self.is_zip:
            return [File.from_stat(self.path.name, self.path.stat())]
        return sorted(
            File(name, member.file_size, member.CRC)
            for name, member in self._zip().members.items()
            if not any(map(_is_litter, name.split("/")))
        )

    def find(self, name: str) -> File | None:
        """The file with exactly this path, without listing the tree."""
        if self.is_zip:
            member = self._zip().members.get(name)
            return File(name, member.file_size, member.CRC) if member else None
        try:
            return File.from_stat(name, os.stat(os.path.join(self.root, name)))
        except OSError, ValueError:
            return None

    def folder_name(self, folder: str) -> str:
        """The last part of a folder's path; for the top of the tree, the tree's own name."""
        return folder.rpartition("/")[2] or (self.root.stem if self.is_zip else self.root.name)

    def read(self, file: File, limit_bytes: int = MAX_LABEL_BYTES) -> bytes:
        """A whole file. Raises `BadSample` if it cannot be read or is past the limit."""
        if file.size > limit_bytes:
            raise BadSample("too_large", f"{file.name}: {file.size:,} bytes; the limit is {limit_bytes:,}")
        return self.read_start(file, file.size)

    def read_start(self, file: File, count_bytes: int) -> bytes:
        """The first bytes of a file."""
        if count_bytes == 0 and self.find(file.name):
            return b""  # Pipes and devices have size 0 too, and opening one could block.
        try:
            if self.is_zip:
                return self._zip().read(file.name, count_bytes)
            with open(os.path.join(self.root, file.name), "rb", buffering=0) as stream:
                return stream.read(count_bytes)
        except (OSError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise BadSample("unreadable_file", f"{file.name}: {cause}") from error

    def _zip(self) -> _Zip:
        return _open_zip(self.path, self._stamp)


def _walk(folder: str, prefix: str, parents: frozenset[str]) -> Iterator[File]:
    real = os.path.realpath(folder)
    if real in parents:  # A link back up the tree.
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_litter(entry.name):
                continue
            try:
                if not entry.is_dir():
                    yield File.from_stat(prefix + entry.name, entry.stat())
                    continue
            except OSError:  # A dead link: reading it gives the reason.
                yield File(prefix + entry.name, 0, 0)
                continue
            yield from _walk(entry.path, f"{prefix}{entry.name}/", parents | {real})


class _Zip:
    def __init__(self, path: Path) -> None:
        self._path, self._pid = path, os.getpid()
        try:
            self._archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise InputError(
                f"{path}: not a whole zip archive ({error}). Was the download cut short?"
            ) from error
        self.members = {
            name: member for member in self._archive.infolist() if not (name := _name(member)).endswith("/")
        }
        expanded = sum(member.file_size for member in self.members.values())
        if expanded > max(_SMALL_ZIP_BYTES, MAX_ZIP_EXPANSION * path.stat().st_size):
            raise InputError(
                f"{path}: expands to {expanded:,} bytes, over {MAX_ZIP_EXPANSION} times its size. "
                "If that is right, unpack it first."
            )

    def read(self, name: str, count_bytes: int) -> bytes:
        if self._pid != os.getpid():
            # A forked worker keeps the parsed index, but must not share its parent's file position.
            inherited, self._archive.fp, self._pid = self._archive.fp, self._path.open("rb"), os.getpid()
            if inherited:
                inherited.close()
        with self._archive.open(self.members[name]) as stream:
            return stream.read(count_bytes)


def _name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not (name.isascii() or member.flag_bits & _UTF8_FLAG):
        with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so.
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./")


@lru_cache(maxsize=2)
def _open_zip(path: Path, stamp: int) -> _Zip:
    return _Zip(path)


def common_folder(names: Iterable[str]) -> str:
    """The deepest folder that holds all these paths, with its final slash, or an empty string."""
    folders = {name.rpartition("/")[0] for name in names}
    shared = takewhile(
        lambda parts: len(set(parts)) == 1, zip(*(f.split("/") for f in folders), strict=False)
    )
    return "".join(f"{parts[0]}/" for parts in shared if parts[0])


def distinct_ids(wanted_ids: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Ids in one Unicode form, as macOS and others spell accents differently. Where two clash, their paths."""
    ids = [name if name.isascii() else unicodedata.normalize("NFC", name) for name in wanted_ids]
    while len(set(ids)) < len(ids):
        uses = Counter(ids)
        renamed = [name if uses[name] == 1 else path for name, path in zip(ids, paths, strict=True)]
        if renamed == ids:
            raise InputError(f"{uses.most_common(1)[0][0]} is in the source more than once")
        ids = renamed
    return ids
