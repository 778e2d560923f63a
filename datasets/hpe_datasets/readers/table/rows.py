"""What a table's rows say, for every command that takes one: the picture, the rotation and what that means."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import (
    Convention,
    describe_conventions,
    get_convention,
    require_likely_unit,
    settled_convention,
)
from hpe_datasets.errors import InputError
from hpe_datasets.io.json_lines import NO_HEADS
from hpe_datasets.io.named_rows import (
    FILE_COLUMNS,
    NO_FRAME,
    SUMMARY_ROWS,
    Pictures,
    file_column,
    read_pictures,
)
from hpe_datasets.io.tables import Table, column_key, read_header, read_table
from hpe_datasets.readers.landmarks.schemes import known_schemes
from hpe_datasets.readers.table import columns as pose_columns
from hpe_datasets.readers.table.tools import KEY_COLUMNS, Tool, tool_of
from hpe_datasets.rotation_frames import RotationFrame, joint_frame, parse_frame, settled_frame

_POINTS_IN_DOUBT = 5  # With no header, so few numbers may as well be a pose and a box.
_NOTED_REASON = r"([a-z_]+): (.*)"  # How `predict` notes a picture that gave no head.


@dataclass(frozen=True)
class Rows:
    """A table under our column names. `mapping` is the user's, and `tool` the one that wrote it."""

    table: Table
    tool: Tool
    mapping: Mapping[str, str]

    @cached_property
    def pictures(self) -> Pictures:
        table = self.table
        column = "image" if "image" in self.mapping else file_column(table) or "id"
        has_videos = "frame" in self.mapping or self.tool.names_tables
        pictures = read_pictures(table, column, first_frame=self.tool.first_frame, has_videos=has_videos)
        if (pictures.frames == NO_FRAME).all() and len(table):
            raise InputError(
                f"{table.name}: the rows name a video, {pictures.files[0]}, but no frame of it. Expected a column "
                f"frame that counts from {self.tool.first_frame}; name yours with --column frame=NAME."
            )
        return pictures

    @cached_property
    def headless(self) -> dict[int, tuple[str, str]]:
        """By position, the rows that say that no head was found, each with a reason and a detail."""
        table, found = self.table, dict[int, tuple[str, str]]()
        if NO_HEADS in table:
            rows = np.flatnonzero(table.frame[NO_HEADS].notna()).tolist()
            found |= dict.fromkeys(rows, ("no_heads", "its list of heads is empty"))
        for column in pose_columns.first_present(table, zip(self.tool.least)):
            values = table.numbers(column)[:, 0]
            for row in np.flatnonzero(~(values >= self.tool.least[column])).tolist():
                value = "empty" if np.isnan(values[row]) else f"{values[row]:g}"
                found[row] = "detection_failed", f"{self.tool.name} found no sure face: {column} is {value}"
        for row in range(max(len(table) - len(SUMMARY_ROWS), 0), len(table)):
            if (word := self.pictures.files[row]).lower() in SUMMARY_ROWS:
                found[row] = "summary_row", f"the row {word!r} sums up the table"
        if all(column in table for column in ("score", "note", "x1")):
            notes = table.frame["note"].reset_index(drop=True)[np.isnan(table.numbers("x1")[:, 0])]
            noted = notes.astype("string").str.extract(f"^{_NOTED_REASON}").dropna()
            found |= {row: (reason, detail) for row, reason, detail in noted.itertuples()}
        return found

    def kept(self, keep: Array) -> Rows:
        rows = replace(self, table=self.table.with_frame(self.table.frame[keep]))
        vars(rows)["pictures"] = Pictures(*(column[keep] for column in self.pictures))
        return rows

    def _stated(self, column: str) -> list[str]:
        """The different things that a column says in the rows that have a head."""
        if column not in self.table:
            return []
        cells = self.table.frame[[column]]
        if self.headless:
            cells = cells[~np.isin(np.arange(len(cells)), list(self.headless))]
        return sorted(set(self.table.with_frame(cells.drop_duplicates()).text(column)))

    @property
    def rotation_frame(self) -> RotationFrame:
        name = self.table.name
        frames = {parse_frame(text, name) for text in self._stated("rotation_frame")} or {"unknown"}
        if (frame := joint_frame(frames)) is None:
            raise InputError(
                f"{name}: its rows are in the frames {' and '.join(sorted(frames))}. Keep each in a table of its own."
            )
        return settled_frame(self.tool.rotation_frame, frame, name, "its column rotation_frame")

    def read_pose(
        self, given: str | None, exported: str | None, default: str | None = None
    ) -> tuple[Convention, Floats]:
        """The table's convention, and its rotations as written.

        `given` is the convention that the user named, and `exported` the one in an export's record.
        """
        table, tool, stated = self.table, self.tool, exported
        for text in filter(None, self._stated("convention")):
            stated = settled_convention(stated, text, table.name, "its column convention")
        if not pose_columns.maps_pose(self.mapping):  # Else the rows' convention is that of other columns.
            given = settled_convention(stated, given, table.name, "--convention")
        if (name := given or stated or tool.convention or (None if tool.name else default)) is None:
            if not any(table.titles) and "pose_9" in table and "pose_10" not in table:
                raise InputError(
                    f"{table.name}: with no header, ten numbers may be five landmarks, or a pose and more. Give "
                    "--column landmarks=column, or name a pose's columns as in --column yaw=column_2."
                )
            if not pose_columns.has_pose(table.frame.columns):
                raise InputError(
                    f"{table.name}: found neither a pose nor a face's landmarks; {pose_columns.listed(table)}. "
                    "Name a pose's columns as in --column yaw=NAME, and say what they mean with --convention."
                )
            raise InputError(
                f"{table.name}: the table does not say how its rotations are written, so --convention is required. "
                f"300w-lp is the standard yaw, pitch and roll in degrees. {describe_conventions()}"
            )
        convention = get_convention(name)
        is_tools = tool.convention is not None and str(convention) == str(get_convention(tool.convention))
        if tool.convention and not is_tools:
            logging.getLogger(__name__).warning(
                "%s is read as %s, but has the header of %s's tables (%s).",
                *(table.name, name, tool.name, tool.convention),
            )
        values = pose_columns.read_pose(table, convention)
        is_stated = stated is not None and not pose_columns.maps_pose(self.mapping)
        if not (is_stated or is_tools or pose_columns.names_unit(table, convention)):
            require_likely_unit(values, name, table.name)
        return convention, values


