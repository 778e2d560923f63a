from dataclasses import replace

import numpy as np
import pytest
from support.thermal import faces

import dl3dmm

SUBJECTS = [f"s{n % 4}" for n in range(40)]


def moved(points, offsets_mm, count=40):
    by_point = np.zeros((68, 3))
    by_point[points, :2] = offsets_mm
    return np.array([*faces(count, subjects=4, offsets_mm=by_point).values()])


@pytest.mark.parametrize("turn_deg", range(0, 360, 45))
def test_one_canthus_ten_millimetres_off_is_found_in_any_direction(turn_deg):
    offset_mm = 10 * np.array([np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))])
    (mistake,) = dl3dmm.judge_offsets(moved([42], offset_mm + np.array([2, -1.2])), SUBJECTS).mistakes
    assert (mistake.landmark, mistake.subject) == (42, None)
    np.testing.assert_allclose(mistake.offset_mm, offset_mm, atol=1)


def test_habits_pass():
    habits = moved([39, 42, 19, 24], [(-4, -3), (4, -3), (0, -8), (0, -8)])
    assert dl3dmm.judge_offsets(habits, SUBJECTS).mistakes == []


def test_other_landmarks_are_judged_too():
    text = str(dl3dmm.judge_offsets(moved([33], (0, 22)), SUBJECTS).mistakes[0])
    assert text.startswith("landmark 33 (on the nose) lies 2")
    assert "mm below its place" in text


def test_one_subjects_mistake_does_not_hide_among_the_others():
    landmarks = moved([], 0)
    landmarks[1::4] = moved([39], (0, 10))[1::4]
    mistakes = dl3dmm.judge_offsets(landmarks, SUBJECTS).mistakes
    assert [(one.landmark, one.subject) for one in mistakes] == [(39, "s1")]


def test_faces_without_canthi_and_no_faces_are_not_judged():
    for landmarks in (moved([39, 42], np.nan, 3), np.empty((0, 68, 2))):
        offsets = dl3dmm.judge_offsets(landmarks, SUBJECTS[: len(landmarks)])
        assert (offsets.mistakes, np.isnan(offsets.median_mm[[39, 42]]).all()) == ([], True)


@pytest.mark.parametrize(("down_mm", "wrong"), [(0, set()), (2, set()), (10, {39, 42}), (-45, {39, 42})])
def test_a_calibration_is_judged_by_the_face_that_it_makes(down_mm, wrong):
    plain = dl3dmm.Calibration(np.zeros((68, 3)), "head", dl3dmm.builtin_head().mean_landmarks, 100, 9)
    offsets_mm = np.where(np.isin(np.arange(68), (39, 42))[:, None], (0, down_mm, 0), 0.0)
    assert {one.landmark for one in dl3dmm.judge_calibration(replace(plain, offsets_mm=offsets_mm))} == wrong
