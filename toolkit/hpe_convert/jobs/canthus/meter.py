"""Canthi and their readings, one frame at a time."""

import math
import statistics
from collections import deque
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import dl3dmm
from hpe_convert.finders.detector import Detector, is_sure
from hpe_convert.finders.tracker import Sighting, Tracker
from hpe_convert.jobs.canthus.locate import Location, Locator
from hpe_convert.jobs.canthus.options import MeterOptions
from hpe_convert.jobs.canthus.reading import Reading, read_face
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.radiometric import fill_padding, get_unit, one_channel
from hpe_datasets.keypoints import mark_missing

_SAME_PERSON_MM = 70.0
_MAX_WINDOW_FRAMES = 100_000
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


class CanthusMeter:
    """Measures skin temperature at the inner eye corners. It is no medical device and gives no verdict.

    Args:
        unit: what the frames' values are, such as `centikelvin`. Without it, readings are intensities.
        window_frames: how many frames `update` takes its median over.
        options: `model`, `protocol`, `ring`, `ring_mm` and `max_turn_deg`, as for `canthus`.
    """

    def __init__(self, unit: str | None = None, *, window_frames: int = 15, **options: Any) -> None:
        chosen = MeterOptions(unit=unit, **options)
        if not 0 < window_frames <= _MAX_WINDOW_FRAMES:
            raise InputError(f"window_frames must be from 1 to {_MAX_WINDOW_FRAMES}, not {window_frames}")
        if unit is not None:
            get_unit(unit)
        model = (
            chosen.model if isinstance(chosen.model, dl3dmm.FaceModel) else dl3dmm.load_model(chosen.model)
        )
        self.unit, self.window_frames = unit, window_frames
        self.ring, self.max_turn_deg = chosen.ring, chosen.max_turn_deg
        self.locator = Locator(model, chosen.protocol, chosen.ring_mm)
        self._detector = Detector()
        self.reset()

    def reset(self, state: dict[str, Any] | None = None) -> None:
        """Start a new video, or go on with one from its `state()`."""
        state = state or {}
        self._detector.reset(*state.get("detector", ()))
        self._tracker = Tracker(**state.get("tracker", {}))
        self._window: deque[tuple[int, int, float]] = deque(state.get("window", ()))  # Frame, person, value.

    def cut(self) -> None:
        """The next frame shows another scene, so whoever is in it gets a new number."""
        self._detector.reset()
        self._tracker.forget()

    def state(self) -> dict[str, Any]:
        """All that is remembered of a video so far, as a JSON value."""
        return {
            "detector": self._detector.state(),
            "tracker": asdict(self._tracker),
            "window": [*self._window],
        }

    def measure(
        self, frame: ArrayLike, keypoints: ArrayLike | None = None, *, unit: str | None = None
    ) -> list[Measurement]:
        """Every face of a still frame, which is (h, w) or BGR.

        `keypoints` are (5, 2), or (people, 5, 2), with an optional confidence after x and y: right eye, left
        eye, nose tip, right ear, left ear; NaN where missing. Without them the detector finds the faces.
        `unit` overrides the meter's for this frame.
        """
        return self._measure(frame, keypoints, unit or self.unit, track=False)

    def update(
        self, frame: ArrayLike, keypoints: ArrayLike | None = None, *, unit: str | None = None
    ) -> list[Measurement]:
        """As `measure`, for the next frame of a video: faces are tracked, and get a `window_value`."""
        found = self._measure(frame, keypoints, unit or self.unit, track=True)
        people = self._tracker.update([_sighting(face.location) for face in found])
        while self._window and self._window[0][0] <= self._tracker.frames - self.window_frames:
            self._window.popleft()
        return [self._remember(face, person) for face, person in zip(found, people, strict=True)]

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

    def _remember(self, face: Measurement, person: int) -> Measurement:
        if face.reason:
            return replace(face, face=person)
        self._window.append((self._tracker.frames, person, face.reading.value))
        values = [value for _, whose, value in self._window if whose == person]
        enough = len(values) >= min(3, self.window_frames)
        return replace(face, face=person, window_value=statistics.median(values) if enough else math.nan)


def _sighting(place: Location | None) -> Sighting | None:
    return Sighting(place.eyes.mean(axis=0).tolist(), _SAME_PERSON_MM * place.px_per_mm) if place else None


def _as_people(keypoints: ArrayLike) -> Array:
    points = np.asarray(keypoints, np.float64)
    if not points.size:
        return np.empty((0, 5, 3))
    if points.ndim not in (2, 3) or points.shape[-2:] not in ((5, 2), (5, 3)):
        raise InputError(f"expected keypoints of shape (5, 2) or (people, 5, 2 or 3), got {points.shape}")
    people = np.ones((points.size // points.shape[-1] // 5, 5, 3))
    people[..., : points.shape[-1]] = points
    return mark_missing(people)
