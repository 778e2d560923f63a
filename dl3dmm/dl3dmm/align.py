"""Bring a model from its source's axes and units into the head frame."""

from dataclasses import replace

import numpy as np

from dl3dmm.arrays import Bools, Floats
from dl3dmm.camera import turn
from dl3dmm.errors import ModelError
from dl3dmm.model import CANTHI, INNER, NOSE, Anchors, FaceModel, derive_keypoints
from dl3dmm.similarity import Similarity, fit_similarity

_USUAL_UNITS_MM = np.array([1e-3, 1.0, 10.0, 25.4, 100.0, 1000.0])
_LARGEST_MISFIT = 0.3  # Of the landmarks' spread. Real models reach 0.15.
_EAR_REACH_MM = 20.0


def similarity_motions(points: Floats, used: Bools) -> Floats:
    """(7, 3N) how the used points (N, 3) move under small turns, a small growth and the three shifts."""
    centred = points - points[used].mean(axis=0)
    shifts = np.broadcast_to(np.eye(3)[:, None], (3, *points.shape))
    motions = np.concatenate([np.cross(np.eye(3)[:, None], centred), centred[None], shifts])
    return np.asarray(motions * used[:, None]).reshape(7, -1)


def landmark_similarity(source: FaceModel, target: FaceModel) -> Similarity:
    """The similarity between two models' inner landmarks. Raises if they are not both faces in iBUG order."""
    shared = (source.landmarks.valid & target.landmarks.valid)[INNER]
    if shared.sum() < 6 or not (source.landmarks.valid & target.landmarks.valid)[[NOSE, *CANTHI]].all():
        raise ModelError("a model needs at least six of landmarks 17-67, among them 30, 39 and 42")
    start, end = source.mean_landmarks[INNER][shared], target.mean_landmarks[INNER][shared]
    if np.ptp(start, axis=0).any() and np.ptp(end, axis=0).any():
        fit = fit_similarity(start, end, match_spread=True)
        if np.linalg.norm(fit.apply(start) - end) < _LARGEST_MISFIT * np.linalg.norm(end - end.mean(axis=0)):
            return fit
    raise ModelError(
        "the landmarks do not form a face; they must be zero-based vertices of this mesh in iBUG order, "
        "and the mesh must not be mirrored"
    )


def borrowed_ears(model: FaceModel, reference: FaceModel) -> Floats:
    """(2, 3) where the reference's ears fall once its face is laid over the model's."""
    return landmark_similarity(reference, model).apply(reference.keypoints_of(reference.mean)[3:])


def to_head_frame(model: FaceModel, reference: FaceModel, pitch_deg: float = 0.0) -> FaceModel:
    """Turn, scale and move a model to agree with a reference head, and find its ears if it has any.

    `pitch_deg` turns it further about x, where a known model's landmarks are known to mislead. The head keeps
    its size if that is plausible in a usual unit, and otherwise takes the reference's.
    """
    rotation, scale, _ = landmark_similarity(model, reference)
    rotation = turn(rotation[None], np.radians([[pitch_deg, 0, 0]]))[0]
    misfit = np.abs(np.log(_USUAL_UNITS_MM / scale))
    to_head = (_USUAL_UNITS_MM[misfit.argmin()] if misfit.min() < np.log(1.35) else scale) * rotation.T
    mean = ((model.mean - model.mean_landmarks[NOSE]) @ to_head).astype(np.float32)
    components = model.components @ to_head.astype(np.float32)
    placed = replace(model, mean=mean, components=components, neutral_rotation=rotation)

    a, b, c = (mean - mean.mean(axis=0))[model.triangles.T]
    inside_out = (np.cross(a, b) * c).sum() < 0
    gaps = np.linalg.norm(mean[:, None] - borrowed_ears(placed, reference), axis=2)
    # A face mask's rim can come close to an ear, but it does not go on behind it.
    has_ears = gaps.min(axis=0).max() < _EAR_REACH_MM < mean[:, 2].max() - mean[gaps.argmin(axis=0), 2].max()
    keypoints: Anchors = model.keypoints
    if has_ears and not keypoints.valid[3:].any():
        keypoints = derive_keypoints(model.landmarks, gaps.argmin(axis=0))
    return replace(
        placed,
        triangles=model.triangles[:, ::-1].copy() if inside_out else model.triangles,
        keypoints=keypoints,
    )
