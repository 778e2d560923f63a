"""A row per head, as CSV, TSV or JSON Lines, under the column names that `relabel` reads."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from hpe_convert.jobs.export.base import Batch, Exporter, Part, rows_of, to_json
from hpe_convert.runtime.stage import Stage
from hpe_convert.store import HeadColumns
from hpe_convert.store.shard import text_array
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import STANDARD, get_convention
from hpe_datasets.io.tables import format_columns
from hpe_datasets.readers.table.columns import LANDMARK_COLUMNS

_CORNERS = ("x1", "y1", "x2", "y2")


class Csv(Exporter):
    suffix = ".csv"
    takes = ("convention",)
    separator: ClassVar[str] = ","

    @property
    def convention(self) -> str:
        return self.meaning()["convention"]

    def check(self) -> None:
        get_convention(self.convention)

    def _columns(self, batch: Batch) -> tuple[dict[str, Array], dict[str, Array]]:
        """The text and the numbers."""
        folder = batch.folder("images") if self.images else ""
        files = text_array([folder + file for file in self.write_images(batch, folder)])
        heads, count = batch.heads, batch.shard.head_count
        text = {"image": files[heads.image], "id": heads.id, "group": heads.group, "note": heads.note}
        if HeadColumns.source.name in self.store.column_names:
            text["source"] = text_array([""] * count) if heads.source is None else heads.source
        text |= {name: text_array([value] * count) for name, value in self.meaning().items()}
        convention = get_convention(self.convention)
        pose = batch.standard_deg if convention == STANDARD else convention.from_matrix(batch.pose.rotation)
        numbers = dict(zip(convention.columns, pose.reshape(count, -1).T, strict=True))
        numbers |= zip(("nose_x", "nose_y", "edge"), [*batch.pose.nose_xy.T, batch.pose.edge_px], strict=True)
        numbers |= zip(_CORNERS, heads.box_xyxy.T, strict=True)
        numbers["ignore"] = heads.ignore.astype(int)
        numbers |= zip(("image_width", "image_height"), batch.sizes_wh[heads.image].T, strict=True)
        for column, titles in (
            (HeadColumns.source_box_xyxy, [f"source_{corner}" for corner in _CORNERS]),
            (HeadColumns.landmarks, LANDMARK_COLUMNS),
        ):
            if column.name in self.store.column_names:  # Shards of a merged store may lack it.
                values = batch.shard.columns.get(column.name, np.full((count, len(titles)), np.nan))
                numbers |= zip(titles, values.reshape(count, -1).T, strict=True)
        return text, numbers

    def write(self, batch: Batch) -> None:
        batch.draft("rows", format_columns(*self._columns(batch), self.separator, header=batch.number == 0))

    def finish(self, part: Part) -> None:
        with part.label_path.open("wb") as stream:
            part.join("rows", stream)

    def describe(self, parts: Sequence[Part], stage: Stage) -> dict[str, Any]:
        return {"convention": self.convention, "rotation": str(get_convention(self.convention))}


class Tsv(Csv):
    suffix = ".tsv"
    separator = "\t"


class JsonLines(Csv):
    suffix = ".jsonl"

    def write(self, batch: Batch) -> None:
        text, numbers = self._columns(batch)
        columns = text | {name: column for name, column in numbers.items() if name not in LANDMARK_COLUMNS}
        if batch.heads.landmarks is not None:
            columns["landmarks"] = batch.heads.landmarks
        batch.draft("rows", b"".join(to_json(row) + b"\n" for row in rows_of(columns)))
