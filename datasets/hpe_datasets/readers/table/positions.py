"""Where a head is in its picture, when a table gives only its centre in space, as OpenFace's do without landmarks."""

from dataclasses import replace

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.records import EDGE_MM, Heads

# Unless it is told of a camera, OpenFace scales this one to the picture.
_USUAL_WH, _USUAL_FOCAL_PX = np.array([640, 480]), 500
_NOSE_MM = np.array([0, -11, -30])  # From the centre of its face model, in the head's frame.
_NOTE = "approximate: placed through OpenFace's default camera"


def place_from_centres(heads: Heads, centre_mm: Floats, size_wh: Array) -> Heads:
    """`centre_mm` (H, 3) is in the camera's frame. `size_wh` (H, 2) is 0 where it is not known."""
    is_sized = size_wh.all(axis=1)
    size_wh = np.where(is_sized[:, None], size_wh, _USUAL_WH)
    focal_px = _USUAL_FOCAL_PX * (size_wh / _USUAL_WH).mean(axis=1)
    with np.errstate(all="ignore"):
        nose_mm = centre_mm + heads.rotation @ _NOSE_MM
        nose_xy = nose_mm[:, :2] * (focal_px / nose_mm[:, 2])[:, None] + size_wh / 2
        edge_px = EDGE_MM * focal_px / centre_mm[:, 2]
    notes = [_NOTE if sized else f"{_NOTE}, as if the picture were 640 x 480" for sized in is_sized]
    return replace(heads, nose_xy=nose_xy, edge_px=edge_px, note=notes)
