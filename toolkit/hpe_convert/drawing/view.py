"""The picture behind a head's overlays, for the report and the editor."""

from contextlib import suppress

import numpy as np

from hpe_convert.cube import Pose, bounding_box, head_box
from hpe_convert.drawing import draw
from hpe_convert.jobs.validate.heads import POINT_SETS
from hpe_convert.jobs.validate.result import Validation
from hpe_convert.transforms import crop_affine, transform_points
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import decode_image

_VIEW_BOXES = 1.35


def implied_pose(result: Validation, row: int) -> Pose:
    return Pose(*(result.heads[f"implied_{name}"][row] for name in Pose._fields))


def doubtful_view(result: Validation, row: int, size_px: int) -> tuple[Array, Floats]:
    """A BGR canvas, and the transform to it. A wrong label's box may miss the head, so it holds the implied one too."""
    store, heads = result.store, result.store.heads
    boxes = np.array([heads["box_xyxy"][row], head_box(*implied_pose(result, row))])
    low, high = bounding_box(boxes.reshape(4, 2)).reshape(2, 2)
    affine = crop_affine((low + high) / 2, max((high - low).max(), 1) * _VIEW_BOXES, size_px)
    # A head whose image is absent or broken can still be looked at, and rejected.
    with suppress(BadSample):
        if data := store.image_bytes(heads["image"][row]):
            return draw.warp_view(draw.to_canvas(decode_image(data)), affine, size_px), affine
    return np.full((size_px, size_px, 3), draw.BACKGROUND, np.uint8), affine


def points_in_view(result: Validation, row: int, affine: Floats) -> dict[str, Floats]:
    """Each set of points (68, 2) that the validation used."""
    return {
        one.name: transform_points(result.store.take(POINT_SETS[one.name], [row])[0], affine)
        for one in result.evidence
    }
