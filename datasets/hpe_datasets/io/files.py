"""One way to list and read a dataset, whether it is a folder or still in its zip."""

import errno
import os
import stat
import struct
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import IO, NamedTuple, cast

from hpe_datasets.errors import BadSample, InputError, raise_if_passing

MAX_LABEL_BYTES = 16 << 20
MAX_IMAGE_BYTES = 256 << 20
# Photographs hardly compress, and even blank bitmaps with text labels stay far below this.
MAX_ZIP_EXPANSION = 200
_SMALL_ZIP_BYTES = 1 << 30
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_ZIP_MEMBER_HEADER = struct.Struct("<4s22xHH")  # A signature, and the lengths of the two fields that follow.
_MOST_BYTES_AT_ONCE = 1 << 30  # One system call reads less than 2 GiB.
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)


class File(NamedTuple):
    """A file in a tree: its path with forward slashes, and a stamp that changes when it does.

    A zip's member knows its offset, packed size, method and flags, so a worker needs no index to read it.
    """

    name: str
    size: int
    stamp: int
    packed: tuple[int, int, int, int] | None = None

    @classmethod
    def from_stat(cls, name: str, status: os.stat_result) -> File:
        # Not ctime, which a new hard link or owner changes too.
        return cls(name, status.st_size, status.st_mtime_ns)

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

    A tree holds no open file and is cheap to pickle. A fault of the moment, such as a file that has gone since
    it was listed, raises `OSError`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.abspath(path))
        if not self.path.exists():
            raise InputError(f"{path}: no such file or folder")
        self.is_folder = self.path.is_dir()
        self.is_zip = not self.is_folder and self.path.suffix.lower() == ".zip"
        self.is_one_file = not (self.is_folder or self.is_zip)
        self.root = self.path.parent if self.is_one_file else self.path
        self._as_opened = File.from_stat("", self.path.stat())

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "files"}

    @cached_property
    def files(self) -> list[File]:
        """Every file but hidden ones and archive litter, sorted by name."""
        if self.is_folder:
            return sorted(_walk(str(self.path), "", frozenset()))
        if not self.is_zip:
            return [File.from_stat(self.path.name, self.path.stat())]
        members = _zip_members(self.path, self._as_opened).values()
        return sorted(file for file in members if not any(map(_is_litter, file.name.split("/"))))

    def find(self, name: str) -> File | None:
        """The file with exactly this path, without listing the tree."""
        if self.is_zip:
            return _zip_members(self.path, self._as_opened).get(name)
        try:
            status = os.stat(os.path.join(self.root, name))
        except (OSError, ValueError) as error:
            self._require_absence(error)
            return None
        return None if stat.S_ISDIR(status.st_mode) else File.from_stat(name, status)

    def names_in(self, folder: str) -> list[str]:
        """What a folder on disk holds; nothing if there is no such folder."""
        try:
            return os.listdir(os.path.join(self.root, folder))
        except (OSError, ValueError) as error:
            self._require_absence(error)
            return []

    def _require_absence(self, error: Exception) -> None:
        """Raise unless `error` means that one name is not there, while the source itself is."""
        if isinstance(error, OSError) and error.errno not in _NOT_THERE:
            raise error
        self.path.stat()

    def folder_name(self, folder: str) -> str:
        """The last part of a folder's path; for the top of the tree, the tree's own name."""
        return folder.rpartition("/")[2] or (self.root.stem if self.is_zip else self.root.name)

    def read(self, file: File, limit_bytes: int = MAX_LABEL_BYTES) -> bytes:
        """A whole file. Raises `BadSample` if it is damaged, a dead link or past the limit."""
        if file.size > limit_bytes:
            raise BadSample("too_large", f"{file.name}: {file.size:,} bytes; the limit is {limit_bytes:,}")
        return self.read_start(file, file.size)

    def read_start(self, file: File, count_bytes: int) -> bytes:
        """The first bytes of a file."""
        if count_bytes == 0 and (self.is_zip or self.find(file.name)):
            return b""  # Pipes and devices have size 0 too, and opening one could block.
        if self.is_zip:
            try:
                with open(
                    self.path, "rb", buffering=0 if count_bytes < _MOST_BYTES_AT_ONCE else -1
                ) as archive:
                    return _unpack(archive, self._member(file), count_bytes)
            except Exception as error:
                raise self._zip_fault(error, file) from error
        path = os.path.join(self.root, file.name)
        try:
            with open(path, "rb", buffering=0 if count_bytes < _MOST_BYTES_AT_ONCE else -1) as stream:
                return stream.read(count_bytes)
        except OSError as error:
            # No stamp means that it was never seen to be a file.
            if file.stamp == 0 and os.path.lexists(path) and not self.find(file.name):
                raise BadSample("unreadable_file", f"{file.name}: {error.strerror}") from error
            error.filename = path
            raise

    @contextmanager
    def open(self, file: File) -> Iterator[IO[bytes]]:
        """A file as a stream, for one that may be too large to read whole."""
        path = self.path if self.is_zip else self.root / file.name
        try:
            with path.open("rb") as stream:
                yield _unpacking(stream, self._member(file)) if self.is_zip else stream
        except Exception as error:
            if self.is_zip and not isinstance(error, InputError):
                raise self._zip_fault(error, file) from error
            if isinstance(error, OSError) and error.errno:
                error.filename = str(path)
            raise

    def _zip_fault(self, error: Exception, file: File) -> Exception:
        """What to raise in place of any error of unpacking, as each method of packing has its own."""
        if isinstance(error, OSError) and error.errno:
            error.filename = str(self.path)
        raise_if_passing(error)
        if File.from_stat("", self.path.stat()) != self._as_opened:
            return OSError(errno.ESTALE, "changed while it was being read", str(self.path))
        return BadSample("unreadable_file", f"{file.name}: {str(error) or 'cut short'}")

    def _member(self, file: File) -> File:
        return file if file.packed else self.find(file.name) or file