def read_rows(data: bytes, name: str, columns: Mapping[str, str], stem: str, *, by_id: bool = False) -> Rows:
    """Read a table whose file is called `stem`. With `by_id`, a column `id` may stand in for one of images."""
    mapping = pose_columns.checked_mapping(columns)
    named = {ours: column_key(yours) for ours, yours in mapping.items()}
    keys = [named["image"]] if "image" in named else [*FILE_COLUMNS, *KEY_COLUMNS]
    keys += [named.get("id", "id")] * by_id
    text = [*pose_columns.TEXT, *(named[ours] for ours in pose_columns.TEXT if ours in named)]
    if not read_header(data, keys) and read_header(data, pose_columns.TELLING):
        keys += pose_columns.TELLING
    table = read_table(data, keys, text=text, name=name, needs_header=False)
    tool = tool_of(table)
    own = {ours: theirs for ours, theirs in tool.columns.items() if theirs in table}
    if not any(table.titles):
        own = {"image": "column_1"}
        if not mapping.keys() - {"image"}:
            count = (len(table.titles) - 1) // 2
            has_face = count > _POINTS_IN_DOUBT and any(count == scheme.count for scheme in known_schemes())
            own["landmarks" if has_face else "pose"] = "column"
    taken = set(named.values())
    table = pose_columns.renamed(table, {o: t for o, t in own.items() if t not in taken} | mapping)
    if "image" not in mapping and file_column(table) is None and not (by_id and "id" in table):
        if not tool.names_tables:
            raise InputError(
                f"{name}: no column is called image. Name the one with the image paths, as in "
                f"--column image={table.frame.columns[0]}."
            )
        table = table.with_frame(table.frame.copy().assign(image=stem))
    return Rows(table, tool, mapping)
