"""`panoptic` on a generated dome: labels, frames from 1080p video, and memory, each beside a baseline.

Usage: python benchmarks/panoptic.py [labels] [video] [memory]
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
from harness import CLI, print_table, run_process, timed

from hpe_convert.jobs.panoptic import directmhp, panoptic
from hpe_convert.synth.panoptic import render_frames, write_calibration, write_labels
from hpe_datasets.io.video import read_frames, write_video
from hpe_datasets.readers.panoptic.labels import BODIES, FACES
from hpe_datasets.readers.panoptic.sequence import video_name
from hpe_datasets.readers.panoptic.views import HD_FPS

HD = (1920, 1080)
PEOPLE = 6
KEY_FRAME_INTERVAL = 250  # x264's default.
VIDEO_FRAMES = 3 * KEY_FRAME_INTERVAL


def make_labels(folder, frames):
    """Copies of 50 frames of six people, in 31 cameras."""
    write_calibration(folder, 31, HD)
    write_labels(folder, range(50), PEOPLE)
    for kind in (FACES, BODIES):
        for frame in range(50, frames):
            shutil.copy(*(folder / kind.folder / kind.file_name(number) for number in (frame % 50, frame)))
    return folder


def plain_script(folder, frames):
    """The published way in tidy NumPy: for each camera, parse the file, then fit and box each head."""
    cameras = json.loads(next(folder.glob("calibration*")).read_text())["cameras"]
    theta, phi = np.radians(np.mgrid[0:360:10, 0:180:10].reshape(2, -1))
    sphere = 18 * np.stack([np.cos(theta) * np.sin(phi), np.sin(theta) * np.sin(phi), np.cos(phi)], 1) + (
        0,
        -5,
        5,
    )
    labels = []
    for camera in cameras:
        K, R, t, distortion = (np.array(camera[key], float) for key in ("K", "R", "t", "distCoef"))
        for frame in range(frames):
            for person in json.loads((folder / FACES.folder / FACES.file_name(frame)).read_text())["people"]:
                good = np.array(person["face70"]["averageScore"])[directmhp.LANDMARKS] > 0.1
                b = np.reshape(person["face70"]["landmarks"], (70, 3))[directmhp.LANDMARKS][good]
                a = directmhp.REFERENCE_CM[good]
                covariance = (b - b.mean(0)).T @ (a - a.mean(0))
                u, _, vt = np.linalg.svd(covariance)
                rotation = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
                scale = (rotation * covariance).sum() / ((a - a.mean(0)) ** 2).sum()
                points = scale * (sphere - a.mean(0)) @ rotation.T + b.mean(0)
                pixels = cv2.projectPoints(points, R, t, K, distortion)[0][:, 0]
                labels.append((cv2.RQDecomp3x3(R @ rotation)[0], pixels.min(0), pixels.max(0)))
    return labels


def labels(scratch, frames=1000):
    folder = make_labels(scratch / "labels", frames)

    def job_us(cameras=range(31), **options):
        options |= {"cameras": cameras, "stride": 1, "images": False, "workers": 1, "progress": False}

        def run():
            shutil.rmtree(scratch / "out", ignore_errors=True)
            panoptic(folder, scratch / "out", **options)

        return 1e6 * timed(run, 2) / (frames * PEOPLE * len(cameras))

    plain_us = 1e6 * timed(lambda: plain_script(folder, 10), 2) / (10 * PEOPLE * 31)
    rows = {
        "plain NumPy and OpenCV script": plain_us,
        "default, 31 cameras": job_us(),
        "default, 4 cameras": job_us(range(4)),
        "directmhp, 31 cameras": job_us(protocol="directmhp"),
        "directmhp, 4 cameras": job_us(range(4), protocol="directmhp"),
    }
    print_table(
        ["Labels on one core, JSON to store", "µs a head and camera", "x plain script"],
        [(name, us, plain_us / us) for name, us in rows.items()],
    )


def make_video(path, camera, noise_levels):
    """A moving scene at CRF 20, as in the dataset. One group of pictures is encoded, and repeated."""
    rng = np.random.default_rng(0)
    scene = cv2.add(
        next(render_frames(camera, 1, PEOPLE)), cv2.resize(rng.integers(0, 30, (270, 480, 3), np.uint8), HD)
    )
    noise = (
        rng.normal(0, noise_levels, (HD[1] + 256, HD[0] + 256, 1)).round().astype(np.int16).repeat(3, axis=2)
    )

    def frames():
        for number in range(KEY_FRAME_INTERVAL):
            x, y = rng.integers(0, 256, 2)
            moved = scene.copy()
            moved[300:, 400:1500] = np.roll(scene[300:, 400:1500], 2 * number, axis=1)
            yield cv2.add(moved, noise[y : y + HD[1], x : x + HD[0]], dtype=cv2.CV_8U)

    path.parent.mkdir()
    write_video(path.with_name("group.mp4"), frames(), HD_FPS, crf="20", preset="fast")
    with av.open(path, "w") as whole:
        for repeat in range(VIDEO_FRAMES // KEY_FRAME_INTERVAL):
            with av.open(path.with_name("group.mp4")) as group:
                if not repeat:
                    stream = whole.add_stream_from_template(group.streams.video[0])
                for packet in list(group.demux())[:-1]:
                    packet.pts += repeat * KEY_FRAME_INTERVAL * packet.duration
                    packet.dts += repeat * KEY_FRAME_INTERVAL * packet.duration
                    packet.stream = stream
                    whole.mux(packet)


def opencv_all(path):
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while capture.read()[0]:
        pass


def video(scratch):
    """Sensor noise moves the work from converting frames to decoding those that the wanted ones depend on."""
    for noise_levels in (0, 4):
        time_video(scratch, noise_levels)


def time_video(scratch, noise_levels):
    folder = make_labels(scratch / f"video{noise_levels}", VIDEO_FRAMES)
    path = folder / video_name(0)
    make_video(path, write_calibration(folder, 2, HD).take([0]), noise_levels)
    shutil.copy(path, folder / video_name(1))

    def job(cameras, workers):
        shutil.rmtree(scratch / "out", ignore_errors=True)
        panoptic(folder, scratch / "out", cameras=cameras, stride=60, workers=workers, progress=False)

    calls = {
        "OpenCV, reading every frame": lambda: opencv_all(path),
        "`read_frames`": lambda: sum(1 for _ in read_frames(path, range(0, VIDEO_FRAMES, 60))),
        "whole job, one camera on one core": lambda: job([0], 1),
        "whole job, two cameras on two cores": lambda: job([0, 1], 2),
    }
    # In turns, so that a busy spell on the machine does not fall on one contender alone.
    seconds = np.min([[timed(call, 1) for call in calls.values()] for _ in range(3)], axis=0) / (1, 1, 1, 2)
    megabits = path.stat().st_size * 8e-6 * HD_FPS / VIDEO_FRAMES
    print_table(
        [f"Every 60th of {VIDEO_FRAMES} frames, 1080p at {megabits:.1f} Mbit/s", "s a camera", "x OpenCV"],
        zip(calls, seconds, seconds[0] / seconds, strict=True),
    )


def memory(scratch):
    rows = []
    for frames in (1, 500, 2000, 8000):
        folder = make_labels(scratch / f"length{frames}", frames)
        options = ("--stride", 1 if frames > 1 else 60, "--no-images", "--overwrite")
        seconds, peak_mb = run_process(CLI, "panoptic", folder, scratch / "out", *options)
        rows.append((frames, frames * PEOPLE * 31, seconds, peak_mb))
        shutil.rmtree(folder)
        shutil.rmtree(scratch / "out")
    print_table(["Frames (CLI, labels only, all cores)", "Heads", "s", "Peak MB of a process"], rows)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for part in (labels, video, memory):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as directory:
                part(Path(directory))
