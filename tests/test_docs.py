"""The manual's examples run, its commands parse, and its links lead somewhere.

A `python` block is run, and so is each command that mentions demo-output/, in a folder where the demo has run.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from support import run_cli

import hpe_convert
from hpe_convert.cli import COMMANDS, app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    """Python blocks as text and commands as lists of arguments, in the page's order."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if language == "python":
            yield block
        for line in block.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("hpe-convert "):
                yield shlex.split(re.split(r" [>|]", line)[0], comments=True)[1:]


def parse(command, arguments, parent=None):
    if hasattr(command, "commands"):
        parse(command.commands[arguments[0]], arguments[1:])
    else:
        command.make_context("hpe-convert", list(arguments), parent)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("docs") / "demo-output"
    result = run_cli("demo", out)
    assert result.exit_code == 0
    assert (
        Path(result.stdout.splitlines()[-1].split(maxsplit=1)[1])
        .read_text()
        .lower()
        .startswith("<!doctype html")
    )
    return out


def test_the_demo_runs_twice_but_not_in_a_folder_of_other_files(demo, tmp_path):
    assert run_cli("demo", demo).exit_code == 0
    (tmp_path / "mine.txt").touch()
    assert run_cli("demo", tmp_path).exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@each_page
def test_examples(page, demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path / "demo-output")
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "__main__"}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, str(page), "exec"), variables)
        elif (
            any("demo-output/" in word for word in example) and example[0] != "review"
        ):  # That one serves for ever.
            result = run_cli(*example)
            assert result.exit_code == 0, f"{example}: {result.stdout}{result.stderr}"
        else:
            parse(typer.main.get_command(app), example)


@each_page
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_manual_covers_every_page_command_and_public_name():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []
    reference = (ROOT / "docs" / "python-api.md").read_text()
    assert [
        name for name in (*COMMANDS, *hpe_convert.__all__) if not re.search(rf"`{name}\b", reference)
    ] == []
    assert all(callable(getattr(hpe_convert, name)) for name in hpe_convert.__all__)
