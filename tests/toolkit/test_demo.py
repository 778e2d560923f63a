"""The demo's folder. Its steps are tested with their jobs, and the whole of it with the manual."""

import sys
from types import SimpleNamespace

import pytest
from support import run_cli

from hpe_convert import demo
from hpe_convert.runtime.stage import files_under

WRITTEN = {".journal", "relabel/sheet.png"}


def use_step(monkeypatch, run):
    monkeypatch.setattr(demo, "STEPS", ("step",))
    monkeypatch.setitem(sys.modules, "hpe_convert.demo.step", SimpleNamespace(run=run))


def write(folder, *names, text="mine"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return [folder / name for name in names]


@pytest.fixture(autouse=True)
def quick_step(monkeypatch):
    use_step(monkeypatch, lambda out: write(out, "relabel/sheet.png", text="drawn"))


def test_other_files_need_overwrite_and_always_stay(tmp_path):
    write(tmp_path, "relabel/mine.txt")
    assert run_cli("demo", tmp_path).exit_code == 2
    assert run_cli("demo", tmp_path, "--overwrite").exit_code == 0
    assert list(demo.run_demo(tmp_path)) == [("step", [tmp_path / "relabel/sheet.png"])]
    assert set(files_under(tmp_path)) == {*WRITTEN, "relabel/mine.txt"}


def test_a_users_file_of_the_same_name_is_never_replaced(tmp_path):
    (sheet,) = write(tmp_path, "relabel/sheet.png")
    result = run_cli("demo", tmp_path, "--overwrite")
    assert (result.exit_code, "in the way" in result.stderr, sheet.read_text()) == (2, True, "mine")


def test_a_released_demo_is_replaced_without_the_users_files(tmp_path):
    theirs = ["notes.txt", "relabel/source/image00120.jpg", "relabel/store/splits/mine.csv"]
    released = ["relabel/sheet.png", "relabel/source/image00119.mat", "export/yolo/labels/val/images/039.txt"]
    write(tmp_path, ".hpe-convert-demo", *released, *theirs)
    assert run_cli("demo", tmp_path).exit_code == 0
    assert set(files_under(tmp_path)) == {*WRITTEN, *theirs}
    assert (tmp_path / "relabel/sheet.png").read_text() == "drawn"


def test_a_demo_that_is_stopped_leaves_the_earlier_one(tmp_path, monkeypatch):
    def interrupted(out):
        write(out, "relabel/sheet.png", text="half")
        assert "another run" in run_cli("demo", tmp_path).stderr
        raise KeyboardInterrupt

    assert run_cli("demo", tmp_path).exit_code == 0
    use_step(monkeypatch, interrupted)
    assert run_cli("demo", tmp_path).exit_code == 130
    assert set(files_under(tmp_path)) == WRITTEN
    assert (tmp_path / "relabel/sheet.png").read_text() == "drawn"
