"""The corrections file: decisions about single heads, as `review` writes them and the jobs apply them.

It is a CSV file with a row per head. Positions are in the pixels of the source's whole image, so that a
correction holds for any crop. An empty cell keeps the head's own value.
"""

import codecs
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hpe_convert.runtime.options import AnyPath
from hpe_convert.runtime.output_dir import fingerprint
from hpe_convert.store.anchors import ADDED, Anchor, Claim, find_heads, id_key, is_added
from hpe_convert.store.changes import changed, with_new_heads
from hpe_convert.store.decision import DECISIONS, NUMBERS, Decision, format_points, parse_points
from hpe_convert.store.migration import CORRECTED_NOTE, REJECTED_NOTE
from hpe_convert.store.schema import HeadColumns, ImageColumns, split_head_id
from hpe_convert.store.shard import Shard
from hpe_convert.store.thermal_refit import Refitter
from hpe_datasets.errors import InputError
from hpe_datasets.io.tables import Table, format_csv, read_file, read_table
from hpe_datasets.rotation_frames import joint_frame

CORRECTIONS_VERSION = 2
COLUMNS = (
    *("id", "decision", *NUMBERS, "frame", "ignore", "points", "comment"),
    *("at_x", "at_y", "picture", "version"),
)
MAX_CORRECTIONS_BYTES = 256 << 20
_ANSWERS = {"": None, "yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


@dataclass(frozen=True)
class Corrections:
    """The decisions of one file by head id. `other_columns` are those that the format does not have."""

    name: str
    decisions: Mapping[str, Decision]
    other_columns: tuple[str, ...] = ()
    ids_follow_rows: bool = False  # As in the `Plan` that they are applied to.
    refitter: Refitter | None = None  # For a thermal store.

    @property
    def summary(self) -> dict[str, Any]:
        """What the manifest records. The digest is of the decisions, however the file was saved."""
        counts = Counter(decision.kind for decision in self.decisions.values())
        digest = fingerprint(sorted(self.decisions.items()))
        return {"file": self.name, "sha256": digest, **{kind: counts[kind] for kind in DECISIONS}}

    def check_frame(self, rotation_frame: str) -> None:
        """Refuse angles that were set in another frame: they would be off by the head's angle from the axis."""
        stated = {decision.frame for decision in self.decisions.values()} - {""}
        if frames := {frame for frame in stated if not joint_frame([frame, rotation_frame])}:
            raise InputError(
                f"{self.name} has angles in the {min(frames)} frame, and this store's are in the "
                f"{rotation_frame} frame. Use the --camera-frame and --protocol of the store that was reviewed."
            )

    @cached_property
    def _claims(self) -> dict[str, Claim]:
        return {key: Claim(one.anchor, one.values[3:5]) for key, one in self.decisions.items()}

    def match(self, heads: HeadColumns, images: ImageColumns) -> tuple[dict[int, str], list[tuple[int, str]]]:
        """By head row, the file's id for the decision about it; and each head to add, after a row in its picture."""
        keys: dict[int, str] = {}
        additions = []
        for key, row, rows, people in find_heads(self._claims, heads, images):
            decision = self.decisions[key]
            if row is None:
                # A crop shows one head, and may not hold the pixels of another.
                if decision.kind == "add" and not is_crop(images, heads.image[rows[0]]):
                    additions.append((rows[0], key))
                continue
            is_numbered = len(people) > 1 and people == [*map(str, range(len(people)))]
            if self.ids_follow_rows and is_numbered and np.isnan(decision.anchor.x):
                raise InputError(
                    f"{self.name} does not say where {key} is, and its number follows the order of the source's "
                    "rows. Apply the file to the store that was reviewed, or give the head's nose as at_x and at_y."
                )
            if keys.setdefault(row, key) != key:
                raise InputError(
                    f"{self.name}: both {keys[row]} and {key} are about the head {heads.id[row]}"
                )
        return keys, additions

    def apply(self, shard: Shard) -> tuple[Shard, list[tuple[str, str]]]:
        """The shard with its heads corrected and without the rejected ones; and each decision's id with its head's."""
        keys, additions = self.match(shard.heads, shard.image_columns) if shard.head_count else ({}, [])
        if additions:
            ids = [id_beside(shard.heads.id[row], key) for row, key in additions]
            keys |= {shard.head_count + at: key for at, (_, key) in enumerate(additions)}
            shard, rows = with_new_heads(shard, [row for row, _ in additions], ids)
            keys = {int(rows[row]): key for row, key in keys.items()}
        if not keys:
            return shard, []
        found = {row: self.decisions[key] for row, key in keys.items()}
        changes = {row: decision for row, decision in found.items() if decision.kind in ("correct", "add")}
        shard = changed(shard, changes, self.refitter)
        heads = shard.heads
        for row, decision in found.items():
            if note := _note_of(decision):
                heads.note[row] = _noted(heads.note[row], note, decision.comment)
            if row in changes and not heads.ignore[row] and np.isnan(heads.cube[row]).any():
                raise InputError(
                    f"{self.name}: {keys[row]} has no pose. To be usable it needs all six numbers."
                )

        # A rejected head is still in the picture, so beside usable heads it stays as one to ignore.
        rejected = np.array([row for row, decision in found.items() if decision.kind == "reject"], int)
        ignore, image = heads.ignore, heads.image
        ignore[rejected] = True
        lost = np.isin(image, np.setdiff1d(image[rejected], image[~ignore]))
        reasons = {int(row): ("rejected", heads.note[row]) for row in np.flatnonzero(lost)}
        return shard.without(reasons), [(key, heads.id[row]) for row, key in keys.items()]

    def outcome(
        self, matches: Iterable[Sequence[str]], gone: Iterable[str], allow_unmatched: bool
    ) -> dict[str, Any]:
        """`summary`, and the ids that matched no head. `gone` are the images and heads that were left out.

        Raises `InputError` for a decision that fits two heads, and for a change that fits none and is not `gone`.
        """
        head_of: dict[str, str] = {}
        for key, head in matches:
            if head_of.setdefault(key, head) != head:
                raise InputError(
                    f"{self.name}: {key} may be {head_of[key]} or {head}. Apply the file before merging."
                )
        unmatched, left_out = sorted(self.decisions.keys() - head_of.keys()), set(map(id_key, gone))
        lost = [
            key
            for key in unmatched
            if _needs_its_head(key, self.decisions[key]) and left_out.isdisjoint((key, split_head_id(key)[0]))
        ]
        if lost and not allow_unmatched:
            advice = " A head cannot be added to crops: apply the file before cropping." * is_added(lost[0])
            raise InputError(
                f"{len(lost):,} of the {len(self.decisions):,} decisions in {self.name} match no head of the source "
                f"by id, place and picture, such as {lost[0]!r}. If it is meant to lack them, pass --allow-unmatched."
                + advice
            )
        if self.other_columns:
            logging.getLogger(__name__).warning(
                f"warning: {self.name} has columns that mean nothing here: {', '.join(self.other_columns)}"
            )
        return self.summary | {"unmatched": unmatched}


def is_crop(images: ImageColumns, image_row: int) -> bool:
    return images.to_source is not None and bool(np.isfinite(images.to_source[image_row]).all())


def id_beside(neighbour_id: str, key: str) -> str:
    """The id of an added head in a store that may have put a prefix before its picture's."""
    return f"{split_head_id(neighbour_id)[0]}#{split_head_id(key)[1]}"


def _needs_its_head(key: str, decision: Decision) -> bool:
    """A source lacks a head that was added and then rejected, as it should."""
    return decision.kind in ("correct", "add") or (decision.kind == "reject" and not is_added(key))


def _note_of(decision: Decision) -> str:
    if decision.kind not in ("correct", "add"):
        return REJECTED_NOTE if decision.kind == "reject" else ""
    notes = {
        "added in review": decision.kind == "add",
        CORRECTED_NOTE: decision.kind == "correct" and decision.moves,
        "ignored in review": decision.ignore is True,
        "made usable in review": decision.kind == "correct" and decision.ignore is False,
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def _noted(earlier: str, note: str, comment: str) -> str:
    if comment:
        note += f": {comment}"
    return earlier if note in earlier else f"{earlier}; {note}".removeprefix("; ")


def load_corrections(path: AnyPath) -> Corrections:
    """Read a corrections file. Raises `InputError`, naming the line, for a row that cannot be applied."""
    name = str(Path(path))
    table = read_table(read_file(path, MAX_CORRECTIONS_BYTES), ["id"], text=COLUMNS[1:], name=name)
    kinds = [kind.lower() for kind in table.text("decision")]
    if newer := {re.sub(r"[.,]0$", "", text) for text in _text(table, "version")} - {"", "1", "2"}:
        raise InputError(f"{name}: corrections of version {min(newer)} need a newer hpe-convert")
    values = np.full((len(table), len(NUMBERS) + 2), np.nan)
    for number, column in enumerate((*NUMBERS, "at_x", "at_y")):
        if column in table and len(table):
            values[:, number] = table.numbers(column)[:, 0]
            if (wrong := np.isnan(values[:, number]) & (table.text(column) != "")).any():
                raise InputError(f"{name}, line {table.lines[wrong][0]}: {column} is not a number")

    decisions: dict[str, Decision] = {}
    texts = (_text(table, column) for column in ("id", "frame", "ignore", "points", "comment", "picture"))
    for line, kind, numbers, head, *cells in zip(table.lines, kinds, values.tolist(), *texts, strict=True):
        try:
            decision = _decision(head, kind, numbers, *cells)
            earlier = decisions.setdefault(head if "#" in head else f"{head}#0", decision)
            if earlier is not decision and repr(earlier) != repr(decision):
                raise ValueError(f"a second, different decision about {head}")
        except ValueError as error:
            raise InputError(f"{name}, line {line}: {error}") from None
    others = tuple(str(c) for c in table.frame.dropna(axis=1, how="all").columns if c not in COLUMNS)
    return Corrections(Path(path).name, decisions, others)


def _decision(
    head: str,
    kind: str,
    numbers: list[float],
    frame: str,
    ignore: str,
    points: str,
    comment: str,
    picture: str,
) -> Decision:
    """From the cells of a row. Raises `ValueError`."""
    if not head:
        raise ValueError("the id is empty")
    if kind == "add" and not ("#" in head and is_added(head)):
        raise ValueError(
            f"an added head's id is its image's, then #{ADDED} and a number, as in photo#{ADDED}1"
        )
    if not re.fullmatch(r"(x[0-9a-f]{16})?", picture.lower()):
        raise ValueError("picture is not as `review` wrote it")
    if ignore.lower() not in _ANSWERS:
        raise ValueError(f"ignore is {ignore!r}, not yes, no or empty")
    *values, x, y = (number + 0.0 for number in numbers)  # A spreadsheet saves -0 as 0.
    anchor = Anchor(x, y, int(picture[1:] or "0", 16))
    moved = parse_points(points) if points else ()
    decision = Decision(kind, tuple(values), frame.lower(), comment, anchor, _ANSWERS[ignore.lower()], moved)
    if problem := decision.problem():
        raise ValueError(problem)
    return decision


def _text(table: Table, column: str) -> list[str]:
    return list(table.text(column)) if column in table else [""] * len(table)


def format_corrections(decisions: Mapping[str, Decision]) -> bytes:
    """The bytes of a corrections file, with heads in the order of their ids."""
    data = b"".join([format_csv(COLUMNS, ()), *(_line(name, decisions[name]) for name in sorted(decisions))])
    # Without the mark, spreadsheets take UTF-8 for another encoding, and save the ids garbled.
    return data if data.isascii() else codecs.BOM_UTF8 + data


@lru_cache(maxsize=1 << 18)  # The editor writes the whole file for each decision.
def _line(name: str, one: Decision) -> bytes:
    cells = (
        name,
        one.kind,
        *(round(value, 4) for value in one.values),
        one.frame,
        {None: "", True: "yes", False: "no"}[one.ignore],
        format_points(one.points),
        one.comment,
        *one.anchor[:2],
        f"x{one.anchor.digest:016x}"
        if one.anchor.digest
        else "",  # The letter keeps it text in a spreadsheet.
        CORRECTIONS_VERSION,
    )
    return format_csv((), [cells]).lstrip(b"\r\n")
