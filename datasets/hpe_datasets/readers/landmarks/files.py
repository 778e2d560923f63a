"""`.pts` files, the text of any label file, and the LJSON that we write."""

import re

import numpy as np
import orjson
from numpy.typing import ArrayLike

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.text import decode_text
from hpe_datasets.readers.landmarks.faces import as_xy

_PTS_COUNT = re.compile(r"n_points\s*:\s*(\d{1,9})", re.IGNORECASE)


def label_text(data: bytes, name: str) -> str:
    try:
        return decode_text(data, name)
    except InputError as error:
        raise BadSample("unreadable_label", str(error)) from error


def parse_pts(data: bytes, name: str) -> Floats:
    """The points (N, 2) of a `.pts` file, which counts pixels from 1."""
    header, brace, rest = label_text(data, name).partition("{")
    body, _, after = rest.partition("}")
    if "{" in after:
        raise BadSample("several_faces", f"{name}: more than one list of points; expected one face")
    if not brace:
        raise BadSample("unreadable_label", f"{name}: not a .pts file, which has `x y` lines between braces")
    rows = [number_cells(line) for line in body.splitlines() if line.strip()]
    stated = _PTS_COUNT.search(header)
    if stated and int(stated[1]) != len(rows):
        raise BadSample(
            "incomplete_label", f"{name}: its header says {stated[1]} points, and it has {len(rows)}"
        )
    return as_xy(rows, name) - 1


def number_cells(line: str) -> list[str]:
    """A comma is a decimal mark where something else separates the numbers."""
    cells = line.replace(";", " ").replace(", ", " ").split()
    return [cell.replace(",", ".") for cell in cells] if len(cells) > 1 else line.replace(",", " ").split()


def format_ljson(points_xy: ArrayLike) -> bytes:
    """Zero-based points (N, 2) as LJSON version 2."""
    points = np.asarray(points_xy, float)[:, ::-1].round(3).tolist()
    labels = [{"label": "all", "mask": list(range(len(points)))}]
    content = {"labels": labels, "landmarks": {"connectivity": [], "points": points}, "version": 2}
    return orjson.dumps(content, option=orjson.OPT_INDENT_2)
