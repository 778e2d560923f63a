"""The record of which files a run wrote and which of its tasks are done: JSON Lines, so that it can be added to."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

JOURNAL = ".journal"


class Receipt(NamedTuple):
    """The files that a task wrote, with their sizes in bytes, and the JSON value that it returned."""

    sizes: dict[str, int]
    value: Any


@dataclass
class Journal:
    """`key` names the run. It is None while one result is being swapped for another."""

    kind: str
    key: str | None
    files: set[str] = field(default_factory=set)
    receipts: dict[str, Receipt] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        journal = None
        with (
            suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError),
            (folder / JOURNAL).open("rb") as lines,
            suppress(
                ValueError, TypeError, KeyError
            ),  # A kill can tear the last line; what comes before it holds.
        ):
            for entry in map(json.loads, lines):
                journal = journal or cls(entry["kind"], entry["key"])
                if "task" in entry:
                    journal.receipts[entry["task"]] = Receipt(dict(entry["sizes"]), entry["value"])
                else:
                    journal.files.update(map(str, entry["files"]))
        return journal

    def encode(self) -> bytes:
        header = _line({"kind": self.kind, "key": self.key, "files": sorted(self.files)})
        return header + b"".join(_receipt_line(*entry) for entry in sorted(self.receipts.items()))


def note_receipt(folder: Path, task: str, receipt: Receipt) -> None:
    with (folder / JOURNAL).open("ab") as stream:
        stream.write(_receipt_line(task, receipt))


def note_files(folder: Path, names: Iterable[str]) -> None:
    """Make files that a later command added part of a folder's result, so that they go when it is replaced."""
    if (journal := Journal.read(folder)) and (new := sorted(set(names) - journal.files)):
        with (folder / JOURNAL).open("ab") as stream:
            stream.write(_line({"files": new}))


def _receipt_line(task: str, receipt: Receipt) -> bytes:
    return _line({"task": task, **receipt._asdict()})


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"
