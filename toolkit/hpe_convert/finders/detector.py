"""Faces in thermal frames: a full search of a still, and tracking from frame to frame."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from hpe_convert.finders.networks import BoxNetwork, Crop, Face, MeshNetwork, Tones
from hpe_convert.finders.weights import BOX_MODEL, MESH_MODEL, require_detector
from hpe_datasets.arrays import Array

# The frame's longer side is brought to each of these. The box network sees faces of about 20 to 100 pixels.
_LEVELS_PX = (128, 256, 512)
_FINEST_SCALE = 0.8  # Larger frames get one more level, for faces of 40 pixels.
_LARGEST_LEVEL_PX = 1024
_NEIGHBOURHOOD_PX = 84
_MIN_BOX_LOGIT = -0.25
_MIN_MESH_LOGIT = -1.5
_MAX_PLACES = 64
_CERTAIN_MERIT = 10.0
_SURE_LOGIT = 5.0
_MIN_EVIDENCE, _SURE_EVIDENCE = 3.0, 6.5
# Added to a logit when choosing. On bare eyes the positive tends to take the cold brows for eyes.
_PREFERENCE = {Tones.POSITIVE: 0.0, Tones.NEGATIVE: 2.0, Tones.SHARP: 6.0}
_LOOK_EVERY_FRAMES = 6
_RECHECK_EVERY_FRAMES = 25


class Detector:
    """Finds faces in (h, w) frames of uint8, uint16 or float32. One instance serves one thread."""

    def __init__(self) -> None:
        self.reset()

    @cached_property
    def _boxes(self) -> BoxNetwork:
        return BoxNetwork(require_detector() / BOX_MODEL)

    @cached_property
    def _mesh(self) -> MeshNetwork:
        return MeshNetwork(require_detector() / MESH_MODEL)

    def reset(self, frames: int = 0, faces: Iterable[Sequence[Any]] = ()) -> None:
        """Forget the faces being tracked. `reset(*state)` goes on from a `state()`."""
        self._frames = frames
        self._tracked = [Face(np.array(xyz), logit, Tones[tones], box) for xyz, logit, tones, box in faces]

    def state(self) -> list[Any]:
        """What is being tracked, as a JSON value."""
        faces = [(f.landmarks.tolist(), f.logit, f.tones.name, f.box_logit) for f in self._tracked]
        return [self._frames, faces]

    def detect(self, frame: Array) -> list[Face]:
        """Every face in a frame, from left to right."""
        frame = _without_gaps(frame)
        return _left_to_right(self._search(frame, _views(frame), [], _MAX_PLACES))

    def track(self, frame: Array) -> list[Face]:
        """The faces in the next frame of a video. The search for new ones is spread over the frames."""
        frame = _without_gaps(frame)
        followed = [
            replace(face, box_logit=old.box_logit)
            for old in self._tracked
            if (face := self._follow(frame, old))
        ]
        faces, views = _distinct(followed), _views(frame)
        lost = len(followed) < sum(face.logit >= _SURE_LOGIT for face in self._tracked)
        if self._frames == 0 or lost:
            faces = self._search(frame, views, faces, _MAX_PLACES)
        elif self._frames % _LOOK_EVERY_FRAMES == 0:
            view = views[self._frames // _LOOK_EVERY_FRAMES % len(views)]
            faces = self._search(frame, [view], faces, 3)
        elif not faces:
            faces = self._search(frame, views[:1], faces, 1)
        self._tracked = _left_to_right(faces)
        self._frames += 1
        return self._tracked

    def _search(
        self, frame: Array, views: list[tuple[float, bool]], known: list[Face], most: int
    ) -> list[Face]:
        pictures = {scale: _picture(frame, scale) for scale in {scale for scale, _ in views}}
        places = []
        for scale, negative in views:
            picture = 1 - pictures[scale] if negative else pictures[scale]
            places += self._boxes(picture, scale, _MIN_BOX_LOGIT)
        faces = list(known)
        for box_logit, crop in sorted(places, reverse=True):
            if most == 0:
                break
            settled = known + [face for face in faces if _merit(face) >= _CERTAIN_MERIT]
            if any(face.crop.covers(crop) and crop.side < 2 * face.crop.side for face in settled):
                continue
            most -= 1
            face = self._settle(frame, crop)
            if not face:
                continue
            # Several places may lead to one face, and the best of them speaks for it.
            same = [f for f in faces if f.crop.covers(face.crop, 0.5) and face.crop.covers(f.crop, 0.5)]
            face = replace(face, box_logit=max([box_logit, *(f.box_logit for f in same)]))
            if face.evidence >= _MIN_EVIDENCE:
                faces = _distinct([*faces, face])
        return faces

    def _settle(self, frame: Array, start: Crop) -> Face | None:
        """Let the mesh walk from a rough crop onto the face, dropping hopeless walks early."""
        walks = [self._mesh(frame, start, tones) for tones in (Tones.NEGATIVE, Tones.POSITIVE)]
        for floor, mirror in ((-5.0, True), (-2.5, False)):
            best = max((face.logit for face in walks), default=0)
            alive = [face for face in walks if face.logit > max(floor, best - 10)]
            walks = [self._mesh(frame, face.crop, face.tones, mirror) for face in alive]
        faces = [self._both_ways(frame, face) for face in walks if face.logit > -2]
        face = max((face for face in faces if face.logit > _MIN_MESH_LOGIT), key=_merit, default=None)
        return face and self._sharpened(frame, face)

    def _sharpened(self, frame: Array, face: Face) -> Face:
        sharp = self._mesh(frame, face.crop, Tones.SHARP)
        if sharp.logit <= 0:
            return face
        sharp = self._both_ways(frame, self._mesh(frame, sharp.crop, Tones.SHARP, mirror=True))
        return max(face, sharp, key=_merit) if sharp.logit >= _SURE_LOGIT else face

    def _both_ways(self, frame: Array, last: Face) -> Face:
        """The mean of the mesh on a crop and on its mirror image, which cancels the network's lean."""
        plain, mirrored = (self._mesh(frame, last.crop, last.tones, mirror) for mirror in (False, True))
        landmarks = (plain.landmarks + mirrored.landmarks) / 2
        return replace(last, landmarks=landmarks, logit=(plain.logit + mirrored.logit) / 2)

    def _follow(self, frame: Array, old: Face) -> Face | None:
        face = self._both_ways(frame, old)
        if face.logit <= _MIN_MESH_LOGIT:
            return self._settle(frame, old.crop)
        # Now and then all tones get another try: glasses may have come on or off.
        if face.logit < old.logit - 4 or self._frames % _RECHECK_EVERY_FRAMES == 0:
            return max(face, self._settle(frame, face.crop) or face, key=_merit)
        if np.abs(face.landmarks - old.landmarks)[:, :2].mean() > 0.05 * old.crop.side:
            return self._both_ways(frame, face)
        return face


