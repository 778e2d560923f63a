"""Linear face models: fitting to landmarks, regions, visibility, rendering and dictionary learning."""

from dl3dmm.errors import ModelError
from dl3dmm.mesh import vertex_normals
from dl3dmm.model import CANTHI, INNER, JAW, KEYPOINT_NAMES, NOSE, Anchors, FaceModel
from dl3dmm.npz import builtin_head, save_model
from dl3dmm.render import Raster, rasterise

__all__ = [
    "CANTHI",
    "INNER",
    "JAW",
    "KEYPOINT_NAMES",
    "NOSE",
    "Anchors",
    "FaceModel",
    "ModelError",
    "Raster",
    "builtin_head",
    "rasterise",
    "save_model",
    "vertex_normals",
]
