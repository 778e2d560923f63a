"""Faces in thermal frames: a full search of a still, and tracking from frame to frame.

The networks were trained on photographs. Bare eyes are the brightest part of a thermal face, so its negative
looks most like a photograph; behind glasses they are dark as they are. Both are tried.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from hpe_convert.jobs.canthus.networks import BoxNetwork, Crop, Mesh, MeshNetwork
from hpe_convert.jobs.canthus.weights import BOX_MODEL, MESH_MODEL, detector_folder, detector_is_cached
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.radiometric import stretch

# The frame's longer side is brought to each of these. The box network sees faces of about 20 to 100 pixels.
_LEVELS_PX = (128, 256, 512)
_MIN_BOX_LOGIT = -0.25
_MAX_PLACES = 64
SURE_LOGIT = 4.0
# On bare eyes the positive tends to take the cold brows for eyes, so it has to win clearly.
_NEGATIVE_BONUS = 2.0
_LOOK_EVERY_FRAMES = 4
_RECHECK_EVERY_FRAMES = 30


@dataclass(frozen=True)
class Face:
    """iBUG landmarks (68, 3) in pixels, the logit of being a face, and which tones showed it best."""

    landmarks: Floats
    logit: float
    negative: bool

    @property
    def crop(self) -> Crop:
        return Crop.around(self.landmarks)

    @property
    def merit(self) -> float:
        return self.logit + _NEGATIVE_BONUS * self.negative


class Detector:
    """Finds faces in (h, w) frames of uint8, uint16 or float32. One instance serves one thread."""

    def __init__(self) -> None:
        if not detector_is_cached():
            raise InputError(
                f"the face detector is not in {detector_folder()}. "
                "Run `hpe-convert model fetch detector`, or give keypoints"
            )
        self._boxes = BoxNetwork(detector_folder() / BOX_MODEL)
        self._mesh = MeshNetwork(detector_folder() / MESH_MODEL)
        self.reset()

    def reset(self) -> None:
        """Forget the faces being tracked."""
        self._tracked: list[Face] = []
        self._frames = 0

    def detect(self, frame: Array) -> list[Face]:
        """Every face in a frame, from left to right."""
        frame = _without_gaps(frame)
        return _left_to_right(self._search(frame, _views(frame), [], _MAX_PLACES))

    def track(self, frame: Array) -> list[Face]:
        """The faces in the next frame of a video. The search for new ones is spread over the frames."""
        frame = _without_gaps(frame)
        followed = [face for old in self._tracked if (face := self._follow(frame, old))]
        faces, views = _distinct(followed), _views(frame)
        lost = len(followed) < sum(face.logit >= SURE_LOGIT for face in self._tracked)
        if self._frames == 0 or lost:
            faces = self._search(frame, views, faces, _MAX_PLACES)
        elif self._frames % _LOOK_EVERY_FRAMES == 0:
            view = views[self._frames // _LOOK_EVERY_FRAMES % len(views)]
            faces = self._search(frame, [view], faces, 3)
        self._tracked = _left_to_right(faces)
        self._frames += 1
        return self._tracked

    def _search(self, frame: Array, views: list[tuple[float, bool]], known: list[Face], most: int) -> list[Face]:
        sample = frame[:: 1 + len(frame) // 100, :: 1 + frame.shape[1] // 100]
        black, white = map(float, np.percentile(sample, [1, 99]))
        pictures, places = {}, []
        for scale, negative in views:
            if scale not in pictures:
                size_wh = [max(1, round(side * scale)) for side in frame.shape[::-1]]
                method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
                pictures[scale] = stretch(cv2.resize(frame, size_wh, interpolation=method), black, white)
            picture = 1 - pictures[scale] if negative else pictures[scale]
            places += self._boxes(picture, scale, _MIN_BOX_LOGIT)
        faces = list(known)
        for box_logit, crop in sorted(places, reverse=True):
            if most == 0:
                break
            if any(face.logit >= 2 * SURE_LOGIT and face.crop.covers(crop) for face in faces):
                continue
            most -= 1
            face = self._settle(frame, crop)
            # Either network alone sees faces in ears and folds of cloth.
            if face and face.logit + 3 * box_logit >= 3:
                faces = _distinct([*faces, face])
        return faces

    def _settle(self, frame: Array, start: Crop) -> Face | None:
        """Let the mesh walk from a rough crop onto the face, in both tones, dropping hopeless walks early."""
        meshes = [self._mesh(frame, start, negative) for negative in (True, False)]
        for step, floor in enumerate((-5.0, -2.5)):
            best = max((mesh.logit for mesh in meshes), default=0)
            alive = [mesh for mesh in meshes if mesh.logit > max(floor, best - 10)]
            meshes = [self._mesh(frame, Crop.around(m.landmarks), m.negative, step == 0) for m in alive]
        faces = [self._both_ways(frame, mesh) for mesh in meshes if mesh.logit > -2]
        return max((face for face in faces if face.logit > 0), key=lambda face: face.merit, default=None)

    def _both_ways(self, frame: Array, last: Mesh | Face) -> Face:
        """The mean of the mesh on a crop and on its mirror image, which cancels the network's lean."""
        crop = Crop.around(last.landmarks)
        plain, mirrored = (self._mesh(frame, crop, last.negative, mirror) for mirror in (False, True))
        return Face((plain.landmarks + mirrored.landmarks) / 2, (plain.logit + mirrored.logit) / 2, last.negative)

    def _follow(self, frame: Array, old: Face) -> Face | None:
        face = self._both_ways(frame, old)
        moved = np.abs(face.landmarks - old.landmarks)[:, :2].mean() > 0.03 * old.crop.side
        if face.logit <= 0 or face.logit < old.logit - SURE_LOGIT or moved:
            return self._settle(frame, face.crop if face.logit > 0 else old.crop)
        if self._frames % _RECHECK_EVERY_FRAMES == 0:  # Glasses may have come on or off.
            other = self._both_ways(frame, self._both_ways(frame, replace(face, negative=not face.negative)))
            return max(face, other, key=lambda face: face.merit)
        return face


def _views(frame: Array) -> list[tuple[float, bool]]:
    """Each scale and tone to search in. Enlarging a frame more than twice shows nothing new."""
    longer = max(frame.shape)
    levels = [level for level in _LEVELS_PX if level <= max(2 * longer, _LEVELS_PX[0])]
    return [(level / longer, negative) for negative in (True, False) for level in levels]


def _distinct(faces: list[Face]) -> list[Face]:
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.merit):
        if not any(other.crop.covers(face.crop) or face.crop.covers(other.crop) for other in kept):
            kept.append(face)
    return kept


def _left_to_right(faces: list[Face]) -> list[Face]:
    return sorted(faces, key=lambda face: float(face.landmarks[:, 0].mean()))


def _without_gaps(frame: Array) -> Array:
    if frame.dtype.kind != "f" or (known := np.isfinite(frame)).all():
        return frame
    return np.where(known, frame, frame[known].min() if known.any() else 0).astype(np.float32)
