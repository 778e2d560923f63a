"""Ultralytics' pose layout: a text file per image, with a box and the cube's vertices as fractions of its size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpe_convert.boxes import box_centre, box_size
from hpe_convert.jobs.export.base import VERTEX_NAMES, Batch, Exporter
from hpe_convert.runtime.stage import Stage

_LINE = "0" + " %.6f" * 4 + " %.6f %.6f %d" * len(VERTEX_NAMES) + "\n"
_MIRRORED = [vertex ^ 1 for vertex in range(len(VERTEX_NAMES))]  # Neighbours 0-1, 2-3, ... change places.
_WHOLE = "all"


class Yolo(Exporter):
    keeps_ignored = False
    needs_sizes = True

    def write(self, batch: Batch) -> None:
        part = batch.part or _WHOLE
        self.write_images(batch, f"images/{part}/")
        box, size = batch.clipped_boxes(), batch.sizes_wh[batch.heads.image]
        points = np.concatenate([batch.heads.cube / size[:, None], np.full((len(box), 8, 1), 2)], axis=2)
        points[~batch.in_image()] = 0  # Ultralytics throws away an image that has a point outside it.
        centre, sides = box_centre(box) / size, box_size(box) / size
        lines = [
            _LINE % tuple(row) for row in np.hstack([centre, sides, points.reshape(len(box), -1)]).tolist()
        ]
        for name, own in zip(batch.names, batch.by_image(lines), strict=True):
            batch.stage.write(f"labels/{part}/{name}.txt", "".join(own).encode())

    def describe(self, parts: Sequence[str], stage: Stage) -> dict[str, Any]:
        folders = [part or _WHOLE for part in parts]
        train = "train" if "train" in folders else folders[0]
        val = next(name for name in ("val", "test", folders[-1]) if name in folders)
        roles = {"train": train, "val": val} | ({"test": "test"} if "test" in folders else {})
        lines = [
            *(f"{role}: images/{folder}" for role, folder in roles.items()),
            f"kpt_shape: [{len(VERTEX_NAMES)}, 3]",
            f"flip_idx: {_MIRRORED}",
            "names:\n  0: head\n",
        ]
        if train == val:
            lines.insert(
                0, "# There is one part only, so val scores the training images. See `hpe-convert split`."
            )
        stage.write("data.yaml", "\n".join(lines).encode())
        return {"keypoints": VERTEX_NAMES}
