"""The picture behind a head's overlays."""

from contextlib import suppress

import numpy as np

from hpe_convert.boxes import bounding_box, box_centre, box_side, head_box
from hpe_convert.cube import Pose
from hpe_convert.drawing import draw
from hpe_convert.pixels import to_bgr8
from hpe_convert.store import Store
from hpe_convert.transforms import crop_affine
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import decode_image

_DOUBTFUL_VIEW_BOXES = 1.35


def box_view(box_xyxy: Floats, side_boxes: float, size_px: int) -> Floats:
    """The transform (2, 3) to a square view around a box."""
    box = box_xyxy.astype(float)
    return crop_affine(box_centre(box), np.maximum(box_side(box), 1) * side_boxes, size_px)


def head_canvas(store: Store, head_row: int, affine: Floats, size_px: int) -> Array:
    """A view of a head's image as a BGR canvas, blank if the store has no images. Raises `BadSample`."""
    data = store.image_bytes(int(store.heads.at(head_row).image))
    if not data:
        return _blank(size_px)
    pixels = decode_image(data, f"{store.path}, {store.heads.at(head_row).id}")
    return draw.warp_view(to_bgr8(pixels), affine, size_px)


def doubtful_view(store: Store, head_row: int, implied: Pose, size_px: int) -> tuple[Array, Floats]:
    """A BGR canvas, and the transform to it. A wrong label's box may miss the head, so it holds the implied one too."""
    boxes = np.array([store.heads.at(head_row).box_xyxy, head_box(*implied)])
    affine = box_view(bounding_box(boxes.reshape(4, 2)), _DOUBTFUL_VIEW_BOXES, size_px)
    with suppress(BadSample):  # A head whose image is broken can still be looked at, and rejected.
        return head_canvas(store, head_row, affine, size_px), affine
    return _blank(size_px), affine


def _blank(size_px: int) -> Array:
    return np.full((size_px, size_px, 3), draw.BACKGROUND, np.uint8)
