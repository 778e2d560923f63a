"""Project a head under its label's rotation, and test that rotation against the one its landmarks imply.

`fit_landmarks` would answer both questions with three fits a head, and could not say how sure it is.
Here turn, scale and shift are written as further modes of the shape, in the head frame. A view then enters
the normal equations only through a 3 x 3 projector, so those of a whole batch are one matrix product.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dl3dmm.arrays import Floats, Ints
from dl3dmm.camera import turn
from dl3dmm.fit import fit_points, is_half_face
from dl3dmm.formats.npz import builtin_head
from dl3dmm.model import INNER, JAW
from dl3dmm.solver import Basis

MIN_POINTS = 6
CHIN = 8
# The rest of the jaw lies on the silhouette in most datasets, not on fixed spots of the face.
FITTED = np.r_[CHIN, INNER]
# Half a face has the near jaw, without which its few points in profile allow very different turns.
_FITTED_OF_HALF = np.r_[JAW, INNER]
NOISE_MM = 2.0
CHIN_NOISE_MM = 4.0
_JAW_NOISE_MM = 8.0
_NOISE_PX = 0.5
WILD_MM = 10.0  # A point this far from the face counts half.
LEAST_SIGNAL = 1.0  # Weaker shape modes would treble the time and leave the rotation as it is.
ROUNDS = 2
_POSE_MODES = 7  # Three of turn, one of scale, three of shift.
_CHUNK = 512
_UPPER = np.triu_indices(3)


class Reprojection(NamedTuple):
    """H heads. All is NaN for one whose points are too few or degenerate."""

    rigid_xy: Floats  # (H, 68, 2) the mean head under the label's rotation, placed and scaled to fit
    deformed_xy: Floats  # (H, 68, 2) the same, with its shape fitted too
    rotation: Floats  # (H, 3, 3) what the landmarks imply, whatever the label says
    free_xy: Floats  # (H, 68, 2) the head fitted at that rotation
    scale: Floats  # (H,) its pixels per millimetre
    evidence: Floats  # (H,) twice the log of how much likelier that rotation is than the label's


class _State(NamedTuple):
    rotation: Floats
    scale: Floats
    origin_xy: Floats
    codes: Floats


@dataclass(frozen=True)
class _Face:
    """The model at the N landmarks that a batch has, with M modes in all."""

    used: Ints
    mean: Floats  # (68, 3)
    shapes: Floats  # (r, 68, 3)
    precision: Floats  # (N,)
    modes: Floats  # (N, 3, M)
    products: Floats  # (N * 6, M * M) of the modes, for each entry of a symmetric projector
    prior: Floats  # (M,)

    def project(self, state: _State, rows: Ints | slice = slice(None)) -> Floats:
        shapes = self.shapes[:, rows]
        moves = state.codes @ shapes.reshape(len(shapes), -1)
        camera = np.ascontiguousarray((state.scale[:, None, None] * state.rotation[:, :2]).mT)
        points: Floats = (self.mean[rows] + moves.reshape(len(moves), -1, 3)) @ camera
        points += state.origin_xy[:, None]
        return points

    def residual_mm(self, state: _State, points_xy: Floats) -> Floats:
        return (points_xy - self.project(state, self.used)) / state.scale[:, None, None]

    def step(self, state: _State, points_xy: Floats, weights: Floats, *, free: bool) -> _State:
        """One Gauss-Newton step in scale, shift, shape and, if `free`, rotation."""
        count, size, top = len(weights), len(self.prior), state.rotation[:, :2]
        projector = (top.mT @ top)[:, *_UPPER].astype(np.float32)
        factors = (weights.astype(np.float32)[:, :, None] * projector[:, None]).reshape(count, -1)
        normal = (factors @ self.products).reshape(count, size, size)
        normal.reshape(count, -1)[:, :: size + 1] += self.prior
        pull = (self.residual_mm(state, points_xy) * weights[..., None]) @ top
        gradient = pull.reshape(count, -1) @ self.modes.reshape(-1, size)
        gradient[:, _POSE_MODES:] -= state.codes
        step, first = np.zeros((count, size)), 0 if free else 3
        step[:, first:] = np.linalg.solve(normal[:, first:, first:], gradient[:, first:, None])[..., 0]
        return _State(
            turn(state.rotation, (state.rotation @ step[:, :3, None])[..., 0]) if free else state.rotation,
            state.scale * np.clip(1 + step[:, 3], 0.5, 2),
            state.origin_xy + state.scale[:, None] * (top @ step[:, 4:_POSE_MODES, None])[..., 0],
            state.codes + step[:, _POSE_MODES:],
        )

    def place(self, rotation: Floats, points_xy: Floats, weights: Floats) -> _State:
        """The mean head under a rotation, with the points' centre and spread, which a wrong turn cannot shrink."""
        share = (weights / weights.sum(axis=1, keepdims=True))[:, None]
        flat = self.mean[self.used] @ np.ascontiguousarray(rotation[:, :2].mT)
        own, given = share @ flat, share @ points_xy
        scale = np.sqrt(
            (share @ np.square(points_xy - given)).sum(axis=(1, 2))
            / (share @ np.square(flat - own)).sum(axis=(1, 2))
        )
        origin_xy = (given - scale[:, None, None] * own)[:, 0]
        return _State(rotation, scale, origin_xy, np.zeros((len(scale), len(self.shapes))))


