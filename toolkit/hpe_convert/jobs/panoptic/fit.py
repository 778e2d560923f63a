"""Rigid fits of a reference face to triangulated landmarks, in batches."""

from dataclasses import dataclass

import numpy as np

from dl3dmm import Similarity, fit_similarity
from hpe_datasets.arrays import Array, Floats

# The jaw line follows each camera's silhouette, so its triangulation is centimetres off. The chin is sound.
CHIN = [7, 8, 9]
FITTED = np.array([*CHIN, *range(17, 68)])
INLIER_CM = 2.0
MAX_RESIDUAL_CM = 1.1
MIN_INLIER_SHARE = 0.5
MIN_POINTS = 10
MIN_SPREAD_CM = 1.3  # Across the second axis, chin aside. The mouth alone has 0.7, the whole face 2.4.
SCALE_LIMITS = (0.7, 1.45)  # Of the reference. Adults measure about 1.1, toddlers about 0.85.
WELL_SEEN_VIEWS = 5

# Which of a face's points make each trial fit. With half of them wrong, all 64 fail once in 5,000 faces.
_TRIALS = np.random.default_rng(0).random((64, 3))


@dataclass(frozen=True)
class FaceFits:
    """The fits of F faces. `fault` is empty for a sound fit, or else says what is wrong with it."""

    pose: Similarity  # From the reference to the world, in centimetres
    residual_cm: Floats  # (F,) root mean square over the inliers
    error_cm: Floats  # (F, 68) distance of each landmark from the fitted face; NaN where missing
    poorly_seen: Array  # (F,) whether most points were triangulated from only a few cameras
    fault: list[str]


def lengths(vectors: Floats) -> Floats:
    """The norms along the last axis; several times as fast as `numpy.linalg.norm` for short vectors."""
    norms: Floats = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return norms


def fit_faces(reference_cm: Floats, landmarks_cm: Floats, views: Array) -> FaceFits:
    """Fit the reference (68, 3) to faces (F, 68, 3) with missing and wrong points, and judge each fit."""
    reference, points, views = reference_cm[FITTED], landmarks_cm[:, FITTED], views[:, FITTED]
    known = np.isfinite(points[..., 0])
    points = np.where(known[..., None], points, 0)
    # A point from two cameras can be far off along their rays and still score well.
    trust = known * np.clip(views - 1.0, 1, WELL_SEEN_VIEWS - 1)

    error = lengths(fit_similarity(reference, points, trust).apply(reference) - points)
    doubtful = np.flatnonzero((known & (error > INLIER_CM)).any(axis=1))
    error[doubtful] = _best_trial_error(reference, points[doubtful], trust[doubtful])
    for _ in range(3):
        weights = trust * np.fmax(1 - (error / (1.5 * INLIER_CM)) ** 2, 0) ** 2  # Tukey's biweight
        pose = fit_similarity(reference, points, weights)
        error = lengths(pose.apply(reference) - points)

    inlier = known & (error < INLIER_CM)
    support = trust * inlier
    with np.errstate(invalid="ignore"):
        residual = np.sqrt((support * error**2).sum(axis=1) / support.sum(axis=1))
        share = support.sum(axis=1) / trust.sum(axis=1)
    measures = (
        known.sum(axis=1),
        inlier.sum(axis=1),
        share,
        _spread_cm(reference[len(CHIN) :], inlier[:, len(CHIN) :]),
        residual,
        pose.scale,
    )
    return FaceFits(
        pose,
        residual,
        error_cm=lengths(pose.apply(reference_cm) - landmarks_cm),
        poorly_seen=2 * (known & (views > 0) & (views < WELL_SEEN_VIEWS)).sum(axis=1) > known.sum(axis=1),
        fault=[_fault(*face) for face in zip(*(measure.tolist() for measure in measures), strict=True)],
    )


def _best_trial_error(reference: Floats, points: Floats, trust: Floats) -> Floats:
    """The point errors (F, N) under the three-point fit that most of the face agrees with (MSAC)."""
    faces = np.arange(len(points))
    known_first = np.argsort(trust == 0, axis=1, kind="stable")
    picks = (_TRIALS * (trust > 0).sum(axis=1)[:, None, None]).astype(int)
    picks = known_first[faces[:, None, None], picks]
    trials = fit_similarity(reference[picks], points[faces[:, None, None], picks])
    error = lengths(trials.apply(reference) - points[:, None])
    cost = (np.fmin(error, INLIER_CM) ** 2 * trust[:, None]).sum(axis=-1)
    best: Floats = error[faces, cost.argmin(axis=1)]
    return best


def _spread_cm(reference: Floats, inlier: Array) -> Floats:
    """The inliers' standard deviation along their second axis. Points near a line leave a turn free."""
    share = (inlier / np.maximum(inlier.sum(axis=1, keepdims=True), 1))[:, None]
    centred = reference - share @ reference
    variance = np.linalg.eigvalsh((centred.mT * share) @ centred)[:, 1]
    spread: Floats = np.sqrt(variance.clip(0))
    return spread


def _fault(known: int, inliers: int, share: float, spread_cm: float, residual_cm: float, scale: float) -> str:
    if known < MIN_POINTS:
        return f"few_landmarks: {known} usable"
    if inliers < MIN_POINTS or share < MIN_INLIER_SHARE:
        return f"bad_fit: only {inliers} of {known} landmarks agree"
    if not SCALE_LIMITS[0] <= scale <= SCALE_LIMITS[1]:
        return f"bad_fit: scale {scale:.2f}"
    if residual_cm > MAX_RESIDUAL_CM:
        return f"bad_fit: residual {10 * residual_cm:.0f} mm"
    if spread_cm < MIN_SPREAD_CM:
        return "bad_fit: the sound landmarks cover too little of the face"
    return ""
