"""The output folder during a run: who may write in it, what may be reused, and what may be removed.

A hidden journal says which run the folder belongs to and which files it may write. Each finished shard adds
a receipt to it, so a run that was stopped anywhere can tell what is whole.
"""

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from hpe_convert.store.format import JOURNAL, MANIFEST, SPLITS, checksum
from hpe_convert.store.lock import sole_scratch
from hpe_convert.store.manifest import Manifest
from hpe_datasets.errors import InputError, Skip

_SCRATCH = ".partial"


class Receipt(NamedTuple):
    """What one task gave. If it wrote no image, it has no file and an empty checksum."""

    file: str
    images: int
    heads: int
    checksum: str
    columns: list[str]
    skipped: list[Skip]
    seal: str = ""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.scratch = path, path / _SCRATCH
        self.receipts: dict[str, Receipt] = {}
        self._header: dict[str, Any] = {}
        # The files of a store to replace. They stay until there is a shard to show for their loss.
        self._outgoing: set[str] = set()

    @contextmanager
    def claim(self, key: str, files: Sequence[str], overwrite: bool) -> Iterator[None]:
        """Hold the folder for the run `key`, which writes `files`. `receipts` then has the shards to keep."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: is a file; a store needs a folder")
        if not self.scratch.exists():
            self._check(key, files, overwrite)  # Refuse before anything is touched.
        with sole_scratch(self.scratch, self.path):
            self._start(key, files, overwrite)
            yield

    def _check(self, key: str, files: Sequence[str], overwrite: bool) -> set[str]:
        """The files of the store that is there now. Raises `InputError` if the run may not write here."""
        self._read_journal()
        own = set(self._header.get("files", ()))
        if not own:
            with suppress(InputError):
                own = set(Manifest.read(self.path).own_files)
        present = set(os.listdir(self.path)) if self.path.exists() else set()
        own &= present  # Only names that are in the folder, whatever a journal or manifest says.
        if clash := sorted(present.intersection(files) - own):
            raise InputError(
                f"{self.path / clash[0]} is in the way and is not part of a store. Use another folder."
            )
        if overwrite or self._header.get("key") == key:
            return own
        if own:
            kind = "a store" if MANIFEST in own else "an unfinished store"
            raise InputError(
                f"{self.path} holds {kind} made with other options, another version or a source that has since "
                "changed. Pass --overwrite to replace it, or use another folder."
            )
        if not self._header and present - {_SCRATCH, ".DS_Store"}:
            raise InputError(
                f"{self.path} is not empty and is not a store. Use another folder, or pass --overwrite to write "
                "beside its files, which stay."
            )
        return own

    def _start(self, key: str, files: Sequence[str], overwrite: bool) -> None:
        own = self._check(key, files, overwrite)
        for leftover in self.scratch.glob("*.tmp"):
            leftover.unlink()
        if self._header.get("key") == key and not (overwrite and MANIFEST in own):
            with ThreadPoolExecutor() as threads:
                whole = list(threads.map(self._is_whole, self.receipts.values()))
            self.receipts = {r.file: r for r, keep in zip(self.receipts.values(), whole, strict=True) if keep}
            if not all(whole):
                (self.path / MANIFEST).unlink(missing_ok=True)
        else:
            self.receipts, self._outgoing = {}, own
        self._header = {"key": key, "files": list(files)}
        if not self._outgoing:
            self.write_journal()

    def _is_whole(self, receipt: Receipt) -> bool:
        path = self.path / receipt.file
        return not receipt.images or (path.is_file() and checksum(path) == receipt.checksum)

    def _remove_outgoing(self) -> None:
        # Should this be cut short, the journal still says whose the remaining files are.
        self.write(JOURNAL, json.dumps({"key": None, "files": sorted(self._outgoing)}).encode() + b"\n")
        (self.path / MANIFEST).unlink(missing_ok=True)
        for path in [*(self.path / SPLITS).glob("*.csv"), *(self.path / name for name in self._outgoing)]:
            path.unlink(missing_ok=True)
        with suppress(OSError):
            (self.path / SPLITS).rmdir()
        self._outgoing = set()
        self.write_journal()

    def abandon(self) -> None:
        """Give the folder up after a run that wrote nothing. A store that it was to replace stays."""
        if not self._outgoing:
            (self.path / JOURNAL).unlink()

    def _read_journal(self) -> None:
        self._header, self.receipts = {}, {}
        # A kill can tear the last line; what comes before it holds.
        with suppress(OSError, ValueError, TypeError), (self.path / JOURNAL).open() as lines:
            self._header = dict(json.loads(lines.readline()))
            for line in lines:
                receipt = Receipt(*json.loads(line))
                self.receipts[receipt.file] = receipt._replace(skipped=[Skip(*s) for s in receipt.skipped])

    def write_journal(self) -> None:
        entries = [self._header, *sorted(self.receipts.values())]
        self.write(JOURNAL, "".join(json.dumps(entry) + "\n" for entry in entries).encode())

    def write(self, name: str, data: bytes) -> None:
        """Write a file whole or not at all. One that holds these bytes already is left alone."""
        if not ((self.path / name).is_file() and (self.path / name).read_bytes() == data):
            self._publish(write_scratch(self.scratch, [data]), name)

    def accept(self, receipt: Receipt, scratch_file: Path | None) -> None:
        """Move a worker's shard into the store. Only this process does, so a stray worker can change nothing."""
        if scratch_file:
            if self._outgoing:
                self._remove_outgoing()
            self._publish(scratch_file, receipt.file)
        self.receipts[receipt.file] = receipt
        if not self._outgoing:
            with (self.path / JOURNAL).open("a") as journal:
                journal.write(json.dumps(receipt) + "\n")

    def _publish(self, scratch_file: Path, name: str) -> None:
        with scratch_file.open("r+b") as stream:
            os.fsync(stream.fileno())
        scratch_file.replace(self.path / name)


def write_scratch(scratch: Path, pieces: Iterable[bytes | memoryview]) -> Path:
    path = scratch / f"{uuid.uuid4().hex}.tmp"
    with path.open("xb", buffering=1 << 20) as stream:
        stream.writelines(pieces)
    return path
