"""Label frames by a `Search`: every head in them, or the head in each given box."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hpe_convert.boxes import box_centre, box_side, head_box, scale_boxes
from hpe_convert.finders.given_boxes import GivenBoxes
from hpe_convert.finders.heads import NOTHING_FOUND, NOTHING_GIVEN, FoundHeads, undecoded
from hpe_convert.finders.picture import Head, Picture, Search
from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import BadSample
from hpe_datasets.io.frames import Frame, Unread
from hpe_datasets.landmarks import LANDMARK_COUNT

# A network sees a head as it looks along its own ray.
ROTATION_FRAME = "viewing_ray"
_LEAST_HEAD_PX, _MOST_HEADS_ACROSS = 24, 80
# A box may be drawn around a face, a head or a whole portrait. These are in its sides.
_SURROUNDINGS, _HEAD_SIDES = 2.6, (0.35, 2.6)
_NO_LANDMARKS = np.full((LANDMARK_COUNT, 2), np.nan)


def head_at(search: Search, picture: Picture, box_xyxy: Floats, reach: float = 0.6) -> Head | None:
    """The head that a rough box means, all in the source's pixels. Its centre is within `reach` sides of the box's."""
    if (window := picture.window(scale_boxes(box_xyxy, _SURROUNDINGS))) is None:
        return None
    side, (least, most) = float(box_side(box_xyxy)), _HEAD_SIDES
    candidates = []
    for head in map(window.in_source, search(window, least * side / window.step)):
        size = float(box_side(head.box_xyxy)) / side
        apart = np.linalg.norm(box_centre(head.box_xyxy) - box_centre(box_xyxy)) / side / max(size, 1)
        if apart < reach and least < size < most:
            candidates.append((apart + 0.3 * abs(np.log(size)) + 0.3 * head.doubtful, head))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def guess_in_box(search: Search, picture: Picture, box_xyxy: Floats) -> Head:
    """`Search.within`, in the source's pixels."""
    own_box = (box_xyxy - np.tile(picture.origin_xy, 2)) / picture.step
    return picture.in_source(search.within(picture, own_box))


def head_in_box(search: Search, picture: Picture, box_xyxy: Floats) -> Head:
    """`head_at`, or else a guess, which has no score."""
    return head_at(search, picture, box_xyxy) or replace(
        guess_in_box(search, picture, box_xyxy), score=np.nan
    )


@dataclass(frozen=True)
class Labeller:
    """A `HeadFinder`. `least_head_px` is the side of the smallest head box to search for."""

    search: Search
    boxes: GivenBoxes | None = None
    least_head_px: float | None = None

    def __call__(self, frames: Iterable[Frame | Unread]) -> Iterator[FoundHeads | Unread]:
        for frame in frames:
            if isinstance(frame, Unread):
                yield frame
                continue
            try:
                yield self.found(frame) if self.boxes is None else self._given(frame, self.boxes)
            except BadSample as bad:
                yield undecoded(frame.entry, bad)

    def found(self, frame: Frame) -> FoundHeads | Unread:
        """Every head of a frame. Raises `BadSample`."""
        picture = Picture.of(frame)
        least_px = self.least_head_px or max(_LEAST_HEAD_PX, max(frame.size_wh) / _MOST_HEADS_ACROSS)
        heads = map(picture.in_source, self.search(picture, least_px / picture.step))
        if not (ordered := sorted(heads, key=lambda head: head.nose_xy[0])):
            return Unread(frame.entry, *NOTHING_FOUND)
        return _columns(frame, ordered, [f"d{number}" for number in range(len(ordered))])

    def _given(self, frame: Frame, given: GivenBoxes) -> FoundHeads | Unread:
        if not (rows := given.rows_of(frame)):
            return Unread(frame.entry, *NOTHING_GIVEN)
        picture, boxes = Picture.of(frame), given.box_xyxy[rows]
        heads = [head_in_box(self.search, picture, box) for box in boxes]
        found = _columns(frame, heads, [given.person[row] for row in rows])
        return found._replace(box_xyxy=boxes, ignore=found.ignore | given.ignore[rows])


def _columns(frame: Frame, heads: list[Head], person: list[str]) -> FoundHeads:
    rotation, nose_xy, edge_px, score, error_deg, doubtful = (
        np.array([getattr(head, name) for head in heads])
        for name in ("rotation", "nose_xy", "edge_px", "score", "expected_error_deg", "doubtful")
    )
    landmarks = np.stack([_NO_LANDMARKS if head.landmarks is None else head.landmarks for head in heads])
    placed = (head_box(rotation, nose_xy, edge_px), matrix_to_angles(rotation), nose_xy, edge_px)
    return FoundHeads(
        frame.entry, ROTATION_FRAME, person, doubtful, score, *placed, error_deg, landmarks.round(2)
    )
