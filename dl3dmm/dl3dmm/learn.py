"""Learn a sparse dictionary model from registered meshes, after Ferrari et al., IEEE TMM 2017.

Each mesh's difference from the mean is coded as a few atoms. With Y the differences, D the atoms (of norm at
most 1) and C the codes, the cost is the elastic net |Y - C D|^2 / 2 + l1 |C|_1 + l2 |C|^2 / 2.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dl3dmm.align import landmark_similarity, to_head_frame
from dl3dmm.arrays import Floats
from dl3dmm.errors import ModelError
from dl3dmm.formats import ict
from dl3dmm.formats.files import assemble, finite
from dl3dmm.formats.npz import builtin_head
from dl3dmm.model import Anchors, FaceModel
from dl3dmm.similarity import fit_similarity

ATOMS = 300
SPARSITY = 0.02
MOST_MESHES = 10_000

_ROUNDS = 30
_CODING_STEPS = 15
_RIDGE = 1e-3
_SPLITTING = 0.1  # ADMM's step, for data of unit size.
_SCAN_NOISE_MM = 0.1
_LARGEST_GAP = 0.6  # Of the mesh's own spread. Faces differ by up to 0.3, shuffled vertices by 1.4.


class Learnt(NamedTuple):
    """The model, and how many of its atoms a training mesh uses on average."""

    model: FaceModel
    atoms_per_mesh: float


class RebuildError(NamedTuple):
    """Mean vertex distance from meshes to the model's best match, and to its mean shape."""

    rebuilt_mm: float
    mean_shape_mm: float


def learn_dictionary(
    meshes: ArrayLike,
    triangles: ArrayLike,
    landmarks: Anchors | ArrayLike,
    *,
    atoms: int = ATOMS,
    sparsity: float = SPARSITY,
    seed: int = 0,
    name: str = "learnt dictionary",
) -> Learnt:
    """Learn from meshes (N, V, 3) that share their triangles, in any one unit and in any poses.

    Args:
        landmarks: the 68 iBUG vertices, with -1 for missing ones. They also set the model's axes and unit.
        atoms: the most components; there are never more than meshes.
        sparsity: the l1 penalty, as a fraction of a typical mesh's distance from the mean.
    """
    stack = finite("meshes", meshes)
    if stack.ndim != 3 or not 2 <= len(stack) <= MOST_MESHES:
        raise ModelError(f"learning needs 2 to {MOST_MESHES:,} meshes (N, V, 3), got {stack.shape}")
    if atoms < 1 or not 0 <= sparsity < 1:
        raise ModelError(
            f"learning needs at least 1 atom and a sparsity from 0 to below 1, got {atoms} and {sparsity}"
        )
    anchors = landmarks if isinstance(landmarks, Anchors) else Anchors.from_vertices(landmarks)
    template = assemble(name, stack[0], stack[:0], triangles, anchors)
    landmark_similarity(template, builtin_head())  # Refuse wrong landmarks before the long part.

    moves = _aligned(stack, stack[0])
    _check_registered(moves)
    moves = _aligned(moves, moves.mean(axis=0))
    mean = moves.mean(axis=0)
    moves -= mean
    if np.abs(moves).max() < 1e-5 * np.ptp(mean):
        raise ModelError("the meshes all have the same shape, so there is nothing to learn")
    components, in_use = _learn_components(moves.reshape(len(moves), -1), atoms, sparsity, seed)
    model = assemble(name, mean, components.reshape(-1, *mean.shape), triangles, anchors)
    model = replace(model, credit=f"Learnt from {len(stack):,} meshes; their terms apply.")
    if len(mean) != ict.N_VERTICES:
        return Learnt(to_head_frame(model, builtin_head()), in_use)
    surface, eyeball = ict.outer_surface(len(mean))
    model = replace(model, eyeball=eyeball, triangles=model.triangles[surface[model.triangles].all(axis=1)])
    return Learnt(to_head_frame(model, builtin_head(), ict.PITCH_DEG), in_use)


