"""One decision about one head: a row of the corrections file. Positions are in pixels of the source's whole image."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hpe_convert.store.anchors import Anchor
from hpe_convert.store.schema import HeadColumns
from hpe_datasets.arrays import Floats
from hpe_datasets.landmarks import LANDMARK_COUNT

DECISIONS = ("accept", "correct", "reject", "add")
UNDECIDED = "undecided"  # A row that only holds a comment.
NUMBERS = ("yaw", "pitch", "roll", "nose_x", "nose_y", "edge")
# A point's name is the letter of its column and its iBUG number, as in p39.
POINT_COLUMNS = {"p": HeadColumns.landmarks.name, "m": HeadColumns.landmarks_manual.name}
POINT_NAMES = frozenset(f"{letter}{number}" for letter in POINT_COLUMNS for number in range(LANDMARK_COUNT))
_LARGEST = 1e6

type Points = tuple[tuple[str, float, float], ...]


class Decision(NamedTuple):
    """What a person said of a head.

    values: those of `NUMBERS`, NaN to keep the head's own.
    frame: the rotation frame of the angles, if known.
    ignore: whether the head is to be ignored; None to keep that as it is.
    points: the name, x and y of each point that was moved.
    """

    kind: str
    values: tuple[float, ...] = (np.nan,) * len(NUMBERS)
    frame: str = ""
    comment: str = ""
    anchor: Anchor = Anchor()
    ignore: bool | None = None
    points: Points = ()

    @property
    def moves(self) -> bool:
        """Whether it gives a part of the pose, or a point."""
        return bool(self.points) or any(value == value for value in self.values)

    @property
    def changes(self) -> bool:
        return self.moves or self.ignore is not None

    def point_array(self, letter: str) -> Floats:
        """The moved points (68, 2) of one column; NaN for the others."""
        points_xy = np.full((LANDMARK_COUNT, 2), np.nan)
        for name, x, y in self.points:
            if name[0] == letter:
                points_xy[int(name[1:])] = x, y
        return points_xy

    def problem(self) -> str:
        """Why this decision cannot be applied; empty if it can."""
        given = [value == value for value in self.values]
        numbers = [*self.values, *(value for point in self.points for value in point[1:])]
        kinds = (*DECISIONS, UNDECIDED)
        faults = (
            (self.kind not in kinds, f"the decision is {self.kind!r}, not one of {', '.join(kinds)}"),
            (0 < sum(given[:3]) < 3, "give all of yaw, pitch and roll, or none"),
            (given[3] != given[4], "give both nose_x and nose_y, or neither"),
            (np.isnan(self.anchor.x) != np.isnan(self.anchor.y), "give both at_x and at_y, or neither"),
            (self.values[5] <= 0, "the edge must be positive"),
            (any(abs(value) > _LARGEST for value in numbers), f"a number is beyond {_LARGEST:g}"),
            (
                self.kind == "correct" and not self.changes,
                "a correction needs angles, a nose, an edge, points or ignore",
            ),
            (self.kind == "add" and not all(given), "an added head needs angles, a nose and an edge"),
            (self.kind in ("accept", UNDECIDED) and self.changes, "a change needs the decision 'correct'"),
        )
        return next((text for found, text in faults if found), "")


def as_points(points_xy: Mapping[str, tuple[float, float]]) -> Points:
    """Points by name, in the one order and precision that a decision has."""
    ordered = sorted(points_xy.items(), key=lambda point: (point[0][0], int(point[0][1:])))
    return tuple((name, round(x, 2) + 0.0, round(y, 2) + 0.0) for name, (x, y) in ordered)


def format_points(points: Points) -> str:
    """With spaces alone: a spreadsheet would split the cell at other separators, or take it for a time."""
    return " ".join(f"{name} {x} {y}" for name, x, y in points)


def parse_points(text: str) -> Points:
    """Raises `ValueError`."""
    words = text.lower().replace(",", ".").split()
    names, numbers = words[::3], words[1::3] + words[2::3]
    is_sound = len(numbers) == 2 * len(set(names)) == 2 * len(names) and POINT_NAMES.issuperset(names)
    if not (is_sound and all(re.fullmatch(r"-?\d+(\.\d*)?", number) for number in numbers)):
        raise ValueError(
            "points must be a name from p0 to p67 or m0 to m67 with x and y, as in 'p39 120.5 88'"
        )
    return as_points(
        {words[at]: (float(words[at + 1]), float(words[at + 2])) for at in range(0, len(words), 3)}
    )
