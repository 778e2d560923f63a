"""Small sequences for tests."""

import tarfile

import numpy as np

from hpe_convert.jobs.panoptic import panoptic
from hpe_convert.synth.panoptic import (
    HEAD_HEIGHT_CM,
    Actor,
    body_record,
    face_record,
    write_calibration,
    write_frame,
    write_labels,
)
from hpe_datasets.io.video import write_video
from hpe_datasets.readers.panoptic.sequence import video_name

SIZE_WH = (256, 160)


def actor(x=0.0, z=0.0, angles=(0, 0, 0), y=-HEAD_HEIGHT_CM):
    """Camera 0 is at z = -270, level with the heads, and looks along z."""
    return Actor(np.array([x, y, z], float), np.array(angles, float))


def label(source, out=None, **options):
    options = {"stride": 1, "images": False, "workers": 1, "overwrite": True} | options
    return panoptic(source, out or source.with_name("out"), **options)


def one_frame(tmp_path, faces, bodies=(), camera_count=1, **options):
    """Label one frame. Faces and bodies are (id, points) pairs, or finished records."""
    folder = tmp_path / "seq"
    write_calibration(folder, camera_count, (1920, 1080))
    faces = [face if isinstance(face, dict) else face_record(*face) for face in faces]
    write_frame(folder, 0, faces, [body_record(*body) for body in bodies])
    return label(folder, **options)


def people(*actors):
    return [(n, a.landmarks_cm) for n, a in enumerate(actors)], [
        (n, a.joints_cm) for n, a in enumerate(actors)
    ]


def notes(store):
    return {
        name.partition("#")[2]: note
        for name, note in zip(store.heads["id"], store.heads["note"], strict=True)
    }


def reasons(store):
    return dict(store.skipped()[["id", "reason"]].to_numpy())


def numbered(index):
    """A sliding ramp under eight blocks that spell the index in binary."""
    width, height = SIZE_WH
    frame = np.empty((height, width, 3), np.uint8)
    frame[...] = (60 + np.abs((np.arange(width) + 2 * index) % 200 - 100))[:, None]
    frame[:32] = np.repeat(255 * (index >> np.arange(8) & 1), width // 8)[None, :, None]
    return frame


def number_of(pixels):
    step = pixels.shape[1] // 8
    return int((pixels[8, step // 2 :: step, 1] > 127) @ (1 << np.arange(8)))


def film(folder, node, frames):
    path = folder / video_name(node)
    path.parent.mkdir(exist_ok=True)
    write_video(path, frames, 29.97, **{"x264-params": "keyint=25:scenecut=0:bframes=3:b-adapt=0"})
    return path


def sequence(folder, frames=range(6), camera_count=2, video_frames=0):
    write_calibration(folder, camera_count, SIZE_WH)
    write_labels(folder, frames, people=2)
    for node in range(camera_count if video_frames else 0):
        film(folder, node, map(numbered, range(video_frames)))
    return folder


def pack(folder, name):
    """Move a label folder into its tar."""
    with tarfile.open(folder / f"{name}.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        for path in sorted((folder / name).iterdir()):
            archive.add(path, f"{name}/{path.name}")
            path.unlink()
    (folder / name).rmdir()
    return folder / f"{name}.tar"
