"""Who is who in a recording. Places link frames; looks part the next in a queue and rejoin someone who was lost."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from hpe_convert.eyes.bare import HeadView, head_view
from hpe_convert.finders.tracker import Sighting, Tracker
from hpe_convert.jobs.canthus.locate import Location, turn_and_tilt_rad
from hpe_convert.jobs.canthus.warm_head import WarmHead
from hpe_datasets.arrays import Array, Floats

_SAME_PLACE_MM, _SAME_HEAD_MM = 70.0, 110.0
_MEMORY_S, _MOMENT_S = 10.0, 1.0
# Correlations of looks. A jump from over the first to under the second passes a track to someone else.
_STEADY, _OTHER_PERSON = 0.75, 0.7
# These rejoin a person: whose head was followed to the new face, whose looks just jumped, or who is remembered.
_SAME_HEAD, _AFTER_A_JUMP, _SAME_ANYWHERE = 0.62, 0.8, 0.86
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
    """`looks` has the mean look in each pose. `others` were in a frame together with this person.

    `head` is None once it has left. `follows` is whose track or head this face was first seen on.
    """

    first_frame: int
    last_frame: int = 0
    head: WarmHead | None = None
    follows: int = -1
    is_after_a_jump: bool = False
    is_steady: bool = False
    skin: float = math.nan
    looks: dict[str, Floats] = field(default_factory=dict)
    last_look: Floats | None = None
    last_place: Sequence[Any] = ()  # The canthi, rotation and scale that gave `last_look`.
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

    def update(self, frame: Array, faces: Sequence[Seen | None], fps: float) -> list[int]:
        """The person of each face in the next frame."""
        tracks = self._tracker.update([_sighting(face.place) if face else None for face in faces])
        alive = {track for track, _, _ in self._tracker.tracks}
        self._people = {
            number: person
            for number, person in self._people.items()
            if self.frames - person.last_frame <= max(_MEMORY_S * fps, 5)
        }
        self._person_of = {
            track: number
            for track, number in self._person_of.items()
            if track in alive and number in self._people
        }
        seen = {track: face for track, face in zip(tracks, faces, strict=True) if face}
        tracked = {self._person_of.get(track) for track in seen}
        for number, person in self._people.items():
            if person.head and number not in tracked:
                person.head = person.head.followed(frame)
        for track, face in seen.items():
            self._follow(track, face, frame, tracked)
        present = {self._person_of[track] for track in seen}
        for number in present:
            person = self._people[number]
            person.others = sorted({*person.others, *present} & self._people.keys())
        for track, face in seen.items():
            self._rejoin(track, face, fps)
        return [self._person_of[track] if track in seen else self._new_number() for track in tracks]

    def _new_number(self) -> int:
        self._count += 1
        return self._count - 1

    def _follow(self, track: int, face: Seen, frame: Array, tracked: set[int | None]) -> None:
        look, pose = _look(face.view), _pose(face.place)
        number = self._person_of.get(track, -1)
        if not (person := self._people.get(number)):
            person = self._admit(track, self._head_under(face.place, tracked))
        elif face.is_clear and _is_someone_else(person, look, face.view, frame):
            person.head = None
            person = self._admit(track, number)
            person.is_after_a_jump = True
        person.last_frame, person.skin = self.frames, face.view.skin
        person.head = WarmHead.of(frame, face.place, face.view)
        if face.is_clear:
            person.is_steady = person.last_look is not None and float(person.last_look @ look) >= _STEADY
            person.last_look = look
            person.last_place = [
                face.place.canthi.tolist(),
                face.place.rotation.tolist(),
                face.place.px_per_mm,
            ]
        mean = person.looks.get(pose, look)
        person.looks[pose] = _unit_length(mean + _NEW_LOOK_WEIGHT * (look - mean))

    def _admit(self, track: int, follows: int) -> _Person:
        self._person_of[track] = number = self._new_number()
        self._people[number] = person = _Person(self.frames, follows=follows)
        return person

    def _head_under(self, place: Location, tracked: set[int | None]) -> int:
        """Whose head this is, among those whose face has been out of sight; -1 if nobody's."""
        apart_mm = {
            number: math.dist(person.head.xy, place.eyes.mean(axis=0)) / place.px_per_mm
            for number, person in self._people.items()
            if person.head and number not in tracked and self.frames - person.last_frame > 1
        }
        nearest = min(apart_mm, key=apart_mm.__getitem__, default=-1)
        return nearest if apart_mm.get(nearest, math.inf) <= _SAME_HEAD_MM else -1

    def _rejoin(self, track: int, face: Seen, fps: float) -> None:
        person = self._people[number := self._person_of[track]]
        look, margins = person.looks[_pose(face.place)], {}
        is_new = self.frames - person.first_frame <= _MOMENT_S * fps
        for absent, other in self._people.items():
            if absent not in person.others and _is_as_warm(other, face.view):
                least = _SAME_ANYWHERE
                if is_new and absent == self.joined.get(person.follows, person.follows):
                    least = _AFTER_A_JUMP if person.is_after_a_jump else _SAME_HEAD
                margins[absent] = _likeness(other, look) - least
        if margins and margins[best := max(margins, key=margins.__getitem__)] >= 0:
            self._join(number, best)
            self._person_of[track] = min(number, best)

    def _join(self, present: int, absent: int) -> None:
        """Make two people one, under the lower number."""
        kept, dropped = sorted((present, absent))
        earlier, other = self._people[kept], self._people.pop(absent)
        person = self._people[kept] = self._people.pop(present)
        person.first_frame, person.follows = earlier.first_frame, earlier.follows
        person.is_after_a_jump = earlier.is_after_a_jump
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


def _is_someone_else(person: _Person, look: Floats, view: HeadView, frame: Array) -> bool:
    is_as_warm = _is_as_warm(person, view)
    if person.last_look is None or (is_as_warm and not person.is_steady):
        return False
    least = _OTHER_PERSON if is_as_warm else _SAME_ANYWHERE
    if max(float(person.last_look @ look), _likeness(person, look)) >= least:
        return False
    # If the old points still show the old look, only the points have jumped.
    canthi, rotation, px_per_mm = person.last_place
    return (
        float(person.last_look @ _look(head_view(frame, np.array(canthi), np.array(rotation), px_per_mm)))
        < least
    )


def _saved(person: _Person) -> dict[str, Any]:
    return vars(person) | {
        "looks": {pose: look.tolist() for pose, look in person.looks.items()},
        "last_look": None if person.last_look is None else person.last_look.tolist(),
    }


def _restored(saved: dict[str, Any]) -> _Person:
    person = _Person(**saved)
    person.head = person.head and WarmHead(*person.head)
    person.looks = {pose: np.array(look) for pose, look in person.looks.items()}
    person.last_look = None if person.last_look is None else np.array(person.last_look)
    return person
