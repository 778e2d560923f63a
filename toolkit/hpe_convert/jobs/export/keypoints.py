"""The sets of points that COCO and YOLO exports can hold as their keypoints."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hpe_convert.errors import InputError
from hpe_convert.jobs.export.base import Batch, Exporter
from hpe_convert.jobs.export.options import USUAL_KEYPOINTS
from hpe_convert.store import HeadColumns, ThermalColumns
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.landmarks import CANTHI, LANDMARK_COUNT, MIRROR_ORDER

UNKNOWN, HIDDEN, VISIBLE = range(3)  # COCO's flags, which Ultralytics shares.
_DEPTH_SLACK_MM = 8.0  # A person's face is not the mean one, and points on its outline count as seen.
_BLOCK_HEADS = 256


class KeypointSet(NamedTuple):
    """`locate` gives the points (H, N, 2) and whether the head itself leaves each in sight (H, N).

    `sigma` is the tolerance of every point in the OKS score, as a fraction of the head box's side.
    """

    names: Sequence[str]
    mirror_order: list[int]
    lines: Sequence[Sequence[int]]
    sigma: float
    locate: Callable[[Batch], tuple[Array, Array]]

    @property
    def sigmas(self) -> list[float]:
        return [self.sigma] * len(self.names)

    @property
    def skeleton(self) -> list[list[int]]:
        """COCO numbers the points from 1."""
        return [[line[at] + 1, line[at + 1] + 1] for line in self.lines for at in range(len(line) - 1)]

    def of(self, batch: Batch) -> Floats:
        """(H, N, 3): x, y and a flag. A point outside its image is hidden, and an unknown one is all zeros."""
        xy, in_sight = self.locate(batch)
        flags = np.where(in_sight & batch.in_image(xy), VISIBLE, HIDDEN)
        points = np.concatenate([xy, flags[..., None]], axis=2)
        points[~np.isfinite(xy).all(axis=2) | batch.heads.ignore[:, None]] = UNKNOWN
        return points


def _vertices(batch: Batch) -> tuple[Array, Array]:
    return batch.heads.cube, np.ones(batch.heads.cube.shape[:2], bool)


def _landmarks(batch: Batch, chosen: Sequence[int] = range(LANDMARK_COUNT)) -> tuple[Array, Array]:
    """A store does not say which landmarks are hidden, so the mean head is turned to each pose."""
    import dl3dmm

    heads, model = batch.heads, dl3dmm.builtin_head()
    if heads.landmarks is None:  # A shard of a merged store may have none.
        return np.full((len(heads.id), len(chosen), 2), np.nan), np.zeros((len(heads.id), len(chosen)), bool)
    vertices = model.landmarks.nearest_vertices[list(chosen)]
    in_sight = [
        dl3dmm.visible_vertices(
            model.mean @ heads.rotation[at : at + _BLOCK_HEADS].mT,
            model.triangles,
            vertices,
            tolerance=_DEPTH_SLACK_MM,
        )
        for at in range(0, len(heads.id), _BLOCK_HEADS)
    ]
    landmarks = heads.landmarks.copy()
    if truth := batch.shard.thermal:
        landmarks[:, CANTHI] = _uncovered(landmarks[:, CANTHI], truth)
    return landmarks[:, list(chosen)], np.concatenate(in_sight)


def _uncovered(canthi_xy: Floats, truth: ThermalColumns) -> Floats:
    """Canthi behind glasses become unknown, since trainers and scores count a point that is only hidden."""
    return np.where(truth.behind_glasses[..., None], np.nan, canthi_xy)


def _canthi(batch: Batch) -> tuple[Array, Array]:
    truth = batch.shard.thermal
    return (_uncovered(truth.canthus, truth), truth.canthus_visible) if truth else _landmarks(batch, CANTHI)


_VERTEX_NAMES = [
    f"{face}_{corner}"
    for face in ("front", "back")
    for corner in ("top_left", "top_right", "bottom_right", "bottom_left")
]
_CUBE_LINES = [(0, 1, 2, 3, 0), (4, 5, 6, 7, 4), *((vertex, vertex + 4) for vertex in range(4))]
# In iBUG order: each feature, its number of landmarks, and whether its outline is closed.
_FEATURES = (
    ("jaw", 17, False),
    ("right_brow", 5, False),
    ("left_brow", 5, False),
    ("nose_bridge", 4, False),
    ("nose_base", 5, False),
    ("right_eye", 6, True),
    ("left_eye", 6, True),
    ("outer_lip", 12, True),
    ("inner_lip", 8, True),
)
_LANDMARK_NAMES = [f"{feature}_{number}" for feature, count, _ in _FEATURES for number in range(count)]
_FACE_LINES = [
    [_LANDMARK_NAMES.index(f"{feature}_{number % count}") for number in range(count + closed)]
    for feature, count, closed in _FEATURES
]
_SETS = {
    "cube": KeypointSet(_VERTEX_NAMES, [vertex ^ 1 for vertex in range(8)], _CUBE_LINES, 0.05, _vertices),
    "landmarks": KeypointSet(_LANDMARK_NAMES, MIRROR_ORDER.tolist(), _FACE_LINES, 0.025, _landmarks),
    "canthi": KeypointSet(["right_inner_canthus", "left_inner_canthus"], [1, 0], [(0, 1)], 0.025, _canthi),
}


def keypoints_of(exporter: Exporter) -> KeypointSet:
    """The set that the options name. Raises `InputError` if the store lacks those points."""
    name, store = exporter.options.keypoints or USUAL_KEYPOINTS, exporter.store
    if name != "cube" and HeadColumns.landmarks.name not in store.column_names:
        raise InputError(f"{store.path} has no landmarks, which --keypoints {name} needs")
    return _SETS[name]
