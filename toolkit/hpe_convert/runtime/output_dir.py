"""The one way to write a result: refuse, lock, stage, journal, publish.

A result is built in a hidden folder and moved into place when it is whole. A journal beside it lists its files.
Only those are ever removed or replaced, and never one that the run reads.
"""

import filecmp
import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hpe_convert.errors import InputError, JobFailed
from hpe_convert.runtime.journal import JOURNAL, Journal, Receipt, note_receipt
from hpe_convert.runtime.options import AnyPath
from hpe_convert.runtime.stage import DRAFTS, Stage, files_under, flush_to_disk, folders_of

WORK = ".partial"
_SWAPPING = "swapping"
_RESUME_HINT = "Finished work is kept: run the same command again to go on."
_MISTAKES = (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError)


@dataclass(frozen=True)
class Kind:
    """A kind of result.

    noun: what messages call one, such as "a store".
    last: the file whose presence says that the result is whole. It goes first and comes last.
    repeatable: whether the run that wrote a result may run on it again, to mend it or to go on.
    released: the files and key of a result that version 0.1 wrote, as those have no journal of this form.
    """

    name: str
    noun: str
    last: str | None = None
    repeatable: bool = False
    released: Callable[[Path], Journal | None] = lambda _: None


def fingerprint(parts: Iterable[object]) -> str:
    """A digest of bytes, and of the `repr` of anything else, such as files with their sizes and stamps."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.hexdigest()


def kind_of(folder: Path) -> str | None:
    """The kind of result that a folder holds, finished or not."""
    journal = Journal.read(folder) or Journal.read(folder / WORK)
    return journal.kind if journal else None


class OutputDir:
    """A folder that one run writes. Use `with OutputDir(...).claim() as out`, fill `out.stage`, then `out.publish()`.

    key: changes with anything that changes the result. A run goes on from the work of one with the same key.
    names: the files that the run may write, as far as they are known, to refuse early if others are in the way.
    inputs: the files and folders that it reads. Like `names`, they are gone through only if the folder is there.
    """

    stage: Stage

    def __init__(
        self,
        path: AnyPath,
        kind: Kind,
        key: str,
        *,
        names: Iterable[str],
        inputs: Iterable[AnyPath | None],
        overwrite: bool,
    ) -> None:
        self.path, self.kind, self.key = Path(os.path.abspath(path)), kind, key
        self.receipts: dict[str, Receipt] = {}
        self._names, self._inputs, self._overwrite = names, inputs, overwrite
        self._shown, self._work = self.path, self.path / WORK
        self._earlier = Journal(kind.name, None)
        self._goes_on = False  # Whether the files that are published are this run's own.
        self._keeps_work = True

    @property
    def replaces(self) -> bool:
        """Whether publishing will remove an earlier result."""
        return bool(self._earlier.files) and not self._goes_on

    @contextmanager
    def claim(self) -> Iterator[Self]:
        """Raises `InputError` if the run may not write here. Faults of the moment, later too, become `JobFailed`."""
        from filelock import FileLock, Timeout

        with ExitStack() as stack:
            try:
                self._check_folder()
                stack.callback(
                    _remove_if_empty, [p for p in (self.path, *self.path.parents) if not p.exists()]
                )
                self._work.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self._work / "lock", timeout=0))
                stack.callback(self._remove_work_unless_useful)
                self._start()
            except Timeout:
                raise JobFailed(
                    f"{self._shown}: another run is writing there. Wait, or write elsewhere."
                ) from None
            except OSError as error:
                failure = InputError if isinstance(error, _MISTAKES) else JobFailed
                raise failure(f"{self._shown}: cannot be written: {error.strerror}") from error
            try:
                yield self
            except (OSError, MemoryError, JobFailed) as error:
                hint = f" {_RESUME_HINT}" if self._work_is_useful() else ""
                raise JobFailed(f"{self._cause(error).rstrip('.')}.{hint}") from error
            self.discard()

    def discard(self) -> None:
        """Keep none of the unpublished work, as when the run turns out to be of no use."""
        self._keeps_work = False

    def find(self, name: str) -> Path | None:
        """Where this run's file of that name is now: staged, or published already."""
        if (self.stage.folder / name).exists():
            return self.stage.folder / name
        is_published = self._goes_on and name in self._earlier.files and (self.path / name).exists()
        return self.path / name if is_published else None

    def accept(self, task: str, receipt: Receipt) -> None:
        note_receipt(self._work, task, receipt)
        self.receipts[task] = receipt

    def publish(self) -> None:
        """Put the staged files in place of the earlier result. A later call adds to what this one published."""
        staged = {name for name in files_under(self.stage.folder) if not name.startswith(f"{DRAFTS}/")}
        self._check_way(staged)
        outgoing = set() if self._goes_on else self._earlier.files
        if (
            self._goes_on and self._earlier.key is None
        ):  # A swap was cut short, and some old files may be left.
            outgoing = self._earlier.files - {name for each in self.receipts.values() for name in each.sizes}
        files = (self._earlier.files - outgoing) | staged
        if self._goes_on and self._earlier.key:
            staged -= self._drop_unchanged(staged)
        if staged or outgoing:
            # Should the swap be cut short, this says whose the files are.
            interim_key = self._earlier.key if self._goes_on else None
            self._record(Journal(self.kind.name, interim_key, files | outgoing, self._lasting_receipts()))
            (self._work / _SWAPPING).touch()
            self._swap(staged, outgoing - staged)
        self._earlier = Journal(self.kind.name, self.key, files, self._lasting_receipts())
        self._goes_on = True
        self._record(self._earlier)
        if self.kind.repeatable:
            (self._work / _SWAPPING).unlink(missing_ok=True)

    def _lasting_receipts(self) -> dict[str, Receipt]:
        return self.receipts if self.kind.repeatable else {}

    def _check_folder(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: is a file; {self.kind.noun} needs a folder")
        if self.path.exists():
            self._inputs = list(self._inputs)
            self._refuse_inputs({"."})

    def _read_earlier(self) -> Journal:
        journal = Journal.read(self.path)
        if journal and journal.kind != self.kind.name:
            raise InputError(
                f"{self.path} holds another kind of result ({journal.kind}). Use another folder."
            )
        journal = journal or self.kind.released(self.path) or Journal(self.kind.name, None)
        # Whatever a journal says, nothing outside the folder is its file.
        real = self.path.resolve()
        outside = {name for name in folders_of(journal.files) if (real / name).resolve() != real / name}
        journal.files = {
            name
            for name in journal.files
            if name.rpartition("/")[0] not in outside
            and not os.path.isabs(name)
            and os.path.lexists(f"{real}/{name}")
            and not os.path.isdir(f"{real}/{name}")
        }
        return journal

    def _start(self) -> None:
        earlier = self._earlier = self._read_earlier()
        unfinished = Journal.read(self._work)
        resumes = unfinished is not None and (unfinished.kind, unfinished.key) == (self.kind.name, self.key)
        repeats = self.kind.repeatable and earlier.key == self.key and not self._overwrite
        self._goes_on = repeats or (resumes and (self._work / _SWAPPING).exists())
        present = set(os.listdir(self.path)) - {WORK}
        if self.replaces:
            self._refuse_inputs(earlier.files | folders_of(earlier.files))
        if not self._overwrite and not self._goes_on:
            self._check_unclaimed(present, resumes)
        if present:
            self._check_way(self._names)

        if not resumes:
            (self._work / _SWAPPING).unlink(missing_ok=True)
        stages = list(self._work.glob("stage-*"))
        self.stage = Stage(self._work / f"stage-{uuid.uuid4().hex[:8]}")
        if resumes and stages:
            stages.pop().rename(self.stage.folder)
        for other in stages:
            shutil.rmtree(other)
        self.stage.drafts.mkdir(parents=True, exist_ok=True)
        receipts = (earlier.receipts if repeats else {}) | (
            unfinished.receipts if unfinished and resumes else {}
        )
        self.receipts = {task: receipt for task, receipt in receipts.items() if self._is_there(receipt)}
        kept = {name for receipt in self.receipts.values() for name in receipt.sizes}
        _remove(
            self.stage.folder, {n for n in files_under(self.stage.folder) if not n.startswith(DRAFTS)} - kept
        )
        self._replace(self._work / JOURNAL, Journal(self.kind.name, self.key, set(), self.receipts).encode())

    def _check_unclaimed(self, present: set[str], resumes: bool) -> None:
        if self._earlier.files or (not resumes and self._work_is_useful()):
            what = self.kind.noun if self._earlier.files else "the unfinished work of a run"
            other = (
                ""
                if self._earlier.key == self.key
                else (" made with other options, another version or a source that has since changed")
            )
            raise InputError(
                f"{self._shown} holds {what}{other}. Pass --overwrite to replace it, or write elsewhere."
            )
        if not resumes and any(not name.startswith(".") for name in present):
            raise InputError(
                f"{self.path} is not empty and is not {self.kind.noun}. Use another folder, or pass --overwrite to "
                "write beside its files, which stay."
            )

    def _refuse_inputs(self, names: set[str]) -> None:
        real = self.path.resolve()
        for given in filter(None, self._inputs):
            path = Path(given).resolve()
            if path.is_relative_to(real) and path.relative_to(real).as_posix() in names:
                raise InputError(
                    f"{given} is the source of this run, or an input of it. Write to another place."
                )

    def _check_way(self, names: Iterable[str]) -> None:
        """Refuse if a file that no run of this kind wrote is where one of these would go."""
        present = set(os.listdir(self.path))
        names = {name for name in names if name.partition("/")[0] in present}
        if self._shown == self.path and Journal.read(self.path) is None:
            names.add(JOURNAL)
        others = [name for name in names - self._earlier.files if os.path.lexists(f"{self.path}/{name}")]
        for name in folders_of(names) - self._earlier.files:
            if (folder := self.path / name).is_symlink() or folder.is_file():
                others.append(name)
        if others:
            raise InputError(
                f"{self.path / min(others)} is in the way and is not part of {self.kind.noun}. "
                "Move it, or use another folder."
            )

    def _is_there(self, receipt: Receipt) -> bool:
        return all(
            (path := self.find(name)) and path.stat().st_size == size for name, size in receipt.sizes.items()
        )

    def _drop_unchanged(self, staged: set[str]) -> set[str]:
        same = set(filecmp.cmpfiles(self.stage.folder, self.path, staged, shallow=False)[0])
        _remove(self.stage.folder, same)
        return same

    def _swap(self, staged: set[str], outgoing: set[str]) -> None:
        if self.kind.last in staged and len(staged | outgoing) > 1:
            (self.path / self.kind.last).unlink(missing_ok=True)
        _remove(self.path, outgoing)
        for name in sorted(
            {name.partition("/")[0] for name in staged}, key=lambda name: name == self.kind.last
        ):
            _move(self.stage.folder / name, self.path / name)

    def _record(self, journal: Journal) -> None:
        data, path = journal.encode(), self.path / JOURNAL
        if not (path.is_file() and path.read_bytes() == data):
            self._replace(path, data)

    def _replace(self, path: Path, data: bytes) -> None:
        Stage(self._work).write("draft", data, sync=path.parent == self.path)
        (self._work / "draft").replace(path)

    def _work_is_useful(self) -> bool:
        journal = Journal.read(self._work)
        return journal is not None and (bool(journal.receipts) or any(self._work.glob(f"stage-*/{DRAFTS}/*")))

    def _remove_work_unless_useful(self) -> None:
        if not (self._keeps_work and self._work_is_useful()):
            (self._work / JOURNAL).unlink(missing_ok=True)
            shutil.rmtree(self._work, ignore_errors=True)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, MemoryError):
            return "out of memory (try fewer --workers)"
        if not isinstance(error, OSError):
            return str(error)
        is_ours = not error.filename or str(error.filename).startswith(str(self._work))
        return f"{self._shown if is_ours else error.filename}: {error.strerror or error}"


