"""Our own model file, a plain `.npz` that is described in docs/face-models.md."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from dl3dmm.align import landmark_similarity, to_head_frame
from dl3dmm.errors import ModelError
from dl3dmm.formats.files import assemble, check_anchors, finite, read_npz, reading
from dl3dmm.model import Anchors, FaceModel

FORMAT_VERSION = 1
_REQUIRED = ("mean", "components", "triangles", "landmark_vertices")


def save_model(model: FaceModel, file: Path | IO[bytes]) -> None:
    """Write a model that `load_model` reads back unchanged."""
    # Learnt components are dense and do not compress; trying would take seconds.
    dense = np.count_nonzero(model.components) > 0.9 * model.components.size
    (np.savez if dense else np.savez_compressed)(
        file,
        format_version=FORMAT_VERSION,
        name=model.name,
        credit=model.credit,
        mean=model.mean,
        components=model.components,
        triangles=model.triangles,
        landmark_vertices=model.landmarks.vertices,
        landmark_weights=model.landmarks.weights,
        keypoint_vertices=model.keypoints.vertices,
        keypoint_weights=model.keypoints.weights,
        canthi=model.canthi,
        eyeball=model.eyeball,
        expression=model.expression,
        neutral_rotation=model.neutral_rotation,
        rings_by_edges=model.rings_by_edges,
    )


@cache
def builtin_head() -> FaceModel:
    """The whole head that ships with the package, made from MakeHuman's CC0 assets."""
    model = _read(Path(__file__).parents[1] / "data" / "head.npz")[0]
    for shared in (model.mean, model.components, model.triangles):
        shared.flags.writeable = False
    return model


def load_npz(path: Path) -> FaceModel:
    """A model file. One without `neutral_rotation` may use any axes and unit, and is aligned here."""
    with reading(path):
        model, in_head_frame = _read(path)
        if not in_head_frame:
            return to_head_frame(model, builtin_head())
        rotation, scale, _ = landmark_similarity(model, builtin_head())
        if not 0.6 < scale < 1.6 or np.trace(rotation) < 2.7:
            raise ModelError(
                "the mean is not in millimetres in the head frame; leave out neutral_rotation to have it aligned"
            )
        return model


def _read(path: Path) -> tuple[FaceModel, bool]:
    arrays: dict[str, Any] = read_npz(path, _REQUIRED, "a face model")
    if (version := int(arrays.get("format_version", FORMAT_VERSION))) != FORMAT_VERSION:
        raise ModelError(f"model format {version} is not known; this version reads {FORMAT_VERSION}")
    name = str(arrays.get("name", path.stem))
    model = assemble(
        name, arrays["mean"], arrays["components"], arrays["triangles"], _anchors(arrays, "landmark")
    )
    keypoints = _anchors(arrays, "keypoint") if "keypoint_vertices" in arrays else model.keypoints
    check_anchors("keypoint", keypoints, 5, len(model.mean))
    optional: dict[str, Any] = {}
    for key in ("eyeball", "expression", "neutral_rotation"):
        default = getattr(model, key)
        optional[key] = np.asarray(arrays.get(key, default), default.dtype)
        if optional[key].shape != default.shape:
            raise ModelError(f"expected {key} of shape {default.shape}, got {optional[key].shape}")
    model = replace(
        model,
        keypoints=keypoints,
        credit=str(arrays.get("credit", "")),
        rings_by_edges=bool(arrays.get("rings_by_edges", False)),
        **optional,
    )
    return model, "neutral_rotation" in arrays


def _anchors(arrays: dict[str, Any], kind: str) -> Anchors:
    vertices = arrays[f"{kind}_vertices"]
    if vertices.ndim == 1 and vertices.dtype.kind in "iu":
        return Anchors.from_vertices(vertices)
    if f"{kind}_weights" not in arrays:
        raise ModelError(f"{kind}_vertices must be a list of whole numbers, or come with {kind}_weights")
    return Anchors(vertices, finite(f"{kind} weights", arrays[f"{kind}_weights"]))
