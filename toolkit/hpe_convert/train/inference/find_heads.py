"""Run a model over pictures: heads with their poses, in each picture's own pixels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hpe_convert import transforms
from hpe_convert.boxes import image_box
from hpe_convert.cube import Pose, box2pose, cube2pose, head_box
from hpe_convert.scoring.heads import evaluation_boxes, scale_boxes
from hpe_convert.scoring.table import ImageFinder, read_named_rows
from hpe_convert.store import is_store, open_store
from hpe_convert.train.checkpoint_paths import names_checkpoint
from hpe_convert.train.checkpoints import Model, load_model
from hpe_convert.train.data import views
from hpe_convert.train.inference.frames import Frame
from hpe_convert.train.networks.pose_net import Poses, find_poses
from hpe_convert.train.networks.trunks import map_shapes
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.readers.table.columns import read_box, read_landmarks
from hpe_datasets.records import Item

_BATCH_PIXELS = {"cpu": 1 << 18, "cuda": 1 << 21}  # Of network input. A CPU is fastest within its cache.
_HELD_BYTES = 128 << 20  # Of frames waiting for their batch.


class FoundHeads(NamedTuple):
    """The N heads of one picture. `score` is NaN for a box that was given."""

    item: Item
    person: list[str]  # What follows "#" in each head's id.
    ignore: Array  # As in the store that gave the box.
    score: Floats
    box_xyxy: Floats
    euler_deg: Floats
    nose_xy: Floats
    edge_px: Floats

    @property
    def pose(self) -> Pose:
        return Pose(angles_to_matrix(self.euler_deg), self.nose_xy, self.edge_px)


@dataclass
class GivenBoxes:
    """Boxes from a store or a table, by the name of their image."""

    source: str
    images: list[str]
    rows: list[list[int]]  # For each image.
    box_xyxy: Floats
    person: Sequence[str] | Array
    ignore: Array
    find: ImageFinder
    sizes_wh: Array | None = None
    used: set[int] = field(default_factory=set)

    @classmethod
    def read(cls, path: str | os.PathLike[str], model: Model) -> GivenBoxes:
        if is_store(Path(path)):
            store = open_store(path)
            images, paths, sizes_wh = (
                store.images["id"].tolist(),
                store.images["path"],
                store.images["size_wh"],
            )
            image_of, ids = store.heads["image"], store.heads["id"]
            boxes = evaluation_boxes(store, model.framing)[0]  # The stored box would give the label away.
            usable, ignore = np.isfinite(boxes).all(1), store.heads["ignore"]
        else:
            table, ids, names = read_named_rows(path)
            if (given := read_box(read_landmarks(table)[1])) is None:
                raise InputError(
                    f"{path}: found no boxes. Expected the columns x1, y1, x2, y2 or x, y, w, h."
                )
            boxes, usable = given, ~np.isnan(given).all(1)
            if (
                wrong := usable & ~((np.abs(boxes) < 1e6).all(1) & (boxes[:, 2:] > boxes[:, :2]).all(1))
            ).any():
                raise InputError(
                    f"{path}, line {table.lines[wrong.argmax()]}: not a box with a width and a height"
                )
            paths, image_of = np.unique(names, return_inverse=True)
            images, sizes_wh, ignore = paths.tolist(), None, np.zeros(len(boxes), bool)
        rows: list[list[int]] = [[] for _ in images]
        for row in np.flatnonzero(usable).tolist():
            rows[image_of[row]].append(row)
        # Only a store's own ids are kept: `evaluate` takes a head's id at its word.
        person = [
            name.rpartition("#")[2] if sizes_wh is not None else f"d{row}" for row, name in enumerate(ids)
        ]
        return cls(os.fspath(path), images, rows, boxes, person, ignore, ImageFinder(images, paths), sizes_wh)

    def of(self, frame: Frame) -> list[int]:
        image = next((row for row in map(self.find, (frame.item.id, frame.item.path)) if row >= 0), None)
        if image is None:
            return []
        if (
            self.sizes_wh is not None
            and self.sizes_wh[image].any()
            and tuple(self.sizes_wh[image]) != frame.size_wh
        ):
            raise InputError(
                f"{frame.item.path} is not the size of its image in {self.source}. "
                "If that store holds crops, give it as the source too."
            )
        self.used.add(image)
        return self.rows[image]

    def unused(self) -> list[Skip]:
        return [
            Skip(name, "no_image", f"its boxes in {self.source} fit no picture that was read", 0, len(rows))
            for image, (name, rows) in enumerate(zip(self.images, self.rows, strict=True))
            if rows and image not in self.used
        ]


class Predictor:
    """A network that finds heads, or one that takes crops with boxes from a store, a table or the first kind."""

    def __init__(
        self,
        model: Model,
        boxes: str | os.PathLike[str] | None,
        threshold: float,
        size: int | None,
        device: str,
    ) -> None:
        self.model, self.threshold, self.device = model, threshold, device
        self.detector: Model | None = None
        self.given: GivenBoxes | None = None
        config = model.network.config
        if config.finds_heads:
            if boxes is not None:
                raise InputError(
                    f"--boxes is for a network that takes crops; {config.title} finds heads by itself"
                )
            self.detector = model
        elif boxes is None:
            raise InputError(
                f"{config.title} does not find heads. Give --boxes: a store, a table or the checkpoint of a "
                "network that finds them."
            )
        elif is_store(Path(boxes)) or not names_checkpoint(boxes):
            self.given = GivenBoxes.read(boxes, model)
        else:
            self.detector = load_model(boxes)
            if not self.detector.network.config.finds_heads:
                raise InputError(
                    f"{boxes} gives no boxes: {self.detector.network.config.title} does not find heads"
                )
        if size is not None and not self.detector:
            raise InputError("--size is for a network that finds heads")
        first = (self.detector or model).network
        self.size = first.config.size if size is None else size
        if size is not None:
            map_shapes(first.trunk, replace(first.config, size=size))  # Both refuse a size that does not fit.
        for each in filter(None, (self.model, self.detector)):
            each.network.to(device)

    def run(self, frames: Iterable[Frame | Skip]) -> Iterator[FoundHeads | Skip]:
        """One result for each picture."""
        waiting: list[Frame] = []
        held = 0
        for frame in frames:
            if isinstance(frame, Skip):
                yield frame
                continue
            waiting.append(frame)
            held += len(frame.data) if isinstance(frame.data, bytes) else frame.data.nbytes
            if len(waiting) * self.size**2 >= _BATCH_PIXELS[self.device] or held >= _HELD_BYTES:
                yield from self._batch(waiting)
                waiting, held = [], 0
        if waiting:
            yield from self._batch(waiting)

    def _batch(self, frames: list[Frame]) -> Iterator[FoundHeads | Skip]:
        try:
            found = self._detect(frames, self.detector) if self.detector else [*map(self._look_up, frames)]
            if self.detector is not self.model:
                found = self._estimate(frames, found)
        except BadSample as bad:
            if len(frames) == 1:
                yield Skip(frames[0].item.id, bad.reason, f"{frames[0].item.path}: {bad}", heads=0)
            else:  # One picture does not decode; the others must not pay for it.
                yield from (result for frame in frames for result in self._batch([frame]))
            return
        reason = ("no_box", "no box was given for it") if self.given else ("no_head", "no head was found")
        yield from (heads if heads.person else Skip(heads.item.id, *reason, heads=0) for heads in found)

    def _poses(self, model: Model, frames: Sequence[Frame], affines: Floats, size: int) -> Poses:
        images = np.stack([*views.read_views([frame.data for frame in frames], affines, size)])
        rgb = torch.from_numpy(images).to(self.device).flip(3).permute(0, 3, 1, 2)
        return find_poses(model.network, rgb, self.threshold)

    def _detect(self, frames: list[Frame], detector: Model) -> list[FoundHeads]:
        affines = views.view_affine(image_box(np.array([frame.size_wh for frame in frames])), self.size)
        poses = self._poses(detector, frames, affines, self.size)
        assert poses.cube is not None and poses.box_xyxy is not None and poses.score is not None
        back = transforms.invert(affines)[poses.sample]
        _, nose_xy, edge_px = cube2pose(transforms.transform_cube(poses.cube, back))
        columns = (
            poses.score,
            transforms.transform_box(poses.box_xyxy, back),
            poses.euler_deg,
            nose_xy,
            edge_px,
        )
        found = []
        for number, frame in enumerate(frames):
            here = (poses.sample == number) & np.isfinite(poses.euler_deg).all(1)
            person = [f"d{n}" for n in range(here.sum())]
            found.append(
                FoundHeads(frame.item, person, np.zeros(len(person), bool), *(c[here] for c in columns))
            )
        return found

    def _look_up(self, frame: Frame) -> FoundHeads:
        assert self.given
        rows = self.given.of(frame)
        unknown = np.full((len(rows), 3), np.nan)
        person, boxes = [self.given.person[row] for row in rows], self.given.box_xyxy[rows]
        return FoundHeads(
            frame.item,
            person,
            self.given.ignore[rows],
            unknown[:, 0],
            boxes,
            unknown,
            unknown[:, :2],
            unknown[:, 0],
        )

    def _estimate(self, frames: list[Frame], found: list[FoundHeads]) -> list[FoundHeads]:
        """The crops' poses in place of the detector's, or for boxes that had none."""
        model, size = self.model, self.model.network.config.size
        boxes = [
            scale_boxes(head_box(*h.pose), model.framing.side) if self.detector else h.box_xyxy for h in found
        ]
        owners = [frame for frame, heads in zip(frames, found, strict=True) for _ in heads.person]
        affines = views.view_affine(scale_boxes(np.concatenate(boxes), 1 + 2 * model.margin), size)
        step = _BATCH_PIXELS[self.device] // size**2
        parts = [
            self._poses(model, owners[start : start + step], affines[start : start + step], size).euler_deg
            for start in range(0, len(owners), step)
        ]
        angles = np.split(np.concatenate([np.empty((0, 3)), *parts]), np.cumsum([len(box) for box in boxes]))
        results = []
        for heads, box, euler_deg in zip(found, boxes, angles, strict=False):
            if not self.detector:
                placed = box2pose(angles_to_matrix(euler_deg), scale_boxes(box, 1 / model.framing.side))
                heads = heads._replace(nose_xy=placed.nose_xy, edge_px=placed.edge_px)
            results.append(heads._replace(euler_deg=euler_deg))
        return results