class OutputFiles(OutputDir):
    """Files that the user named, in a folder that stays theirs. No journal is left, and the first file comes last."""

    def __init__(
        self,
        path: AnyPath,
        key: str = "",
        *,
        beside: Sequence[str] = (),
        inputs: Iterable[AnyPath | None],
        overwrite: bool,
    ) -> None:
        path = Path(os.path.abspath(path))
        self._own = (path.name, *beside)
        kind = Kind("files", "a file", last=path.name if beside else None)
        super().__init__(path.parent, kind, key, names=(), inputs=inputs, overwrite=overwrite)
        self._shown, self._work = path, path.with_name(f".{path.name[:50]}{WORK}")

    def _check_folder(self) -> None:
        for name in self._own:
            if (self.path / name).is_dir():
                raise InputError(f"{self.path / name} is a folder. Give a file's name.")

    def _read_earlier(self) -> Journal:
        return Journal(
            self.kind.name, None, {name for name in self._own if os.path.lexists(self.path / name)}
        )

    def _check_unclaimed(self, present: set[str], resumes: bool) -> None:
        if there := self._earlier.files:
            raise InputError(
                f"{self.path / min(there)} exists. Pass --overwrite to replace it, or use another name."
            )

    def _record(self, journal: Journal) -> None:
        pass


@contextmanager
def output_file(path: AnyPath, *, inputs: Iterable[AnyPath | None], overwrite: bool) -> Iterator[Path]:
    """Enter before the work, and write the path that it gives. That replaces `path` in one step if all goes well."""
    with OutputFiles(path, inputs=inputs, overwrite=overwrite).claim() as out:
        yield (draft := out.stage.path(Path(os.path.abspath(path)).name))
        flush_to_disk(draft)
        out.publish()


def _remove(folder: Path, names: set[str]) -> None:
    for name in names:
        with suppress(FileNotFoundError):
            os.unlink(f"{folder}/{name}")
    _remove_if_empty(folder / name for name in sorted(folders_of(names), reverse=True))


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _move(source: Path, target: Path) -> None:
    """A folder goes in one step, unless it has to be merged with one that is there."""
    if source.is_dir() and target.is_dir():
        for entry in list(source.iterdir()):
            _move(entry, target / entry.name)
        source.rmdir()
    else:
        source.replace(target)
