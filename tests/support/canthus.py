"""Generated thermal heads whose pose, keypoints and hot spots are known exactly."""

import csv
from typing import NamedTuple

import cv2
import numpy as np

import dl3dmm
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.keypoints import POINTS

RIGHT_C, LEFT_C = 35.5, 36.2


class Scene(NamedTuple):
    celsius: np.ndarray
    keypoints: np.ndarray
    canthi: np.ndarray
    px_per_mm: float


def scene(euler_deg=(0, 0, 0), px_per_mm=1.0, nose_xy=(160, 130), size_wh=(320, 240)):
    """The mean head at 33 C in a room at 22, with a broad warm spot on each canthus."""
    model = dl3dmm.builtin_head()
    mesh = px_per_mm * model.mean @ angles_to_matrix(euler_deg).T + (*nose_xy, 0)
    distances = np.linalg.norm(model.mean[:, None] - model.mean[model.canthi], axis=2)
    warmth = 11 + np.exp(-((distances / 11) ** 4)) @ (RIGHT_C - 33, LEFT_C - 33)
    frame = 22 + dl3dmm.rasterise(mesh, model.triangles, warmth[:, None], size_wh).attributes[..., 0]
    frame += np.random.default_rng(0).normal(0, 0.02, frame.shape)
    return Scene(frame.astype(np.float32), model.keypoints_of(mesh)[:, :2], mesh[model.canthi, :2], px_per_mm)


def with_glasses(view, celsius=25):
    frame = view.celsius.copy()
    for eye in view.keypoints[:2].round().astype(int).tolist():
        cv2.ellipse(
            frame, eye, (round(24 * view.px_per_mm), round(16 * view.px_per_mm)), 0, 0, 360, celsius, -1
        )
    return frame


def centikelvin(celsius):
    return np.round((celsius + 273.15) * 100).astype(np.uint16)


def grey8(celsius, white_c=38):
    return np.round(np.clip((celsius - 20) / (white_c - 20), 0, 1) * 255).astype(np.uint8)


def openpose(*people):
    """BODY_25 JSON for keypoints (5, 2), as a dict."""
    bodies = np.zeros((len(people), 25, 3))
    for body, points in zip(bodies, people, strict=True):
        body[[15, 16, 0, 17, 18]] = np.nan_to_num(np.c_[points, 0.9 * np.isfinite(points[:, 0])])
    return {"version": 1.3, "people": [{"pose_keypoints_2d": body.ravel().tolist()} for body in bodies]}


def write_keypoints(path, rows):
    """A table from (image, keypoints) pairs."""
    with open(path, "w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["image", *(f"{point}_{axis}" for point in POINTS for axis in "xy")])
        writer.writerows([name, *points.ravel()] for name, points in rows)
    return path


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))
