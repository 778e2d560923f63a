"""Faces in thermal frames: a full search of a still, and tracking from frame to frame."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import cv2
import numpy as np

import dl3dmm
from hpe_convert.eyes.bare import SURE_SCORE, head_view, is_a_far_face, match_eyes
from hpe_convert.finders.glide import patch_of, shift_px
from hpe_convert.finders.networks import BoxNetwork, Crop, Face, MeshNetwork, Tones
from hpe_convert.finders.thermal_faces import EYES_AND_NOSE, FoundFace
from hpe_convert.finders.warm_spots import warm_spots
from hpe_convert.finders.weights import BOX_MODEL, MESH_MODEL, require_detector
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.radiometric import stretch

_VIEW_PX, _VIEW_SPOTS = 128, 2.4  # The box network's view of a warm spot, and its side in the spot's.
_MIN_BOX_LOGIT, _LIKELY_BOX_LOGIT, _LEAST_BOX_PX = -1.0, -0.25, 18
_MIN_MESH_LOGIT = -1.5
_SURE_LOGIT, _LOGITS_PER_SCORE_UNIT = 5.0, 3.0
_DOUBTFUL_SCORE = 0.45
_LEAST_CONTRAST_SHARE = 0.75  # Of a face against what is round it, to the same against the room.
# Added to a logit when choosing. On bare eyes the positive tends to take the cold brows for eyes.
_PREFERENCE = {Tones.POSITIVE: 0.0, Tones.NEGATIVE: 2.0, Tones.SHARP: 6.0}
_MISSES_IN_A_ROW = 5
_LOOK_EVERY_FRAMES, _LOOK_EVERY_EMPTY_FRAMES = 8, 2
_SPOTS_REMEMBERED = 32
_MESH_EVERY_FRAMES, _BOTH_WAYS_EVERY_FRAMES = 4, 8
_RECHECK_EVERY_FRAMES, _RECHECK_DOUBTFUL_EVERY_FRAMES = 48, 5


class _Held(NamedTuple):
    """A face, what the mean with its mirror image added to the mesh's landmarks, and the most that it may score.

    `patch` shows the face as the mesh last saw it.
    """

    face: Face
    lean: Floats
    top_score: float = 1.0
    patch: Array | None = None

    def saved(self) -> list[Any]:
        face, patch = self.face, None if self.patch is None else self.patch.tolist()
        return [
            face.landmarks.tolist(),
            face.logit,
            face.tones.name,
            self.lean.tolist(),
            self.top_score,
            patch,
        ]

    @classmethod
    def restored(cls, xyz: Any, logit: float, tones: str, lean: Any, top_score: float, patch: Any) -> _Held:
        face = Face(np.array(xyz), logit, Tones[tones])
        return cls(face, np.array(lean), top_score, np.array(patch, np.float32) if patch else None)

    @property
    def score(self) -> float:
        return min(
            1 / (1 + math.exp((_SURE_LOGIT - self.face.logit) / _LOGITS_PER_SCORE_UNIT)), self.top_score
        )


class Detector:
    """A `FaceDetector` made of MediaPipe's networks. One instance serves one thread."""

    def __init__(self) -> None:
        self.reset()

    @cached_property
    def _boxes(self) -> BoxNetwork:
        return BoxNetwork(require_detector() / BOX_MODEL)

    @cached_property
    def _mesh(self) -> MeshNetwork:
        return MeshNetwork(require_detector() / MESH_MODEL)

    def reset(self, state: Any = None) -> None:
        frames, faces, tried = state or (0, (), ())
        self._frames: int = frames
        self._tried = [Crop(*spot) for spot in tried]  # The latest last.
        self._tracked = [_Held.restored(*saved) for saved in faces]

    def state(self) -> list[Any]:
        return [self._frames, [held.saved() for held in self._tracked], [*self._tried]]

    def detect(self, frame: Array) -> list[FoundFace]:
        """A still keeps its doubtful far faces. In a recording they would flicker, and split a person's track."""
        return _as_found(self._search(frame, _spots(frame), [], keep_far=True))

    def track(self, frame: Array) -> list[FoundFace]:
        """The search for new faces is spread over the frames."""
        held = _distinct(filter(None, (self._follow(frame, old) for old in self._tracked)))
        every = _LOOK_EVERY_FRAMES if any(map(_is_sure, held)) else _LOOK_EVERY_EMPTY_FRAMES
        if self._frames == 0 or len(held) < sum(map(_is_sure, self._tracked)):
            held = self._search(frame, _spots(frame), held)
        elif self._frames % every == 0:
            held = self._search(
                frame, self._next_spots(frame, held, 1 if any(map(_is_sure, held)) else 2), held
            )
        self._tracked = [
            each._replace(patch=patch_of(frame, each.face.crop))
            if each.patch is None and _is_sure(each)
            else each
            for each in held
        ]
        self._frames += 1
        return _as_found(held)

    def _next_spots(self, frame: Array, held: list[_Held], count: int) -> list[Crop]:
        """New warm spots first, then those that have waited longest, so that a lamp takes no more than its turn."""

        def last_tried(spot: Crop) -> int:
            return max((at for at, tried in enumerate(self._tried) if _is_near(tried, spot)), default=-1)

        spots = sorted((spot for spot in _spots(frame) if not _is_taken(spot, held)), key=last_tried)[:count]
        self._tried = [*self._tried, *spots][-_SPOTS_REMEMBERED:]
        return spots

    def _search(
        self, frame: Array, spots: Iterable[Crop], known: list[_Held], keep_far: bool = False
    ) -> list[_Held]:
        held, misses = known, 0
        for spot in spots:
            if _is_taken(spot, held):
                continue
            count = len(held)
            for start in islice(
                self._starts(frame, spot, thorough=misses < 3 and not any(map(_is_sure, held))), 3
            ):
                if not _is_taken(start, held) and (found := self._settle(frame, start, keep_far)):
                    held = _distinct([*held, found])
                    if _is_taken(spot, held):
                        break
            misses = 0 if len(held) > count else misses + 1
            if misses == _MISSES_IN_A_ROW:
                break
        return held

    def _starts(self, frame: Array, spot: Crop, thorough: bool) -> Iterator[Crop]:
        """Rough crops of faces near a warm spot. The last is the spot itself, as a mask foils the box network."""
        scale = _VIEW_PX / (_VIEW_SPOTS * spot.side)
        left, top = spot.x - _VIEW_PX / scale / 2, spot.y - _VIEW_PX / scale / 2
        view = cv2.warpAffine(
            frame,
            np.array([[scale, 0, -left * scale], [0, scale, -top * scale]]),
            (_VIEW_PX, _VIEW_PX),
            borderMode=cv2.BORDER_REPLICATE,
        )
        around, middle = np.sort(view[::4, ::4], None), np.sort(view[40:88:2, 40:88:2], None)
        tone = stretch(view, float(around[len(around) // 50]), float(middle[-len(middle) // 100])) ** 2
        tried: list[Crop] = []
        for picture in (1 - tone, tone):
            for _, box in self._boxes(picture, scale, _MIN_BOX_LOGIT if thorough else _LIKELY_BOX_LOGIT)[:2]:
                if box.side >= _LEAST_BOX_PX and not any(_is_near(box, other) for other in tried):
                    tried.append(box)
                    yield box._replace(x=box.x + left, y=box.y + top)
        if thorough or not tried:
            yield spot

    def _settle(self, frame: Array, start: Crop, keep_far: bool = False) -> _Held | None:
        """Let the mesh walk from a rough crop onto the face, dropping hopeless walks early."""
        walks = [self._mesh(frame, start, Tones.NEGATIVE)]
        if walks[0].logit < _SURE_LOGIT:
            walks.append(self._mesh(frame, start, Tones.POSITIVE))
        for floor, mirror in ((-5.0, True), (-3.0, False)):
            best = max(map(_merit, walks), default=0)
            alive = [face for face in walks if face.logit > floor and _merit(face) > best - 8]
            walks = [self._mesh(frame, face.crop, face.tones, mirror) for face in alive]
        if not (face := max((face for face in walks if face.logit > -2), key=_merit, default=None)):
            return None
        sharp = self._mesh(frame, face.crop, Tones.SHARP)
        if sharp.logit > 0:
            sharp = self._mesh(frame, sharp.crop, Tones.SHARP, mirror=True)
            face = max(face, sharp, key=_merit) if sharp.logit >= _SURE_LOGIT else face
        held = self._both_ways(frame, face)
        return _judged(frame, held, keep_far) if held.face.logit > _MIN_MESH_LOGIT else None

    def _both_ways(self, frame: Array, last: Face, top_score: float = 1.0) -> _Held:
        """The mean of the mesh on a crop and on its mirror image, which cancels the network's lean."""
        plain, mirrored = (self._mesh(frame, last.crop, last.tones, mirror) for mirror in (False, True))
        lean = (mirrored.landmarks - plain.landmarks) / 2
        return _Held(
            Face(plain.landmarks + lean, (plain.logit + mirrored.logit) / 2, last.tones), lean, top_score
        )

    def _follow(self, frame: Array, held: _Held) -> _Held | None:
        old = held.face
        is_mesh_due = self._frames % _MESH_EVERY_FRAMES == 0
        if (
            not is_mesh_due
            and held.patch is not None
            and (shift := shift_px(frame, old.crop, held.patch)) is not None
        ):
            return held._replace(face=replace(old, landmarks=old.landmarks + np.append(shift, 0)))
        held = held._replace(patch=None)
        if self._frames % _BOTH_WAYS_EVERY_FRAMES == 0:
            held = self._both_ways(frame, old, held.top_score)
        else:
            plain = self._mesh(frame, old.crop, old.tones)
            held = held._replace(face=replace(plain, landmarks=plain.landmarks + held.lean))
        if held.face.logit <= _MIN_MESH_LOGIT:
            return self._settle(frame, old.crop)
        if np.abs(held.face.landmarks - old.landmarks)[:, :2].mean() > 0.05 * old.crop.side:
            held = self._both_ways(frame, held.face, held.top_score)
        if not _is_sure(held) and not _judged(frame, held):
            return self._settle(frame, held.face.crop)
        # Now and then all tones get another try: glasses may have come on or off.
        every = _RECHECK_EVERY_FRAMES if _is_sure(held) else _RECHECK_DOUBTFUL_EVERY_FRAMES
        if held.face.logit < min(old.logit - 4, _SURE_LOGIT) or self._frames % every == 0:
            return max(held, self._settle(frame, held.face.crop) or held, key=lambda each: _merit(each.face))
        return held


def _spots(frame: Array) -> list[Crop]:
    """The warm spots, and second among them the whole frame, for a large face that is no warmer than the rest."""
    height, width = frame.shape
    spots = warm_spots(frame)
    return [*spots[:1], Crop(width / 2, height / 2, max(height, width) / _VIEW_SPOTS), *spots[1:]]


def _judged(frame: Array, held: _Held, keep_far: bool = False) -> _Held | None:
    """None for what is no face, so that it hides no true one and is not tracked."""
    points = held.face.landmarks
    rotation, px_per_mm, _ = dl3dmm.fit_similarity(
        dl3dmm.builtin_head().mean_landmarks[EYES_AND_NOSE], points[EYES_AND_NOSE], match_spread=True
    )
    view = head_view(frame, points[list(dl3dmm.CANTHI), :2], rotation, float(px_per_mm))
    scene = np.sort(frame[:: 1 + frame.shape[0] // 32, :: 1 + frame.shape[1] // 32], None)
    is_part_of_a_body = view.contrast < _LEAST_CONTRAST_SHARE * (view.skin - float(scene[len(scene) // 4]))
    # If the positive looks most like a photograph, the brows may have been taken for eyes.
    if is_part_of_a_body or held.face.tones is Tones.POSITIVE:
        held = held._replace(top_score=_DOUBTFUL_SCORE)
    if _is_sure(held) or (keep_far and not is_part_of_a_body and is_a_far_face(held.score, float(px_per_mm))):
        return held
    return held if match_eyes(view).is_a_face(held.score) else None


def _is_sure(held: _Held) -> bool:
    return held.score >= SURE_SCORE


def _merit(face: Face) -> float:
    return face.logit + _PREFERENCE[face.tones]


def _is_near(first: Crop, second: Crop) -> bool:
    return first.covers(second, 0.4) and 0.75 < first.side / second.side < 1.33


def _is_taken(place: Crop, held: list[_Held]) -> bool:
    """Whether a place lies on a sure face, or is where a doubtful one is or a small part of it."""
    return any(
        each.face.crop.covers(place, 1.3) and place.side < 3 * each.face.crop.side
        if _is_sure(each)
        else _is_near(each.face.crop, place)
        or (each.face.crop.covers(place) and place.side < each.face.crop.side / 2)
        for each in held
    )


def _distinct(found: Iterable[_Held]) -> list[_Held]:
    kept: list[_Held] = []
    for held in sorted(found, key=lambda each: _merit(each.face), reverse=True):
        # A doubtful face next to a better one is most likely its ear, collar or brow.
        crop, reach = held.face.crop, 1.3 if held.face.logit >= _SURE_LOGIT else 2
        if not any(other.crop.covers(crop, reach) or crop.covers(other.crop) for other, *_ in kept):
            kept.append(held)
    return kept


def _as_found(held: list[_Held]) -> list[FoundFace]:
    return [
        FoundFace(each.face.landmarks, each.score) for each in sorted(held, key=lambda each: each.face.crop.x)
    ]
