"""Canthi and their readings, one frame at a time."""

import math
import statistics
from collections import deque
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import dl3dmm
from hpe_convert.eyes.bare import EyeMatch, head_view, is_a_far_face, match_eyes
from hpe_convert.eyes.polarity import is_darker_than_its_surroundings
from hpe_convert.finders.detector import Detector
from hpe_convert.finders.thermal_faces import FaceDetector, FoundFace
from hpe_convert.finders.trained_faces import TrainedDetector
from hpe_convert.jobs.canthus.identity import Identities, Seen
from hpe_convert.jobs.canthus.locate import Location, Locator
from hpe_convert.jobs.canthus.options import USUAL_FPS, MeterOptions
from hpe_convert.jobs.canthus.reading import NO_READING, Reading, read_face
from hpe_convert.jobs.canthus.reference import Check, Reference, Setting
from hpe_convert.jobs.canthus.repair import for_finding
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.radiometric import Unit, fill_padding, get_unit, one_channel
from hpe_datasets.keypoints import CANTHI, POINTS, mark_missing

_MAX_WINDOW_FRAMES = 100_000
_BLACK_HOT_EVERY_FRAMES = 8
_OTHER_SIZES = (0.8, 1.2)
_ENOUGH_PROOF, _GLASSES_PROOF = 1.0, 0.7


@dataclass(frozen=True)
class Measurement:
    """One face in one frame.

    Attributes:
        face: its number in the frame; in a recording, a number that follows the person.
        location: pose, canthi, regions and visibility; None if the keypoints fix no pose.
        reading: refined canthi, values, and the reasons for missing ones.
        unit: `celsius` or `intensity`, for every value here.
        window_value: the median of the person's values over the last frames of a recording.
        eye_match: from 0 to 1, how well the frame shows bare eyes at the face's points.
        raw_celsius, reference_celsius: with a blackbody, what the camera reads on the canthus and on that.
        is_black_hot: whether the frame was inverted, so that a higher intensity is warmer.
    """

    face: int
    location: Location | None
    reading: Reading
    unit: str
    window_value: float = math.nan
    eye_match: float = math.nan
    raw_celsius: float = math.nan
    reference_celsius: float = math.nan
    is_black_hot: bool = False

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


class _Face(NamedTuple):
    seen: Seen
    eyes: EyeMatch


class _Scene(NamedTuple):
    """A frame in which more is warmer, the same without gaps, and its faces. None is keypoints that fix no pose."""

    values: Array
    plain: Array
    faces: list[_Face | None]
    is_black_hot: bool


