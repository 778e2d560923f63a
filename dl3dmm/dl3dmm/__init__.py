"""Linear face models: fitting to landmarks, regions, visibility, rendering and dictionary learning."""

from dl3dmm.calibration import MIN_FRAMES, MIN_SUBJECTS, Calibration, estimate_calibration, load_calibration
from dl3dmm.checks import Verdict, judge_landmarks, misfit_mm
from dl3dmm.errors import ModelError
from dl3dmm.fit import CANTHUS_DEPTH_MM, SKIN_DEPTH_MM, Fit, fit_landmarks, fit_points, is_half_face
from dl3dmm.formats.load import load_landmark_vertices, load_model, mean_keypoints
from dl3dmm.formats.meshes import Registered, read_registered_meshes
from dl3dmm.formats.npz import builtin_head, save_model
from dl3dmm.learn import Learnt, RebuildError, learn_dictionary, rebuild_error
from dl3dmm.mesh import vertex_normals
from dl3dmm.model import CANTHI, INNER, JAW, KEYPOINT_NAMES, NOSE, Anchors, FaceModel, eye_centres
from dl3dmm.offsets import Mistake, Offsets, judge_calibration, judge_offsets, sound_frames
from dl3dmm.places import PLACES, with_places
from dl3dmm.protocols import PROTOCOLS
from dl3dmm.regions import RING_MM, RINGS, Regions, canthus_regions
from dl3dmm.render import Raster, rasterise
from dl3dmm.similarity import Similarity, fit_similarity
from dl3dmm.visibility import hidden_point_removal, visible_vertices

__all__ = [
    "CANTHI",
    "CANTHUS_DEPTH_MM",
    "INNER",
    "JAW",
    "KEYPOINT_NAMES",
    "MIN_FRAMES",
    "MIN_SUBJECTS",
    "NOSE",
    "PLACES",
    "PROTOCOLS",
    "RINGS",
    "RING_MM",
    "SKIN_DEPTH_MM",
    "Anchors",
    "Calibration",
    "FaceModel",
    "Fit",
    "Learnt",
    "Mistake",
    "ModelError",
    "Offsets",
    "Raster",
    "RebuildError",
    "Regions",
    "Registered",
    "Similarity",
    "Verdict",
    "builtin_head",
    "canthus_regions",
    "estimate_calibration",
    "eye_centres",
    "fit_landmarks",
    "fit_points",
    "fit_similarity",
    "hidden_point_removal",
    "is_half_face",
    "judge_calibration",
    "judge_landmarks",
    "judge_offsets",
    "learn_dictionary",
    "load_calibration",
    "load_landmark_vertices",
    "load_model",
    "mean_keypoints",
    "misfit_mm",
    "rasterise",
    "read_registered_meshes",
    "rebuild_error",
    "save_model",
    "sound_frames",
    "vertex_normals",
    "visible_vertices",
    "with_places",
]