def rebuild_error(model: FaceModel, meshes: ArrayLike) -> RebuildError:
    """How well a model explains meshes (N, V, 3) of its own topology, in any one unit and in any poses."""
    stack = finite("meshes", meshes)
    if stack.shape[1:] != model.mean.shape or not len(stack):
        raise ModelError(
            f"expected meshes of shape (N, {len(model.mean)}, 3), like the model's, got {stack.shape}"
        )
    unit_mm = np.median([fit_similarity(mesh, model.mean, match_spread=True).scale for mesh in stack])
    moves = _aligned(stack, model.mean / unit_mm) * np.float32(unit_mm) - model.mean
    basis = model.components.reshape(model.n_components, model.mean.size)
    # Atoms outnumber the directions they span; the floor keeps float32's rounding out of the solution.
    energy, axes = np.linalg.eigh((basis @ basis.T).astype(np.float64))
    gain = 1 / (np.maximum(energy, 0) + _SCAN_NOISE_MM**2 + 1e-7 * energy.max(initial=0))
    codes = (moves.reshape(len(moves), -1) @ basis.T @ axes * gain) @ axes.T
    left = moves - (codes.astype(np.float32) @ basis).reshape(moves.shape)
    return RebuildError(*(float(np.linalg.norm(gap, axis=2).mean()) for gap in (left, moves)))


def _aligned(meshes: Floats, target: Floats) -> Floats:
    """Each mesh turned and moved onto the target. Size is part of the shape."""
    placed = np.empty_like(meshes)
    goal = target.astype(np.float64)
    middle = goal.mean(axis=0)
    for number, mesh in enumerate(meshes):
        centred = mesh - mesh.mean(axis=0, dtype=np.float64)
        if not centred.any():
            raise ModelError(f"all vertices of mesh {number + 1} are at one spot")
        placed[number] = centred @ fit_similarity(centred, goal).rotation.T + middle
    return placed


def _check_registered(aligned: Floats) -> None:
    gaps = np.array([np.linalg.norm(mesh - aligned[0]) for mesh in aligned])
    if len(odd := np.flatnonzero(gaps > _LARGEST_GAP * np.linalg.norm(aligned[0] - aligned[0].mean(axis=0)))):
        raise ModelError(
            f"mesh {odd[0] + 1} of {len(aligned)}, in name order, is too unlike the first: "
            "all must list their vertices in one order, and use one unit"
        )


def _learn_components(moves: Floats, atoms: int, sparsity: float, seed: int) -> tuple[Floats, float]:
    """Atoms (K, D) scaled by their priors, and the mean number in use.

    Atoms lie in the span of the data, so the work is done in its few hundred coordinates, not in all D.
    """
    energy, axes = np.linalg.eigh((moves @ moves.T).astype(np.float64))
    kept = np.flatnonzero(energy > 1e-7 * energy[-1])[-2 * atoms :]
    lengths, axes = np.sqrt(energy[kept]), axes[:, kept]
    size = np.sqrt(energy[kept].sum() / len(moves))
    dictionary, codes = _sparse_dictionary(axes * lengths / size, min(atoms, len(moves)), sparsity, seed)
    scaled = (dictionary * np.sqrt(np.square(codes).mean(axis=0))[:, None])[codes.any(axis=0)]
    if not len(scaled):
        raise ModelError(f"a sparsity of {sparsity} leaves no atom in use; lower it")
    # The penalty shrinks the codes. Give the model back the variance that the meshes have.
    scaled *= size / np.linalg.norm(scaled)
    scaled = scaled[np.argsort(-np.linalg.norm(scaled, axis=1), kind="stable")]
    components = (scaled @ (axes / lengths).T).astype(np.float32) @ moves
    return components, float(np.count_nonzero(codes) / len(codes))


def _sparse_dictionary(data: Floats, atoms: int, sparsity: float, seed: int) -> tuple[Floats, Floats]:
    """Alternate ADMM on all the codes with Mairal et al.'s update of one atom at a time."""
    dictionary = data[np.random.default_rng(seed).choice(len(data), atoms, replace=False)]
    dictionary /= np.maximum(np.linalg.norm(dictionary, axis=1, keepdims=True), 1e-12)
    codes, dual = np.zeros((2, len(data), atoms))
    for _ in range(_ROUNDS):
        inverse = np.linalg.inv(dictionary @ dictionary.T + (_RIDGE + _SPLITTING) * np.eye(atoms))
        match = data @ dictionary.T
        for _ in range(_CODING_STEPS):
            dense = (match + _SPLITTING * (codes - dual)) @ inverse + dual
            dual = np.clip(dense, -sparsity / _SPLITTING, sparsity / _SPLITTING)
            codes = dense - dual
        together, wanted = codes.T @ codes, codes.T @ data
        for k in np.flatnonzero(together.diagonal()):
            atom = dictionary[k] + (wanted[k] - together[k] @ dictionary) / together[k, k]
            dictionary[k] = atom / max(1.0, float(np.linalg.norm(atom)))
    return dictionary, codes
