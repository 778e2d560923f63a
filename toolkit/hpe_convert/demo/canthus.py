"""The demo's canthus step: generated frames and keypoints, read and then scored against their own store."""

from pathlib import Path

from hpe_convert.jobs.canthus import canthus
from hpe_convert.jobs.thermal import thermal
from hpe_convert.scoring.canthi import score_canthi
from hpe_convert.synth.faces import keypoints_of
from hpe_convert.synth.thermal import UNIT, thermal_faces, write_thermal_set
from hpe_datasets.io.tables import write_csv
from hpe_datasets.keypoints import POINTS

_FRAMES = 8
_MAX_YAW_DEG = 35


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
