"""From a face's points to its pose, its canthi, their regions and whether the camera sees them."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

import dl3dmm
from hpe_convert.eyes.bare import SURE_SCORE
from hpe_convert.finders.thermal_faces import EYES_AND_NOSE
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.keypoints import mark_missing

# Inverse variances. The length of the nose differs between people, and an ear is a large thing to point at.
_KEYPOINT_WEIGHTS = np.array([1, 1, 0.3, 0.04, 0.04, 1, 1])
MAX_MISFIT_MM = 8.0
# A mean face is smoother than any real one, whose far canthus hides sooner. The ray test turns it this much more.
_EXTRA_TURN = 0.3
_FOREHEAD_MM = 35.0
_OUTLINE_INSET = 0.1  # Keeps what is beside a narrow face, such as a blackbody, out of its maximum.


@dataclass(frozen=True)
class Location:
    """A face in a frame. Pairs are the subject's right, then left; lengths are pixels.

    Attributes:
        rotation: (3, 3) from head to camera.
        px_per_mm: the scale at which an average head would look like this one.
        canthi: (2, 2) before refinement.
        visible: (2,) False where the face itself hides the canthus.
        eyes: (2, 2) their centres.
        outline: (N, 2) points whose hull is the face.
        misfit_mm: how far given keypoints lie from a head's; NaN for a detector's.
        score: from 0 to 1, how sure the detector is of the face; NaN for given keypoints.
    """

    rotation: Floats
    px_per_mm: float
    canthi: Floats
    visible: Array
    eyes: Floats
    outline: Floats
    misfit_mm: float
    _mesh: Floats = field(repr=False)
    _shifts: Floats = field(repr=False)
    _rings: dl3dmm.Regions = field(repr=False)
    score: float = math.nan

    @property
    def sure(self) -> bool:
        """False if the points hardly look like a face."""
        return not (self.misfit_mm > MAX_MISFIT_MM or self.score < SURE_SCORE)

    @cached_property
    def regions(self) -> Floats:
        """(2, 4, P, 2) the hulls of the k-rings, k = 1 to 4, padded with NaN."""
        return self._rings.hulls(self._mesh) + self._shifts[:, None, None]

    def ring_points(self, side: int, k: int) -> Floats:
        """(N, 2) the vertices whose hull is one region."""
        return np.asarray(self._mesh[self._rings.rings[side][k - 1]] + self._shifts[side])


def turn_and_tilt_rad(rotation: Floats) -> tuple[float, float]:
    """How far the face points to the side of the camera and above it, in the head's own frame."""
    x, y, z = rotation[2].tolist()
    return math.atan2(-x, z), math.atan2(-y, math.hypot(x, z))


