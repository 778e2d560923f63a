"""Our own model file, a plain `.npz` that is described in docs/face-models.md."""

from functools import cache
from pathlib import Path
from typing import IO

import numpy as np

from dl3dmm.model import Anchors, FaceModel

FORMAT_VERSION = 1


def save_model(model: FaceModel, file: Path | IO[bytes]) -> None:
    """Write a model that `load_model` reads back unchanged."""
    np.savez_compressed(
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
    with np.load(Path(__file__).parent / "data" / "head.npz") as a:
        return FaceModel(
            str(a["name"]),
            a["mean"],
            a["components"],
            a["triangles"],
            Anchors(a["landmark_vertices"], a["landmark_weights"]),
            Anchors(a["keypoint_vertices"], a["keypoint_weights"]),
            a["eyeball"],
            a["expression"],
            a["neutral_rotation"],
            str(a["credit"]),
        )
