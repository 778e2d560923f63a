"""COCO JSON: with keypoints, or with DirectMHP's Euler angles alone."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hpe_convert.boxes import box_area, box_size
from hpe_convert.jobs.export.base import Batch, Exporter, Fault, Part, outside_image, rows_of, to_json
from hpe_convert.jobs.export.keypoints import keypoints_of
from hpe_convert.runtime.stage import Stage
from hpe_convert.store import HeadColumns, Store
from hpe_convert.store.shard import text_array
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import CONVENTIONS, matrix_to_angles
from hpe_datasets.rotations import wrap_deg

_MOST_TILT_DEG = 90.00001  # With room for rounding, which DirectMHP's six decimals hide.


def _pitch_yaw_roll_deg(heads: HeadColumns) -> Floats:
    """The source's own angles if they are in DirectMHP's ranges, as at a yaw of 90 no matrix tells them."""
    own = wrap_deg(heads.euler_deg)
    fits = (np.abs(own[:, 1:]) <= _MOST_TILT_DEG).all(axis=1)
    own[~fits] = matrix_to_angles(heads.rotation[~fits])
    return own[:, [1, 0, 2]]


class DirectMhp(Exporter):
    suffix = ".json"
    keeps_ignored = False
    whole_images = True
    plain_images = True
    convention_name = "directmhp"

    def faults(self, store: Store) -> Iterator[Fault]:
        tilted = (np.abs(_pitch_yaw_roll_deg(store.heads)[:, ::2]) > _MOST_TILT_DEG).any(axis=1)
        yield Fault(tilted, "beyond_90_degrees", "DirectMHP holds no pitch or roll beyond 90 degrees")
        yield outside_image(store)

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
            "euler_angles": _pitch_yaw_roll_deg(batch.heads),
            "nose_xy": batch.pose.nose_xy,
            "edge_px": batch.pose.edge_px,
            **batch.identity(),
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
            "info": {
                "description": f"{source.name}, exported by hpe-convert",
                "contributor": source.credit,
                **self.meaning(),
            },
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

    def describe(self, parts: Sequence[Part], stage: Stage) -> dict[str, Any]:
        return {"euler_angles": f"pitch, yaw, roll in degrees; {CONVENTIONS['directmhp']}"}


class Coco(DirectMhp):
    takes = ("keypoints",)
    keeps_ignored = True

    def check(self) -> None:
        keypoints_of(self)

    def faults(self, store: Store) -> Iterator[Fault]:
        return iter(())

    def _names(self, batch: Batch) -> Sequence[str]:
        return batch.names

    def _category(self) -> dict[str, Any]:
        keypoints = keypoints_of(self)
        return super()._category() | {
            "keypoints": keypoints.names,
            "skeleton": keypoints.skeleton,
            "flip_idx": keypoints.mirror_order,
            "sigmas": keypoints.sigmas,
        }

    def _annotations(self, batch: Batch) -> dict[str, Array]:
        points = keypoints_of(self).of(batch)
        return super()._annotations(batch) | {
            "keypoints": points.reshape(len(points), -1),
            "num_keypoints": np.count_nonzero(points[..., 2], axis=1),
        }