class Locator:
    """Places the undeformed model on faces."""

    def __init__(
        self, model: dl3dmm.FaceModel, protocol: str = "default", ring_mm: float | None = None
    ) -> None:
        self.model, self.protocol = model, protocol
        self.regions = dl3dmm.canthus_regions(model, ring_mm=ring_mm, protocol=protocol)
        self._paper = protocol == "paper"
        self._keypoints = np.vstack([dl3dmm.mean_keypoints(model), model.mean[model.canthi]])
        self._canthi = model.canthi
        landmarks = model.mean_landmarks
        outline = np.concatenate([landmarks[:17], landmarks[17:27] - (0, _FOREHEAD_MM, 0), landmarks[30:31]])
        outline = outline[np.isfinite(outline).all(axis=1)]
        self._outline = outline + _OUTLINE_INSET * (outline.mean(axis=0) - outline)
        self._mean_by_axis = np.ascontiguousarray(model.mean.T, np.float32)

    def from_keypoints(self, keypoints: Floats) -> Location | None:
        """`keypoints` (7, 3) are x, y and confidence, NaN where missing. None if they fix no pose.

        Without the nose or an ear, a head with both canthi is taken to face the camera.
        """
        points, weights = keypoints[:, :2], np.minimum(keypoints[:, 2], 1)
        weights = weights > 0 if self._paper else weights * _KEYPOINT_WEIGHTS
        has_canthus = weights[5:] > 0
        if has_canthus.all() and not weights[2:5].any():
            fit = self._facing_the_camera(points[5:])
        else:
            fit = dl3dmm.fit_points(self._keypoints, points, weights=weights, protocol=self.protocol)
        if not fit.ok:
            return None
        misses = np.where(weights[:, None] > 0, points - fit.landmarks, 0)
        misfit_mm = math.sqrt(weights @ np.square(misses).sum(axis=1) / weights.sum()) / fit.scale
        # A canthus keeps its place beside its own eye better than its place in the whole head.
        shifts = np.where(has_canthus[:, None], misses[5:], 0 if self._paper else misses[:2])
        eyes = fit.landmarks[:2] + shifts
        return self._location(fit, self._project(fit.camera), shifts, eyes, float(misfit_mm))

    def _facing_the_camera(self, canthi: Floats) -> dl3dmm.Fit:
        model = self._keypoints[5:]
        x, y = (canthi[1] - canthi[0]) / np.linalg.norm(model[1] - model[0])
        scale, roll = math.hypot(x, y), math.atan2(y, x)
        cos, sin = math.cos(roll), math.sin(roll)
        rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        linear = scale * rotation[:2]
        camera = np.column_stack([linear, canthi.mean(axis=0) - linear @ model.mean(axis=0)])
        points = self._keypoints @ linear.T + camera[:, 3]
        return dl3dmm.Fit(rotation, np.asarray(scale), camera, np.empty(0), points, np.asarray(scale > 0))

    def from_landmarks(self, landmarks: Floats) -> Location | None:
        """`landmarks` are a detector's: (68, 3) with depth in pixels, or (68, 2) with NaN for unknown ones."""
        eyes = dl3dmm.eye_centres(landmarks)
        if self._paper:
            points = np.vstack([eyes, landmarks[[dl3dmm.NOSE, 1, 15], :2], np.full((2, 2), np.nan)])
            return self.from_keypoints(mark_missing(np.column_stack([points, np.ones(7)])))
        if landmarks.shape[1] == 2:
            fit = dl3dmm.fit_points(self.model.mean_landmarks, landmarks, weights=self.model.landmarks.valid)
            if not fit.ok:
                return None
            mesh = self._project(fit.camera)
            shifts = np.nan_to_num(landmarks[list(dl3dmm.CANTHI)] - mesh[self._canthi])
            return self._location(fit, mesh, shifts, dl3dmm.eye_centres(fit.landmarks) + shifts)
        known = self.model.landmarks.valid[EYES_AND_NOSE]
        seen, model = landmarks[EYES_AND_NOSE][known], self.model.mean_landmarks[EYES_AND_NOSE][known]
        rotation, scale, shift = dl3dmm.fit_similarity(model, seen, match_spread=True)
        camera = np.column_stack([scale * rotation[:2], shift[:2]])
        fit = dl3dmm.Fit(rotation, np.asarray(scale), camera, np.empty(0), seen[:, :2], np.asarray(True))
        mesh = self._project(camera)
        return self._location(fit, mesh, landmarks[list(dl3dmm.CANTHI), :2] - mesh[self._canthi], eyes)

    def _project(self, camera: Floats) -> Floats:
        camera = camera.astype(np.float32)
        return (camera[:, :3] @ self._mean_by_axis + camera[:, 3:]).T

    def _location(
        self, fit: dl3dmm.Fit, mesh: Floats, shifts: Floats, eyes: Floats, misfit_mm: float = math.nan
    ) -> Location:
        return Location(
            fit.rotation,
            float(fit.scale),
            mesh[self._canthi] + shifts,
            fit.visible(self.model, only=self._canthi) if self._paper else self._visible(fit.rotation),
            eyes,
            self._outline @ fit.camera[:, :3].T + fit.camera[:, 3],
            misfit_mm,
            mesh,
            shifts,
            self.regions,
        )

    def _visible(self, rotation: Floats) -> Array:
        turn = turn_and_tilt_rad(rotation)[0]
        # Turning on towards the profile would hide the near canthus too, behind its own eyeball.
        extra = math.copysign(min(_EXTRA_TURN * abs(turn), max(math.radians(60) - abs(turn), 0)), turn)
        cos, sin = math.cos(extra), math.sin(extra)
        turned = (rotation @ [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]).astype(np.float32)
        mesh = self._mean_by_axis.T @ turned.T
        return dl3dmm.visible_vertices(
            mesh, self.model.triangles, self._canthi, tolerance=dl3dmm.CANTHUS_DEPTH_MM
        )
