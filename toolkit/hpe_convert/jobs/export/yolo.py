"""Ultralytics' pose layout: a text file per image, with a box and keypoints as fractions of its size."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hpe_convert.boxes import box_centre, box_size
from hpe_convert.jobs.export.base import Batch, Exporter, Fault, Part, outside_image, to_json
from hpe_convert.jobs.export.holdout import hold_out
from hpe_convert.jobs.export.keypoints import UNKNOWN, keypoints_of
from hpe_convert.runtime.stage import Stage
from hpe_convert.store import Store
from hpe_convert.store.shard import text_array

_WHOLE = "all"
_LEAST_SIDE_PX = 10
# Ultralytics finds an image's labels by replacing the last `/images/` in its path.
_IMAGES_FOLDER = re.compile(r"(?<![^/\\])images(?=[/\\])")
_VALIDATION = ("val", "valid", "validation", "dev")


def _claim_to_role(part: Part) -> tuple[bool, bool, int]:
    """Least for the part that best fills its role: by its name, and else as the largest."""
    name = part.name.lower()
    return name not in ("train", "val", "test"), "train" not in name, -part.head_count


class Yolo(Exporter):
    takes = ("keypoints",)
    usual_split = "default"  # `data.yaml` says what to train on, and that must not be a test part.
    keeps_ignored = False
    whole_images = True
    plain_images = True

    def check(self) -> None:
        keypoints_of(self)

    def faults(self, store: Store) -> Iterator[Fault]:
        side_px = store.images.size_wh.min(axis=1)[store.heads.image]
        yield Fault(side_px == 0, "unknown_size", "the format needs the size of the image")
        yield Fault(
            side_px < _LEAST_SIDE_PX, "too_small", f"Ultralytics needs {_LEAST_SIDE_PX} pixels a side"
        )
        yield outside_image(store)

    def file_stem(self, name: str) -> str:
        return _IMAGES_FOLDER.sub("images_", name) if "images" in name else name

    def _folder(self, part: str) -> str:
        return self.file_stem(f"{part or _WHOLE}/")

    def write(self, batch: Batch) -> None:
        folder = self._folder(batch.part)
        files = self.write_images(batch, f"images/{folder}")
        if not self.images:
            paths = zip(batch.names, batch.shard.image_columns.path, strict=True)
            files = [name + posixpath.splitext(path)[1] for name, path in paths]
        batch.draft_columns({"row": batch.image_rows, "name": text_array(files)})

        box, size = batch.clipped_boxes(), batch.sizes_wh[batch.heads.image]
        points = keypoints_of(self).of(batch)
        points[~batch.in_image(points[..., :2])] = UNKNOWN  # Ultralytics would throw the image away.
        points[..., :2] /= size[:, None]
        line = "0" + " %.6f" * 4 + " %.6f %.6f %d" * points.shape[1] + "\n"
        rows = np.hstack([box_centre(box) / size, box_size(box) / size, points.reshape(len(box), -1)])
        lines = [line % tuple(row) for row in rows.tolist()]
        for name, own in zip(batch.names, batch.by_image(lines), strict=True):
            batch.stage.write(f"labels/{folder}{name}.txt", "".join(own).encode())

    def describe(self, parts: Sequence[Part], stage: Stage) -> dict[str, Any]:
        roles, notes = self._roles(parts, stage)
        keypoints = keypoints_of(self)
        entries = {
            "kpt_shape": [len(keypoints.names), 3],
            "flip_idx": keypoints.mirror_order,
            "kpt_oks_sigmas": keypoints.sigmas,
        }
        lines = [
            *(f"# {note}" for note in notes),
            *(f"{key}: {value}" for key, value in (roles | entries | self.meaning()).items()),
            f"kpt_names:\n  0: {to_json(keypoints.names).decode()}",
            "names:\n  0: head\n",
        ]
        stage.write("data.yaml", "\n".join(lines).encode())
        return {"keypoints": keypoints.names, "notes": notes}

    def _roles(self, parts: Sequence[Part], stage: Stage) -> tuple[dict[str, str], list[str]]:
        """Where the images to train, validate and test on are, and what a user should know of that."""
        by_role: dict[str, Part] = {}
        for part in sorted(parts, key=_claim_to_role):
            name = part.name.lower()
            by_role.setdefault("test" if "test" in name else "val" if name in _VALIDATION else "train", part)
        roles = {"train": "null", "val": "null"}
        roles |= {role: f"images/{self._folder(part.name)[:-1]}" for role, part in by_role.items()}
        used = {part.name for part in by_role.values()}
        notes = [f"data.yaml does not use the part {part.name}." for part in parts if part.name not in used]
        if "val" in by_role or "train" not in by_role:
            return roles, notes

        batches = list(by_role["train"].columns())
        rows, files = (np.concatenate([batch[key] for batch in batches]) for key in ("row", "name"))
        held, note = hold_out(self.store, rows)
        if not held.any():
            roles.pop("test", None)  # With no val, Ultralytics would validate on it.
            return roles, [*notes, note]
        for role, own in (("train", files[~held]), ("val", files[held])):
            stage.write(f"{role}.txt", "".join(f"./{roles['train']}/{file}\n" for file in own).encode())
        return roles | {"train": "train.txt", "val": "val.txt"}, [*notes, note]