def squared_length(vectors_xy: Floats) -> Floats:
    """Several times as fast as a sum over an axis of two."""
    return np.square(vectors_xy[..., 0]) + np.square(vectors_xy[..., 1])


def coarseness(px_per_mm: Floats) -> Floats:
    """How many times `NOISE_MM` the points of a face are off, if it is so small that whole pixels decide that."""
    return np.maximum(1, _NOISE_PX / (NOISE_MM * px_per_mm))


@lru_cache(maxsize=16)
def _face(landmarks: tuple[int, ...]) -> _Face:
    model, used = builtin_head(), np.array(landmarks)
    noise_mm = np.select([used == CHIN, used < JAW.stop], [CHIN_NOISE_MM, _JAW_NOISE_MM], NOISE_MM)
    basis = Basis.reduce(
        model.mean_landmarks[used], model.landmark_components[:, used], noise_mm, LEAST_SIGNAL
    )
    turns = np.cross(np.eye(3), basis.mean[:, None]).mT
    shifts = np.broadcast_to(np.eye(3), turns.shape)
    modes = np.concatenate([turns, basis.mean[..., None], shifts, basis.modes], axis=2)
    pairs = modes[:, _UPPER[0], :, None] * modes[:, _UPPER[1], None, :]
    pairs = pairs + pairs.mT * np.not_equal(*_UPPER)[:, None, None]
    # Turns are damped where the points hardly constrain them; a shift in depth is never seen at all.
    prior = np.r_[[4.0] * 3, 1.0, [1e-3] * 3, np.ones(basis.rank)]
    return _Face(
        used,
        model.mean_landmarks,
        np.tensordot(basis.to_coefficients, model.landmark_components, 1),
        noise_mm**-2.0,
        modes,
        pairs.reshape(len(used) * 6, -1).astype(np.float32),
        prior.astype(np.float32),
    )


def reproject(landmarks: Floats, rotation: Floats) -> Reprojection:
    """Fit the built-in head to landmarks (H, 68, 2), with NaN for missing ones, and to labels (H, 3, 3)."""
    points_shape = landmarks.shape[1:]
    shapes = (points_shape, points_shape, (3, 3), points_shape, (), ())
    result = Reprojection(*(np.full((len(landmarks), *shape), np.nan) for shape in shapes))
    half, posed = is_half_face(landmarks), np.isfinite(rotation).all(axis=(1, 2))
    for kind, fitted in ((~half, FITTED), (half, _FITTED_OF_HALF)):
        given = np.isfinite(squared_length(landmarks[:, fitted]))
        if len(rows := np.flatnonzero(kind & posed & (given.sum(axis=1) >= MIN_POINTS))):
            _fill(result, rows, _face(tuple(fitted[given[rows].any(axis=0)].tolist())), landmarks, rotation)
    return result


def _fill(result: Reprojection, rows: Ints, face: _Face, landmarks: Floats, rotation: Floats) -> None:
    for chunk in np.array_split(rows, -(-len(rows) // _CHUNK)):
        points = np.ascontiguousarray(landmarks[chunk][:, face.used], float)
        start = fit_points(face.mean[face.used], points, weights=face.precision * NOISE_MM**2)
        if start.ok.any():
            kept = chunk[start.ok]
            part = _reproject(face, points[start.ok], start.rotation[start.ok], rotation[kept].astype(float))
            for field, values in zip(result, part, strict=True):
                field[kept] = values


def _reproject(face: _Face, points_xy: Floats, start: Floats, label: Floats) -> Reprojection:
    known = np.isfinite(points_xy[..., 0] + points_xy[..., 1])
    points_xy[~known] = 0
    weights = precision = known * face.precision
    free = face.place(start, points_xy, precision)
    for number in range(ROUNDS):
        if number:
            weights = precision / (1 + squared_length(face.residual_mm(free, points_xy)) / WILD_MM**2)
        free = face.step(free, points_xy, weights, free=True)
    rigid = face.place(label, points_xy, weights)
    held = face.step(rigid, points_xy, weights, free=False)
    held_xy, free_xy = face.project(held), face.project(free)
    held_cost, free_cost = (
        (squared_length(points_xy - fitted_xy[:, face.used]) * weights).sum(axis=1) / free.scale**2
        + np.square(state.codes).sum(axis=1)
        for state, fitted_xy in ((held, held_xy), (free, free_xy))
    )
    evidence = (held_cost - free_cost) / coarseness(free.scale) ** 2
    return Reprojection(face.project(rigid), held_xy, free.rotation, free_xy, free.scale, evidence)
