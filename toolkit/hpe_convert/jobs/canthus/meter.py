"""Canthi and their readings, one frame at a time."""

import math
import os
import statistics
from collections import deque
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

import dl3dmm
from hpe_convert.finders.detector import Detector, is_sure
from hpe_convert.jobs.canthus.locate import Location, Locator
from hpe_convert.jobs.canthus.reading import MAX_TURN_DEG, Reading, read_face
from hpe_convert.metrics import match_nearest
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.radiometric import fill_padding, get_unit, one_channel
from hpe_datasets.keypoints import mark_missing

_SAME_PERSON_MM = 70.0
_FORGET_AFTER_FRAMES = 5
_NO_READING = Reading(
    np.full((2, 2), np.nan),
    (math.nan,) * 2,
    ("too_few_points",) * 2,
    math.nan,
    "too_few_points",
    math.nan,
    (math.nan,) * 2,
)


@dataclass(frozen=True)
class Measurement:
    """One face in one frame.

    Attributes:
        face: its number in the frame; in a video, a number that follows the person.
        location: pose, canthi, regions and visibility; None if the keypoints fix no pose.
        reading: refined canthi, values, and the reasons for missing ones.
        unit: `celsius` or `intensity`, for every value here.
        window_value: the median of the person's values over the last frames of a video.
    """

    face: int
    location: Location | None
    reading: Reading
    unit: str
    window_value: float = math.nan

    @property
    def celsius(self) -> float | None:
        """Skin temperature at the warmer valid canthus. None if there is none, or the unit is unknown."""
        return self.reading.value if self.unit == "celsius" and not self.reason else None

    @property
    def reason(self) -> str:
        """Why there is no reading; empty if there is one."""
        return self.reading.reason

    @property
    def euler_deg(self) -> Floats:
        """Yaw, pitch and roll."""
        return matrix_to_angles(self.location.rotation) if self.location else np.full(3, np.nan)


@dataclass
class _Person:
    number: int
    eyes_xy: Floats
    last_frame: int
    values: deque[tuple[int, float]] = field(default_factory=deque)


