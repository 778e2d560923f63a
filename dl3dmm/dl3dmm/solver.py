"""The numerical side of fitting: one batch of usable heads, with shapes as in `camera`.

Residuals are divided by the camera's scale, so they are in millimetres and nothing depends on resolution.
Every product is taken head by head and every loop has a fixed length, so no head affects another.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dl3dmm import camera as cameras
from dl3dmm.arrays import Floats

POSE_TERMS = 6  # Three of rotation, one of scale, two of shift.
PAPER_ROUNDS = 5
PAPER_PENALTY_MM2 = 4.0

_DAMPING = 1e-3  # Keeps the pose terms solvable when the points hardly constrain one.
# A point this far from where the others put it counts half. At first an open mouth is still unexplained.
_FIRST_CUTOFF_MM = 14.0
_LAST_CUTOFF_MM = 6.0
_CUTOFF_IN_MEDIANS = 4.0


@dataclass(frozen=True, eq=False)
class Basis:
    """Model points and the few directions in which the model can move them.

    `mean` is (N, 3), `modes` (N, 3, r) and `to_coefficients` (r, K), with orthonormal rows so that codes are
    unit normal too. `noise_mm` (N,) is the expected error of each annotated point.
    """

    mean: Floats
    modes: Floats
    to_coefficients: Floats
    noise_mm: Floats

    @classmethod
    def reduce(cls, mean: Floats, components: Floats, noise_mm: Floats, least_signal: float) -> Basis:
        """Keep the directions of components (K, N, 3) that stand out from the noise by `least_signal`."""
        flat = components.reshape(len(components), mean.size)
        u, signal, _ = np.linalg.svd(flat / np.repeat(noise_mm, 3), full_matrices=False)
        kept = u[:, signal > least_signal]
        return cls(mean, (flat.T @ kept).reshape(len(mean), 3, kept.shape[1]), kept.T, noise_mm)

    @property
    def rank(self) -> int:
        return len(self.to_coefficients)

    @cached_property
    def columns(self) -> Floats:
        """The modes as (3, N * columns), with room for the pose terms before and the residual after."""
        padded = np.pad(self.modes, ((0, 0), (0, 0), (POSE_TERMS, 1)))
        return np.ascontiguousarray(padded.transpose(1, 0, 2), np.float32).reshape(3, -1)

    @cached_property
    def slack(self) -> Floats:
        """(N,) how much longer a point's residual would be if it were left out, in a frontal view.

        A flexible spot such as the nose tip follows a wild point, so its own residual looks innocent.
        """
        flat = (self.modes[:, :2] / self.noise_mm[:, None, None]).reshape(2 * len(self.mean), self.rank)
        unexplained = np.linalg.inv(flat @ flat.T + np.eye(len(flat))).diagonal()
        return np.asarray(1 / unexplained.reshape(-1, 2).min(axis=1) - 1)

    def points(self, codes: Floats) -> Floats:
        moves = codes[:, None] @ self.modes.reshape(self.mean.size, self.rank).T
        return self.mean + moves.reshape(len(codes), *self.mean.shape)


class Solution(NamedTuple):
    """`rotation` (B, 3, 3), `scale` (B,), `camera` (B, 2, 4) and `codes` (B, r)."""

    rotation: Floats
    scale: Floats
    camera: Floats
    codes: Floats


def solve_paper(basis: Basis, image: Floats, weights: Floats) -> Solution:
    """Alternate a least-squares affine camera and ridge regression on the projected components."""
    codes = np.zeros((len(image), basis.rank))
    root = np.sqrt(weights)[..., None]
    for _ in range(PAPER_ROUNDS if basis.rank else 0):
        camera = cameras.affine_camera(basis.points(codes), image, weights)
        gain = root / _affine_scale(camera)[:, None, None]
        residual = ((image - cameras.apply_camera(camera, basis.mean)) * gain).reshape(len(image), -1, 1)
        design = (camera[:, None, :, :3] @ basis.modes * gain[..., None]).reshape(len(image), -1, basis.rank)
        gram = design @ design.mT + PAPER_PENALTY_MM2 * np.eye(design.shape[1])
        codes = (design.mT @ np.linalg.solve(gram, residual))[..., 0]
    camera = cameras.affine_camera(basis.points(codes), image, weights)
    return Solution(cameras.qr_rotation(camera[..., :3]), _affine_scale(camera), camera, codes)


def solve_robust(basis: Basis, image: Floats, given: Floats, rotation: Floats | None = None) -> Solution:
    """Pose and shape together, by Gauss-Newton steps that discount points far from the rest of the face."""
    return solve_with_weights(basis, image, given, rotation)[0]


def solve_with_weights(
    basis: Basis, image: Floats, given: Floats, rotation: Floats | None = None
) -> tuple[Solution, Floats]:
    """`solve_robust`, with the weight (B, N) that each point had in the end."""
    weights = _first_weights(basis.mean, image, given)
    if rotation is None:
        starts = [_place(basis, start, image, weights) for start in _starts(basis.mean, image, weights)]
        solution, rounds = _best(basis, starts, image, weights), 5
    else:
        solution, rounds = _place(basis, rotation, image, weights), 3
    stretch: Floats | float = 1.0
    for cutoff in np.geomspace(_FIRST_CUTOFF_MM, _LAST_CUTOFF_MM, rounds):
        residual = _residual_mm(solution, basis.points(solution.codes), image)
        weights = _discount(np.hypot(residual[..., 0], residual[..., 1]) * stretch, given, cutoff)
        solution = _step(basis, solution, image, weights, free_rotation=rotation is None)
        stretch = 1 + weights * basis.slack
    return solution, weights


def linearise(basis: Basis, solution: Solution, image: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted system (B, 2, N, columns) of pose terms, modes and residual, and its row gains (B, N)."""
    points = basis.points(solution.codes)
    residual = _residual_mm(solution, points, image)
    gain = np.sqrt(weights) / basis.noise_mm
    x, y, z = (solution.rotation @ points.mT).transpose(1, 0, 2)
    rows = (solution.rotation[:, :2].astype(np.float32) @ basis.columns).reshape(len(x), 2, x.shape[1], -1)
    across, down = rows[:, 0], rows[:, 1]
    across[..., 1], across[..., 2], across[..., 4] = z, -y, 1
    down[..., 0], down[..., 2], down[..., 5] = -z, x, 1
    # Scale acts on the mean alone. Acting on the deformation too would reward a small head, seen enlarged,
    # for needing smaller coefficients.
    rows[..., 3] = solution.rotation[:, :2] @ basis.mean.T
    rows[..., -1] = residual.mT
    rows *= gain.astype(np.float32)[:, None, :, None]
    return rows, gain


