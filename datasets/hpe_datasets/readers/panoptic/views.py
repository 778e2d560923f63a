"""How the dome's HD cameras show a head."""

from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.readers.panoptic.cameras import Cameras
from hpe_datasets.records import EDGE_MM
from hpe_datasets.rotations import turn_to_ray

HD_FPS = 30000 / 1001
EDGE_CM = EDGE_MM / 10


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