def _seek_member(archive: IO[bytes], file: File) -> tuple[int, int]:
    """Go to a member's data without the archive's index. Gives its packed size and method."""
    if file.packed is None:
        raise ValueError("not in the archive")
    offset, packed_bytes, method, flags = file.packed
    if flags & _ENCRYPTED_FLAG:
        raise ValueError("it is encrypted")
    archive.seek(offset)
    signature, name_bytes, extra_bytes = _ZIP_MEMBER_HEADER.unpack(archive.read(_ZIP_MEMBER_HEADER.size))
    if signature != b"PK\x03\x04":
        raise ValueError("its header in the archive is damaged")
    archive.seek(name_bytes + extra_bytes, os.SEEK_CUR)
    return packed_bytes, method


def _unpacking(archive: IO[bytes], file: File) -> IO[bytes]:
    member = zipfile.ZipInfo(file.name)
    member.file_size, member.CRC = file.size, file.stamp
    member.compress_size, member.compress_type = _seek_member(archive, file)
    return cast(IO[bytes], zipfile.ZipExtFile(archive, "r", member))


def _unpack(archive: IO[bytes], file: File, count_bytes: int) -> bytes:
    """The start of a member. Whole ones need no stream, which would add a quarter to reading a zip of pairs."""
    packed_bytes, method = _seek_member(archive, file)
    if count_bytes < file.size or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return _unpacking(archive, file).read(count_bytes)
    data = archive.read(min(packed_bytes, 2 * file.size + 1024))  # Packing never adds that much.
    if method == zipfile.ZIP_DEFLATED:
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, file.size + 1)
    if len(data) != file.size or zlib.crc32(data) != file.stamp:
        raise ValueError("it fails its checksum")
    return data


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
            except OSError as error:
                if not (entry.is_symlink() and error.errno in _NOT_THERE):
                    raise
                yield File(prefix + entry.name, 0, 0)  # A dead link: reading it gives the reason.
                continue
            yield from _walk(entry.path, f"{prefix}{entry.name}/", parents | {real})


@lru_cache(maxsize=2)
def _zip_members(path: Path, as_opened: File) -> dict[str, File]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {
                name: File(
                    name, m.file_size, m.CRC, (m.header_offset, m.compress_size, m.compress_type, m.flag_bits)
                )
                for m in archive.infolist()
                if not (name := _name(m)).endswith("/")
            }
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise InputError(f"{path}: not a whole zip archive ({error}). Was the download cut short?") from error
    expanded = sum(file.size for file in members.values())
    if expanded > max(_SMALL_ZIP_BYTES, MAX_ZIP_EXPANSION * as_opened.size):
        raise InputError(
            f"{path}: expands to {expanded:,} bytes, over {MAX_ZIP_EXPANSION} times its size. "
            "If that is right, unpack it first."
        )
    return members


def _name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not (name.isascii() or member.flag_bits & _UTF8_FLAG):
        with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so.
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./")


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
