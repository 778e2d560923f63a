"""Who is who in a recording. Places link frames; looks part the next in a queue and rejoin someone who was lost."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from hpe_convert.finders.eyes import HeadView
from hpe_convert.finders.tracker import Sighting, Tracker
from hpe_convert.jobs.canthus.locate import Location, turn_and_tilt_rad
from hpe_datasets.arrays import Floats

_SAME_PLACE_MM = 70.0
_MEMORY_S, _MOMENT_S = 10.0, 1.0
# Correlations of looks: below the first, a track has passed to someone else. The others rejoin a person who was
# in the same place a moment ago, or anywhere within memory.
_OTHER_PERSON, _SAME_IN_PLACE, _SAME_ANYWHERE = 0.65, 0.74, 0.82
_SAME_WARMTH = 0.1  # Of the contrast between skin and room.
_POSE_STEP_RAD = math.radians(15)
_NEW_LOOK_WEIGHT = 0.3
_LOOK_PX = 27


class Seen(NamedTuple):
    """A face in a frame. Only one that `is_clear` has points that can be trusted to lie on the eyes."""

    place: Location
    view: HeadView
    is_clear: bool


@dataclass
class _Person:
    """`looks` has the mean look in each pose. `others` were in a frame together with this person."""

    first_frame: int
    last_frame: int = 0
    first_xy: Sequence[float] = ()
    last_xy: Sequence[float] = ()
    skin: float = math.nan
    looks: dict[str, Floats] = field(default_factory=dict)
    last_look: Floats | None = None
    others: list[int] = field(default_factory=list)


class Identities:
    """`joined` maps a number that was given to a seeming newcomer to that of the person it turned out to be."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        state = state or {}
        self._tracker = Tracker(**state.get("tracker", {}))
        self.joined: dict[int, int] = dict(state.get("joined", ()))
        self._person_of: dict[int, int] = dict(state.get("person_of", ()))  # By track.
        self._people = {number: _restored(saved) for number, saved in state.get("people", ())}
        self._count: int = state.get("count", 0)

    @property
    def frames(self) -> int:
        return self._tracker.frames

    def state(self) -> dict[str, Any]:
        return {
            "tracker": asdict(self._tracker),
            "joined": [*self.joined.items()],
            "person_of": [*self._person_of.items()],
            "people": [(number, _saved(person)) for number, person in self._people.items()],
            "count": self._count,
        }

    def forget(self) -> None:
        self._tracker.forget()
        self._people.clear()

    def update(self, faces: Sequence[Seen | None], fps: float) -> list[int]:
        """The person of each face in the next frame."""
        sightings = [face and _sighting(face.place) for face in faces]
        tracks = self._tracker.update(sightings)
        alive = {track for track, _, _ in self._tracker.tracks}
        self._people = {
            number: person
            for number, person in self._people.items()
            if self.frames - person.last_frame <= max(_MEMORY_S * fps, 5)
        }
        self._person_of = {track: number for track, number in self._person_of.items() if track in alive}
        for track, face, sighting in zip(tracks, faces, sightings, strict=True):
            if face and sighting:
                self._follow(track, face, sighting)
        present = {self._person_of[track] for track in tracks if track in self._person_of}
        for number in present:
            self._people[number].others = sorted(
                {*self._people[number].others, *present} & self._people.keys()
            )
        for track, face, sighting in zip(tracks, faces, sightings, strict=True):
            if face and sighting:
                self._rejoin(track, face, sighting, fps)
        return [
            self._person_of[track] if track in self._person_of else self._new_number() for track in tracks
        ]

    def _new_number(self) -> int:
        self._count += 1
        return self._count - 1

    def _follow(self, track: int, face: Seen, sighting: Sighting) -> None:
        look, pose = _look(face.view), _pose(face.place)
        person = self._people.get(self._person_of.get(track, -1))
        if not person or (face.is_clear and _is_someone_else(person, look, face.view)):
            self._person_of[track] = number = self._new_number()
            self._people[number] = person = _Person(self.frames, first_xy=sighting.xy)
        person.last_frame, person.last_xy, person.skin = self.frames, sighting.xy, face.view.skin
        if face.is_clear:
            person.last_look = look
        mean = person.looks.get(pose, look)
        person.looks[pose] = _unit_length(mean + _NEW_LOOK_WEIGHT * (look - mean))

    def _rejoin(self, track: int, face: Seen, sighting: Sighting, fps: float) -> None:
        person = self._people[number := self._person_of[track]]
        look, margins = person.looks[_pose(face.place)], {}
        for absent, other in self._people.items():
            if absent not in person.others and _is_as_warm(other, face.view):
                is_near = math.dist(other.last_xy, person.first_xy) <= 2 * sighting.reach_px
                in_place = is_near and 1 < person.first_frame - other.last_frame <= _MOMENT_S * fps
                margins[absent] = _likeness(other, look) - (_SAME_IN_PLACE if in_place else _SAME_ANYWHERE)
        if margins and margins[best := max(margins, key=margins.__getitem__)] >= 0:
            self._join(number, best)
            self._person_of[track] = min(number, best)

    def _join(self, present: int, absent: int) -> None:
        """Make two people one, under the lower number."""
        kept, dropped = sorted((present, absent))
        earlier, other = self._people[kept], self._people.pop(absent)
        person = self._people[kept] = self._people.pop(present)
        person.first_frame, person.first_xy = earlier.first_frame, earlier.first_xy
        person.looks, person.others = other.looks | person.looks, other.others + person.others
        for each in self._people.values():
            each.others = sorted({kept if number == dropped else number for number in each.others})
        self._person_of = {track: whose for track, whose in self._person_of.items() if whose != absent}
        self.joined = {old: kept if new == dropped else new for old, new in self.joined.items()}
        self.joined[dropped] = kept


def _sighting(place: Location) -> Sighting:
    return Sighting(place.eyes.mean(axis=0).tolist(), _SAME_PLACE_MM * place.px_per_mm)


def _pose(place: Location) -> str:
    return str([round(angle / _POSE_STEP_RAD) for angle in turn_and_tilt_rad(place.rotation)])


def _look(view: HeadView) -> Floats:
    """Hairline, brows, nose and mouth, without the oval that all heads share."""
    small = cv2.resize(view.tones**3, (_LOOK_PX,) * 2, interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 2)
    return _unit_length(np.tanh(10 * detail[4:-3, 7:-7]).ravel().astype(float))


def _unit_length(look: Floats) -> Floats:
    return look / max(math.sqrt(look @ look), 1e-9)


def _likeness(person: _Person, look: Floats) -> float:
    return max(float(known @ look) for known in person.looks.values())


def _is_as_warm(person: _Person, view: HeadView) -> bool:
    return abs(person.skin - view.skin) <= _SAME_WARMTH * view.contrast


def _is_someone_else(person: _Person, look: Floats, view: HeadView) -> bool:
    if person.last_look is None:
        return False
    least = _OTHER_PERSON if _is_as_warm(person, view) else _SAME_ANYWHERE
    return max(float(person.last_look @ look), _likeness(person, look)) < least


def _saved(person: _Person) -> dict[str, Any]:
    return vars(person) | {
        "looks": {pose: look.tolist() for pose, look in person.looks.items()},
        "last_look": None if person.last_look is None else person.last_look.tolist(),
    }


def _restored(saved: dict[str, Any]) -> _Person:
    person = _Person(**saved)
    person.looks = {pose: np.array(look) for pose, look in person.looks.items()}
    person.last_look = None if person.last_look is None else np.array(person.last_look)
    return person
