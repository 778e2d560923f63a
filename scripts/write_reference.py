"""Write the manual's two reference pages from the code. Usage: python scripts/write_reference.py"""

import inspect
import re
from annotationlib import Format
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

from hpe_convert.cli import app

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "`scripts/write_reference.py` writes this page from the code."
LINE_WIDTH = 100

# The public names of each module; None stands for its `__all__`.
MODULES = {
    "hpe_convert": None,
    "hpe_convert.demo": ["run_demo"],
    "hpe_convert.review": ["review"],
    "hpe_convert.train": None,
    "hpe_convert.transforms": [
        *("compose", "crop_affine", "flip_affine", "turn_affine"),
        *("transform_box", "transform_cube", "transform_landmarks", "transform_rotation"),
    ],
    "hpe_convert.metrics": ["angle_error_deg", "constant_offset", "geodesic_deg", "nme_percent"],
    "hpe_datasets.conventions": ["from_matrix", "to_matrix"],
    "dl3dmm": None,
}


def escaped(text: str) -> str:
    """Text on one line, with nothing outside its code spans that Markdown would take for markup."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    return "".join(part if part.startswith("`") else re.sub(r"([*<\\])", r"\\\1", part) for part in parts)


def commands(group: Any, parent: Any) -> Iterator[tuple[Any, Any]]:
    """Every command that does something, with its context, in the order of `--help`."""
    for name in group.list_commands(parent):
        command = group.commands[name]
        context = typer.Context(command, parent, name)
        if hasattr(command, "commands"):
            yield from commands(command, context)
        else:
            yield command, context


def cli_reference() -> str:
    top = typer.main.get_command(app)
    summary, sections = ["| Command | What it does |", "|---|---|"], []
    for command, context in commands(top, typer.Context(top, info_name="hpe-convert")):
        name = context.command_path.removeprefix("hpe-convert ")
        paragraphs = [escaped(text) for text in inspect.cleandoc(command.help).split("\n\n")]
        summary.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {paragraphs[0]} |")
        rows, arguments = ["| Argument or option | Meaning |", "|---|---|"], []
        for parameter in command.params:
            flag, text = parameter.get_help_record(context)
            if parameter.param_type_name == "argument":
                flag = parameter.metavar + ("..." if parameter.nargs < 0 else "")
                arguments.append(flag if parameter.required else f"[{flag}]")
            cells = (f"`{flag}`", escaped(text.removesuffix("[required]")))
            rows.append("| {} | {} |".format(*(cell.replace("|", r"\|") for cell in cells)))
        usage = " ".join([context.command_path, *arguments, "[OPTIONS]"])
        sections += [f"## {name}", f"```text\n{usage}\n```", *paragraphs, "\n".join(rows)]
    introduction = (
        f"{NOTICE} `hpe-convert COMMAND --help` prints the same\n"
        "text. All commands share the rules on [what they may replace](stores.md#what-a-command-may-replace), and\n"
        "their [exit statuses](stores.md#exit-status)."
    )
    return "\n\n".join(["# Command reference", introduction, "\n".join(summary), *sections]) + "\n"


def call(name: str, target: Any) -> str:
    """How a function or class is called, with a line for each parameter if it is long."""
    signature = inspect.signature(target, annotation_format=Format.STRING)
    own = [each for each in signature.parameters.values() if each.name not in ("self", "cls")]
    # A dataclass's own __init__ does not keep its fields' annotations as text.
    bare = [each.replace(annotation=each.empty) for each in own]
    result = signature.empty if inspect.isclass(target) else signature.return_annotation
    return name + inspect.Signature(bare, return_annotation=result).format(
        max_width=LINE_WIDTH - len(name), quote_annotation_strings=False
    )


def described(target: Any) -> list[str]:
    """A docstring's paragraphs. Lines of the form `name: meaning` become a list."""
    blocks = []
    for paragraph in inspect.cleandoc(target.__doc__ or "").split("\n\n"):
        start, *entries = re.split(r"(?m)^ *([a-z][\w=]*(?:, \w+)*): ", paragraph)
        pairs = zip(entries[::2], entries[1::2], strict=True)
        blocks += [escaped(start), "\n".join(f"- `{name}`: {escaped(text)}" for name, text in pairs)]
    return [block for block in blocks if block]


def members(kind: type) -> str:
    """A class's own documented methods and properties, as a list."""
    rows = []
    for name, member in vars(kind).items():
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        if not name.startswith("_") and (is_method or hasattr(member, "fget") or hasattr(member, "func")):
            shown = " ".join(call(name, getattr(kind, name)).split()) if is_method else name
            if text := described(member):
                rows.append(f"- `{shown.replace('( ', '(').replace(' )', ')')}`: {text[0]}")
    return "\n".join(rows)


def api_reference() -> str:
    blocks = ["# Python reference", f"{NOTICE} [Python API](python-api.md) is the introduction."]
    seen = set()
    for module_name, names in MODULES.items():
        module = import_module(module_name)
        blocks.append(f"## {module_name}")
        for name in sorted(names or module.__all__, key=str.lower):
            if not callable(target := getattr(module, name)) or target in seen:
                continue
            seen.add(target)
            is_error = inspect.isclass(target) and issubclass(target, Exception)
            heading = f"class {name}({target.__base__.__name__})" if is_error else call(name, target)
            blocks += [f"### {name}", f"```py\n{heading}\n```", *described(target)]
            if inspect.isclass(target) and (listed := members(target)):
                blocks.append(listed)
    return "\n\n".join(blocks) + "\n"


PAGES = {"cli-reference.md": cli_reference, "api-reference.md": api_reference}

if __name__ == "__main__":
    for page, text in PAGES.items():
        (DOCS / page).write_text(text())
