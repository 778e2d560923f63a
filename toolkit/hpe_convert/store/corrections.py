"""The corrections file: decisions about single heads, as `review` writes them and the jobs apply them.

It is a CSV file with a row per head. Positions are in the pixels of the source's whole image, so that a
correction holds for any crop. An empty cell keeps the head's own value.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import BOX_SIDE_EDGES, head_box
from hpe_convert.cube import Pose
from hpe_convert.runtime.options import AnyPath
from hpe_convert.runtime.output_dir import fingerprint
from hpe_convert.store.anchors import Anchor, Claim, find_heads, id_key
from hpe_convert.store.labels import pose_columns
from hpe_convert.store.migration import CORRECTED_NOTE, REJECTED_NOTE
from hpe_convert.store.moves import known_affine
from hpe_convert.store.schema import HeadColumns, ImageColumns, Placement, split_head_id
from hpe_convert.store.shard import Shard
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.errors import InputError
from hpe_datasets.io.tables import Table, format_csv, read_file, read_table
from hpe_datasets.rotation_frames import joint_frame

CORRECTIONS_VERSION = 2
DECISIONS = ("accept", "correct", "reject")
NUMBERS = ("yaw", "pitch", "roll", "nose_x", "nose_y", "edge")
COLUMNS = ("id", "decision", *NUMBERS, "frame", "comment", "at_x", "at_y", "picture", "version")
MAX_CORRECTIONS_BYTES = 256 << 20
_LARGEST = 1e6


class Decision(NamedTuple):
    """`values` are those of `NUMBERS`, NaN to keep. `frame` is the rotation frame of the angles, if known."""

    kind: str
    values: tuple[float, ...] = (np.nan,) * len(NUMBERS)
    frame: str = ""
    comment: str = ""
    anchor: Anchor = Anchor()

    def problem(self) -> str:
        """Why this decision cannot be applied; empty if it can."""
        given = ~np.isnan(self.values)
        faults = (
            (self.kind not in DECISIONS, f"the decision is {self.kind!r}, not one of {', '.join(DECISIONS)}"),
            (0 < given[:3].sum() < 3, "give all of yaw, pitch and roll, or none"),
            (given[3] != given[4], "give both nose_x and nose_y, or neither"),
            (np.isnan(self.anchor.x) != np.isnan(self.anchor.y), "give both at_x and at_y, or neither"),
            (self.values[5] <= 0, "the edge must be positive"),
            ((np.abs(self.values) > _LARGEST).any(), f"a number is beyond {_LARGEST:g}"),
            (self.kind == "correct" and not given.any(), "a correction needs angles, a nose or an edge"),
            (self.kind == "accept" and given.any(), "numbers need the decision 'correct'"),
        )
        return next((text for found, text in faults if found), "")


@dataclass(frozen=True)
class Corrections:
    """The decisions of one file by head id. `other_columns` are those that the format does not have."""

    name: str
    decisions: Mapping[str, Decision]
    other_columns: tuple[str, ...] = ()
    ids_follow_rows: bool = False  # As in the `Plan` that they are applied to.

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

    def match(self, heads: HeadColumns, images: ImageColumns) -> dict[int, str]:
        """By head row, the id in the file of the decision about it."""
        keys: dict[int, str] = {}
        for key, row, people in find_heads(self._claims, heads, images):
            is_numbered = len(people) > 1 and people == [*map(str, range(len(people)))]
            if self.ids_follow_rows and is_numbered and np.isnan(self.decisions[key].anchor.x):
                raise InputError(
                    f"{self.name} does not say where {key} is, and its number follows the order of the source's "
                    "rows. Apply the file to the store that was reviewed, or give the head's nose as at_x and at_y."
                )
            if keys.setdefault(row, key) != key:
                raise InputError(
                    f"{self.name}: both {keys[row]} and {key} are about the head {heads.id[row]}"
                )
        return keys

    def apply(self, shard: Shard) -> tuple[Shard, list[tuple[str, str]]]:
        """The shard with its heads corrected and without the rejected ones; and each decision's id with its head's."""
        keys = self.match(shard.heads, shard.image_columns) if shard.head_count else {}
        if not keys:
            return shard, []
        found = {row: self.decisions[key] for row, key in keys.items()}
        copies = {name: c.copy() for name, c in shard.columns.items() if name.startswith(HeadColumns.prefix)}
        shard = replace(shard, columns=shard.columns | copies)
        heads = shard.heads
        for row, decision in found.items():
            if decision.kind != "accept":
                note = CORRECTED_NOTE if decision.kind == "correct" else REJECTED_NOTE
                heads.note[row] = _noted(heads.note[row], note, decision.comment)
        if rows := [row for row, decision in found.items() if decision.kind == "correct"]:
            _correct(shard, np.array(rows), np.array([found[row].values for row in rows]))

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
            if self.decisions[key].kind != "accept" and left_out.isdisjoint((key, split_head_id(key)[0]))
        ]
        if lost and not allow_unmatched:
            raise InputError(
                f"{len(lost):,} of the {len(self.decisions):,} decisions in {self.name} match no head of the source "
                f"by id, place and picture, such as {lost[0]!r}. If it is meant to lack them, pass --allow-unmatched."
            )
        if self.other_columns:
            logging.getLogger(__name__).warning(
                f"warning: {self.name} has columns that mean nothing here: {', '.join(self.other_columns)}"
            )
        return self.summary | {"unmatched": unmatched}


def _noted(earlier: str, note: str, comment: str) -> str:
    if comment:
        note += f": {comment}"
    return earlier if note in earlier else f"{earlier}; {note}".removeprefix("; ")


def corrected_pose(own: Pose, values: Floats, to_source: Floats | None) -> Pose:
    """Poses after the `values` (..., 6) of decisions, in the pixels of images with these maps to the source."""
    back = transforms.invert(known_affine(to_source))
    rotation = transforms.transform_rotation(angles_to_matrix(values[..., :3]), back)
    nose_xy = transforms.transform_points(values[..., None, 3:5], back)[..., 0, :]
    given = Pose(rotation, nose_xy, values[..., 5] * transforms.scale_of(back))
    return Pose(*(np.where(np.isnan(new), old, new) for new, old in zip(given, own, strict=True)))


def _correct(shard: Shard, rows: Array, values: Floats) -> None:
    own = shard.heads.at(rows)
    old = own.pose
    new = corrected_pose(old, values, shard.image_columns.at(own.image).to_source)
    gives_angles, gives_nose, gives_edge = np.isfinite(values[:, [0, 3, 5]]).T
    fresh = HeadColumns(pose_columns(new))
    fresh.euler_deg = np.where(gives_angles[:, None], fresh.euler_deg, own.euler_deg)
    # A head box follows the pose, at its own size. Any other, such as a protocol's published box, stays.
    box = own.box_xyxy
    box_edge = (box[:, 2] - box[:, 0]) / BOX_SIDE_EDGES
    follows = np.abs(head_box(old.rotation, old.nose_xy, box_edge) - box).max(axis=1) < 1e-3 * box_edge
    moved = head_box(new.rotation, new.nose_xy, box_edge * new.edge_px / old.edge_px)
    fresh.box_xyxy = np.where(follows[:, None], moved, box)
    if (camera := own.rotation_camera) is not None:
        fresh.rotation_camera = camera @ old.rotation.mT @ new.rotation

    # What a person set is no longer a guess.
    placement = own.placement
    placement[gives_nose & (placement != Placement.MEASURED)] = Placement.SIZE_GUESSED
    placement[gives_edge & (placement == Placement.SIZE_GUESSED)] = Placement.MEASURED
    fresh.placement, fresh.corrected = placement, np.ones(len(rows), bool)
    for name, column in fresh.items():
        shard.heads[name][rows] = column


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
    frames, comments, pictures = (_text(table, column) for column in ("frame", "comment", "picture"))
    for row, head in enumerate(table.text("id")):
        if not re.fullmatch(r"(x[0-9a-f]{16})?", pictures[row].lower()):
            raise InputError(f"{name}, line {table.lines[row]}: picture is not as `review` wrote it")
        *numbers, x, y = values[row].tolist()
        anchor = Anchor(x, y, int(pictures[row][1:] or "0", 16))
        decision = Decision(kinds[row], tuple(numbers), frames[row].lower(), comments[row], anchor)
        earlier = decisions.setdefault(head if "#" in head else f"{head}#0", decision)
        problem = decision.problem() if head else "the id is empty"
        if problem or (earlier is not decision and repr(earlier) != repr(decision)):
            raise InputError(
                f"{name}, line {table.lines[row]}: {problem or f'a second, different decision about {head}'}"
            )
    others = tuple(str(c) for c in table.frame.dropna(axis=1, how="all").columns if c not in COLUMNS)
    return Corrections(Path(path).name, decisions, others)


def _text(table: Table, column: str) -> list[str]:
    return list(table.text(column)) if column in table else [""] * len(table)


def format_corrections(decisions: Mapping[str, Decision]) -> bytes:
    """The bytes of a corrections file, with heads in the order of their ids."""
    rows = (
        (
            name,
            one.kind,
            *(round(value, 4) for value in one.values),
            one.frame,
            one.comment,
            *one.anchor[:2],
            f"x{one.anchor.digest:016x}"
            if one.anchor.digest
            else "",  # The letter keeps it text in a spreadsheet.
            CORRECTIONS_VERSION,
        )
        for name, one in sorted(decisions.items())
    )
    return format_csv(COLUMNS, rows)
