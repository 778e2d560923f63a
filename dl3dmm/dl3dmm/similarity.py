"""The turn, scale and shift that take one set of 3D points onto another."""

from typing import NamedTuple

import numpy as np

from dl3dmm.arrays import Floats


class Similarity(NamedTuple):
    """Target = scale * rotation @ source + shift."""

    rotation: Floats  # (..., 3, 3)
    scale: Floats  # (...)
    shift: Floats  # (..., 3)

    def apply(self, points: Floats) -> Floats:
        """Points (N, 3) of the source, as (..., N, 3) of the target."""
        linear = self.scale[..., None, None] * self.rotation
        return points @ linear.mT + self.shift[..., None, :]


def fit_similarity(
    source: Floats, target: Floats, weights: Floats | None = None, *, match_spread: bool = False
) -> Similarity:
    """Least squares (Umeyama, 1991) for points (..., N, 3), which broadcast. Without any weight, the fit is NaN.

    The least-squares scale falls as the two shapes differ. `match_spread` takes the ratio of their sizes
    instead (Horn, 1987), which suits two different faces.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        # A product is many times faster than `mean` down rows of 3.
        if weights is None:
            share = np.full((1, source.shape[-2]), 1 / source.shape[-2])
        else:
            share = (weights / weights.sum(axis=-1, keepdims=True))[..., None, :]
        origin, goal = share @ source, share @ target
        start, end = source - origin, target - goal
        weighted = start if weights is None else start * share.mT
        covariance = end.mT @ weighted
        rotation = _best_rotation(covariance)
        if match_spread:
            scale = np.sqrt(_inner(end if weights is None else end * share.mT, end) / _inner(weighted, start))
        else:
            scale = _inner(rotation, covariance) / _inner(weighted, start)
    shift = goal - scale[..., None, None] * origin @ rotation.mT
    return Similarity(rotation, scale, shift[..., 0, :])


def _best_rotation(covariance: Floats) -> Floats:
    known = np.isfinite(covariance).all(axis=(-1, -2), keepdims=True)
    u, _, vt = np.linalg.svd(np.where(known, covariance, 0))
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]  # Never a mirror.
    return np.where(known, u @ vt, np.nan)


def _inner(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("...ij,...ij", first, second))
