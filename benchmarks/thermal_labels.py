"""How `hpe-convert thermal` judges real labels, sound and misplaced, and how well it marks glasses.

python benchmarks/thermal_labels.py SAMPLES     (or set HPE_SAMPLES)

SAMPLES holds facedb/landmarks_only, sftl54/landmarks48_no_images.json, charlotte and knapik.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import print_table

import dl3dmm
from hpe_convert import thermal
from hpe_convert.eyes.labelled import SURVEYED_FRAMES, survey_pictures
from hpe_convert.jobs.thermal.judge import JUDGED_FRAMES
from hpe_datasets.landmarks import CANTHI

SETS = {
    "FaceDB": "facedb/landmarks_only",
    "SF-TL54": "sftl54/landmarks48_no_images.json",
    "Charlotte": "charlotte",
    "Knapik": "knapik",
}
TURNS = np.radians(range(0, 360, 45))
SHIFTS_MM = 10 * np.column_stack([np.cos(TURNS), np.sin(TURNS)])


def sample(store):
    landmarks, groups = store.heads.landmarks.astype(float), store.heads.group.tolist()
    rows = dl3dmm.sound_frames(landmarks, groups, JUDGED_FRAMES)
    scale = dl3dmm.fit_landmarks(dl3dmm.builtin_head(), landmarks[rows]).scale[:, None, None]
    return rows, landmarks[rows], [groups[row] for row in rows], scale


def against_faces(store):
    _, landmarks, subjects, scale = sample(store)

    def judged(canthi):
        moved = landmarks.copy()
        moved[:, CANTHI] = canthi
        offsets = dl3dmm.judge_offsets(moved, subjects)
        return np.linalg.norm(offsets.median_mm[CANTHI, :], axis=1).max(), bool(offsets.mistakes)

    own = landmarks[:, CANTHI]
    shifted = [judged(own + scale * shift * [[1, 1], [side, 1]]) for shift in SHIFTS_MM for side in (1, -1)]
    return cells([judged(own)]), cells([judged(dl3dmm.eye_centres(landmarks))]), cells(shifted)


def against_pictures(store):
    rows, landmarks, subjects, scale = sample(store)
    images = [store.image_bytes(store.heads.image[row]) for row in rows[:SURVEYED_FRAMES]]

    def judged(shift):
        survey = survey_pictures(zip(images, landmarks + scale * shift, subjects, strict=False))
        return np.nan if survey.offset_mm is None else np.hypot(*survey.offset_mm), bool(survey.mistake)

    return cells([judged(0)]), "", cells([judged(shift) for shift in SHIFTS_MM])


def cells(results):
    distances_mm, fails = np.transpose(results)
    span = " to ".join(dict.fromkeys(f"{value:.1f}" for value in (distances_mm.min(), distances_mm.max())))
    return f"{span} mm; {fails.sum():.0f} of {len(fails)} fail"


def glasses(store):
    bare = np.array(["NoGlasses" in name for name in store.heads.id])
    for driver in sorted(set(store.heads.group)):
        parts = (store.thermal.canthus_covered[(store.heads.group == driver) & own] for own in (~bare, bare))
        yield driver, *(f"{part.sum()} of {part.size}" for part in parts)


def main(samples, work):
    stores = {
        name: thermal(samples / source, work / name, images=name == "Knapik", workers=1)
        for name, source in SETS.items()
    }
    rows = [(name, *against_faces(store)) for name, store in stores.items()]
    rows.append(("Knapik's pictures, all points moved", *against_pictures(stores["Knapik"])))
    print_table(["Set", "As it is", "On the pupils", "10 mm off"], rows)
    print_table(["Driver", "Covered, with glasses", "Covered, without"], list(glasses(stores["Knapik"])))


if __name__ == "__main__":
    if folder := sys.argv[1] if sys.argv[1:] else os.environ.get("HPE_SAMPLES"):
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(folder), Path(scratch))
    else:
        print(__doc__)
