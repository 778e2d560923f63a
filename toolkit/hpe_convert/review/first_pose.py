"""A pose to start from, for a head that someone has drawn a box around."""

import numpy as np

from hpe_convert.boxes import box2pose
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles


def first_pose(pixels: Array | None, box_xyxy: Floats) -> tuple[Floats, str]:
    """Angles, nose and edge (6,), and a sentence that says where they came from."""
    from hpe_convert.finders.at_hand import pose_in_box

    if pixels is not None and (head := pose_in_box(pixels, box_xyxy)):
        doubt = "The models are unsure of this head, so its pose is a guess."
        values = np.r_[matrix_to_angles(head.rotation), head.nose_xy, head.edge_px]
        return values, doubt if head.doubtful else "The models have posed it."
    _, nose_xy, edge_px = box2pose(np.eye(3), box_xyxy)
    lack = (
        "there is no picture" if pixels is None else "no model is at hand (hpe-convert model fetch any-side)"
    )
    return np.r_[0, 0, 0, nose_xy, edge_px], f"It starts from a frontal pose, as {lack}."
