"""The hidden folder in which a result is built."""

import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

DRAFTS = ".drafts"


class Stage:
    """Files under the names that they will have in the result, written with forward slashes.

    Those under `drafts` are for putting the result together, and are never published.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.drafts = folder, folder / DRAFTS
        self._sizes: dict[str, int | None] = {}
        self._folders = {""}

    def path(self, name: str) -> Path:
        """Where to write a file by other means than `write`."""
        path = Path(self._prepared(name))
        path.unlink(missing_ok=True)
        self._sizes[name] = None
        return path

    def write(self, name: str, *pieces: bytes | memoryview, sync: bool = False) -> None:
        """`sync` waits for the disk, which suits a few large files."""
        path = self._prepared(name)
        with _new_file(path, buffer_bytes=1 << 20 if len(pieces) > 1 else 1 << 13) as stream:
            stream.writelines(pieces)
            if sync:
                stream.flush()
                os.fsync(stream.fileno())
        self._sizes[name] = sum(map(len, pieces))

    def sizes(self) -> dict[str, int]:
        """The files that were written through this object."""
        known = {name: size for name, size in self._sizes.items() if size is not None}
        others = (name for name in self._sizes if name not in known and (self.folder / name).exists())
        return known | {name: (self.folder / name).stat().st_size for name in others}

    def _prepared(self, name: str) -> str:
        if (parent := name.rpartition("/")[0]) not in self._folders:
            # Never the stage itself: the next run renames that, which shuts out a worker that outlived this one.
            self._prepared(parent)
            (self.folder / parent).mkdir(exist_ok=True)
            self._folders.add(parent)
        return f"{self.folder}/{name}"


def _new_file(path: str, buffer_bytes: int) -> BinaryIO:
    try:
        return open(path, "xb", buffering=buffer_bytes)
    except FileExistsError:  # A worker that was given up for lost may still have it open.
        os.unlink(path)
        return open(path, "xb", buffering=buffer_bytes)


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())


def files_under(folder: Path, prefix: str = "") -> Iterator[str]:
    with os.scandir(folder / prefix) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from files_under(folder, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name


def folders_of(names: Iterable[str]) -> set[str]:
    """Every folder on the way to these files."""
    parents = {name.rpartition("/")[0] for name in names} - {""}
    return parents | folders_of(parents) if parents else parents


def write_whole(path: Path, data: bytes) -> None:
    """A run killed at any moment leaves the old file or the new one."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        # A full disk names no file, and the draft's name means nothing to the user.
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
