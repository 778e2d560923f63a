"""Text files of bare numbers: YOLO-pose rows, a point a line as LaPa has them, and WFLW's lists."""

import re
from collections.abc import Collection

import numpy as np

from hpe_datasets.errors import BadSample
from hpe_datasets.readers.landmarks.faces import Face, Points, as_xy, attempt, by_label, in_order
from hpe_datasets.readers.landmarks.files import label_text, number_cells
from hpe_datasets.readers.landmarks.settling import LEAST_POINTS

_BOX_CELLS = 5  # The class, and the box's centre and size.
_WFLW_CELLS, _WFLW_COORDINATES = 207, 196  # A box, six attributes and the image follow the points.
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan", re.IGNORECASE)


def _rows(text: str) -> list[tuple[int, list[str]]]:
    lines = enumerate(text.splitlines(), 1)
    return [(n, cells) for n, line in lines if (cells := number_cells(line)) and not cells[0].startswith("#")]


def _are_marks(rows: list[list[str]]) -> bool:
    """Points drawn in a tool for boxes: a class for each, and boxes of one size."""
    return (
        len({row[0] for row in rows}) == len(rows) >= LEAST_POINTS
        and all(len(row) == _BOX_CELLS for row in rows)
        and len({tuple(row[3:]) for row in rows}) == 1
    )


def holds_rows(start: bytes) -> bool:
    """Whether a text file that starts like this holds points, and not prose, a pose or boxes alone."""
    text = start.replace(b"\0", b"").decode("ascii", "ignore")
    rows = [cells for _, cells in _rows(text)[: LEAST_POINTS + 1]]
    if not rows or not all(map(_NUMBER.fullmatch, rows[0][:15])):
        return False
    if len(rows[0]) >= _BOX_CELLS + 2 * LEAST_POINTS:
        # A matrix of temperatures starts with no class and no fractions.
        is_yolo = float(rows[0][0]).is_integer() and all(0 <= float(cell) <= 1 for cell in rows[0][1:5])
        return is_yolo or (len(rows[0]) == _WFLW_CELLS and not _NUMBER.fullmatch(rows[0][-1]))
    first = rows[len(rows[0]) == 1 :][:LEAST_POINTS]
    return _are_marks(first) or [len(row) for row in first] == [2] * LEAST_POINTS


def row_faces(data: bytes, name: str, counts: Collection[int]) -> list[Face]:
    """`counts` are the numbers of points that a face may have. Raises `BadSample`."""
    numbered = _rows(label_text(data, name))
    rows = [cells for _, cells in numbered]
    if not rows or not holds_rows(data[: 1 << 16]):
        raise BadSample("not_landmarks", f"{name}: not YOLO-pose rows, or a point `x y` a line")
    if _are_marks(rows):
        points = by_label([row[0] for row in rows], [row[1:3] for row in rows], name)
        return [Face(name, points._replace(fractions=True))]
    if len(rows[0]) <= 2:
        stated = rows.pop(0)[0] if len(rows[0]) == 1 else str(len(rows))
        if stated != str(len(rows)):
            raise BadSample(
                "incomplete_label", f"{name}: its first line says {stated} points, and it has {len(rows)}"
            )
        return [Face(name, in_order(rows, name))]
    faces = []
    for line, cells in numbered:
        place = f"{name}, line {line}"
        if len(rows[0]) == _WFLW_CELLS and not _NUMBER.fullmatch(rows[0][-1]):
            image = " ".join(cells[_WFLW_CELLS - 1 :])
            faces.append(Face(place, attempt(in_order, cells[:_WFLW_COORDINATES], place), image))
        else:
            faces.append(Face(place, attempt(_yolo_points, cells[_BOX_CELLS:], place, counts)))
    return faces


def _yolo_points(cells: list[str], place: str, counts: Collection[int]) -> Points:
    # A prediction may end with its confidence, and then its track.
    for extra in (0, 1, 2):
        for width in (3, 2):
            count, rest = divmod(len(cells) - extra, width)
            if count in counts and not rest:
                xy = as_xy([cells[at * width : (at + 1) * width] for at in range(count)], place)
                if (np.abs(xy) > 2).any():
                    raise BadSample(
                        "bad_position", f"{place}: YOLO's points are fractions of the image's size"
                    )
                return Points(xy, fractions=True)
    raise BadSample(
        "unknown_scheme",
        f"{place}: the {len(cells)} numbers after the class and box fit no scheme at 2 or 3 a point. "
        "Describe yours with --scheme FILE",
    )
