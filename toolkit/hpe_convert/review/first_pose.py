"""A pose to start from, for a head that someone has drawn a box around."""

import numpy as np

from hpe_convert.boxes import box2pose
from hpe_datasets.arrays import Array, Floats


def first_pose(pixels: Array | None, box_xyxy: Floats) -> tuple[Floats, str]:
    """Angles, nose and edge (6,), and a sentence that says where they came from."""
    _, nose_xy, edge_px = box2pose(np.eye(3), box_xyxy)
    return np.r_[0, 0, 0, nose_xy, edge_px], "It starts from a frontal pose, as no model is at hand."
