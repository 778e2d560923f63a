"""Numbers that follow people from frame to frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hpe_convert.metrics import match_nearest

_FORGET_AFTER_FRAMES = 5


class Sighting(NamedTuple):
    """Where someone is, and how far from there they may have been when last seen."""

    xy: Sequence[float]
    reach_px: float


@dataclass
class Tracker:
    """Its fields are JSON values, so a saved tracker goes on as `Tracker(**fields)`."""

    frames: int = 0
    people: int = 0
    tracks: list[tuple[int, Sequence[float], int]] = field(default_factory=list)  # Person, place and frame.

    def forget(self) -> None:
        """Whoever is seen next is someone new."""
        self.tracks = []

    def update(self, sightings: Sequence[Sighting | None]) -> list[int]:
        """The person of each sighting in the next frame. One without a place is someone new."""
        self.frames += 1
        recent = {
            person: (person, xy, frame)
            for person, xy, frame in self.tracks
            if self.frames - frame <= _FORGET_AFTER_FRAMES
        }
        apart = {
            (row, person): math.dist(seen.xy, xy) / seen.reach_px
            for row, seen in enumerate(sightings)
            if seen
            for person, xy, _ in recent.values()
        }
        person_of = match_nearest(list(apart), list(apart.values()), limit=1)
        for row, seen in enumerate(sightings):
            if row not in person_of:
                person_of[row] = self.people
                self.people += 1
            if seen:
                recent[person_of[row]] = (person_of[row], seen.xy, self.frames)
        self.tracks = list(recent.values())
        return [person_of[row] for row in range(len(sightings))]
