"""Which heads a view lists, in what order, and where their noses point."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hpe_convert import transforms
from hpe_convert.coverage import describe_scarce, nose_direction_deg
from hpe_convert.review.ranking import Ranking
from hpe_convert.review.session import Session
from hpe_convert.store.changes import moved_values
from hpe_convert.store.decision import UNDECIDED, Decision
from hpe_convert.store.moves import known_affine
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.errors import InputError
from hpe_datasets.rotations import wrap_deg

CELL_DEG = 15
STATES = ("undecided", "accepted", "corrected", "added", "rejected")
# `turn` and `rise` are where the nose points: to the picture's left, and up.
QUANTITIES = ("yaw", "pitch", "roll", "size", "error", "turn", "rise")
TEXTS = ("group", "source", "track")
_STATE_OF = dict(zip((UNDECIDED, "accept", "correct", "add", "reject"), range(len(STATES)), strict=True))


def state_of(decision: Decision) -> str:
    return STATES[_STATE_OF[decision.kind]]


def nose_direction(rotation: Floats) -> dict[str, Array]:
    return dict(zip(("turn", "rise"), np.moveaxis(nose_direction_deg(rotation), -1, 0), strict=True))


class Catalogue:
    """Columns with a row for every head's number, added ones included, as decided so far."""

    def __init__(self, session: Session) -> None:
        self._session, self._store = session, session.store
        self._kept: dict[str, tuple[object, Any]] = {}

    def select(self, query: Mapping[str, str], ranking: Ranking) -> dict[str, Any]:
        """The `heads` that pass the filters, in order, and the `coverage` of those that pass all but the chart's."""
        columns = self._columns()
        passes = self._passes(query, ranking)
        on_chart = passes & np.isfinite(columns["turn"])
        cells = np.bincount(columns["cell"][on_chart], minlength=180 * 360 // CELL_DEG**2)
        for name in ("turn", "rise"):
            passes &= _within(columns[name], query, name)
        order = self._order(query.get("sort", "worst"), ranking)
        heads = order[passes[order]]
        directions_deg = np.stack([columns["turn"][on_chart], columns["rise"][on_chart]]).T
        scarce = describe_scarce(directions_deg) if len(directions_deg) else ""
        return {"heads": heads, "coverage": cells.reshape(180 // CELL_DEG, -1), "scarce": scarce}

    def counts(self) -> dict[str, int]:
        """Of the heads that are to be reviewed or have been."""
        states = [_STATE_OF[one.kind] for one in self._session.decisions.values()]
        counts = np.bincount(np.array(states, int), minlength=len(STATES))
        decided = [
            head for head, one in self._session.decisions.items() if one.kind not in (UNDECIDED, "add")
        ]
        ignore = self._store.heads.ignore
        counts[0] = len(ignore) - np.count_nonzero(ignore) - np.count_nonzero(~ignore[decided])
        return dict(zip(STATES, counts.tolist(), strict=True))

    def names(self, column: str) -> list[str]:
        """The values that a column of text has, in order."""
        return self._text(column)[0]

    def find(self, text: str) -> int | None:
        """The head with just this id, or the first in the picture that has it. Letter case counts only if it must."""
        for wanted in (text, f"{text}#"):
            for fold in (str, str.casefold):
                start = fold(wanted)
                for head in np.flatnonzero(self._containing(wanted) & self._columns()["exists"]).tolist():
                    name = fold(self._session.file.id_of(head))
                    if name == start or (wanted != text and name.rpartition("#")[0] == start[:-1]):
                        return int(head)
        return None

    def track(self, head: int) -> list[int]:
        """The heads of this one's track, in the order of time; empty if it has none."""
        names, codes = self._text("track")
        if head >= len(self._store) or not names[codes[head]]:
            return []
        sources = self._text("source")[1]
        rows = np.flatnonzero((codes == codes[head]) & (sources == sources[head]))
        return [*rows[np.argsort(self._time_s()[rows], kind="stable")].tolist()]

    def warm(self) -> None:
        """Read and index what only some filters need."""
        for name in TEXTS:
            self._text(name)
        self._folded_ids()

    def _keep[T](self, name: str, stamp: object, make: Callable[[], T]) -> T:
        if name not in self._kept or self._kept[name][0] != stamp:
            self._kept[name] = stamp, make()
        kept: T = self._kept[name][1]
        return kept

    def _passes(self, query: Mapping[str, str], ranking: Ranking) -> Array:
        columns = self._columns()
        passes: Array = columns["exists"].copy()
        if (use := query.get("use", "usable")) != "all":
            # A drawn head starts ignored, and must not be lost from sight for that.
            is_added = columns["state"] == STATES.index("added")
            passes &= columns["ignore"] if use == "ignored" else ~columns["ignore"] | is_added
        if (state := query.get("decision")) in STATES:
            passes &= columns["state"] == STATES.index(state)
        elif state == "decided":
            passes &= columns["state"] != 0
        if flag := query.get("flag"):
            flagged = self._flagged(ranking, None if flag in ("any", "none") else flag)
            passes &= ~flagged if flag == "none" else flagged
        for name in QUANTITIES[:5]:
            passes &= _within(columns[name], query, name)
        for name in filter(query.get, TEXTS):
            names, codes = self._text(name)
            passes &= self._padded(codes, name) == (names.index(query[name]) if query[name] in names else -1)
        if text := query.get("id"):
            passes &= self._containing(text)
        return passes

    def _order(self, sort: str, ranking: Ranking) -> Array:
        """Every head. A leading minus reverses the order, and unknown values come last either way."""
        name, columns = sort.removeprefix("-"), self._columns()
        sign = -1 if sort.startswith("-") else 1
        if name == "worst":
            stamp = (ranking.score is None, len(columns["exists"]))
            return self._keep("worst", stamp, lambda: self._worst_first(ranking))[::sign]
        if name in TEXTS:
            key = self._padded(self._text(name)[1], name)
        elif name == "time":
            key = self._padded(self._time_s(), name)
        elif name in (*QUANTITIES, "decision", "store"):
            key = columns.get("state" if name == "decision" else name, np.arange(len(columns["exists"])))
        else:
            raise InputError(f"cannot sort by {name!r}")
        return np.argsort(sign * key, kind="stable")

    def _worst_first(self, ranking: Ranking) -> Array:
        """Flagged heads by their score, then those that a model is least sure of, then the others by score."""
        count, flagged = len(self._store), self._flagged(ranking, None)
        score, doubt = np.zeros((2, len(flagged)))
        if ranking.score is not None:
            score[:count] = ranking.score
        if (expected_deg := self._store.heads.expected_error_deg) is not None:
            doubt[:count] = np.nan_to_num(expected_deg)
        return np.lexsort((-score, -doubt * ~flagged, ~flagged))

    def _flagged(self, ranking: Ranking, reason: str | None) -> Array:
        flagged = np.zeros(len(self._columns()["exists"]), bool)
        flagged[[row for row, reasons in ranking.flags.items() if reason is None or reason in reasons]] = True
        return flagged

    def _columns(self) -> dict[str, Array]:
        file = self._session.file
        return self._keep("columns", (file.version, len(file.added)), self._as_decided)

    def _as_stored(self) -> dict[str, Array]:
        heads = self._store.heads
        sides = heads.cube[:, [1, 3, 4]] - heads.cube[:, :1]  # Their squares add up to twice the edge's.
        expected_deg = heads.expected_error_deg
        return {
            **dict(zip(QUANTITIES, wrap_deg(heads.euler_deg).T, strict=False)),
            **nose_direction(heads.rotation),
            "size": np.sqrt(np.einsum("hij,hij->h", sides, sides) / 2),
            "error": np.full(len(sides), np.nan, np.float32) if expected_deg is None else expected_deg,
            "ignore": heads.ignore,
            "exists": np.ones(len(sides), bool),
            "state": np.zeros(len(sides), np.int8),
        }

    def _as_decided(self) -> dict[str, Array]:
        session, added = self._session, len(self._session.file.added)
        columns = {
            name: np.concatenate(
                [column, np.full(added, np.nan if column.dtype.kind == "f" else 0, column.dtype)]
            )
            for name, column in self._keep("stored", None, self._as_stored).items()
        }
        decisions = session.decisions
        columns["exists"][list(decisions)] = True
        columns["state"][list(decisions)] = [_STATE_OF[one.kind] for one in decisions.values()]
        changes = {head: one for head, one in decisions.items() if one.kind in ("correct", "add")}
        for head, decision in changes.items():
            if decision.ignore is not None:
                columns["ignore"][head] = decision.ignore
        if changes:
            self._set_poses(
                columns, np.array(list(changes)), np.array([one.values for one in changes.values()])
            )
        across = (np.nan_to_num(columns["turn"]) + 180) // CELL_DEG % (360 // CELL_DEG)
        up = ((np.nan_to_num(columns["rise"]) + 90) // CELL_DEG).clip(0, 180 // CELL_DEG - 1)
        return columns | {"cell": (up * (360 // CELL_DEG) + across).astype(int)}

    def _set_poses(self, columns: Mapping[str, Array], heads: Array, values: Floats) -> None:
        if (to_source := self._store.images.to_source) is not None:
            images = [*map(self._session.image_of, heads.tolist())]
            values = moved_values(values, transforms.invert(known_affine(to_source[images])))
        given = dict(zip(QUANTITIES, wrap_deg(values[:, :3]).T, strict=False)) | {"size": values[:, 5]}
        for name, column in (given | nose_direction(angles_to_matrix(values[:, :3]))).items():
            columns[name][heads] = np.where(np.isnan(column), columns[name][heads], column)
        columns["error"][heads[np.isfinite(values[:, 0])]] = np.nan

    def _text(self, name: str) -> tuple[list[str], Array]:
        """A column's values in order, and each stored head's place among them."""

        def index() -> tuple[list[str], Array]:
            if name not in self._store.heads:
                return [""], np.zeros(len(self._store), int)
            cells = self._store.heads[name].tolist()
            places = {value: place for place, value in enumerate(sorted(set(cells)))}
            return list(places), np.fromiter(map(places.__getitem__, cells), int, len(cells))

        return self._keep(name, None, index)

    def _time_s(self) -> Array:
        image, time_s = self._store.heads.image, self._store.images.time_s
        return image if time_s is None else np.asarray(time_s[image])

    def _padded(self, column: Array, name: str) -> Array:
        """With the added heads, which are like their pictures' other heads but in no track."""
        added = column[[row for _, row in self._session.file.added]]
        return np.concatenate([column, np.full_like(added, -2) if name == "track" else added])

    def _folded_ids(self) -> list[str]:
        return self._keep("ids", None, lambda: [name.casefold() for name in self._store.heads.id.tolist()])

    def _containing(self, text: str) -> Array:
        ids, text = (
            self._folded_ids() + [name.casefold() for name, _ in self._session.file.added],
            text.casefold(),
        )
        return np.array([text in name for name in ids], bool)


def _within(column: Array, query: Mapping[str, str], name: str) -> Array | bool:
    """`LOW:HIGH`, where either may be left out. An angle's range that falls goes round the back, as in 150:-150."""
    if not query.get(name):
        return True
    try:
        low_text, high_text = query[name].split(":")
        low, high = float(low_text or "-inf"), float(high_text or "inf")
    except ValueError:
        raise InputError(f"{name}: {query[name]!r} is not a range such as -90:90 or 40:") from None
    # A head labelled exactly at a bound stays inside it.
    above, below = column >= low - 5e-4, column <= high + 5e-4
    return np.asarray(above | below if low > high and name not in ("size", "error") else above & below)
