import numpy as np
import pytest
from support.thermal import face, faces

from dl3dmm import judge_landmarks

SOUND = np.array([*faces(24).values()])
SOUND += np.random.default_rng(0).normal(0, 1, SOUND.shape)


def reordered(*runs):
    return SOUND[:, np.concatenate([list(run) for run in runs])]


def keeping(*points):
    return np.where(np.isin(np.arange(68), points)[:, None], SOUND, np.nan)


def moved(points, shift_px):
    return SOUND + np.isin(np.arange(68), points)[:, None] * shift_px


FAULTS = {
    "swapped_axes": [SOUND[..., ::-1]],
    "mirrored": [SOUND * (-1, 1) + (639, 0)],
    "flipped_y": [SOUND * (1, -1) + (0, 479)],
    "wrong_order": [
        reordered(range(17), range(36, 48), range(17, 22), range(27, 36), range(22, 27), range(48, 68)),
        reordered(range(36), range(42, 48), range(36, 42), range(48, 68)),
        reordered(range(42), (45, 44, 43, 42, 47, 46), range(48, 68)),
        reordered(range(36), (37, 38, 39, 40, 41, 36, 43, 44, 45, 46, 47, 42), range(48, 68)),
        reordered(range(22), range(26, 21, -1), range(27, 68)),
        reordered(np.random.default_rng(0).permutation(68)),
    ],
    "too_few_points": [keeping(), keeping(30, 36, 45, 48), keeping(*range(48, 68)), keeping(*range(27))],
    "too_small": [SOUND / (640, 480), SOUND * 0 + 5],
    "outside_image": [SOUND * 3],
    "poor_fit": [moved((18, 24, 33, 50, 57, 65), (400, 90))],
}


@pytest.mark.parametrize(("reason", "landmarks"), [(name, case) for name in FAULTS for case in FAULTS[name]])
def test_each_fault_gets_its_own_reason(reason, landmarks):
    faults = judge_landmarks(landmarks, (640, 480)).faults
    assert [fault[0] for fault in faults.values()] == [reason] * len(landmarks)


def test_sound_faces_pass_at_any_roll_and_with_half_a_profile_missing():
    turned = np.array([face((yaw, 10, roll), 3) for yaw in (-60, 0, 60) for roll in (0, 90, 180, -90)])
    profile = face((85, 0, 0), 3)
    profile[[*range(8), *range(17, 22), 31, 32, *range(36, 42), 48, 49, 50, 58, 59, 60, 61, 67]] = np.nan
    verdict = judge_landmarks(np.concatenate([SOUND, keeping(*range(17, 48)), turned, [profile]]), (640, 480))
    assert (verdict.faults, set(verdict.notes[:-1]), verdict.ignore.any()) == ({}, {""}, False)
    assert verdict.notes[-1] == "approximate: from one side of the face"


def test_one_wild_point_is_noted():
    verdict = judge_landmarks(moved([39], (60, -40)))
    assert not verdict.faults
    assert all(note.endswith(": 39") for note in verdict.notes)


def test_a_swapped_profile_is_never_confident():
    profiles = np.array([face((yaw, 0, 0), 1)[:, ::-1] for yaw in (-89, -80, -72, 72, 80, 89)])
    verdict = judge_landmarks(profiles)
    assert all(row in verdict.faults or verdict.ignore[row] for row in range(len(profiles)))


def test_a_distant_face_is_approximate():
    verdict = judge_landmarks(np.stack([SOUND[0], SOUND[0] / 12]))
    assert (verdict.faults, verdict.approximate.tolist()) == ({}, [False, True])


def test_advice_is_the_caller_s():
    verdict = judge_landmarks(np.stack([FAULTS["swapped_axes"][0][0], FAULTS["mirrored"][0][0]]))
    advised = verdict.with_advice({"swapped_axes": "Swap them"})
    assert "--" not in verdict.faults[0][1]
    assert advised.faults == verdict.faults | {0: ("swapped_axes", f"{verdict.faults[0][1]}. Swap them")}
