"""The demo's canthus step: generated frames and keypoints, read and then scored against their own store."""

from pathlib import Path

import numpy as np

import dl3dmm
from hpe_convert.jobs.canthus import canthus, score_canthi
from hpe_convert.jobs.canthus.locate import eye_centres
from hpe_convert.jobs.thermal import thermal
from hpe_convert.synth.faces import Face
from hpe_convert.synth.thermal import UNIT, thermal_faces, write_thermal_set
from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.tables import write_csv
from hpe_datasets.keypoints import POINTS
from hpe_datasets.records import EDGE_MM

_FRAMES = 8
_MAX_YAW_DEG = 35
_FAR_EAR_HIDES_DEG = 15


def keypoints_of(face: Face) -> Floats:
    """The five points (5, 2) of a generated face, without the ear of a head that is turned away from it."""
    nose = face.landmarks[dl3dmm.NOSE, :2]
    ears_mm = dl3dmm.mean_keypoints(dl3dmm.builtin_head())[3:]
    ears = nose + ears_mm @ angles_to_matrix(face.euler_deg)[:2].T * (face.edge_px / EDGE_MM)
    ears[face.euler_deg[0] * np.array([1, -1]) > _FAR_EAR_HIDES_DEG] = np.nan
    return np.vstack([eye_centres(face.landmarks), nose, ears])


def run(out: Path) -> list[Path]:
    """The table of readings, its overlays and its score."""
    folder = out / "canthus"
    source = write_thermal_set(folder / "source", _FRAMES, subjects=1, max_yaw_deg=_MAX_YAW_DEG)
    faces = thermal_faces(_FRAMES, subjects=1, max_yaw_deg=_MAX_YAW_DEG)
    names = sorted(path.name for path in source.glob("*_frm*.png"))
    write_csv(
        folder / "keypoints.csv",
        ["image", *(f"{point}_{axis}" for point in POINTS for axis in "xy")],
        (
            [name, *keypoints_of(face).round(1).ravel().tolist()]
            for name, face in zip(names, faces, strict=False)
        ),
    )
    result = canthus(
        source,
        folder / "result",
        keypoints=folder / "keypoints.csv",
        unit=UNIT,
        overlays=True,
        overwrite=True,
        progress=False,
    )
    truth = thermal(source, folder / "truth", workers=1, overwrite=True, progress=False)
    (folder / "score.txt").write_text(score_canthi(result.path, truth).to_text() + "\n")
    return [result.table, result.path / "overlays", folder / "score.txt"]
