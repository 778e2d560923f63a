"""A small generated dome in CMU Panoptic's layout, with known poses and real H.264 videos."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import dl3dmm
from hpe_convert.synth.faces import backdrop, draw_head
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles
from hpe_datasets.io.video import write_video
from hpe_datasets.readers.panoptic import Cameras, read_calibration
from hpe_datasets.readers.panoptic.labels import BODIES, FACES
from hpe_datasets.readers.panoptic.sequence import video_name
from hpe_datasets.readers.panoptic.views import HD_FPS, place_heads

CAMERA_DISTANCE_CM = 270.0
HEAD_HEIGHT_CM = 160.0
HEAD_SCALE = 1.1  # A real adult's, against the built-in head.
_HEAD_CENTRE_CM = np.array([0.0, -2.0, 10.0])  # The point that `draw_head` draws around.
# Neck, nose, hip centre; left shoulder, elbow, wrist, hip, knee, ankle: from the head's centre.
_LEFT_CM = np.array([(18, 21, 3), (22, 50, 3), (22, 75, -5), (10, 73, 2), (10, 115, 2), (10, 155, 2)])
_TRUNK_CM = np.concatenate([[(0, 21, 3), (0, 0, 0), (0, 73, 2)], _LEFT_CM, _LEFT_CM * (-1, 1, 1)])


class Actor(NamedTuple):
    """A standing person. The angles are those seen by an upright camera that looks along the world's z."""

    centre_cm: Floats
    yaw_pitch_roll_deg: Floats

    @property
    def rotation(self) -> Floats:
        return angles_to_matrix(self.yaw_pitch_roll_deg)

    def place(self, head_mm: Floats) -> Floats:
        """Points of the built-in head in the world."""
        offsets_cm: Floats = HEAD_SCALE * (head_mm / 10 - _HEAD_CENTRE_CM) @ self.rotation.T
        return offsets_cm + self.centre_cm

    @property
    def landmarks_cm(self) -> Floats:
        """The 68 points and the pupils."""
        marks = dl3dmm.builtin_head().mean_landmarks
        return self.place(np.concatenate([marks, [marks[36:42].mean(axis=0), marks[42:48].mean(axis=0)]]))

    @property
    def joints_cm(self) -> Floats:
        model = dl3dmm.builtin_head()
        right_eye, left_eye, nose, right_ear, left_ear = self.place(model.keypoints_of(model.mean))
        trunk = _TRUNK_CM @ angles_to_matrix([self.yaw_pitch_roll_deg[0], 0, 0]).T + self.centre_cm
        trunk[1] = nose
        return np.concatenate([trunk, [left_eye, left_ear, right_eye, right_ear]])


def actors_at(frame: int, count: int = 3) -> list[Actor]:
    """People who walk in a ring, turning and nodding as they go."""
    actors = []
    for number in range(count):
        place = 2 * np.pi * number / count + 0.12 * frame
        radius_cm = 18.0 * max(count, 3)
        centre = (radius_cm * np.sin(place), 4 * np.sin(number) - HEAD_HEIGHT_CM, radius_cm * np.cos(place))
        angles = (
            130.0 * number + 11 * frame,
            20 * np.sin(0.5 * frame + number),
            12 * np.cos(0.4 * frame - number),
        )
        actors.append(Actor(np.array(centre), np.array(angles)))
    return actors


def write_calibration(folder: Path, camera_count: int, size_wh: tuple[int, int]) -> Cameras:
    """A ring of cameras with barrel distortion that look at the heads, every third from high above."""
    cameras, (width, height) = [], size_wh
    for node in range(camera_count):
        down_deg = 40 if node % 3 == 2 else 0
        rotation = angles_to_matrix([360 * node / camera_count, -down_deg, 0])
        position = np.array([0, -HEAD_HEIGHT_CM, 0]) - CAMERA_DISTANCE_CM * rotation[2]
        cameras.append(
            {
                "name": f"00_{node:02d}",
                "type": "hd",
                "resolution": size_wh,
                "panel": 0,
                "node": node,
                "K": [[0.85 * width, 0, 0.49 * width], [0, 0.85 * width, 0.51 * height], [0, 0, 1]],
                "distCoef": [-0.22, 0.18, 0.0004, -0.0006, -0.05],
                "R": rotation.tolist(),
                "t": (-rotation @ position)[:, None].tolist(),
            }
        )
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"calibration_{folder.name}.json"
    path.write_text(json.dumps({"calibDataSource": "generated", "cameras": cameras}))
    return read_calibration(path)


