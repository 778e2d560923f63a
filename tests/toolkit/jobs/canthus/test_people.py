"""One number and one row for each person."""

import cv2
import numpy as np
import pytest
from support.canthus import LEFT_C, read_rows, scene, with_glasses, write_keypoints

from hpe_convert.jobs.canthus import CanthusMeter, canthus
from hpe_convert.jobs.canthus.people import people_in

NOBODY = np.full((120, 160), 22, np.float32), []


@pytest.fixture(scope="module")
def view():
    return scene(px_per_mm=0.45, nose_xy=(80, 65), size_wh=(160, 120))


def person(view, seed, blotches_c=2.0):
    """A frame and its keypoints. Cool blotches, clear of the eyes, are what sets this person apart."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(120, 160)), (0, 0), 3)
    y = np.arange(120)[:, None]
    is_free = (view.celsius > 30) & (np.abs(y - view.canthi[0, 1]) > 9)
    return view.celsius - blotches_c * is_free * (noise > 0), view.keypoints


def numbers(frames):
    meter = CanthusMeter("celsius", fps=9)
    found = [face for frame in frames for face in meter.update(*frame)]
    return [meter.joined.get(face.face, face.face) for face in found], found


@pytest.mark.parametrize("gap", [0, 2, 12])
def test_the_next_in_a_queue_gets_a_new_number_and_window(view, gap):
    whose, found = numbers([*[person(view, 0)] * 5, *[NOBODY] * gap, *[person(view, 1)] * 5])
    assert whose == [0] * 5 + [1] * 5
    assert np.isnan([face.window_value for face in found[5:7]]).all()


def test_someone_who_steps_out_and_back_keeps_their_number(view):
    assert set(numbers([*[person(view, 0)] * 4, *[NOBODY] * 20, *[person(view, 0)] * 4])[0]) == {0}


def test_a_head_is_followed_while_its_face_is_not_seen(view):
    before, points = person(view, 0)
    after = 0.25 * before + 0.75 * person(view, 1)[0]
    unseen = [(np.roll(before, step, axis=1), []) for step in range(20)]
    ending = [(np.roll(after, 20, axis=1), points + np.array([20, 0]))] * 4
    assert set(numbers([*[(before, points)] * 4, *unseen, *ending])[0]) == {0}
    assert set(numbers([*[(before, points)] * 4, *[NOBODY] * 20, *ending])[0]) == {0, 1}


def test_people_csv_has_a_median_or_a_reason_for_each(view, tmp_path):
    warm = [view.celsius + extra for extra in (0, 0.1, 0.2, 0.3, 0.9)]
    glasses = np.roll(with_glasses(view), 40, axis=1)
    np.save(tmp_path / "a.npy", [*warm, *[NOBODY[0]] * 7, *[glasses] * 3])
    rows = [(f"a.npy#{n}", view.keypoints + np.array([40 * (n > 5), 0])) for n in (*range(5), 12, 13, 14)]
    options = {"keypoints": write_keypoints(tmp_path / "k.csv", rows), "sequences": "recordings"}
    result = canthus(tmp_path / "a.npy", tmp_path / "out", unit="celsius", **options)
    read, refused = read_rows(result.people)
    assert float(read["celsius"]) == pytest.approx(LEFT_C + 0.2, abs=0.1)
    assert float(read["spread"]) == pytest.approx(0.2, abs=0.02)
    assert (read["image"], read["frames_used"], read["best_image"]) == (
        "a.npy",
        "5",
        f"a.npy#{read['best_frame']}",
    )
    assert (refused["face"], refused["celsius"], refused["reason"]) == ("1", "", "glasses")
    assert (result.record["people"], result.record["people_read"]) == (2, 1)


def summary(*frames):
    """Of one person's frames, each a reason or (degrees, pixels per mm)."""
    base = {"image": "a", "face": 0, "unit": "celsius", "yaw": 0, "pitch": 0, "eye_match": 0.6, "reason": ""}
    rows = [
        base
        | {"frame": n}
        | ({"reason": one} if isinstance(one, str) else {"celsius": one[0], "px_per_mm": one[1]})
        for n, one in enumerate(frames)
    ]
    return next(people_in(rows, "a"))


def test_frames_from_far_off_are_not_used():
    row = summary(*[(33, 0.25)] * 9, (35, 0.5), (35.2, 0.6), (35.1, 0.5))
    assert (row["celsius"], row["frames_used"], row["best_frame"]) == (35.1, 3, 10)


def test_stray_readings_among_glasses_are_no_reading():
    assert summary(*["glasses", "glasses", (33, 0.5)] * 5, *["too_small"] * 20)["reason"] == "glasses"
    assert summary((35, 0.5), (35, 0.5))["reason"] == "too_few_frames"
