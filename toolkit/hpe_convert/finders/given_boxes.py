"""Head boxes from a store or a table, by the name of their image."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.heads import Framing, evaluation_boxes
from hpe_convert.scoring.table import read_boxes, read_named_rows
from hpe_convert.store import is_store, open_store, split_head_id
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.frames import Entry, Frame, FrameSource
from hpe_datasets.io.names import NameIndex


class GivenBoxes:
    """`box_xyxy`, `person` and `ignore` have a row per head, and `rows_of` gives the rows of a frame of `source`."""

    def __init__(self, path: AnyPath, framing: Framing, source: FrameSource) -> None:
        self.path, self._entries, self._listed = path, source.entries, source.index()
        if is_store(Path(path)):
            store = open_store(path)
            self._ids, self._paths, image_of = store.images.id, store.images.path, store.heads.image
            self._sizes_wh, self.ignore = store.images.size_wh, store.heads.ignore
            self.box_xyxy = evaluation_boxes(store, framing)[0]  # The stored box would give the label away.
            self.person = [split_head_id(name)[1] for name in store.heads.id]
        else:
            labels, _, names = read_named_rows(path)
            if (boxes := read_boxes(labels)) is None:
                raise InputError(
                    f"{path}: found no boxes. Expected the columns x1, y1, x2, y2 or x, y, w, h."
                )
            sound = (np.abs(boxes) < 1e6).all(1) & (boxes[:, 2:] > boxes[:, :2]).all(1)
            if (wrong := ~sound & ~np.isnan(boxes).all(1)).any():
                line = labels.table.lines[wrong.argmax()]
                raise InputError(f"{path}, line {line}: not a box with a width and a height")
            self._ids, image_of = np.unique(names, return_inverse=True)
            self._paths, self._sizes_wh = self._ids, np.zeros((len(self._ids), 2))
            self.box_xyxy, self.ignore = boxes, np.zeros(len(boxes), bool)
            # Not the table's own ids: `evaluate` takes a head's id at its word.
            self.person = [f"d{row}" for row in range(len(boxes))]
        self._index = NameIndex(self._ids.tolist(), self._paths.tolist())
        self._rows = defaultdict[int, list[int]](list)
        for row in np.flatnonzero(np.isfinite(self.box_xyxy).all(1)).tolist():
            self._rows[int(image_of[row])].append(row)

    def _image_of(self, entry: Entry) -> int | None:
        """The names must fit both ways: the boxes of `a.jpg` are not for `old/a.jpg` as well."""
        for image in map(self._index.find, (entry.id, entry.path)):
            if image is not None:
                meant = map(self._listed.find, (self._ids[image], self._paths[image]))
                if entry.number is not None or entry in (self._entries[at] for at in meant if at is not None):
                    return image
        return None

    def has_boxes(self, entry: Entry) -> bool:
        return self._image_of(entry) in self._rows

    def rows_of(self, frame: Frame) -> list[int]:
        if (image := self._image_of(frame.entry)) is None:
            return []
        if self._sizes_wh[image].any() and tuple(self._sizes_wh[image]) != frame.size_wh:
            raise InputError(
                f"{frame.entry.path} is not the size of its image in {self.path}. "
                "If that store holds crops, give it as the source too."
            )
        return self._rows.get(image, [])

    def unused(self, posed: Iterable[Entry]) -> list[Skip]:
        """The images whose boxes were for none of these entries."""
        detail = f"its boxes in {Path(self.path).name} fit no picture that was read, or several"
        left = self._rows.keys() - map(self._image_of, posed)
        return [
            Skip(self._ids[image], "no_image", detail, 0, len(self._rows[image])) for image in sorted(left)
        ]
