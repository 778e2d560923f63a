"""From a fit to the columns of thermal ground truth."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

import dl3dmm
from hpe_convert.eyes.labelled import covered_canthi, frame_of
from hpe_convert.metrics import face_size_px, nme_percent
from hpe_convert.store.schema import ThermalColumns
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.landmarks import INNER

_MESHES_IN_CACHE = 16


def thermal_columns(
    model: dl3dmm.FaceModel, regions: dl3dmm.Regions, fit: dl3dmm.Fit, landmarks: Floats
) -> dict[str, Array]:
    """The `/thermal` columns of heads that were fitted to these landmarks (H, 68, 2)."""
    vertices = np.empty((len(landmarks), *model.mean.shape), np.float32)
    visible = np.empty(vertices.shape[:2], bool)
    for start in range(0, len(landmarks), _MESHES_IN_CACHE):
        rows = slice(start, start + _MESHES_IN_CACHE)
        vertices[rows] = fit[rows].vertices(model)
        visible[rows] = fit[rows].visible(model, vertices[rows])
    thermal = ThermalColumns({})
    thermal.coefficients, thermal.camera, thermal.landmarks_fit = fit.coefficients, fit.camera, fit.landmarks
    thermal.vertices, thermal.visible = vertices, np.packbits(visible, axis=1)
    thermal.nme = nme_percent(
        fit.landmarks[:, INNER], landmarks[:, INNER], face_size_px(landmarks, fit.landmarks)
    )
    thermal.canthus, thermal.canthus_visible = vertices[:, model.canthi, :2], visible[:, model.canthi]
    thermal.hull = regions.hulls(vertices)
    return dict(thermal.columns)


def covered_column(images: Sequence[bytes], owners: Array, fit: dl3dmm.Fit) -> Array:
    """`canthus_covered` (H, 2) of heads that are in the image files of these numbers."""
    covered = np.zeros((len(owners), 2), bool)
    for owner, heads in groupby(range(len(owners)), owners.__getitem__):
        if (frame := frame_of(images[owner])) is not None:
            for head in heads:
                covered[head] = covered_canthi(frame, fit[head])
    return covered
