"""The default labels: a scene's heads as each camera shows them."""

from typing import NamedTuple

import numpy as np

from hpe_convert.cube import BOX_SIDE_EDGES, head_box
from hpe_convert.jobs.panoptic.fit import lengths
from hpe_convert.jobs.panoptic.frames import Sightings
from hpe_convert.jobs.panoptic.occlusion import hidden_fractions
from hpe_convert.jobs.panoptic.scene import EDGE_CM, Scene
from hpe_datasets.arrays import Floats
from hpe_datasets.readers.panoptic import Cameras
from hpe_datasets.rotations import turn_to_ray

MAX_HIDDEN = 0.5
MIN_IN_IMAGE = 0.5


class Placement(NamedTuple):
    centre_xy: Floats  # (C, P, 2)
    edge_px: Floats  # (C, P)
    to_ray: Floats  # (C, P, 3, 3) from the camera's frame to that of the ray through the head


def place_heads(cameras: Cameras, centre_cm: Floats) -> Placement:
    """Where heads (P, 3) appear, and how large. The scale includes the lens's stretch at that spot."""
    centre = cameras.to_camera(centre_cm)
    with np.errstate(invalid="ignore", divide="ignore"):
        to_ray = turn_to_ray(np.eye(3), centre)
    centre_xy = cameras.project(centre)
    step_cm = 0.1
    right, down = (cameras.project(centre + step_cm * to_ray[..., axis, :]) - centre_xy for axis in (0, 1))
    area = np.abs(right[..., 0] * down[..., 1] - right[..., 1] * down[..., 0])
    return Placement(centre_xy, EDGE_CM / step_cm * np.sqrt(area), to_ray)


def project_landmarks(cameras: Cameras, landmarks_cm: Floats) -> Floats:
    """Landmarks (P, 68, 3) in every camera: (C, P, 68, 2)."""
    pixels = np.empty((len(cameras), *landmarks_cm.shape[:2], 2), np.float32)
    for row in range(len(cameras)):  # One camera's arrays fit in the processor's cache.
        camera = cameras.take([row])
        pixels[row] = camera.project(camera.to_camera(landmarks_cm.reshape(-1, 3))).reshape(-1, 68, 2)
    return pixels


def view_scene(scene: Scene, cameras: Cameras, *, camera_frame: bool) -> Sightings:
    """Label every head in every camera. A head that is in view but unfit to learn from is ignored."""
    centre_xy, edge_px, to_ray = place_heads(cameras, scene.centre_cm)
    rotation_camera = cameras.rotation[:, None] @ scene.rotation
    rotation = rotation_camera if camera_frame else to_ray @ rotation_camera
    nose_xy = cameras.project(cameras.to_camera(scene.nose_cm))
    box = head_box(rotation, nose_xy, edge_px)
    half = BOX_SIDE_EDGES / 2 * edge_px[..., None]
    box = np.where(np.isnan(box), np.concatenate([centre_xy - half, centre_xy + half], axis=-1), box)

    shown = np.minimum(box[..., 2:], cameras.size_wh[:, None] - 0.5) - np.maximum(box[..., :2], -0.5)
    in_image = (shown.clip(0) / (2 * half)).prod(axis=-1)
    hidden = hidden_fractions(scene, cameras.position_cm)

    lost = np.tile(scene.lost, (len(cameras), 1))
    # The box is loose, so a corner of it in the picture is not yet any of the head.
    outside = lengths((centre_xy - np.clip(centre_xy, 0, cameras.size_wh[:, None])) / half)
    lost[(scene.lost == "") & ~((outside < 1) & (in_image > 0))] = "out_of_view"
    note = np.full(lost.shape, "", object)
    note[(in_image < MIN_IN_IMAGE) | np.isnan(nose_xy[..., 0])] = "cut_by_edge"
    note[hidden > MAX_HIDDEN] = "hidden"
    note[:, scene.fault != ""] = scene.fault[scene.fault != ""]

    extra = {
        "landmarks": project_landmarks(cameras, scene.landmarks_cm),
        "fit_residual_mm": np.broadcast_to(10 * scene.residual_cm, lost.shape),
        "hidden_fraction": hidden,
    }
    if not camera_frame:
        extra["rotation_camera"] = rotation_camera
    return Sightings(
        scene.frame, scene.person, lost, note, note != "", rotation, nose_xy, edge_px, box, extra
    )