class CanthusMeter:
    """Measures skin temperature at the inner eye corners. It is no medical device and gives no verdict.

    Args:
        unit: what the frames' values are, such as `centikelvin`. Without it, readings are intensities.
        model: a face model or its path; by default the built-in head.
        protocol: `paper` takes Ferrari et al.'s affine camera, rings of edges and hidden point removal.
        ring: which region, 1 to 4, is searched for the hottest point.
        ring_mm: the width of a ring, in place of the model's default.
        max_turn_deg: a head turned further gives no reading.
        window_frames: how many frames `update` takes its median over.
    """

    def __init__(
        self,
        unit: str | None = None,
        *,
        model: dl3dmm.FaceModel | str | os.PathLike[str] | None = None,
        protocol: str = "default",
        ring: int = dl3dmm.RINGS,
        ring_mm: float | None = None,
        max_turn_deg: float = MAX_TURN_DEG,
        window_frames: int = 15,
    ) -> None:
        if protocol not in dl3dmm.PROTOCOLS:
            raise InputError(f"unknown protocol {protocol!r}; choose from {', '.join(dl3dmm.PROTOCOLS)}")
        for name, value, most in (
            ("ring", ring, dl3dmm.RINGS),
            ("ring_mm", 1 if ring_mm is None else ring_mm, 20),
            ("max_turn_deg", max_turn_deg, 90),
            ("window_frames", window_frames, 100_000),
        ):
            if not 0 < value <= most:
                raise InputError(f"{name} must be above 0 and at most {most}, not {value}")
        if unit is not None:
            get_unit(unit)
        if not isinstance(model, dl3dmm.FaceModel):
            model = dl3dmm.load_model(None if model is None else os.fspath(model))
        self.unit, self.ring, self.max_turn_deg, self.window_frames = unit, ring, max_turn_deg, window_frames
        self.locator = Locator(model, protocol, ring_mm)
        self.reset()

    @cached_property
    def _detector(self) -> Detector:
        return Detector()

    def reset(self) -> None:
        """Start a new video."""
        self._people: list[_Person] = []
        self._frames = self._people_seen = 0
        if "_detector" in vars(self):
            self._detector.reset()

    def measure(
        self, frame: ArrayLike, keypoints: ArrayLike | None = None, *, unit: str | None = None
    ) -> list[Measurement]:
        """Every face of a still frame, which is (h, w) or BGR.

        `keypoints` are (5, 2), or (people, 5, 2), with an optional confidence after x and y: right eye, left
        eye, nose tip, right ear, left ear; NaN where missing. Without them the detector finds the faces.
        `unit` overrides the meter's for this frame.
        """
        return self._measure(frame, keypoints, unit or self.unit, track=False)

    def update(self, frame: ArrayLike, keypoints: ArrayLike | None = None) -> list[Measurement]:
        """As `measure`, for the next frame of a video: faces are tracked, and get a `window_value`."""
        found = self._measure(frame, keypoints, self.unit, track=True)
        self._frames += 1
        self._people = [p for p in self._people if self._frames - p.last_frame <= _FORGET_AFTER_FRAMES]
        return [self._remember(one, person) for one, person in zip(found, self._match(found), strict=True)]

    def _measure(
        self, frame: ArrayLike, keypoints: ArrayLike | None, unit: str | None, track: bool
    ) -> list[Measurement]:
        values = fill_padding(one_channel(np.asarray(frame)))
        if unit and values.dtype == np.uint8:
            raise BadSample(
                "not_radiometric", f"an 8-bit picture holds no temperatures, in {unit} or any unit"
            )
        if keypoints is None:
            faces = self._detector.track(values) if track else self._detector.detect(values)
            places = [self.locator.from_landmarks(face.landmarks, is_sure(face)) for face in faces]
        else:
            places = [self.locator.from_keypoints(person) for person in _as_people(keypoints)]
        scale = get_unit(unit) if unit else None
        return [
            Measurement(
                number,
                place,
                read_face(values, place, self.ring, scale, self.max_turn_deg) if place else _NO_READING,
                "celsius" if unit else "intensity",
            )
            for number, place in enumerate(places)
        ]

    def _match(self, found: list[Measurement]) -> list[_Person | None]:
        """Pair faces with people, nearest first."""
        apart_mm = {
            (row, column): math.dist(place.eyes.mean(axis=0), person.eyes_xy) / place.px_per_mm
            for row, one in enumerate(found)
            if (place := one.location)
            for column, person in enumerate(self._people)
        }
        matches = match_nearest(list(apart_mm), list(apart_mm.values()), _SAME_PERSON_MM)
        return [self._people[matches[row]] if row in matches else None for row in range(len(found))]

    def _remember(self, one: Measurement, person: _Person | None) -> Measurement:
        if person is None:
            person = _Person(self._people_seen, np.full(2, np.inf), self._frames)
            self._people.append(person)
            self._people_seen += 1
        if one.location:
            person.eyes_xy, person.last_frame = one.location.eyes.mean(axis=0), self._frames
        if one.reason:
            return replace(one, face=person.number)
        person.values.append((self._frames, one.reading.value))
        while person.values[0][0] <= self._frames - self.window_frames:
            person.values.popleft()
        enough = len(person.values) >= min(3, self.window_frames)
        median = statistics.median(value for _, value in person.values) if enough else math.nan
        return replace(one, face=person.number, window_value=median)


def _as_people(keypoints: ArrayLike) -> Array:
    points = np.asarray(keypoints, np.float64)
    if not points.size:
        return np.empty((0, 5, 3))
    if points.ndim not in (2, 3) or points.shape[-2:] not in ((5, 2), (5, 3)):
        raise InputError(f"expected keypoints of shape (5, 2) or (people, 5, 2 or 3), got {points.shape}")
    people = np.ones((points.size // points.shape[-1] // 5, 5, 3))
    people[..., : points.shape[-1]] = points
    return mark_missing(people)