def is_sure(face: Face) -> bool:
    """Whether a face may give a reading."""
    # If the positive looks most like a photograph, the eyes are dark or the brows are taken for them.
    return face.logit >= _SURE_LOGIT and face.evidence >= _SURE_EVIDENCE and face.tones is not Tones.POSITIVE


def _merit(face: Face) -> float:
    return face.logit + _PREFERENCE[face.tones]


def _views(frame: Array) -> list[tuple[float, bool]]:
    """Each scale and tone to search in. Enlarging a frame more than twice shows nothing new."""
    longer = max(frame.shape)
    levels = [level for level in _LEVELS_PX if level <= max(2 * longer, _LEVELS_PX[0])]
    views = [(level / longer, negative) for level in levels for negative in (True, False)]
    if _FINEST_SCALE * longer > levels[-1]:  # The dearest level is searched only in the tone of bare eyes.
        views.append((min(_FINEST_SCALE, _LARGEST_LEVEL_PX / longer), True))
    return views


def _picture(frame: Array, scale: float) -> Array:
    """The frame resized, and stretched from 0 to 1 by its neighbourhood, so that a small face has contrast."""
    size_wh = [max(1, round(side * scale)) for side in frame.shape[::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    small = cv2.resize(frame, size_wh, interpolation=method).astype(np.float32)
    coarse = cv2.resize(small, [-(-side // 4) for side in size_wh], interpolation=cv2.INTER_AREA)
    window = np.ones((_NEIGHBOURHOOD_PX // 4,) * 2, np.uint8)
    black, white = (
        cv2.resize(cv2.blur(extreme(coarse, window), window.shape), size_wh)
        for extreme in (cv2.erode, cv2.dilate)
    )
    # The floor keeps the noise of an empty wall from being stretched too.
    least = max(0.2 * float(np.ptp(np.percentile(coarse, [1, 99.9]))), 1e-6)
    return np.asarray(np.clip((small - black) / np.maximum(white - black, least), 0, 1))


def _distinct(faces: list[Face]) -> list[Face]:
    kept: list[Face] = []
    for face in sorted(faces, key=_merit, reverse=True):
        # A doubtful face next to a better one is most likely its ear, collar or brow.
        reach = 1.3 if face.logit >= _SURE_LOGIT else 2
        if not any(other.crop.covers(face.crop, reach) or face.crop.covers(other.crop) for other in kept):
            kept.append(face)
    return kept


def _left_to_right(faces: list[Face]) -> list[Face]:
    return sorted(faces, key=lambda face: float(face.landmarks[:, 0].mean()))


def _without_gaps(frame: Array) -> Array:
    if frame.dtype.kind != "f" or (known := np.isfinite(frame)).all():
        return frame
    return np.where(known, frame, frame[known].min() if known.any() else 0).astype(np.float32)