def face_record(number: int, landmarks_cm: Floats, views: int = 14) -> dict[str, Any]:
    """An entry of a face file. NaN landmarks are written as the dataset writes missing ones."""
    known = np.isfinite(landmarks_cm[:, 0])
    face = {
        "landmarks": np.nan_to_num(landmarks_cm).round(4).ravel().tolist(),
        "averageScore": np.where(known, 0.712345, 0).tolist(),
        "averageReproError": np.where(known, 1.98765, 100000).tolist(),
        "visibility": [list(range(0, 2 * views * int(seen), 2)) for seen in known],
    }
    return {"id": number, "face70": face}


def body_record(number: int, joints_cm: Floats) -> dict[str, Any]:
    """An entry of a body file."""
    scored = np.column_stack([np.nan_to_num(joints_cm), np.where(np.isfinite(joints_cm[:, 0]), 0.612345, 0)])
    return {"id": number, "joints19": scored.round(4).ravel().tolist()}


def write_frame(
    folder: Path, frame: int, faces: Sequence[Mapping[str, Any]], bodies: Sequence[Mapping[str, Any]]
) -> None:
    """The two label files of a frame."""
    for kind, content in (
        (FACES, {"version": 0.5, "people": faces}),
        (BODIES, {"version": 0.7, "bodies": bodies}),
    ):
        (folder / kind.folder).mkdir(exist_ok=True)
        (folder / kind.folder / kind.file_name(frame)).write_text(json.dumps(content))


def write_labels(folder: Path, frames: Iterable[int], people: int = 3) -> None:
    """Label `actors_at` each frame, with a millimetre of noise. As in real data, the ids disagree."""
    for frame in frames:
        rng, actors = np.random.default_rng(frame), list(enumerate(actors_at(frame, people)))
        faces = [face_record(n, actor.landmarks_cm + rng.normal(0, 0.1, (70, 3))) for n, actor in actors]
        write_frame(
            folder, frame, faces, [body_record((n + 1) % people, actor.joints_cm) for n, actor in actors]
        )


def render_frames(camera: Cameras, frame_count: int, people: int) -> Iterator[Array]:
    """What one camera sees, with each frame's number in its corner."""
    wall = backdrop(tuple(camera.size_wh[0].tolist()), np.random.default_rng(camera.node))
    for frame in range(frame_count):
        canvas, actors = wall.copy(), actors_at(frame, people)
        centres = np.array([actor.centre_cm for actor in actors])
        centre_xy, edge_px, to_ray = (part[0] for part in place_heads(camera, centres))
        for number in np.argsort(-camera.to_camera(centres)[0, :, 2]):
            rng, actor, edge = np.random.default_rng(number), actors[number], edge_px[number]
            trunk = camera.project(camera.to_camera(actor.joints_cm[[3, 9, 12, 6]] + (0, 3, 0)))[0].astype(
                np.int32
            )
            shirt = rng.uniform(30, 200, 3).tolist()
            cv2.fillConvexPoly(canvas, trunk, shirt)
            cv2.polylines(canvas, [trunk], True, shirt, round(0.7 * edge), cv2.LINE_AA)
            left, top = (centre_xy[number] - edge).clip(0).astype(int)
            window = canvas[top : top + int(2 * edge), left : left + int(2 * edge)]
            angles = matrix_to_angles(to_ray[number] @ camera.rotation[0] @ actor.rotation)
            window[...] = draw_head(
                window.copy(), angles, centre_xy[number] - (left, top), HEAD_SCALE * edge, rng
            ).pixels
        cv2.putText(canvas, str(frame), (12, 40), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (255, 255, 255), 2)
        yield canvas


def write_dome(
    folder: str | os.PathLike[str],
    frame_count: int = 9,
    camera_count: int = 3,
    people: int = 3,
    size_wh: tuple[int, int] = (1280, 720),
) -> Path:
    """Write one sequence: calibration, faces, bodies and a video for each camera."""
    folder = Path(folder)
    cameras = write_calibration(folder, camera_count, size_wh)
    write_labels(folder, range(frame_count), people)
    for node in range(camera_count):
        path = folder / video_name(node)
        path.parent.mkdir(exist_ok=True)
        write_video(path, render_frames(cameras.take([node]), frame_count, people), HD_FPS, preset="veryfast")
    return folder
