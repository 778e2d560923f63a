"""The one model type: a linear face model in millimetres, in the head frame.

The head frame has x to the subject's left, y down and z to the back of the head, with the nose tip at the
origin. It is the camera's frame when an upright face looks at the camera.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from dl3dmm.arrays import Bools, Floats, Ints

NOSE = 30
CANTHI = (39, 42)
JAW = slice(0, 17)
INNER = slice(17, 68)
KEYPOINT_NAMES = ("right_eye", "left_eye", "nose", "right_ear", "left_ear")

_EYE_LIDS = np.array([[37, 38, 40, 41], [43, 44, 46, 47]])
_TILE = 768  # Columns of the components that stay in the cache while all heads pass over them.


@dataclass(frozen=True, eq=False)
class Anchors:
    """N points tied to a mesh, each a weighted sum of M vertices (barycentric when M is 3).

    `vertices` and `weights` are (N, M). A point that the model lacks has weights of zero.
    """

    vertices: Ints
    weights: Floats

    @classmethod
    def from_vertices(cls, vertices: ArrayLike) -> Anchors:
        """Points (N,) that are single vertices; a negative index marks a missing point."""
        index = np.asarray(vertices, np.int32)
        if index.ndim != 1:
            raise ValueError(f"expected a flat list of vertices, got shape {index.shape}")
        weights = np.zeros((len(index), 3), np.float32)
        weights[:, 0] = index >= 0
        return cls(np.repeat(np.maximum(index, 0)[:, None], 3, axis=1), weights)

    @property
    def valid(self) -> Bools:
        """(N,) True for the points that the model has."""
        return np.asarray(self.weights.any(axis=1))

    @property
    def nearest_vertices(self) -> Ints:
        """(N,) the vertex with the most weight in each point."""
        return np.asarray(self.vertices[np.arange(len(self.vertices)), self.weights.argmax(axis=1)])

    def of(self, vertices: ArrayLike) -> Floats:
        """The points (..., N, D) on meshes (..., V, D). Missing points are NaN."""
        points: Floats = (np.asarray(vertices)[..., self.vertices, :] * self.weights[..., None]).sum(axis=-2)
        points[..., ~self.valid, :] = np.nan
        return points


def eye_centres(landmarks: Floats) -> Floats:
    """(..., 2, 2) between the lids of iBUG landmarks (..., 68, 2 or 3), right then left."""
    return np.asarray(landmarks[..., _EYE_LIDS, :2].mean(axis=-2))


def derive_keypoints(landmarks: Anchors, ear_vertices: ArrayLike = (-1, -1)) -> Anchors:
    """OpenPose's five points. An eye's centre is the mean of its four lid landmarks."""
    rows = np.vstack([_EYE_LIDS, [NOSE] * 4])
    vertices = landmarks.vertices[rows].reshape(3, -1)
    weights = landmarks.weights[rows].reshape(3, -1) / 4 * landmarks.valid[rows].all(axis=1, keepdims=True)
    ears = Anchors.from_vertices(ear_vertices)
    widen = ((0, 0), (0, vertices.shape[1] - 3))
    return Anchors(
        np.concatenate([vertices, np.pad(ears.vertices, widen, "edge")]),
        np.concatenate([weights, np.pad(ears.weights, widen)]),
    )


@dataclass(frozen=True, eq=False)
class FaceModel:
    """A mean mesh plus linear components. Pairs are ordered right, left, by the subject's sides.

    Attributes:
        mean: (V, 3) in millimetres.
        components: (K, V, 3), each scaled by its prior, so that coefficients are unit normal.
        triangles: (T, 3), wound so that normals point out of the head.
        landmarks: the 68 iBUG points.
        keypoints: OpenPose's five, in the order of `KEYPOINT_NAMES`. A face mask has no ears.
        eyeball: (V,) True for vertices of the eyeballs.
        expression: (K,) True for components that are expressions rather than identity.
        neutral_rotation: (3, 3) the turn, already applied, from the source file's axes to the head frame.
        rings_by_edges: True for the paper's mesh, where a ring of a region is one edge wide.
    """

    name: str
    mean: Floats = field(repr=False)
    components: Floats = field(repr=False)
    triangles: Ints = field(repr=False)
    landmarks: Anchors = field(repr=False)
    keypoints: Anchors = field(repr=False)
    eyeball: Bools = field(repr=False)
    expression: Bools = field(repr=False)
    neutral_rotation: Floats = field(repr=False)
    credit: str = field(default="", repr=False)
    rings_by_edges: bool = field(default=False, repr=False)

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def canthi(self) -> Ints:
        """(2,) the vertices of the inner eye corners."""
        return self.landmarks.nearest_vertices[list(CANTHI)]

    @cached_property
    def mean_landmarks(self) -> Floats:
        """(68, 3) on the mean shape; NaN where the model lacks a point."""
        return self.landmarks.of(self.mean.astype(np.float64))

    @cached_property
    def landmark_components(self) -> Floats:
        """(K, 68, 3) how each component moves the landmarks; zero where the model lacks a point."""
        return np.nan_to_num(self.landmarks.of(self.components).astype(np.float64))

    def shape(self, coefficients: ArrayLike) -> Floats:
        """Meshes (..., V, 3), float32, for unit-normal coefficients (..., K)."""
        given = np.asarray(coefficients, np.float32)
        if given.shape[-1:] != (self.n_components,):
            raise ValueError(f"expected coefficients of shape (..., {self.n_components}), got {given.shape}")
        # One product per head: in a matrix product, a row's rounding depends on its place in the batch.
        rows = np.ascontiguousarray(given)[..., None, :]
        basis = self.components.reshape(self.n_components, self.mean.size)
        moves = np.empty((*rows.shape[:-1], self.mean.size), np.float32)
        for start in range(0, self.mean.size, _TILE):
            tile = slice(start, start + _TILE)
            np.matmul(rows, basis[:, tile], out=moves[..., tile])
        meshes: Floats = moves.reshape(*given.shape[:-1], *self.mean.shape)
        meshes += self.mean
        return meshes

    def landmarks_of(self, vertices: ArrayLike) -> Floats:
        """The iBUG points (..., 68, D) of meshes (..., V, D); NaN where the model lacks one."""
        return self.landmarks.of(vertices)

    def keypoints_of(self, vertices: ArrayLike) -> Floats:
        """Eye centres, nose tip and ears (..., 5, D) of meshes (..., V, D); NaN where the model lacks one."""
        return self.keypoints.of(vertices)