class CanthusMeter:
    """Measures skin temperature at the inner eye corners. It is no medical device and gives no verdict.

    Args:
        unit: what the frames' values are, such as `centikelvin`. Without it, readings are intensities.
        window_frames: how many frames `update` takes its median over.
        fps: the rate of `update`'s frames, which sets how long a person who is out of sight is remembered.
        detector: finds the faces where no keypoints are given, in place of the stock one.
        options: `model`, `network`, `protocol`, `ring`, `ring_mm`, `max_turn_deg`, `polarity` and `reference`,
            as for `canthus`.
    """

    def __init__(
        self,
        unit: str | None = None,
        *,
        window_frames: int = 15,
        fps: float = USUAL_FPS,
        detector: FaceDetector | None = None,
        **options: Any,
    ) -> None:
        chosen = MeterOptions(unit=unit, **options)
        if not 0 < window_frames <= _MAX_WINDOW_FRAMES:
            raise InputError(f"window_frames must be from 1 to {_MAX_WINDOW_FRAMES}, not {window_frames}")
        if unit is not None:
            get_unit(unit)
        model = (
            chosen.model if isinstance(chosen.model, dl3dmm.FaceModel) else dl3dmm.load_model(chosen.model)
        )
        self.unit, self.window_frames, self.fps = unit, window_frames, fps
        self.ring, self.max_turn_deg, self.polarity = chosen.ring, chosen.max_turn_deg, chosen.polarity
        self.locator = Locator(model, chosen.protocol, chosen.ring_mm)
        self._detector = detector or (
            Detector() if chosen.network is None else TrainedDetector(chosen.network)
        )
        self._reference = None if chosen.reference is None else Reference(Setting.parse(chosen.reference))
        self.reset()

    @property
    def joined(self) -> dict[int, int]:
        """For each `face` that turned out to be someone seen before, that person's number."""
        return self._identities.joined

    def reset(self, state: dict[str, Any] | None = None) -> None:
        """Start a new recording, or go on with one from its `state()`."""
        state = state or {}
        self._detector.reset(state.get("detector"))
        if self._reference:
            self._reference.reset(state.get("reference"))
        self._identities = Identities(state.get("identities"))
        self._is_black_hot: bool | None = state.get("is_black_hot")  # None until a face has shown it.
        self._window: deque[tuple[int, int, float]] = deque(state.get("window", ()))  # Frame, person, value.

    def cut(self) -> None:
        """The next frame shows another scene, so whoever is in it gets a new number."""
        self._detector.reset()
        self._identities.forget()
        self._is_black_hot = None

    def state(self) -> dict[str, Any]:
        """All that is remembered of a recording so far, as a JSON value."""
        return {
            "detector": self._detector.state(),
            "reference": self._reference and self._reference.state(),
            "identities": self._identities.state(),
            "is_black_hot": self._is_black_hot,
            "window": [*self._window],
        }

    def measure(
        self,
        frame: ArrayLike,
        keypoints: ArrayLike | None = None,
        *,
        unit: str | None = None,
        scale_xy: ArrayLike = 1,
    ) -> list[Measurement]:
        """Every face of a still frame, which is (h, w) or BGR.

        `keypoints` are (5, 2), or (people, 5, 2), with an optional confidence after x and y: right eye, left
        eye, nose tip, right ear, left ear; NaN where missing. The right and left canthus may follow them, or
        stand alone. Without keypoints the detector finds the faces.
        `unit` overrides the meter's for this frame. `scale_xy` takes the box of `reference` to its pixels.
        """
        scene = self._scene(self._checked(frame, unit), keypoints, track=False)
        return self._read(scene, unit, scale_xy, self._reference and Reference(self._reference.setting))

    def update(
        self,
        frame: ArrayLike,
        keypoints: ArrayLike | None = None,
        *,
        unit: str | None = None,
        scale_xy: ArrayLike = 1,
    ) -> list[Measurement]:
        """As `measure`, for the next frame of a recording: faces are tracked, and get a `window_value`."""
        scene = self._scene(self._checked(frame, unit), keypoints, track=True)
        found = self._read(scene, unit, scale_xy, self._reference)
        people = self._identities.update(scene.plain, [face and face.seen for face in scene.faces], self.fps)
        while self._window and self._window[0][0] <= self._identities.frames - self.window_frames:
            self._window.popleft()
        return [self._remember(face, person) for face, person in zip(found, people, strict=True)]

    def _checked(self, frame: ArrayLike, unit: str | None) -> Array:
        values, unit = fill_padding(one_channel(np.asarray(frame))), unit or self.unit
        if unit and values.dtype == np.uint8:
            raise BadSample(
                "not_radiometric", f"an 8-bit picture holds no temperatures, in {unit} or any unit"
            )
        if self._reference and not unit:
            raise BadSample(
                "not_radiometric", "--reference corrects degrees. For radiometric frames, give --unit"
            )
        return values

    def _scene(self, values: Array, keypoints: ArrayLike | None, track: bool) -> _Scene:
        """Only 8-bit pictures can be black-hot. They are, if their faces show bare eyes only when inverted."""
        known = self._is_black_hot if track else None
        if values.dtype != np.uint8 or self.polarity != "auto":
            known = values.dtype == np.uint8 and self.polarity == "black-hot"
        scene = self._look(values, keypoints, bool(known), track)
        if known is not None:
            return scene
        proof = _proof_of_polarity(scene)
        if proof < _ENOUGH_PROOF and not (track and self._skips_other_polarity(scene)):
            inverted = self._look(values, keypoints, True, track=False)
            if (other := _proof_of_polarity(inverted)) >= _ENOUGH_PROOF:
                scene, proof = inverted, other
        if track and proof >= _ENOUGH_PROOF:
            self._is_black_hot = scene.is_black_hot
        return scene

    def _skips_other_polarity(self, scene: _Scene) -> bool:
        return self._identities.frames % _BLACK_HOT_EVERY_FRAMES > 0 and not any(_dark_faces(scene))

    def _look(self, values: Array, keypoints: ArrayLike | None, invert: bool, track: bool) -> _Scene:
        values = ~values if invert else values
        plain = for_finding(values)
        if keypoints is None:
            found = self._detector.track(plain) if track else self._detector.detect(plain)
            places = [place for face in found if (place := self._locate(face))]
            examined = (_examined(plain, place) for place in places)
            return _Scene(values, plain, [face for face in examined if _is_a_face(face, track)], invert)
        given = [self.locator.from_keypoints(person) for person in _as_people(keypoints)]
        return _Scene(values, plain, [_examined(plain, place) if place else None for place in given], invert)

    def _locate(self, face: FoundFace) -> Location | None:
        place = self.locator.from_landmarks(face.landmarks)
        return place and replace(place, score=face.score)

    def _read(
        self, scene: _Scene, unit: str | None, scale_xy: ArrayLike, reference: Reference | None
    ) -> list[Measurement]:
        scale = get_unit(name) if (name := unit or self.unit) else None
        check, correction_c = Check(math.nan), 0.0
        if reference and scale:
            outlines = [face.seen.place.outline for face in scene.faces if face and face.seen.is_clear]
            check = reference.check(scene.values, scale, outlines, np.asarray(scale_xy, float))
            correction_c = 0 if check.reason else reference.setting.celsius - check.celsius
            scale = Unit(scale.scale, scale.offset + correction_c)
        found = []
        is_unsure_of_polarity = self.polarity == "auto" and scene.values.dtype == np.uint8
        for number, face in enumerate(scene.faces):
            reading = NO_READING
            if face:
                reading = read_face(
                    scene.values, face.seen.place, face.eyes, self.ring, scale, self.max_turn_deg
                )
                if is_unsure_of_polarity and _is_dark(scene, face) and not face.eyes.is_plain:
                    reading = reading.withheld("dark_face", always=True)
            found.append(
                Measurement(
                    number,
                    face and face.seen.place,
                    reading.withheld(check.reason) if check.reason else reading,
                    "celsius" if scale else "intensity",
                    eye_match=face.eyes.score if face else math.nan,
                    raw_celsius=reading.value - correction_c if reference else math.nan,
                    reference_celsius=check.celsius,
                    is_black_hot=scene.is_black_hot,
                )
            )
        return found

    def _remember(self, face: Measurement, person: int) -> Measurement:
        if face.reason:
            return replace(face, face=person)
        self._window.append((self._identities.frames, person, face.reading.value))
        values = [value for _, whose, value in self._window if self.joined.get(whose, whose) == person]
        enough = len(values) >= min(3, self.window_frames)
        return replace(face, face=person, window_value=statistics.median(values) if enough else math.nan)


