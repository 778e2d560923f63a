"""Before anything is fitted: are the landmarks where faces have them, and what may calibration absorb?"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import dl3dmm
from hpe_convert.eyes.labelled import Survey
from hpe_convert.metrics import face_size_px, nme_percent
from hpe_convert.store.format import CALIBRATION_FILE
from hpe_convert.store.thermal_fit import mean_percent
from hpe_datasets.arrays import Floats
from hpe_datasets.errors import InputError
from hpe_datasets.landmarks import CANTHI, INNER

JUDGED_FRAMES = 256
_CALIBRATION_FRAMES = 128  # Three times as many change the errors by under 0.01 points.
_LISTED = 6


def refuse_mistakes(source: Path, mistakes: Sequence[str]) -> None:
    if mistakes:
        raise InputError(
            f"{source}: the landmarks are misplaced, and the ground truth would be too:{_listed(mistakes)}\n"
            "Mend the labels, or their --scheme. To look at them, --keep-misplaced writes the store uncalibrated."
        )


def load_calibration(path: Path) -> dl3dmm.Calibration:
    """From its file or its store. Raises `InputError` if it has learnt a mistake."""
    calibration = dl3dmm.load_calibration(path / CALIBRATION_FILE if path.is_dir() else path)
    if mistakes := dl3dmm.judge_calibration(calibration):
        raise InputError(f"{path}: this calibration has learnt misplaced landmarks:{_listed(mistakes)}")
    return calibration


def estimate_calibration(
    model: dl3dmm.FaceModel, groups: Sequence[str], landmarks: Floats
) -> tuple[dl3dmm.Calibration | None, str]:
    """A set's own calibration, or why it has none."""
    calibration = None
    if len(groups) >= dl3dmm.MIN_FRAMES and len(set(groups)) >= dl3dmm.MIN_SUBJECTS:
        rows = dl3dmm.sound_frames(landmarks, groups, _CALIBRATION_FRAMES)
        calibration = dl3dmm.estimate_calibration(model, landmarks[rows], [groups[row] for row in rows])
    if calibration is None:
        return None, f"it needs {dl3dmm.MIN_FRAMES} sound frames of {dl3dmm.MIN_SUBJECTS} subjects"
    if mistakes := dl3dmm.judge_calibration(calibration):
        return None, f"in its estimate, {mistakes[0]}"
    return calibration, ""


def errors_before_calibration(model: dl3dmm.FaceModel, landmarks: Floats, protocol: str) -> dict[str, Any]:
    """The mean errors of the plain model on the judged frames."""
    fit = dl3dmm.fit_landmarks(model, landmarks, protocol=protocol)
    size_px = face_size_px(landmarks, fit.landmarks)
    canthi_xy = fit.project(
        model.mean[model.canthi] + np.tensordot(fit.coefficients, model.components[:, model.canthi], 1)
    )[..., :2]
    return {
        "frames": len(landmarks),
        "inner_nme": mean_percent(nme_percent(fit.landmarks[:, INNER], landmarks[:, INNER], size_px)),
        "canthus_nme": mean_percent(nme_percent(canthi_xy, landmarks[:, CANTHI], size_px)),
    }


def judged_entry(offsets: dl3dmm.Offsets, survey: Survey | None, mistakes: Sequence[str]) -> dict[str, Any]:
    """What the manifest keeps of the checks."""
    distances_mm = np.linalg.norm(offsets.median_mm[CANTHI, :], axis=1).round(1).tolist()
    seen_mm = survey.offset_mm if survey else None
    return {
        "from_usual_place_mm": [None if np.isnan(value) else value for value in distances_mm],
        "from_pictures_mm": None if seen_mm is None else round(float(np.hypot(*seen_mm)), 1),
        "mistakes": list(mistakes),
    }


def _listed(mistakes: Sequence[object]) -> str:
    more = len(mistakes) - _LISTED
    return "".join(f"\n  {line}" for line in [*mistakes[:_LISTED], *[f"and {more} more"] * (more > 0)])
