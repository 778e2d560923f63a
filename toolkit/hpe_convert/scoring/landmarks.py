"""Which of a store's landmarks count, and how far a network's lie from them."""

from dataclasses import dataclass

import numpy as np

from hpe_convert.cube import cube2pose
from hpe_convert.metrics import mean_or_none
from hpe_convert.store import Store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.landmarks import CANTHI, INNER, LANDMARK_COUNT
from hpe_datasets.records import EDGE_MM


@dataclass(frozen=True)
class LandmarkErrors:
    """Mean distances from the labels, in millimetres on a head of the label's size. None where none was scored.

    `inner_mm` is over the `inner_points` that both sides have, the jaw left out. `canthus_mm` is over the `canthi`
    that are neither hidden nor covered.
    """

    inner_points: int
    inner_mm: float | None
    canthi: int
    canthus_mm: float | None

    def to_text(self) -> str:
        rows = (
            ("landmarks, without the jaw", self.inner_points, self.inner_mm),
            ("canthi, bare and in view", self.canthi, self.canthus_mm),
        )
        return "\n".join(
            f"{name}: {mm:.2f} mm from the labels, over {count:,} points"
            if count
            else f"{name}: none to score"
            for name, count, mm in rows
        )


def usable_landmarks(store: Store, rows: Array) -> Floats:
    """The labels (..., 68, 2) of these heads. NaN for missing points, and for canthi that are hidden or covered."""
    if store.heads.landmarks is None:
        return np.full((*rows.shape, LANDMARK_COUNT, 2), np.nan)
    landmarks = store.heads.landmarks[rows].astype(float)
    if store.thermal:
        shown = store.thermal.canthus_in_sight[rows]
        landmarks[..., CANTHI, :] = np.where(shown[..., None], landmarks[..., CANTHI, :], np.nan)
    return landmarks


def landmark_errors(store: Store, rows: Array, found: Floats) -> LandmarkErrors:
    """`found` (N, 68, 2) has the landmarks of the heads in `rows`."""
    mm_per_px = EDGE_MM / cube2pose(store.heads.cube[rows]).edge_px
    gaps_mm = np.linalg.norm(found - usable_landmarks(store, rows), axis=2) * mm_per_px[:, None]
    inner, canthi = (part[np.isfinite(part)] for part in (gaps_mm[:, INNER], gaps_mm[:, CANTHI]))
    return LandmarkErrors(inner.size, mean_or_none(inner), canthi.size, mean_or_none(canthi))
