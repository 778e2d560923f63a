"""What the page may ask for, and the decision that each request leaves. The page works in a stored image's pixels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from hpe_convert import transforms
from hpe_convert.store.changes import moved_values
from hpe_convert.store.decision import POINT_NAMES, UNDECIDED, Decision, Points, as_points
from hpe_datasets.arrays import Floats
from hpe_datasets.errors import InputError
from hpe_datasets.landmarks import MIRROR_ORDER

MAX_COMMENT = 2000


@dataclass(frozen=True)
class Edit:
    """Only what a person changed: `values` are NaN, and the others None, for what stays."""

    values: Floats = field(default_factory=lambda: np.full(6, np.nan))
    points: Mapping[str, Floats] = field(default_factory=dict)
    ignore: bool | None = None
    comment: str | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """From the page's JSON. Raises `InputError`."""
        try:
            parts = (("angles", 3), ("nose_xy", 2), ("edge_px", 1))
            values = [numbers(given[name], n) if name in given else [np.nan] * n for name, n in parts]
            points = {name: numbers(xy, 2) for name, xy in given.get("points", {}).items()}
            ignore, comment = given.get("ignore"), given.get("comment")
        except AttributeError, TypeError:
            raise InputError("that is not an edit") from None
        if not (
            isinstance(ignore, bool | None) and isinstance(comment, str | None) and {*points} <= POINT_NAMES
        ):
            raise InputError("that is not an edit")
        if comment is not None and len(comment := " ".join(comment.split())) > MAX_COMMENT:
            raise InputError(f"a comment can have {MAX_COMMENT:,} characters")
        return cls(np.concatenate(values), points, ignore, comment)

    @property
    def changes_label(self) -> bool:
        return bool(self.points) or self.ignore is not None or bool(np.isfinite(self.values).any())


def numbers(given: Any, count: int) -> Floats:
    """So many finite numbers. Raises `InputError`."""
    try:
        values = np.array(given, float).reshape(count)
    except TypeError, ValueError, OverflowError:
        values = np.full(count, np.nan)
    if not np.isfinite(values).all():
        raise InputError(f"expected {count} numbers")
    return values


def edited(
    earlier: Decision, edit: Edit, to_source: Floats, rotation_frame: str, is_ignored: bool
) -> Decision:
    """`is_ignored` is what the store says."""
    decision = earlier if edit.comment is None else earlier._replace(comment=edit.comment)
    if not edit.changes_label:
        return decision
    if earlier.kind == "reject":
        raise InputError("This head is rejected. Accept or reset it before you change it.")
    given = moved_values(edit.values, to_source).round(4) + 0.0
    if np.isfinite(given[0]):
        decision = decision._replace(frame=rotation_frame)
    if edit.ignore is not None:
        decision = decision._replace(ignore=None if edit.ignore == is_ignored else edit.ignore)
    decision = decision._replace(
        values=tuple(np.where(np.isnan(given), earlier.values, given).tolist()),
        points=_with_points(earlier.points, edit.points, to_source),
    )
    return decision._replace(
        kind="add" if earlier.kind == "add" else "correct" if decision.changes else UNDECIDED
    )


def _with_points(earlier: Points, moved: Mapping[str, Floats], to_source: Floats) -> Points:
    points = {name: (x, y) for name, x, y in earlier}
    for name, point_xy in moved.items():
        number = MIRROR_ORDER[int(name[1:])] if transforms.is_mirror(to_source) else name[1:]
        x, y = transforms.transform_points([point_xy], to_source)[0].tolist()
        points[f"{name[0]}{number}"] = x, y
    return as_points(points)


def accepted(earlier: Decision) -> Decision:
    """The head as it is shown. A drawn head is ignored until someone has accepted its pose."""
    if earlier.kind == "add":
        return earlier._replace(ignore=None)
    return earlier._replace(kind="correct" if earlier.changes else "accept")


def rejected(earlier: Decision) -> Decision:
    """Its numbers stay, for whoever accepts it after all."""
    return earlier._replace(kind="reject")


def reset(earlier: Decision) -> Decision:
    return Decision(UNDECIDED, comment=earlier.comment)
