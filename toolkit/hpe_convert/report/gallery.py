"""The report's pictures of single heads."""

from typing import NamedTuple

import cv2
import numpy as np

from dl3dmm.reproject import FITTED, reproject
from hpe_convert.drawing import draw
from hpe_convert.drawing.sheet import head_tile
from hpe_convert.drawing.view import doubtful_view
from hpe_convert.jobs.validate import Validation
from hpe_convert.store import Store
from hpe_convert.transforms import transform_points
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import InputError

GALLERY_HEADS = 12
_TILE_PX = 448
_GIVEN = {"landmarks": (draw.POINTS, 1.5), "manual": ((60, 235, 255), 2.8)}
_RESIDUAL = (255, 90, 255)


class Card(NamedTuple):
    """`jpeg` is empty if the picture cannot be drawn."""

    id: str
    jpeg: bytes
    euler_deg: Array
    nme: float
    reason: str


class WithoutPixels(Store):
    """A store whose heads are drawn on a blank ground, for a report that may not show the images."""

    def image_bytes(self, image_row: int) -> bytes:
        return b""


def worst_rows(result: Validation) -> Array:
    rows = result.worst_first[: min(GALLERY_HEADS, max(len(result.reasons), len(result.worst_first) // 2))]
    return rows[result.flagged[rows] | np.isfinite(result.heads["score"][rows])]


def typical_rows(result: Validation) -> Array:
    """Heads from the middle half by score, or any if none has a score, spread over the range of yaw."""
    rows = result.worst_first[len(worst_rows(result)) :]
    scored = rows[np.isfinite(result.heads["score"][rows])]
    if len(scored) >= 2 * GALLERY_HEADS:
        rows = scored[len(scored) // 4 : 3 * len(scored) // 4]
    rows = rows[np.argsort(-matrix_to_angles(result.heads["rotation"][rows])[:, 0], kind="stable")]
    count = min(len(rows), GALLERY_HEADS)
    return rows[(2 * np.arange(count) + 1) * len(rows) // max(2 * count, 1)]


def card(result: Validation, row: int) -> Card:
    store = result.store
    try:
        with np.errstate(all="ignore"):
            canvas = head_tile(store, row, _TILE_PX) if store.thermal else _overlay(result, row)
        jpeg = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    except InputError, ValueError:
        jpeg = b""  # The damage is among the findings.
    heads = result.heads
    angles = matrix_to_angles(heads["rotation"][row])
    return Card(heads["id"][row], jpeg, angles, heads["nme"][row], result.reasons.get(row, ""))


def _overlay(result: Validation, row: int) -> Array:
    """The cube, each given point, and a line to where the head has it under the label's rotation."""
    canvas, affine = doubtful_view(result.store, row, result.implied_pose(row), _TILE_PX)
    draw.draw_cube(canvas, transform_points(result.store.heads.at(row).cube, affine))
    for name, given in result.points(row, affine).items():
        fitted = reproject(given[None], result.heads["rotation"][row, None]).deformed_xy[0]
        for line in np.stack([given, fitted], axis=1)[FITTED]:
            if np.isfinite(line).all():
                draw.draw_polygon(canvas, line, _RESIDUAL, 2)
        draw.draw_points(canvas, given, *_GIVEN[name])
    return canvas
