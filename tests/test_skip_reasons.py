"""docs/skip-reasons.md lists the reasons that the source gives, and no others."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = (
    *("datasets", "dl3dmm/dl3dmm/checks.py", "toolkit/hpe_convert/pixels.py"),
    *(f"toolkit/hpe_convert/{name}" for name in ("store", "finders")),
    *(f"toolkit/hpe_convert/jobs/{name}" for name in ("relabel", "panoptic", "thermal", "predict", "export")),
    *(f"toolkit/hpe_convert/jobs/canthus/{name}.py" for name in ("job", "meter", "task")),
)
# The position of the reason among each call's arguments.
CALLS = {"BadSample": 0, "Skip": 1, "Unread": 1, "Fault": 1, "skip": 1}


def keys(node):
    """The snake_case texts that an expression can be."""
    match node:
        case ast.Constant(str(text)) if re.fullmatch(r"[a-z][a-z0-9_]+", text):
            return {text}
        case ast.IfExp(_, first, second):
            return keys(first) | keys(second)
    return set()


def is_detail(node):
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and " " in str(node.value))


def reasons_at(node):
    """Reasons are plain strings, so they are known by the places in which they stand."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), arguments) if name in CALLS:
            return set().union(*map(keys, arguments[CALLS[name] :][:1]))
        case ast.Assign([ast.Name("reason") | ast.Subscript(ast.Name("lost"))], value):
            return keys(value)
        case ast.Assign([ast.Tuple([ast.Name(name), *_])], ast.Tuple(values)) if name.startswith("NO_"):
            return set().union(*map(keys, values))
        case ast.Assign([ast.Name("reasons")], ast.DictComp(_, ast.Tuple([reason, _]))):
            return keys(reason)
        case ast.Tuple([_, reason, ast.Constant("")]):
            return keys(reason)
        case ast.Tuple([*_, reason, detail]) if is_detail(detail):
            return keys(reason)
    return set()


def test_the_manual_lists_each_reason_once():
    paths = [ROOT / source for source in SOURCES]
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*.py"))]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "skip-reasons.md").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == sorted(set().union(*map(reasons_at, nodes)))
