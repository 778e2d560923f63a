"""Where an export goes. It is built out of sight and moved into place only when it is whole."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hpe_convert.errors import InputError
from hpe_convert.jobs.relabel.sources import EXPORT_RECORD
from hpe_convert.store.lock import sole_scratch

_HARMLESS = {".DS_Store"}


@dataclass(frozen=True)
class Destination:
    """A folder, or a `single` file. Formats write into `stage`, and keep their drafts in `drafts`."""

    path: Path
    single: bool
    overwrite: bool

    @property
    def _work(self) -> Path:
        return (
            self.path.with_name(f".{self.path.name}.partial")
            if self.single
            else self.path / ".partial-export"
        )

    @property
    def stage(self) -> Path:
        return self._work / "stage"

    @property
    def drafts(self) -> Path:
        return self._work / "drafts"

    @property
    def skipped_path(self) -> Path:
        return (
            self.path.with_name(f"{self.path.name}.skipped.csv") if self.single else self.path / "skipped.csv"
        )

    def _present(self) -> set[str]:
        return set(os.listdir(self.path)) - {self._work.name} - _HARMLESS if self.path.is_dir() else set()

    def _earlier_files(self) -> set[str]:
        """What an earlier export wrote here: only names that are in the folder, whatever its record says."""
        for record in (self.path / EXPORT_RECORD, self._work / EXPORT_RECORD):
            with suppress(OSError, ValueError, KeyError, TypeError):
                return self._present() & {EXPORT_RECORD, *json.loads(record.read_bytes())["files"]}
        return set()

    def _check(self) -> None:
        if self.path.exists() and self.path.is_dir() == self.single:
            raise InputError(f"{self.path} is a {'folder' if self.single else 'file'}. Choose another name.")
        if self.overwrite:
            return
        if self.single and (there := [p for p in (self.path, self.skipped_path) if os.path.lexists(p)]):
            raise InputError(f"{there[0]} exists. Pass --overwrite to replace it.")
        if self._earlier_files():
            raise InputError(
                f"{self.path} holds an export. Pass --overwrite to replace it, or use another folder."
            )
        if self._present():
            raise InputError(
                f"{self.path} is not empty. Use another folder, or pass --overwrite to write beside its files."
            )

    @contextmanager
    def claim(self) -> Iterator[None]:
        self._check()
        with sole_scratch(self._work, self.path):
            self._check()
            for folder in (self.stage, self.drafts):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
            yield

    def publish_file(self, name: str) -> None:
        self.skipped_path.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            (self.stage / "skipped.csv").replace(self.skipped_path)
        (self.stage / name).replace(self.path)

    def publish_folder(self) -> None:
        """Swap the earlier export for the new one. Its record goes first and the new one last, after the labels."""
        earlier, new = self._earlier_files(), list(self.stage.iterdir())
        if clash := sorted(self._present().intersection(path.name for path in new) - earlier):
            raise InputError(
                f"{self.path / clash[0]} is in the way and is not part of an export. Use another folder."
            )
        # Should the swap be cut short, this says whose the files are.
        (self._work / EXPORT_RECORD).write_text(
            json.dumps({"files": [*earlier, *(path.name for path in new)]})
        )
        for name in sorted(earlier, key=lambda name: (name != EXPORT_RECORD, (self.path / name).is_dir())):
            (self.path / name).rename(self.drafts / f"earlier-{name}")
        for path in sorted(new, key=lambda path: (path.name == EXPORT_RECORD, path.is_file())):
            path.rename(self.path / path.name)