def _examined(frame: Array, place: Location) -> _Face:
    eyes = match_eyes(view := head_view(frame, place.canthi, place.rotation, place.px_per_mm))
    if math.isnan(place.score) and not (eyes.is_plain or eyes.is_elsewhere or eyes.shows_lenses):
        # Few points tell a head's size badly, since the eyes' spacing differs between people.
        for zoom in _OTHER_SIZES:
            other = match_eyes(head_view(frame, place.canthi, place.rotation, zoom * place.px_per_mm))
            eyes = other if other.is_plain and other.score > eyes.score else eyes
    return _Face(Seen(place, view, eyes.bears_out(place.score)), eyes)


def _is_a_face(face: _Face, track: bool) -> bool:
    place = face.seen.place
    return face.eyes.is_a_face(place.score) or (not track and is_a_far_face(place.score, place.px_per_mm))


def _is_dark(scene: _Scene, face: _Face) -> bool:
    place = face.seen.place
    return is_darker_than_its_surroundings(scene.values, place.canthi, place.rotation, place.px_per_mm)


def _dark_faces(scene: _Scene) -> list[bool]:
    return [_is_dark(scene, face) for face in scene.faces if face]


def _proof_of_polarity(scene: _Scene) -> float:
    """The best score, with its eyes' match, of a face that is brighter than its surroundings and looks warm."""
    proofs = [
        float(np.nan_to_num(face.seen.place.score, nan=_ENOUGH_PROOF))
        + (_GLASSES_PROOF if face.eyes.shows_lenses else face.eyes.score)
        for face in scene.faces
        if face and (face.seen.is_clear or face.eyes.shows_lenses) and not _is_dark(scene, face)
    ]
    return max(proofs, default=0)


def _as_people(keypoints: ArrayLike) -> Array:
    """As (people, 7, 3)."""
    points, count = np.asarray(keypoints, np.float64), len(POINTS) + len(CANTHI)
    if not points.size:
        return np.empty((0, count, 3))
    if points.ndim not in (2, 3) or points.shape[-2] not in (2, 5, 7) or points.shape[-1] not in (2, 3):
        raise InputError(
            f"expected keypoints of shape (5, 2) or (people, 2 or 5 or 7, 2 or 3), got {points.shape}"
        )
    given, columns = points.shape[-2:]
    people = np.full((points.size // (given * columns), count, 3), (np.nan, np.nan, 1))
    people[:, slice(len(POINTS), None) if given == len(CANTHI) else slice(given), :columns] = points
    return mark_missing(people)
