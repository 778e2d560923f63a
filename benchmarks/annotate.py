"""The speed of `annotate` beside MediaPipe's own FaceMesh, as whole processes, and its memory over a long video.

Usage: python benchmarks/annotate.py PHOTOS [--peer PYTHON] [--minutes N] [--faces-only]

PHOTOS is a folder of JPEGs, such as AFLW2000. PYTHON is an interpreter that has mediapipe 0.10.21 (Python 3.12).
"""

import argparse
import resource
import shutil
import tempfile
from itertools import cycle, islice
from pathlib import Path

from harness import CLI, print_table, run_process

from hpe_convert.synth.faces import random_faces
from hpe_datasets.io.video import write_video

DEFAULT_PHOTOS = 300  # The default is slower, so it gets fewer.
FPS = 25
PEER = """
import pathlib, sys
import cv2, mediapipe
with mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=True) as mesh:
    for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
        mesh.process(cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB))
"""


def measured(count, *command):
    """Pictures a second, CPU milliseconds a picture, and the largest process's MB."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, peak_mb = run_process(*command)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return count, count / seconds, 1000 * cpu_s / count, peak_mb


def copied(photos, folder):
    folder.mkdir()
    for photo in photos:
        shutil.copy(photo, folder)
    return folder


def main(given, work):
    photos = sorted(given.photos.glob("*.jpg"))
    every, few = copied(photos, work / "every"), copied(photos[:DEFAULT_PHOTOS], work / "few")
    rows = []
    for flags in (
        "--faces-only",
        "--faces-only --min-head 150",
    ):  # The second seeks only faces that the peer does.
        rows.append(
            (flags, *measured(len(photos), CLI, "annotate", every, work / flags[-3:], *flags.split()))
        )
    if given.peer:
        rows.append(("MediaPipe FaceMesh", *measured(len(photos), given.peer, "-c", PEER, every)))
    if not given.faces_only:
        rows.append(("default", *measured(len(photos[:DEFAULT_PHOTOS]), CLI, "annotate", few, work / "b")))
    (face,) = random_faces(1, max_yaw_deg=20, size_px=96)
    for minutes in (given.minutes / 10, given.minutes) if given.minutes else ():
        count, video = round(60 * FPS * minutes), work / f"{minutes}.mp4"
        write_video(video, islice(cycle([face.pixels]), count), FPS, preset="ultrafast")
        command = (CLI, "annotate", video, video.with_suffix(".store"), "--faces-only")
        rows.append((f"--faces-only, {minutes:g} minutes of video", *measured(count, *command)))
    print_table(["run", "pictures", "a second", "CPU ms each", "MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--faces-only", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
