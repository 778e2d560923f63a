"""Frames in, heads out: all that a job needs to know of whatever finds and poses them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from hpe_convert.cube import Pose
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.frames import Entry, Frame, Unread

NO_HEAD, NO_BOX = "no_head", "no_box"  # Why a sound picture gave nothing.


class FoundHeads(NamedTuple):
    """The N heads of one picture, in its own pixels. `score` is NaN for a box that was given."""

    entry: Entry
    rotation_frame: str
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


# Gives one result for each frame, in order. It is pickled for every task, so it should pickle small.
type HeadFinder = Callable[[Iterable[Frame | Unread]], Iterator[FoundHeads | Unread]]
