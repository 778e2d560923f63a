"""The rules of `OutputDir`, on a made-up job. tests/toolkit/test_writing_commands.py holds the real ones to them."""

import errno
import json
import os
from functools import partial
from pathlib import Path

import pytest

from hpe_convert import InputError, JobFailed
from hpe_convert.runtime.journal import JOURNAL, note_files
from hpe_convert.runtime.options import ParallelOptions
from hpe_convert.runtime.output_dir import Kind, OutputDir, OutputFiles, output_file
from hpe_convert.runtime.runner import run_tasks

WORDS = Kind("words", "a list of words", last="index.txt")
MENDABLE = Kind("words", "a list of words", last="index.txt", repeatable=True)


def write_words(out, words, *, overwrite=False, inputs=(), kind=WORDS, fault=None):
    """A file for each word and an index. Returns the words whose tasks ran."""
    ran = []

    def task(word, stage):
        if word == "bad" and fault:
            raise fault
        ran.append(word)
        stage.write(f"words/{word}.txt", word.encode())
        return word

    names = ["index.txt", *(f"words/{word}.txt" for word in words)]
    with OutputDir(
        out, kind, " ".join(words), names=names, inputs=inputs, overwrite=overwrite
    ).claim() as folder:
        tasks = {word: partial(task, word) for word in words}
        values = run_tasks(folder, tasks, ParallelOptions(workers=1, progress=False), "words", "word")
        folder.stage.write("index.txt", " ".join(values).encode())
        folder.publish()
    return ran


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != JOURNAL)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in found}


def result_of(*words):
    return {"index.txt": " ".join(words)} | {f"words/{word}.txt": word for word in words}


def test_overwriting_removes_the_recorded_files_and_no_others(tmp_path):
    write_words(tmp_path, ["a", "b"])
    (tmp_path / "words" / "mine.txt").write_text("mine")
    (tmp_path / "later.txt").write_text("added by a later command")
    note_files(tmp_path, ["later.txt"])
    with pytest.raises(InputError, match="holds a list of words made with other options"):
        write_words(tmp_path, ["b", "c"])
    write_words(tmp_path, ["b", "c"], overwrite=True)
    assert files(tmp_path) == result_of("b", "c") | {"words/mine.txt": "mine"}


