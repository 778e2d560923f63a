"""Run networks over frames: one that finds heads, or one that poses crops, with boxes from anywhere."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import face_box, head_box, image_box, scale_boxes
from hpe_convert.cube import cube2pose
from hpe_convert.finders.box_style import BoxStyle
from hpe_convert.finders.given_boxes import GivenBoxes
from hpe_convert.finders.heads import NOTHING_FOUND, NOTHING_GIVEN, FoundHeads, undecoded
from hpe_convert.finders.labeller import Labeller
from hpe_convert.pixels import stretch_box, to_bgr8
from hpe_convert.scoring.heads import Framing
from hpe_convert.train.data import views
from hpe_convert.train.networks.poses import Poses
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.errors import BadSample
from hpe_datasets.io.frames import Frame, Unread
from hpe_datasets.io.images import decode_image

_HELD_PIXELS = 64 << 20  # Of frames waiting for their batch.
_NO_VIEWS = (Labeller, GivenBoxes)
_SHAPES = ((), (), (4,), (3,), (2,), ())  # Of a head in each array of `FoundHeads`.

type Pictures = Sequence[bytes | Array]


class ViewModel(Protocol):
    """A network in any framework. It takes up to `batch_size` BGR views (B, size, size, 3), uint8.

    `title` is what messages call it. With `stretch`, a view is its box, and not the square around that.
    """

    title: str
    finds_heads: bool
    size: int
    batch_size: int
    framing: Framing
    margin: float
    stretch: bool
    rotation_frame: str

    def __call__(self, views_bgr: Array) -> Poses: ...

    def picture_size(self, longest_px: int) -> int:
        """The side of its view of a whole picture with this longer side, if it finds heads."""
        return self.size


@dataclass(frozen=True)
class Predictor:
    """A `HeadFinder`. `boxes` places the heads, and `poser`, which given boxes need, sees a crop of each."""

    boxes: ViewModel | Labeller | GivenBoxes
    poser: ViewModel | None
    style: BoxStyle | None = None  # Of given boxes that are not framed as the poser's crops are,
    reframe: bool = False  # and whether to make up for that before cropping.

    @property
    def rotation_frame(self) -> str:
        return self._models[-1].rotation_frame

    @property
    def _models(self) -> list[ViewModel]:
        return [each for each in (self.boxes, self.poser) if each and not isinstance(each, _NO_VIEWS)]

    def __call__(self, frames: Iterable[Frame | Unread]) -> Iterator[FoundHeads | Unread]:
        waiting, held, batch_size = [], 0, self._models[0].batch_size
        for frame in frames:
            if isinstance(frame, Frame):
                waiting.append(frame)
                held += frame.size_wh[0] * frame.size_wh[1]
            if isinstance(frame, Unread) or len(waiting) >= batch_size or held >= _HELD_PIXELS:
                yield from self._batch(waiting)
                waiting, held = [], 0
            if isinstance(frame, Unread):
                yield frame
        yield from self._batch(waiting)

    def _batch(self, frames: list[Frame]) -> list[FoundHeads | Unread]:
        if not frames:
            return []
        try:
            pictures = [frame.picture() for frame in frames]
            if isinstance(self.boxes, GivenBoxes):
                found = [self._given(self.boxes, frame) for frame in frames]
            elif isinstance(self.boxes, Labeller):
                found = [self._searched(self.boxes, frame) for frame in frames]
            else:
                found = self._detect(self.boxes, frames, pictures)
            if self.poser:
                found = self._pose(self.poser, pictures, found)
        except BadSample as bad:
            if len(frames) > 1:  # One picture does not decode; the others must not pay for it.
                return [result for frame in frames for result in self._batch([frame])]
            return [undecoded(frames[0].entry, bad)]
        reason = NOTHING_GIVEN if isinstance(self.boxes, GivenBoxes) else NOTHING_FOUND
        return [heads if heads.person else Unread(heads.entry, *reason) for heads in found]

    def _detect(self, model: ViewModel, frames: list[Frame], pictures: Pictures) -> list[FoundHeads]:
        """Each frame at the size that suits it, whatever its neighbours in the batch."""
        found: list[FoundHeads] = []
        for size_px, run in groupby(model.picture_size(max(frame.size_wh)) for frame in frames):
            here = slice(len(found), len(found) + len([*run]))
            found += self._detect_at(model, frames[here], pictures[here], size_px)
        return found

    def _detect_at(
        self, model: ViewModel, frames: list[Frame], pictures: Pictures, size_px: int
    ) -> list[FoundHeads]:
        affines = views.view_affine(image_box(np.array([frame.size_wh for frame in frames])), size_px)
        poses = look(model, pictures, affines, size_px)
        assert poses.cube is not None and poses.box_xyxy is not None and poses.score is not None
        back = transforms.invert(affines)[poses.sample]
        _, nose_xy, edge_px = cube2pose(transforms.transform_cube(poses.cube, back))
        boxes, ignore = transforms.transform_box(poses.box_xyxy, back), np.zeros(len(back), bool)
        found = []
        for number, frame in enumerate(frames):
            here = (poses.sample == number) & np.isfinite(poses.euler_deg).all(1)
            person = [f"d{n}" for n in range(here.sum())]
            known = (ignore[here], poses.score[here], boxes[here], poses.euler_deg[here])
            heads = FoundHeads(frame.entry, self.rotation_frame, person, *known, nose_xy[here], edge_px[here])
            if poses.landmarks is not None:
                points = transforms.transform_points(poses.landmarks[here], back[here])
                heads = heads._replace(landmarks=points)
            found.append(heads)
        return found

    def _searched(self, labeller: Labeller, frame: Frame) -> FoundHeads:
        if isinstance(heads := labeller.found(frame), Unread):
            nothing: list[Any] = [np.empty((0, *shape)) for shape in _SHAPES]
            return FoundHeads(frame.entry, self.rotation_frame, [], *nothing)
        # Those are the finder's word on its own poses.
        return heads._replace(rotation_frame=self.rotation_frame, expected_error_deg=None, landmarks=None)

    def _given(self, given: GivenBoxes, frame: Frame) -> FoundHeads:
        rows = given.rows_of(frame)
        person, unknown = [given.person[row] for row in rows], np.full(len(rows), np.nan)
        known = (given.ignore[rows], unknown, given.box_xyxy[rows])
        return FoundHeads(frame.entry, self.rotation_frame, person, *known, unknown, unknown, unknown)

    def _pose(self, model: ViewModel, pictures: Pictures, found: list[FoundHeads]) -> list[FoundHeads]:
        """The crops' poses in place of the detector's, or for boxes that had none."""
        is_given, side = isinstance(self.boxes, GivenBoxes), model.framing.side
        wants_faces = model.framing.kind == "face"
        style = self.style or BoxStyle(side, wants_faces)

        def framed(heads: FoundHeads) -> Floats:
            if is_given and not self.reframe:
                return heads.box_xyxy
            pose = style.pose(np.eye(3), heads.box_xyxy) if is_given else heads.pose
            return face_box(*pose) if wants_faces else scale_boxes(head_box(*pose), side)

        boxes = [framed(heads) for heads in found]
        owners = [picture for picture, heads in zip(pictures, found, strict=True) for _ in heads.person]
        angles = pose_boxes(model, owners, np.concatenate(boxes))
        results = []
        for heads, euler_deg in zip(found, np.split(angles, np.cumsum([*map(len, boxes)])[:-1]), strict=True):
            if is_given:
                placed = style.pose(angles_to_matrix(euler_deg), heads.box_xyxy)
                heads = heads._replace(nose_xy=placed.nose_xy, edge_px=placed.edge_px)
            results.append(heads._replace(euler_deg=euler_deg))
        return results


def look(model: ViewModel, pictures: Pictures, affines: Floats, size_px: int | None = None) -> Poses:
    return model(np.stack([*views.read_views(pictures, affines, size_px or model.size)]))


def pose_boxes(model: ViewModel, pictures: Pictures, box_xyxy: Floats) -> Floats:
    """The standard angles (N, 3) of the head in a box (N, 4) of each picture."""
    boxes, angles = scale_boxes(box_xyxy, 1 + 2 * model.margin), np.empty((len(pictures), 3))
    for start in range(0, len(pictures), model.batch_size):
        batch = slice(start, start + model.batch_size)
        if model.stretch:
            angles[batch] = model(_stretched(pictures[batch], boxes[batch], model.size)).euler_deg
        else:
            angles[batch] = look(
                model, pictures[batch], views.view_affine(boxes[batch], model.size)
            ).euler_deg
    return angles


def _stretched(pictures: Pictures, box_xyxy: Floats, size_px: int) -> Array:
    """Black for a box that is outside its picture, as a square view would be."""
    crops = np.zeros((len(pictures), size_px, size_px, 3), np.uint8)
    for at, picture in enumerate(pictures):
        if not at or picture is not pictures[at - 1]:
            pixels = to_bgr8(decode_image(picture) if isinstance(picture, bytes) else picture)
        if (crop := stretch_box(pixels, box_xyxy[at], size_px)) is not None:
            crops[at] = crop
    return crops
