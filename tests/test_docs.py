"""The manual's examples run, its commands parse, and its links lead somewhere.

A `python` block is run, and so is each command that mentions demo-output/, in a folder where the demo has run.
A tutorial is run whole, and must print what its page shows.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from scripts import tutorials, write_reference
from support import run_cli
from support.models import require_all_models, require_face_models

import hpe_convert
from hpe_convert.cli import COMMANDS, app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    """Python blocks as text and commands as lists of arguments, in the page's order."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if language == "python" and page not in tutorials.TUTORIALS:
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


@pytest.mark.parametrize("page", tutorials.TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_prints_what_it_shows(page, demo, tmp_path, monkeypatch):
    (tmp_path / "demo-output").symlink_to(demo)
    monkeypatch.chdir(tmp_path)
    steps, variables, uses_models = list(tutorials.steps(page.read_text())), {}, False
    assert len(steps) == page.read_text().count("\n$ ") + page.read_text().count("```python") > 0
    for step in steps:
        match step.arguments:
            case ["annotate", *_]:
                require_all_models()
                uses_models = True  # Another CPU rounds otherwise, and may find one head more or less.
            case ["canthus", *options] if "--keypoints" not in options:
                require_face_models()
                uses_models = True
        tutorials.as_shown(step, tutorials.run(step, variables), any_counts=uses_models)


def test_a_tutorial_may_differ_only_in_its_decimals_and_where_it_leaves_lines_out():
    [step] = tutorials.steps("```console\n$ hpe-convert info store\n2 heads, yaw 1.5\n...\n```\n")
    assert tutorials.as_shown(step, "2 heads, yaw -0.25\nmore\n") == "2 heads, yaw -0.25\n...\n"
    for printed in ("3 heads, yaw 1.5\n", "2 faces, yaw 1.5\n", "first\n2 heads, yaw 1.5\n"):
        with pytest.raises(ValueError, match="The page shows"):
            tutorials.as_shown(step, printed, any_counts=False)


@pytest.mark.parametrize("name", write_reference.PAGES)
def test_a_reference_is_current(name):
    written = write_reference.PAGES[name]()
    assert (ROOT / "docs" / name).read_text() == written, "run `python scripts/write_reference.py`"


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
