"""Tracks, times and smoothing, on made-up finds."""

from fractions import Fraction

import av
import numpy as np
import pytest

from hpe_convert.boxes import head_box
from hpe_convert.finders.heads import NOTHING_FOUND, FoundHeads
from hpe_convert.jobs.predict.tracks import smoothed, tracked
from hpe_convert.metrics import geodesic_deg
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.frames import Entry, Unread
from hpe_datasets.io.video import frame_clock

CLIP = Entry("clip", "clip.mp4")


def frame(number, *people):
    """Each person is a yaw and the x of their nose."""
    if not people:
        return Unread(CLIP.frame(number), *NOTHING_FOUND)
    count, (yaw, x) = len(people), np.array(people, float).T
    euler, nose, edge = np.c_[yaw, np.zeros((count, 2))], np.c_[x, np.full(count, 50)], np.full(count, 40.0)
    box = head_box(angles_to_matrix(euler), nose, edge)
    names, ones = [f"d{n}" for n in range(count)], np.ones(count)
    placed = (box, euler, nose, edge, 8 * ones, np.zeros((count, 68, 2)))
    return FoundHeads(CLIP.frame(number), "viewing_ray", names, ones < 0, ones, *placed)


def follow(frames, fps=30):
    return tracked(frames, "clip.mp4", lambda number: number / fps)


def errors_deg(results, yaws):
    true = angles_to_matrix(np.c_[yaws, np.zeros((len(yaws), 2))])
    return geodesic_deg([heads.pose.rotation[0] for heads in results], true)


def test_a_person_keeps_their_track_through_a_gap_and_another_order():
    frames = [frame(0, (0, 100), (0, 300)), frame(1), frame(2, (0, 305), (0, 110)), frame(3, (0, 600))]
    first, gap, second, third = follow(frames)
    assert first.track == second.track[::-1] == ["clip.mp4#t0", "clip.mp4#t1"]
    assert (gap, third.track, third.time_s) == (frames[1], ["clip.mp4#t2"], 0.1)


def test_noise_is_halved_also_across_a_yaw_of_180():
    yaws = 150 + np.arange(120) * 0.5
    noisy = yaws + np.random.default_rng(0).normal(0, 4, 120)
    results = list(smoothed(follow(frame(n, (yaw, 100)) for n, yaw in enumerate(noisy))))
    assert errors_deg(results, yaws).mean() < 0.5 * np.abs(noisy - yaws).mean()


def test_steady_motion_does_not_lag_and_people_are_not_mixed():
    frames = (frame(n, (3 * n, 100 + 2 * n), (-20, 400)) for n in range(20))
    results = list(smoothed(follow(frames)))
    assert errors_deg(results, 3 * np.arange(20)).max() < 0.2
    np.testing.assert_allclose([each.nose_xy[0, 0] for each in results], 100 + 2 * np.arange(20), atol=0.1)
    np.testing.assert_allclose([each.euler_deg[1, 0] for each in results], -20)


def test_one_frame_that_takes_the_face_for_the_back_is_outvoted():
    results = list(smoothed(follow(frame(n, (170 if n == 5 else 10, 100)) for n in range(11))))
    assert errors_deg(results, np.full(11, 10)).max() < 0.01
    assert [bool(np.isnan(each.landmarks).all()) for each in results] == [n == 5 for n in range(11)]


def test_frames_that_are_far_apart_in_time_are_left_alone():
    results = smoothed(follow((frame(n, (20 * (n % 2), 100)) for n in range(6)), fps=2))
    np.testing.assert_allclose([each.euler_deg[0, 0] for each in results], [0, 20] * 3, atol=1e-9)


def test_smoothing_reads_only_a_few_frames_ahead():
    frames = follow(frame(n, (0, 100)) for n in range(1000))
    next(smoothed(frames))
    assert next(frames).entry.number < 20


@pytest.mark.parametrize("name", ["phone.mp4", "phone.mkv"])
def test_times_follow_a_varying_frame_rate(tmp_path, name):
    stamps_ms = [0, 40, 80, 280, 320, 900]
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream("libx264", 25, width=32, height=32, time_base=Fraction(1, 1000))
        for stamp in stamps_ms:
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="bgr24")
            picture.pts, picture.time_base = stamp, Fraction(1, 1000)
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    np.testing.assert_allclose([*map(frame_clock(tmp_path / name), range(6))], np.divide(stamps_ms, 1000))