def prior_precision(basis: Basis) -> Floats:
    """The diagonal that is added to the normal equations of `linearise`."""
    return np.concatenate([np.full(POSE_TERMS, _DAMPING), np.ones(basis.rank)])


def _step(basis: Basis, now: Solution, image: Floats, weights: Floats, *, free_rotation: bool) -> Solution:
    rows = linearise(basis, now, image, weights)[0]
    rows = rows.reshape(len(rows), -1, rows.shape[-1])
    first = 0 if free_rotation else 3
    normal = (rows[..., first:-1].mT @ rows[..., first:]).astype(np.float64)
    diagonal = np.arange(normal.shape[1])
    normal[:, diagonal, diagonal] += prior_precision(basis)[first:]
    normal[:, POSE_TERMS - first :, -1] -= now.codes
    step = np.zeros((len(rows), POSE_TERMS + basis.rank))
    step[:, first:] = np.linalg.solve(normal[..., :-1], normal[..., -1:])[..., 0]
    rotation = cameras.turn(now.rotation, step[:, :3]) if free_rotation else now.rotation
    growth = np.clip(1 + step[:, 3], 0.7, 1.4)
    shift = now.camera[..., 3] + now.scale[:, None] * step[:, 4:POSE_TERMS]
    return _solution(
        rotation, now.scale * growth, shift, (now.codes + step[:, POSE_TERMS:]) / growth[:, None]
    )


def _solution(rotation: Floats, scale: Floats, shift: Floats, codes: Floats) -> Solution:
    camera = np.concatenate([scale[:, None, None] * rotation[:, :2], shift[..., None]], axis=2)
    return Solution(rotation, scale, camera, codes)


def _place(basis: Basis, rotation: Floats, image: Floats, weights: Floats) -> Solution:
    """The mean shape under a rotation, given the image points' centre and spread."""
    flat = basis.mean @ rotation[:, :2].mT
    scale = _spread(image, weights) / _spread(flat, weights)
    shift = cameras.centre(image - scale[:, None, None] * flat, weights)[:, 0]
    return _solution(rotation, scale, shift, np.zeros((len(image), basis.rank)))


def _starts(model: Floats, image: Floats, weights: Floats) -> list[Floats]:
    linear = cameras.affine_camera(model, image, weights)[..., :3]
    return [cameras.camera_rotation(linear), *cameras.planar_rotations(model, linear, weights)]


def _best(basis: Basis, rigid: list[Solution], image: Floats, weights: Floats) -> Solution:
    """Each head's best solution. Where the points cannot tell, the one nearer to a frontal face wins."""
    costs = [
        (np.square(_residual_mm(one, basis.mean, image)).sum(axis=2) * weights / basis.noise_mm**2).sum(
            axis=1
        )
        - 2 * np.trace(one.rotation, axis1=1, axis2=2)
        for one in rigid
    ]
    choice = np.argmin(costs, axis=0), np.arange(len(image))
    return Solution(*(np.stack(field)[choice] for field in zip(*rigid, strict=True)))


def _first_weights(model: Floats, image: Floats, given: Floats) -> Floats:
    """Weights that already discount wild points, so that the starting pose is not drawn to them."""
    middle = np.stack([_median(axis, given) for axis in image.transpose(2, 0, 1)], axis=2)
    weights = _discount(np.linalg.norm(image - middle, axis=2), given, 1e-3)
    camera = cameras.affine_camera(model, image, weights)
    distance = np.linalg.norm(image - cameras.apply_camera(camera, model), axis=2)
    return _discount(distance / _affine_scale(camera)[:, None], given, _FIRST_CUTOFF_MM)


def _discount(distance: Floats, given: Floats, least_cutoff: float) -> Floats:
    """Weights that stay near 1 up to a cutoff and then vanish. The cutoff grows with the median distance."""
    cutoff = np.maximum(least_cutoff, _CUTOFF_IN_MEDIANS * _median(distance, given))
    return np.asarray(given / (1 + np.square(np.square(np.minimum(distance / cutoff, 1e4)))))


def _median(values: Floats, given: Floats) -> Floats:
    ordered = np.sort(np.where(given > 0, values, np.inf), axis=1)
    return np.take_along_axis(ordered, np.count_nonzero(given, axis=1, keepdims=True) // 2, axis=1)


def _residual_mm(solution: Solution, points: Floats, image: Floats) -> Floats:
    return (image - cameras.apply_camera(solution.camera, points)) / solution.scale[:, None, None]


def _spread(points: Floats, weights: Floats) -> Floats:
    return np.asarray(np.sqrt(np.trace(cameras.scatter(points, points, weights), axis1=1, axis2=2)))


def _affine_scale(camera: Floats) -> Floats:
    return np.asarray(np.maximum(np.linalg.norm(camera[..., :3], axis=2).mean(axis=1), 1e-12))
