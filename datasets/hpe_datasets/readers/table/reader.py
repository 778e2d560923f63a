"""Anyone's labels as a table: CSV, TSV or JSON Lines, with a row per head."""

import logging

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import Euler, describe_conventions, get_convention, look_like_radians
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.files import File, FileTree, split_suffix
from hpe_datasets.io.images import IMAGE_SUFFIXES
from hpe_datasets.io.json_lines import NO_HEADS
from hpe_datasets.io.names import IMAGE_COLUMNS, without_image_suffix
from hpe_datasets.io.tables import MAX_TABLE_BYTES, Table, column_key, read_header, read_table
from hpe_datasets.readers.label_file import LoadedReader, split_head_ids
from hpe_datasets.readers.table import columns as pose_columns
from hpe_datasets.records import Listing

_JSON_SUFFIXES = (".jsonl", ".ndjson")
_TELLING_ROWS = 10


class PoseTable(LoadedReader):
    name = "table"
    expects = "a .csv, .tsv or .jsonl file with a row per head: image, a pose, and a box, nose or landmarks"
    suffixes = (".csv", ".tsv", ".txt", *_JSON_SUFFIXES)
    applies_convention = True
    takes = LoadedReader.takes | {"columns"}

    @classmethod
    def holds_labels(cls, tree: FileTree, file: File) -> bool:
        if (suffix := split_suffix(file.name)[1]) in _JSON_SUFFIXES:
            return True
        try:
            start = tree.read_start(file, min(file.size, 1 << 14))
        except BadSample:
            return False
        return suffix != ".txt" and len(read_header(start, IMAGE_COLUMNS)) > 3

    def _read(self) -> Table:
        mapping = pose_columns.checked_mapping(self.options.columns)
        data, name = self.tree.read(self.label_file, MAX_TABLE_BYTES), str(self.label_path)
        text = [*pose_columns.TEXT, *(mapping[ours] for ours in pose_columns.TEXT if ours in mapping)]
        keys = [mapping["image"]] if "image" in mapping else IMAGE_COLUMNS
        if not read_header(data, keys) and (header := read_header(data, pose_columns.TELLING)):
            raise InputError(
                f"{name}: no column is called {keys[0]}. Name the one with the image paths, as in --column "
                f"image={header[0] or 'NAME'}. For Charlotte-ThermalFace's tables, give --format landmarks."
            )
        table = read_table(data, keys, text=text, name=name)
        return pose_columns.renamed(table, mapping)

    def list_items(self) -> Listing:
        table, empty = self._read(), []
        if NO_HEADS in table:
            headless = table.frame[NO_HEADS].notna()
            empty = table.text(self._image_column(table))[headless].tolist()
            table = Table(table.name, table.frame[~headless])
        if not len(table):
            raise InputError(f"{table.name}: the table has no rows")
        columns = pose_columns.read_places(table)
        if pose_columns.has_pose(table) or self.options.convention or "landmarks" not in columns:
            if self.options.convention is None:
                raise InputError(
                    f"{table.name}: a table cannot say how its rotations are written, so --convention is required. "
                    f"300w-lp is the standard yaw, pitch and roll in degrees. {describe_conventions()}"
                )
            self.convention = get_convention(self.options.convention)
            columns["pose"] = pose_columns.read_pose(table, self.convention)
            self._doubt_unit(columns["pose"])
        image_ids, people = split_head_ids(table.text("id")) if "id" in table else (None, None)
        if people is not None:
            columns["person"] = people
        paths, lines = table.text(self._image_column(table)), np.array(table.lines)
        del table, people
        listing = self.list_paths(paths, columns, lines, image_ids)
        listing.skipped += [
            Skip(without_image_suffix(name), "no_heads", "its list of heads is empty", heads=0)
            for name in empty
        ]
        return listing

    def _doubt_unit(self, pose: Floats) -> None:
        """The other unit gives sound rotations too, so only the spread of the angles gives it away."""
        if not isinstance(self.convention, Euler) or len(pose) < _TELLING_ROWS:
            return
        if self.convention.radians and np.median(np.nan_to_num(np.abs(pose)).max(axis=1)) > 2 * np.pi:
            doubt = "most rows have an angle past a full turn. Are they in degrees"
        elif not self.convention.radians and look_like_radians(pose):
            doubt = "nearly all angles are within 3.2 degrees of zero. Are they in radians"
        else:
            return
        logging.getLogger(__name__).warning("%s: %s? See --convention.", self.label_path, doubt)

    def _image_column(self, table: Table) -> str:
        """Of columns such as `image` and `path`, the one that holds file names."""
        names = [name for name in IMAGE_COLUMNS if name in table]
        if not names:
            raise InputError(f"{table.name}: no column of image paths. Name yours with --column image=NAME.")
        if "image" in map(column_key, self.options.columns):
            return "image"
        return max(names, key=lambda name: split_suffix(str(table.frame[name].iloc[0]))[1] in IMAGE_SUFFIXES)
