"""COCO JSON: with the cube's vertices as keypoints, or with DirectMHP's Euler angles alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpe_convert.boxes import box_area, box_size
from hpe_convert.jobs.export.base import VERTEX_NAMES, Batch, Exporter, Part, rows_of, to_json
from hpe_convert.runtime.stage import Stage
from hpe_convert.store.shard import text_array
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import CONVENTIONS

# COCO numbers a skeleton's points from 1.
_SKELETON = [[face + n, face + n % 4 + 1] for face in (0, 4) for n in range(1, 5)] + [
    [n, n + 4] for n in range(1, 5)
]


class DirectMhp(Exporter):
    suffix = ".json"
    keeps_ignored = False

    def _names(self, batch: Batch) -> Sequence[str]:
        """DirectMHP's evaluation takes an image's id from its file name."""
        return [str(row + 1) for row in batch.image_rows]

    def _category(self) -> dict[str, Any]:
        return {"id": 1, "name": "head", "supercategory": "person"}

    def _annotations(self, batch: Batch) -> dict[str, Array]:
        box = batch.clipped_boxes()
        return {
            "id": batch.head_rows + 1,
            "image_id": batch.image_rows[batch.heads.image] + 1,
            "category_id": np.ones(len(box), int),
            "bbox": np.hstack([box[:, :2], box_size(box)]),
            "area": box_area(box),
            "iscrowd": batch.heads.ignore.astype(int),
            "euler_angles": CONVENTIONS["directmhp"].from_matrix(batch.pose.rotation),
            "nose_xy": batch.pose.nose_xy,
            "edge_px": batch.pose.edge_px,
            "head_id": batch.heads.id,
            "group": batch.heads.group,
            "note": batch.heads.note,
        }

    def write(self, batch: Batch) -> None:
        images = {
            "id": batch.image_rows + 1,
            "file_name": text_array(self.write_images(batch, batch.folder("images"), self._names(batch))),
            "width": batch.sizes_wh[:, 0],
            "height": batch.sizes_wh[:, 1],
        }
        batch.draft("images", to_json(rows_of(images))[1:-1])
        batch.draft("annotations", to_json(rows_of(self._annotations(batch)))[1:-1])

    def finish(self, part: Part) -> None:
        source = self.store.manifest.source
        start = {
            "info": {"description": f"{source.name}, exported by hpe-convert", "contributor": source.credit},
            "licenses": [{"id": 1, "name": source.terms}] if source.terms else [],
            "categories": [self._category()],
        }
        with part.label_path.open("wb") as stream:
            stream.write(to_json(start)[:-1])
            for key in ("images", "annotations"):
                stream.write(f',"{key}":['.encode())
                part.join(key, stream, b",")
                stream.write(b"]")
            stream.write(b"}\n")

    def describe(self, parts: Sequence[str], stage: Stage) -> dict[str, Any]:
        return {"euler_angles": f"pitch, yaw, roll in degrees; {CONVENTIONS['directmhp']}"}


class Coco(DirectMhp):
    keeps_ignored = True

    def _names(self, batch: Batch) -> Sequence[str]:
        return batch.names

    def _category(self) -> dict[str, Any]:
        return super()._category() | {"keypoints": VERTEX_NAMES, "skeleton": _SKELETON}

    def _annotations(self, batch: Batch) -> dict[str, Array]:
        # A vertex outside the image keeps its place, as "labelled but not visible": the pose needs all eight.
        points = np.concatenate([batch.heads.cube, 1.0 + batch.in_image()[..., None]], axis=2)
        points[batch.heads.ignore] = 0
        return super()._annotations(batch) | {
            "keypoints": points.reshape(len(points), -1),
            "num_keypoints": np.where(batch.heads.ignore, 0, len(VERTEX_NAMES)),
        }