def test_a_file_in_the_way_is_found_before_any_work(tmp_path):
    (tmp_path / "words").mkdir()
    (tmp_path / "words" / "bad.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        write_words(tmp_path, ["a"])
    with pytest.raises(InputError, match=r"bad\.txt is in the way"):
        write_words(tmp_path, ["bad"], overwrite=True, fault=ZeroDivisionError)
    assert files(tmp_path) == {"words/bad.txt": "mine"} and os.listdir(tmp_path) == ["words"]


@pytest.mark.parametrize("name", [".", "words", "words/a.txt"])
def test_an_input_is_never_replaced(tmp_path, name):
    write_words(tmp_path / "out", ["a"])
    (tmp_path / "link").symlink_to(tmp_path / "out" / name)
    with pytest.raises(InputError, match="is the source"):
        write_words(tmp_path / "out", ["b"], overwrite=True, inputs=[tmp_path / "link"])
    assert files(tmp_path / "out") == result_of("a")


def test_a_journal_cannot_claim_files_elsewhere(tmp_path):
    (tmp_path / "precious").mkdir()
    (precious := tmp_path / "precious" / "a.txt").write_text("mine")
    (out := tmp_path / "out").mkdir()
    (out / "link").symlink_to(precious.parent)
    claimed = ["../precious/a.txt", str(precious), "link/a.txt", "..", ""]
    (out / JOURNAL).write_text(json.dumps({"kind": "words", "key": "old", "files": claimed}))
    write_words(out, ["a"], overwrite=True)
    assert precious.read_text() == "mine"


@pytest.mark.parametrize("fault", [OSError(errno.EIO, "Input/output error", "drive"), MemoryError()])
def test_a_passing_fault_keeps_the_old_result_and_the_finished_work(tmp_path, fault):
    write_words(tmp_path, ["old"])
    with pytest.raises(
        JobFailed, match=r"(drive: Input/output error|out of memory).*run the same command again"
    ):
        write_words(tmp_path, ["a", "bad", "c"], overwrite=True, fault=fault)
    assert files(tmp_path).items() >= result_of("old").items()
    with pytest.raises(InputError, match="--overwrite"):
        write_words(tmp_path, ["a", "bad", "c"])
    assert write_words(tmp_path, ["a", "bad", "c"], overwrite=True) == ["bad", "c"]
    assert files(tmp_path) == result_of("a", "bad", "c")


def test_unfinished_work_goes_only_if_asked(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write_words(tmp_path, ["a", "bad"], fault=KeyboardInterrupt)
    with pytest.raises(InputError, match="unfinished"):
        write_words(tmp_path, ["b"])
    write_words(tmp_path, ["b"], overwrite=True)
    assert files(tmp_path) == result_of("b")


def test_a_run_that_finished_nothing_leaves_nothing(tmp_path):
    with pytest.raises(InputError):
        write_words(tmp_path / "new" / "out", ["bad"], fault=InputError("no"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [WORDS, MENDABLE])
@pytest.mark.parametrize("moves", range(7))
def test_a_run_stopped_at_any_rename_is_finished_by_the_next(tmp_path, monkeypatch, moves, kind):
    write_words(tmp_path, ["a", "b"], kind=kind)
    (tmp_path / "words" / "mine.txt").write_text("mine")
    allowed, replace = iter(range(moves)), Path.replace

    def stop_or_replace(source, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_or_replace)
        write_words(tmp_path, ["b", "c", "d"], overwrite=True, kind=kind)
    if (tmp_path / "index.txt").exists():
        assert files(tmp_path).items() >= result_of(*(tmp_path / "index.txt").read_text().split()).items()
    assert write_words(tmp_path, ["b", "c", "d"], overwrite=True, kind=kind) == (
        [] if moves else ["b", "c", "d"]
    )
    assert files(tmp_path) == result_of("b", "c", "d") | {"words/mine.txt": "mine"}


def test_a_repeatable_run_mends_what_is_missing_and_touches_nothing_else(tmp_path):
    write_words(tmp_path, ["a", "b"], kind=MENDABLE)
    (tmp_path / "words" / "b.txt").unlink()
    stamps = {path: path.stat().st_ino for path in tmp_path.rglob("*.txt")}
    assert write_words(tmp_path, ["a", "b"], kind=MENDABLE) == ["b"]
    assert files(tmp_path) == result_of("a", "b")
    assert stamps == {path: path.stat().st_ino for path in stamps}


def test_a_second_run_is_shut_out(tmp_path):
    with OutputDir(tmp_path, WORDS, "first", names=(), inputs=(), overwrite=False).claim() as first:
        with pytest.raises(JobFailed, match="another run"):
            write_words(tmp_path, ["a"], overwrite=True)
        first.stage.write("index.txt", b"first")
        first.publish()
    assert files(tmp_path) == {"index.txt": "first"}


def test_a_named_file_is_replaced_whole_if_asked_and_no_input(tmp_path):
    path = tmp_path / "new" / "a.csv"
    with output_file(path, inputs=(), overwrite=False) as draft:
        draft.write_text("old")
    for target, inputs, overwrite, cause in (
        (path, (), False, "exists"),
        (path, [path], True, "is the source"),
        (path.parent, (), True, "is a folder"),
        (path / "below.csv", (), True, "cannot be written"),
    ):
        with pytest.raises(InputError, match=cause), output_file(target, inputs=inputs, overwrite=overwrite):
            pass
    with (
        pytest.raises(JobFailed, match=r"a\.csv: full"),
        output_file(path, inputs=(), overwrite=True) as draft,
    ):
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "full")
    assert files(tmp_path) == {"new/a.csv": "old"} and os.listdir(path.parent) == ["a.csv"]


def test_an_outdated_companion_goes_with_its_file(tmp_path):
    for names in (["a.csv", "a.skipped"], ["a.csv"]):
        with OutputFiles(tmp_path / "a.csv", beside=["a.skipped"], inputs=(), overwrite=True).claim() as out:
            for name in names:
                out.stage.write(name, b"rows")
            out.publish()
        assert sorted(os.listdir(tmp_path)) == names
