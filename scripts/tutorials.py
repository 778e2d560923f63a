"""Run a tutorial's steps in the current folder, and compare what they print with what its page shows.

A step is a `$ hpe-convert` line of a `console` block, or a `python` block. What it prints follows it, for Python in
a `text` block. A line of `...` there stands for any number of lines.
"""

import io
import re
import shlex
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from typer.testing import CliRunner

from hpe_convert.cli import app

TUTORIALS = sorted((Path(__file__).parent.parent / "docs").glob("tutorial-*.md"))
_STEP = re.compile(
    r"^\$ hpe-convert (?P<command>.*)\n(?P<printed>(?:(?!\$ |```).*\n)*)"
    r"|^```python\n(?P<code>(?:(?!```).*\n)*)```\n(?:\n```text\n(?P<text>(?:(?!```).*\n)*))?",
    re.MULTILINE,
)
_DECIMAL, _NUMBER = r"-?\d+\.\d+", r"-?\d+(?:\.\d+)?"


class Step(NamedTuple):
    """A command's `arguments` or Python's `code`, with the output `shown` for it and the `span` of that in the page."""

    arguments: list[str]
    code: str
    shown: str
    span: tuple[int, int]


def steps(page: str) -> Iterator[Step]:
    for match in _STEP.finditer(page):
        output = "printed" if match["command"] else "text"
        yield Step(
            shlex.split(match["command"] or ""), match["code"] or "", match[output] or "", match.span(output)
        )


def run(step: Step, variables: dict[str, Any]) -> str:
    """What the step prints on stdout, without the current folder's path or trailing spaces."""
    if step.code:
        with redirect_stdout(io.StringIO()) as stream:
            exec(step.code, variables)
        printed = stream.getvalue()
    else:
        result = CliRunner().invoke(app, step.arguments, catch_exceptions=False)
        if result.exit_code != int("FAILED" in step.shown):
            raise RuntimeError(f"{step.arguments} ended with {result.exit_code}:\n{result.output}")
        printed = result.stdout
    return re.sub(r" +\n", "\n", printed.replace(f"{Path.cwd()}/", ""))


def as_shown(step: Step, printed: str, *, any_counts: bool = True) -> str:
    """The printed lines that the page shows. Their decimals may differ, and with `any_counts` whole numbers too."""
    number, lines = _NUMBER if any_counts else _DECIMAL, step.shown.splitlines()

    def pattern(line: str) -> str:
        texts = (" +".join(map(re.escape, re.split(" +", text))) for text in re.split(number, line))
        return r"((?:.*\n)*?)" if line == "..." else f"({number.join(texts)}\n)"

    if not (match := re.fullmatch("".join(map(pattern, lines)), printed)):
        raise ValueError(f"{step.arguments or step.code} printed:\n{printed}\nThe page shows:\n{step.shown}")
    return "".join("...\n" if line == "..." else own for line, own in zip(lines, match.groups(), strict=True))


def refresh(path: Path) -> None:
    """Run a tutorial, and write today's output into its page. A step that shows nothing gets all of its output."""
    page, variables, changes = path.read_text(), dict[str, Any](), []
    for step in steps(page):
        printed = run(step, variables)
        if step.span[0] >= 0:
            changes.append((*step.span, as_shown(step, printed) if step.shown else printed))
    for start, end, text in reversed(changes):
        page = page[:start] + text + page[end:]
    path.write_text(page)
