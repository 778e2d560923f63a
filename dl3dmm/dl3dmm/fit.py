"""Fit a model to image points."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from dl3dmm import solver
from dl3dmm.arrays import Bools, Floats
from dl3dmm.camera import apply_camera, scatter
from dl3dmm.model import CANTHI, JAW, FaceModel
from dl3dmm.places import POINT_COUNT, with_places
from dl3dmm.protocols import is_paper
from dl3dmm.solver import Basis, Solution
from dl3dmm.visibility import hidden_point_removal, visible_vertices

# How far annotators place each point from where the model has it.
_NOISE_MM = np.full(POINT_COUNT, 2.0)
_NOISE_MM[JAW] = 5.0
_NOISE_MM[list(CANTHI)] = 1.2
_LEAST_SIGNAL = 0.25  # A weaker direction would be shrunk by 94% or more, so solving for it only costs time.
_FRONTAL_MM2 = 60.0  # A profile must leave this much less squared error than a frontal pose to be preferred.
SKIN_DEPTH_MM = 0.3  # A surface must be this far in front of a vertex to hide it.
# Landmarks cannot place the lid fold beside a canthus, so that alone must not hide it.
CANTHUS_DEPTH_MM = 2.0
_CHUNK = 64
_LARGEST_PX = 1e9
_BASES: WeakKeyDictionary[FaceModel, dict[tuple[bool, float, int], Basis]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Fit:
    """Fitted heads, with any batch shape in front. Indexing selects heads.

    Attributes:
        rotation: (..., 3, 3) from the head frame to the camera.
        scale: (...) pixels per millimetre.
        camera: (..., 2, 4) the affine map from model points to pixels.
        coefficients: (..., K), unit normal. K is 0 after `fit_points`, and stands for the mean shape.
        landmarks: (..., N, 2) the fitted model's points, reprojected, including those that were not given.
        ok: (...) False, with NaN everywhere else, where the points were too few or degenerate.
    """

    rotation: Floats
    scale: Floats
    camera: Floats
    coefficients: Floats
    landmarks: Floats
    ok: Bools
    protocol: str = "default"

    def __getitem__(self, index: Any) -> Fit:
        arrays = {name: value[index] for name, value in vars(self).items() if name != "protocol"}
        return replace(self, **arrays)

    def project(self, points_mm: ArrayLike) -> Floats:
        """Model points (..., P, 3) as x, y and depth in pixels. Depth grows away from the camera."""
        points = np.asarray(points_mm)
        full = np.zeros((*self.camera.shape[:-2], 3, 4), np.result_type(points, np.float32))
        full[..., :2, :] = self.camera
        full[..., 2, :3] = self.scale[..., None] * self.rotation[..., 2, :]
        return apply_camera(full, points)

    def shape(self, model: FaceModel) -> Floats:
        """The fitted meshes (..., V, 3) in the head frame, in millimetres."""
        if self.coefficients.shape[-1]:
            return model.shape(self.coefficients)
        return np.broadcast_to(model.mean, (*self.ok.shape, *model.mean.shape))

    def vertices(self, model: FaceModel) -> Floats:
        """The fitted meshes (..., V, 3), projected."""
        return self.project(self.shape(model))

    def visible(
        self, model: FaceModel, vertices: Floats | None = None, only: ArrayLike | None = None
    ) -> Bools:
        """Which vertices (..., V) the camera sees, or just those listed in `only`, by this fit's protocol.

        Pass the result of `self.vertices(model)` to save computing it again.
        """
        wanted = slice(None) if only is None else np.asarray(only, np.intp).ravel()
        if is_paper(self.protocol):
            return hidden_point_removal(self.shape(model) @ self.rotation.mT)[..., wanted]
        projected = self.vertices(model) if vertices is None else vertices
        depth_mm = np.full(len(model.mean), SKIN_DEPTH_MM)
        depth_mm[model.canthi] = CANTHUS_DEPTH_MM
        tolerance = self.scale[..., None] * depth_mm[wanted]
        return visible_vertices(projected, model.triangles, only, tolerance=tolerance)


def fit_landmarks(
    model: FaceModel,
    landmarks_px: ArrayLike,
    *,
    protocol: str = "default",
    deform: bool = True,
    rotation: ArrayLike | None = None,
    use_jaw: bool = False,
) -> Fit:
    """Fit pose and shape to iBUG landmarks (..., 68, 2), with NaN for missing points.

    The `PLACES` may follow the 68. They guide the fit, whose own landmarks are still the 68.

    Args:
        protocol: "default" is a scaled orthographic camera, solved together with the shape, that discounts
            wild points. "paper" is Ferrari et al.'s affine camera and ridge regression.
        deform: False fits the mean shape.
        rotation: (..., 3, 3) to hold fixed; scale, position and shape are still fitted.
        use_jaw: also fit points 0-16. Most datasets put them on the silhouette, not on fixed spots.
            Half a face is always fitted with its jaw, which is on the near side.
    """
    paper = is_paper(protocol)
    count = POINT_COUNT if np.shape(landmarks_px)[-2:] == (POINT_COUNT, 2) else 68
    points = _checked_points(landmarks_px, count)
    batch, points = points.shape[:-2], points.reshape(-1, count, 2)
    least_signal = np.inf if not deform else 1e-6 if paper else _LEAST_SIGNAL
    extra = []
    if rotation is not None:
        if paper:
            raise ValueError(
                "the paper's affine camera cannot hold a rotation fixed; use the default protocol"
            )
        extra.append(np.broadcast_to(np.asarray(rotation, np.float64), (*batch, 3, 3)).reshape(-1, 3, 3))
    solve = solver.solve_paper if paper else solver.solve_robust
    whole = _unsolved(len(points), model.n_components)
    shapes = np.empty((len(points), 68, 3))
    # A head without places is fitted to the same bits whatever its neighbours have.
    has_places = np.isfinite(points[:, 68:]).any(axis=(1, 2))
    with_jaw = use_jaw | (is_half_face(points) & (not paper))
    for places, jaw in set(zip(has_places.tolist(), with_jaw.tolist(), strict=True)):
        rows, size = (has_places == places) & (with_jaw == jaw), POINT_COUNT if places else 68
        basis = landmark_basis(model, jaw, least_signal, size)
        image = points[rows, :size][:, fitted_landmarks(model, jaw, size)]
        part = _solve(solve, basis, image, np.ones(1), paper, *(array[rows] for array in extra))
        coefficients = (part.codes[:, None] @ basis.to_coefficients)[:, 0]
        coefficients[np.isnan(part.scale)] = np.nan
        modes = basis.to_coefficients @ model.landmark_components.reshape(model.n_components, 68 * 3)
        shapes[rows] = model.mean_landmarks + (part.codes[:, None] @ modes).reshape(-1, 68, 3)
        for field, values in zip(whole, part._replace(codes=coefficients), strict=True):
            field[rows] = values
    return _as_fit(whole, whole.codes, shapes, protocol, batch)


def is_half_face(landmarks: Floats) -> Bools:
    """(H,) the faces (H, 68 or more, 2) that have the eye and the jaw of only one side, as profile schemes do."""
    given = np.isfinite(landmarks[..., 0])
    right_jaw, left_jaw, right_eye, left_eye = (
        given[:, start:stop].any(axis=1) for start, stop in ((0, 6), (11, 17), (36, 42), (42, 48))
    )
    return np.asarray((right_jaw == right_eye) & (left_jaw == left_eye) & (right_eye != left_eye))


def fit_points(
    points_mm: ArrayLike, points_px: ArrayLike, *, weights: ArrayLike | None = None, protocol: str = "default"
) -> Fit:
    """The rigid pose that takes model points (N, 3) to image points (..., N, 2), with NaN for missing ones.

    Three points are enough by default. They allow two poses, and the more usual is returned. The paper's
    affine camera needs four that are not in one plane. `weights` (..., N) are confidences of about 1.
    """
    paper = is_paper(protocol)
    model = np.asarray(points_mm, np.float64)
    if model.ndim != 2 or model.shape[1] != 3:
        raise ValueError(f"expected model points of shape (N, 3), got {model.shape}")
    count = len(model)
    points = _checked_points(points_px, count)
    batch, total = points.shape[:-2], points.size // max(2 * count, 1)
    trust = np.ones((total, count))
    if weights is not None:
        trust.reshape(*batch, count)[...] = weights
    if paper:
        basis = Basis(np.nan_to_num(model), np.zeros((count, 3, 0)), np.zeros((0, 0)), np.ones(count))
        trust *= np.isfinite(model).all(axis=1)
        solution = _solve(solver.solve_paper, basis, points.reshape(total, count, 2), trust, paper)
    else:
        from dl3dmm.kernels import rigid_poses

        pairs = np.empty((total, count, 5))
        pairs[..., :3], pairs[..., 3:] = model, points.reshape(total, count, 2)
        solution = _unsolved(total, 0)
        rigid_poses(pairs, trust, _FRONTAL_MM2, solution.rotation, solution.scale, solution.camera)
    return _as_fit(solution, solution.codes, model, protocol, batch)


def fitted_landmarks(model: FaceModel, use_jaw: bool = False, count: int = 68) -> Bools:
    """(count,) the landmarks, and past 68 the places, that a fit looks at."""
    used: Bools = np.isfinite(with_places(model.mean_landmarks, count)[:, 0])
    used[JAW] &= use_jaw
    return used


def landmark_basis(
    model: FaceModel, use_jaw: bool = False, least_signal: float = _LEAST_SIGNAL, count: int = 68
) -> Basis:
    """The model as the solver sees it, kept for as long as the model lives."""
    known, key = _BASES.setdefault(model, {}), (use_jaw, least_signal, count)
    if key not in known:
        used = fitted_landmarks(model, use_jaw, count)
        mean, components = (
            with_places(part, count) for part in (model.mean_landmarks, model.landmark_components)
        )
        known[key] = Basis.reduce(mean[used], components[:, used], _NOISE_MM[:count][used], least_signal)
    return known[key]


def usable_points(
    model: Floats, image: Floats, weights: Floats, affine: bool
) -> tuple[Floats, Floats, Bools]:
    """Image points without NaN, weights that are zero for missing points, and which heads can be solved."""
    given = (np.abs(image) < _LARGEST_PX).all(axis=2) & (weights > 0)
    # NumPy's order of summing, and so its rounding, follows the memory layout.
    image = np.ascontiguousarray(np.where(given[..., None], image, 0))
    weights = np.ascontiguousarray(np.where(given, weights, 0))
    ok = given.sum(axis=1) >= 3
    extent = np.linalg.eigvalsh(scatter(model, model, weights[ok]))
    size = np.trace(scatter(image[ok], image[ok], weights[ok]), axis1=1, axis2=2)
    ok[ok] = (extent[:, 0 if affine else 1] > 1e-6 * extent[:, 2]) & (size > 1e-10)
    return image, weights, ok


def _checked_points(points_px: ArrayLike, count: int) -> Floats:
    points = np.asarray(points_px, np.float64)
    if points.shape[-2:] != (count, 2):
        raise ValueError(f"expected image points of shape (..., {count}, 2), got {points.shape}")
    return points


def _solve(
    solve: Callable[..., Solution], basis: Basis, image: Floats, weights: Floats, affine: bool, *extra: Floats
) -> Solution:
    """Run a solver over the usable heads, a cache-sized chunk at a time."""
    total = len(image)
    weights = np.broadcast_to(weights, image.shape[:2])
    whole = _unsolved(total, basis.rank)
    for start in range(0, total, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        points, trust, ok = usable_points(basis.mean, image[chunk], weights[chunk], affine)
        for array in extra:
            ok &= np.isfinite(array[chunk]).all(axis=(1, 2))
        if ok.any():
            part = solve(basis, points[ok], trust[ok], *(array[chunk][ok] for array in extra))
            for field, values in zip(whole, part, strict=True):
                field[chunk][ok] = values
    return whole


def _unsolved(total: int, rank: int) -> Solution:
    return Solution(*(np.full((total, *shape), np.nan) for shape in ((3, 3), (), (2, 4), (rank,))))


def _as_fit(
    solution: Solution, coefficients: Floats, points_mm: Floats, protocol: str, batch: tuple[int, ...]
) -> Fit:
    arrays = (*solution[:3], coefficients, apply_camera(solution.camera, points_mm))
    rotation, scale, camera, codes, landmarks = (array.reshape(batch + array.shape[1:]) for array in arrays)
    return Fit(rotation, scale, camera, codes, landmarks, np.asarray(np.isfinite(scale)), protocol)
