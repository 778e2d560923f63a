"""Whether a thermal store's ground truth rests on landmarks that lie where faces, and its pictures, have them."""

from collections.abc import Iterator

import numpy as np

import dl3dmm
from hpe_convert.jobs.validate.findings import Finding
from hpe_convert.store import Store
from hpe_convert.store.format import CALIBRATION_FILE

_FRAMES = 1024
_LISTED = 4


def check_ground_truth(store: Store, labels_only: bool) -> tuple[list[Finding], list[str]]:
    """For an undamaged store: the findings, and the checks that could not run."""
    findings, not_run = _check_landmarks(store, labels_only)
    return [*_check_calibration(store), *findings], not_run


def _check_calibration(store: Store) -> Iterator[Finding]:
    if CALIBRATION_FILE not in store.manifest.files:
        return
    try:
        mistakes = dl3dmm.judge_calibration(dl3dmm.load_calibration(store.path / CALIBRATION_FILE))
    except dl3dmm.ModelError as error:
        reason = str(error).replace(str(store.path / CALIBRATION_FILE), CALIBRATION_FILE)
        yield Finding("damage", "unreadable_calibration", reason)
        return
    if mistakes:
        message = f"the calibration has moved the ground truth by a mistake: {_listed(mistakes)}"
        yield Finding("fault", "wrong_calibration", message)


def _check_landmarks(store: Store, labels_only: bool) -> tuple[list[Finding], list[str]]:
    heads, findings, not_run = store.heads, [], []
    if heads.landmarks is None:
        return [], []
    # A merged store may have heads that are not thermal.
    rows = np.flatnonzero(~heads.ignore & np.isfinite(store.thermal.canthus).all(axis=(1, 2)))
    rows = rows[dl3dmm.sound_frames(heads.landmarks[rows].astype(float), heads.group[rows].tolist(), _FRAMES)]
    landmarks, subjects = heads.landmarks[rows].astype(float), heads.group[rows].tolist()
    offsets = dl3dmm.judge_offsets(landmarks, subjects)
    if offsets.mistakes:
        findings.append(Finding("fault", "misplaced_landmarks", _listed(offsets.mistakes)))
    if np.isnan(offsets.median_mm[dl3dmm.CANTHI, :]).all():
        not_run.append("where the canthi lie: that takes a labelled canthus in a face within 45 degrees")
    if labels_only or not store.has_images:
        return findings, not_run

    from hpe_convert.eyes.labelled import MIN_BARE_FRAMES, SURVEYED_FRAMES, survey_pictures

    images = (store.image_bytes(image) for image in heads.image[rows[:SURVEYED_FRAMES]].tolist())
    survey = survey_pictures(zip(images, landmarks, subjects, strict=False))
    if survey.mistake:
        findings.append(Finding("fault", "landmarks_off_the_eyes", survey.mistake))
    if survey.offset_mm is None:
        not_run.append(
            f"the canthi against the pictures: that takes {MIN_BARE_FRAMES} thermal ones of bare eyes"
        )
    if survey.is_thermal and store.thermal.canthus_covered is None:
        not_run.append("glasses: this store does not say which canthi they cover; run `thermal` again")
    return findings, not_run


def _listed(mistakes: list[dl3dmm.Mistake]) -> str:
    more = len(mistakes) - _LISTED
    return "; ".join([*map(str, mistakes[:_LISTED]), *[f"and {more} more"] * (more > 0)])
