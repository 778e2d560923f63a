"""A row per head, as CSV, TSV or JSON Lines, under the column names that `relabel` reads."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from hpe_convert.jobs.export.base import Batch, Exporter, append_drafts, rows_of, to_json
from hpe_convert.store.shard import text_array
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import STANDARD, get_convention
from hpe_datasets.io.tables import escape_cell
from hpe_datasets.landmarks import LANDMARK_COUNT
from hpe_datasets.readers.table.columns import LANDMARK_COLUMNS

_NEEDS_CARE = re.compile(r"[,\t\"\r\n]|\0[\s'=+\-@]")
_CORNERS = ("x1", "y1", "x2", "y2")


def format_columns(text: Sequence[Array], numbers: Array, separator: str) -> bytes:
    """Lines of text columns followed by numbers (N, M), which read back as those of `format_csv` do.

    A JSON writer prints the numbers, with the fewest digits: with `format_csv`, an export takes twice as long.
    """
    printed = re.sub(rb"\.0\b", b"", to_json(numbers)[2:-2].replace(b"null", b""))
    ends = printed.decode().replace(",", separator).split(f"]{separator}[")
    lines = map(separator.join, zip(*map(_cells, text), ends, strict=True))
    return ("\r\n".join(lines) + "\r\n").encode()


def _cells(column: Array) -> list[str]:
    """Text escaped and quoted. One search of a whole column nearly always shows that it needs neither."""
    cells: list[str] = column.tolist()
    if not _NEEDS_CARE.search("\0" + "\0".join(cells)):
        return cells
    return ['"' + escape_cell(cell).replace('"', '""') + '"' if cell else "" for cell in cells]


class Csv(Exporter):
    suffix = ".csv"
    separator: ClassVar[str] = ","

    def _columns(self, batch: Batch) -> tuple[dict[str, Array], dict[str, Array]]:
        """The text and the numbers."""
        folder = posixpath.join("images", batch.part, "") if self.images else ""
        files = text_array([folder + file for file in self.write_images(batch, folder)])
        image, count = batch.heads("image"), batch.shard.head_count
        text = {"image": files[image], **{name: batch.heads(name) for name in ("id", "group", "note")}}
        convention = get_convention(self.convention)
        pose = batch.standard_deg if convention == STANDARD else convention.from_matrix(batch.pose.rotation)
        numbers = dict(zip(convention.columns, pose.reshape(count, -1).T, strict=True))
        numbers |= zip(("nose_x", "nose_y", "edge"), [*batch.pose.nose_xy.T, batch.pose.edge_px], strict=True)
        numbers |= zip(_CORNERS, batch.heads("box_xyxy").T, strict=True)
        numbers["ignore"] = batch.heads("ignore").astype(int)
        numbers |= zip(("image_width", "image_height"), batch.sizes_wh[image].T, strict=True)
        for name, titles, shape in (
            ("heads/source_box_xyxy", [f"source_{corner}" for corner in _CORNERS], (count, 4)),
            ("heads/landmarks", LANDMARK_COLUMNS, (count, 2 * LANDMARK_COUNT)),
        ):
            if name in self.store.column_names:  # Shards of a merged store may lack it.
                values = batch.shard.columns.get(name, np.full(shape, np.nan))
                numbers |= zip(titles, values.reshape(shape).T, strict=True)
        return text, numbers

    def write(self, batch: Batch) -> tuple[bytes, Path]:
        text, numbers = self._columns(batch)
        header = self.separator.join([*text, *numbers]) + "\r\n"
        table = np.stack(list(numbers.values()), axis=1, dtype=np.float32)
        return header.encode(), self.draft(batch, format_columns(list(text.values()), table, self.separator))

    def finish(self, part: str, results: Sequence[tuple[bytes, Path]]) -> None:
        with self.label_path(part).open("wb") as stream:
            stream.write(results[0][0])
            append_drafts(stream, (draft for _, draft in results))

    def describe(self, parts: Sequence[str]) -> dict[str, Any]:
        return {"convention": self.convention, "rotation": str(get_convention(self.convention))}


class Tsv(Csv):
    suffix = ".tsv"
    separator = "\t"


class JsonLines(Csv):
    suffix = ".jsonl"

    def write(self, batch: Batch) -> tuple[bytes, Path]:
        text, numbers = self._columns(batch)
        columns = text | {name: column for name, column in numbers.items() if name not in LANDMARK_COLUMNS}
        if "heads/landmarks" in batch.shard.columns:
            columns["landmarks"] = batch.heads("landmarks")
        return b"", self.draft(batch, b"".join(to_json(row) + b"\n" for row in rows_of(columns)))
