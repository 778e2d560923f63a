"""Frames in, heads out: all that a job needs to know of whatever finds and poses them."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from hpe_convert.cube import Pose
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.errors import BadSample
from hpe_datasets.io.frames import Entry, Frame, Unread

NO_HEAD, NO_BOX = "no_head", "no_box"  # Why a sound picture gave nothing.
NOTHING_GIVEN, NOTHING_FOUND = (NO_BOX, "no box was given for it"), (NO_HEAD, "no head was found")


class FoundHeads(NamedTuple):
    """The N heads of one picture, in its own pixels. `score` is NaN for a box that was given."""

    entry: Entry
    rotation_frame: str
    person: list[str]  # What follows "#" in each head's id.
    ignore: Array  # Doubtful, or ignored in the store that gave the box.
    score: Floats
    box_xyxy: Floats
    euler_deg: Floats
    nose_xy: Floats
    edge_px: Floats
    expected_error_deg: Floats | None = None
    landmarks: Floats | None = None  # (N, 68, 2); NaN where no face shows.
    track: list[str] | None = None
    time_s: float = math.nan
    learnt: bool = False  # Whether the network is known to have learnt from this picture.

    @property
    def pose(self) -> Pose:
        return Pose(angles_to_matrix(self.euler_deg), self.nose_xy, self.edge_px)


def undecoded(entry: Entry, bad: BadSample) -> Unread:
    """The result for a frame whose pixels turn out to be broken."""
    return Unread(entry, bad.reason, f"{entry.name}: {bad.detail.removeprefix(f'{entry.name}: ')}")


# Gives one result for each frame, in order. It is pickled for every task, so it should pickle small.
type HeadFinder = Callable[[Iterable[Frame | Unread]], Iterator[FoundHeads | Unread]]
