"""Following a head by its warmth alone, while its face is turned away or covered."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from hpe_convert.eyes.bare import HeadView
from hpe_convert.jobs.canthus.locate import Location
from hpe_datasets.arrays import Array, Floats

_GRID_MM = np.mgrid[-100:101:10, -90:111:10].reshape(2, -1).T
_COLDEST, _WARMEST = -0.35, 0.15  # Of skin, from the face's warmest and as shares of its contrast.
_LEAST_SHARE = 0.4  # Of the skin that showed with the face.
_STEPS = 3


class WarmHead(NamedTuple):
    """A head at `xy`, which had `samples` of skin when its face was last seen. Its fields are JSON values."""

    xy: Sequence[float]
    px_per_mm: float
    skin_range: Sequence[float]
    samples: int

    @classmethod
    def of(cls, frame: Array, face: Location, view: HeadView) -> Self:
        skin_range = [view.skin + share * view.contrast for share in (_COLDEST, _WARMEST)]
        head = cls(face.eyes.mean(axis=0).tolist(), face.px_per_mm, skin_range, 0)
        return head._replace(samples=len(head._skin_xy(frame)))

    def followed(self, frame: Array) -> Self | None:
        """The head in the next frame, or None if it has left."""
        head = self
        for _ in range(_STEPS):
            if len(skin := head._skin_xy(frame)) <= _LEAST_SHARE * self.samples:
                return None
            head = head._replace(xy=(skin.mean(axis=0) - self.px_per_mm * _GRID_MM.mean(axis=0)).tolist())
        return head

    def _skin_xy(self, frame: Array) -> Floats:
        points = self.xy + self.px_per_mm * _GRID_MM
        points = points[((points >= 0) & (points <= np.subtract(frame.shape[::-1], 1))).all(axis=1)]
        x, y = points.round().astype(int).T
        values = frame[y, x]
        return np.asarray(points[(values >= self.skin_range[0]) & (values <= self.skin_range[1])])
