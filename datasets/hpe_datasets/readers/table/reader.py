"""Anyone's labels as a table: delimited text or JSON Lines, with a row per head."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.files import File, FileTree, split_suffix
from hpe_datasets.io.named_rows import FILE_COLUMNS, FRAME_COLUMNS, NO_FRAME
from hpe_datasets.io.names import TreeIndex
from hpe_datasets.io.tables import MAX_TABLE_BYTES, read_header
from hpe_datasets.readers.label_file import LoadedReader, picture_id, split_head_ids
from hpe_datasets.readers.landmarks.json_files import NAME_KEYS
from hpe_datasets.readers.landmarks.reader import LandmarkImages
from hpe_datasets.readers.landmarks.schemes import load_schemes
from hpe_datasets.readers.landmarks.tables import points_of
from hpe_datasets.readers.table import columns as pose_columns
from hpe_datasets.readers.table.positions import place_from_centres
from hpe_datasets.readers.table.rows import Rows, read_rows
from hpe_datasets.readers.table.tools import KEY_COLUMNS, TOOLS, Tool
from hpe_datasets.records import Heads, Item, Listing, ReadOptions

_JSON_SUFFIXES = (".jsonl", ".ndjson")
_HEADER_BYTES = 1 << 16
# Beside a pose, what the reader of landmarks would drop.
_OWN_COLUMNS = frozenset(
    {
        *FRAME_COLUMNS,
        "note",
        "edge",
        "heads",
        "xmin",
        "x_min",
        "left",
        "box_x1",
        "bbox_x1",
        "box_xyxy",
        "box_xywh",
    }
)
_BAD_FRAME = "bad_frame_number", "the frame is not a whole number, or is before the first"


def _header(tree: FileTree, file: File, keys: Sequence[str]) -> list[str]:
    try:
        return read_header(tree.read_start(file, min(file.size, _HEADER_BYTES)), keys)
    except BadSample:
        return []


def _is_named_table(tree: FileTree, file: File) -> bool:
    header = set(_header(tree, file, KEY_COLUMNS))
    return any(tool.names_tables and header.issuperset(tool.header) for tool in TOOLS)


class PoseTable(LoadedReader):
    name = "table"
    expects = (
        "a .csv, .tsv, .txt or .jsonl file with a row per head: image, a pose, and a box, nose or landmarks"
    )
    suffixes = (".csv", ".tsv", ".txt", *_JSON_SUFFIXES)
    applies_convention = True
    takes = LoadedReader.takes | {"columns", "scheme"}
    _tool = Tool()

    @classmethod
    def holds_labels(cls, tree: FileTree, file: File) -> bool:
        if (suffix := split_suffix(file.name)[1]) in _JSON_SUFFIXES:
            return True
        return suffix != ".txt" and len(_header(tree, file, (*FILE_COLUMNS, *KEY_COLUMNS))) > 3

    @classmethod
    def passes_on(cls, tree: FileTree, options: ReadOptions) -> bool:
        """Tables of landmarks alone go to their own reader, which pairs them with their images as `thermal` does."""
        schemes = load_schemes(options.scheme)

        def has_only_landmarks(file: File) -> bool:
            header = _header(tree, file, (*NAME_KEYS, *FRAME_COLUMNS))
            if pose_columns.has_pose(header) or not _OWN_COLUMNS.isdisjoint(header):
                return False
            has_named_points = bool(options.scheme and points_of(header, schemes))
            return has_named_points or LandmarkImages.holds_labels(tree, file)

        files = tree.files if tree.is_one_file else cls._label_files(tree)
        return not (options.columns or options.convention) and all(map(has_only_landmarks, files))

    @cached_property
    def label_file(self) -> File:
        return next(iter(self._named_tables), None) or super().label_file

    @cached_property
    def _named_tables(self) -> list[File]:
        """All the tables of a folder or zip, if they are of the kind that has one for each image or video."""
        tree = self.tree
        if tree.is_one_file or not all(_is_named_table(tree, file) for file in self._label_files(tree)):
            return []
        return [f for f in tree.files if split_suffix(f.name)[1] == ".csv" and _is_named_table(tree, f)]

    def _read(self, file: File) -> Rows:
        data, name = self.tree.read(file, MAX_TABLE_BYTES), str(self.tree.root / file.name)
        return read_rows(data, name, self.options.columns, split_suffix(file.name)[0])

    def _read_all(self, files: Sequence[File]) -> tuple[Rows, list[Skip]]:
        import pandas as pd

        first, *others = each = [self._read(file) for file in files]
        if not others:
            return first, []
        empty = [
            Skip(split_suffix(file.name)[0], "no_heads", f"{file.name} has no rows", heads=0)
            for file, rows in zip(files, each, strict=True)
            if not len(rows.table)
        ]
        frame = pd.concat([rows.table.frame for rows in each if len(rows.table)] or [first.table.frame])
        return replace(first, table=replace(first.table, name=str(self.tree.path), frame=frame)), empty

    def image_folders(self, finder: TreeIndex, beside: str) -> Iterable[str]:
        if not self._tool.names_tables:
            return super().image_folders(finder, beside)
        return ["../"] if self.tree.root.name == self._tool.results_folder else ["", "images/"]

    def list_items(self) -> Listing:
        files = self._named_tables or [self.label_file]
        vars(self).update(label_file=files[0], _named_tables=[])  # Workers need no list of them.
        rows, skipped = self._read_all(files)
        if not len(rows.table):
            raise InputError(f"{rows.table.name}: the table has no rows")
        self._tool = rows.tool
        if rows.tool.results_folder:
            results = f"/{rows.tool.results_folder}/"
            rows.pictures.files[:] = [f"/{name}".replace(results, "/")[1:] for name in rows.pictures.files]
        rows, left_out = _with_heads(rows)
        if not len(rows.table):
            first = left_out[0]
            raise InputError(f"{rows.table.name}: no row has a head ({first.id}: {first.detail})")
        self.state_frame(rows.rotation_frame, "the table")
        table, columns = rows.table, pose_columns.read_places(rows.table, self.options, rows.tool.first_pixel)
        if (
            pose_columns.has_pose(table.frame.columns)
            or self.options.convention
            or "landmarks" not in columns
        ):
            self.convention, columns["pose"] = rows.read_pose(
                self.options.convention, self.options.exported_convention
            )
        image_ids, people = split_head_ids(table.text("id")) if "id" in table else (None, None)
        if people is not None:
            columns["person"] = people
        (paths, frames), lines = rows.pictures, np.array(table.lines)
        del rows, table, people
        listing = self.list_paths(paths, columns, lines, image_ids, frames)
        return Listing(listing.items, [*listing.skipped, *skipped, *left_out], ", ".join(map(repr, files)))

    def read_heads(self, items: Sequence[Item], sizes_wh: Array) -> tuple[Heads, list[Skip]]:
        heads, skipped = super().read_heads(items, sizes_wh)
        if "centre_mm" in self.columns:
            rows = [row for item in items for row in self.head_rows(item)]
            heads = place_from_centres(heads, self.columns["centre_mm"][rows], sizes_wh[heads.item])
        return heads, skipped


def _with_heads(rows: Rows) -> tuple[Rows, list[Skip]]:
    """The rows that put a head in a picture, and a skip for each of the others."""
    files, frames = rows.pictures
    left_out = dict.fromkeys(np.flatnonzero(frames == NO_FRAME).tolist(), _BAD_FRAME) | rows.headless
    if not left_out:
        return rows, []
    keep, names, lines = np.ones(len(files), bool), rows.pictures.names, rows.table.lines
    keep[list(left_out)] = False
    counted, skipped = set(names[keep]), []
    for row, (reason, detail) in sorted(left_out.items()):
        images = int(frames[row] != NO_FRAME and names[row] not in counted)
        heads = int(reason in ("bad_frame_number", "detection_failed"))
        name = picture_id(files[row], frames[row])
        skipped.append(Skip(name if images else f"{name}:{lines[row]}", reason, detail, images, heads))
        counted.add(names[row])
    return rows.kept(keep), skipped
