"""How a table's boxes frame their heads: a detector draws them around the face, or close around the head."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from hpe_convert.boxes import (
    BOX_SIDE_EDGES,
    FACE_BOX_EDGES,
    box2pose,
    box_side,
    box_size,
    face_box2pose,
    scale_boxes,
)
from hpe_convert.cube import Pose
from hpe_convert.finders.given_boxes import GivenBoxes
from hpe_convert.finders.labeller import guess_in_box
from hpe_convert.finders.picture import Picture, Search
from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.frames import Frame, FrameSource

_MEASURED_FACES, _MOST_TRIED = 15, 60
_LARGEST_FACE_BOX = 0.7


class BoxStyle(NamedTuple):
    """`side` is that of the boxes, in head boxes."""

    side: float
    around_faces: bool = False

    def pose(self, rotation: Floats, box_xyxy: Floats) -> Pose:
        """The heads in such boxes."""
        if self.around_faces:
            return face_box2pose(rotation, scale_boxes(box_xyxy, FACE_BOX_EDGES / BOX_SIDE_EDGES / self.side))
        return box2pose(rotation, scale_boxes(box_xyxy, 1 / self.side))


def measure_style(search: Search, given: GivenBoxes, source: FrameSource) -> BoxStyle | None:
    """From the first few faces that `search` is sure of; None if there is none."""
    tried = islice(_sides(search, given, source), _MOST_TRIED)
    if not (sides := [*islice(filter(None, tried), _MEASURED_FACES)]):
        return None
    side = float(np.median(sides))
    return BoxStyle(side, side < _LARGEST_FACE_BOX)


def _sides(search: Search, given: GivenBoxes, source: FrameSource) -> Iterator[float | None]:
    # The frames of a video or stack have their own names, so such a file may have boxes too.
    named = source.part(filter(given.has_boxes, source.entries))
    for frame in (named if named.entries else source).frames():
        if isinstance(frame, Frame) and (rows := given.rows_of(frame)):
            with suppress(BadSample):
                picture = Picture.of(frame)
                for box in given.box_xyxy[rows]:
                    head = guess_in_box(search, picture, box)
                    yield None if head.doubtful else float(box_size(box).mean() / box_side(head.box_xyxy))
