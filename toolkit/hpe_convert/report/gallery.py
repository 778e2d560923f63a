"""The report's pictures of single heads."""

from typing import NamedTuple

import cv2
import numpy as np

from dl3dmm.reproject import FITTED, reproject
from hpe_convert.drawing import draw
from hpe_convert.drawing.landmarks import HIDDEN_OPACITY, draw_landmarks, hidden_landmarks
from hpe_convert.drawing.sheet import head_tile
from hpe_convert.drawing.thermal import thermal_key
from hpe_convert.drawing.view import doubtful_view
from hpe_convert.jobs.validate import Validation
from hpe_convert.store import Store
from hpe_convert.transforms import transform_points
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError

GALLERY_HEADS = 12
_TILE_PX = 448
_GIVEN = {
    "landmarks": ("landmarks, faint if hidden", draw.POINTS, 1.8),
    "manual": ("manual points", (60, 235, 255), 3.0),
}
_RESIDUAL = (255, 90, 255)
# Every head has a worst check, so its words accuse none.
_CHECK_WORDS = {"poor_fit": "fit of the points", "wild_point": "farthest point"}


class Card(NamedTuple):
    """`jpeg` is empty if the picture cannot be drawn. `check` names what gave the `score`."""

    id: str
    jpeg: bytes
    euler_deg: Array
    nme: float
    score: float
    check: str
    reasons: list[str]


class WithoutPixels(Store):
    """A store whose heads are drawn on a blank ground, for a report that may not show the images."""

    def image_bytes(self, image_row: int) -> bytes:
        return b""


def worst_rows(result: Validation) -> Array:
    rows = result.worst_first[: min(GALLERY_HEADS, max(len(result.reasons), len(result.worst_first) // 2))]
    return rows[result.flagged[rows] | np.isfinite(result.heads["score"][rows])]


def typical_rows(result: Validation) -> Array:
    """Heads in the middle half by both score and NME, or any if none has a score, spread over the range of yaw.

    Where those are too few, better heads fill the gallery, and never worse ones.
    """
    rows = result.worst_first[len(worst_rows(result)) :]
    measures = np.column_stack([result.heads["score"], result.heads["nme"]])
    if (scored := np.isfinite(measures).all(axis=1)).any():
        low, high = np.percentile(measures[scored], [25, 75], axis=0)
        rows = rows[(measures[rows] <= high).all(axis=1)]
        middle = rows[(measures[rows] >= low).all(axis=1)]
        rows = middle if len(middle) >= GALLERY_HEADS else rows
    rows = rows[np.argsort(-result.heads["euler_deg"][rows, 0], kind="stable")]
    count = min(len(rows), GALLERY_HEADS)
    spread: Array = rows[(2 * np.arange(count) + 1) * len(rows) // max(2 * count, 1)]
    return spread


def card(result: Validation, row: int) -> Card:
    store = result.store
    try:
        with np.errstate(all="ignore"):
            canvas = head_tile(store, row, _TILE_PX) if store.thermal else _overlay(result, row)
        jpeg = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    except InputError, ValueError:
        jpeg = b""  # The damage is among the findings.
    head = {name: column[row] for name, column in result.heads.items()}
    reasons = [flag.detail for flag in result.flags if flag.row == row]
    check = _CHECK_WORDS.get(head["score_check"], head["score_check"].replace("_", " "))
    return Card(head["id"], jpeg, head["euler_deg"], head["nme"], head["score"], check, reasons)


def colour_key(result: Validation) -> list[tuple[str, str]]:
    """What each colour on the cards means, and the colour as CSS has it."""
    if result.store.thermal:
        key = thermal_key(result.store)
    else:
        key = [*draw.CUBE_KEY, *(_GIVEN[one.name][:2] for one in result.evidence)]
        key += [("line from a point to where the label puts it", _RESIDUAL)] * bool(result.evidence)
    return [(words, f"#{bytes(colour[::-1]).hex()}") for words, colour in key]


def _overlay(result: Validation, row: int) -> Array:
    """The cube, each given point, and a line to where the head has it under the label's rotation."""
    implied, rotation = result.implied_pose(row), result.heads["rotation"][row]
    canvas, affine = doubtful_view(result.store, row, implied, _TILE_PX)
    draw.draw_cube(canvas, transform_points(result.store.heads.at(row).cube, affine), 3)
    # A wrong label must not hide the points that show it to be wrong.
    hidden = hidden_landmarks(rotation) & hidden_landmarks(implied.rotation)
    for name, given in result.points(row, affine).items():
        lines = np.stack([given, reproject(given[None], rotation[None]).deformed_xy[0]], axis=1)[FITTED]
        known = np.isfinite(lines).all(axis=(1, 2))
        with draw.faint(canvas, HIDDEN_OPACITY) as layer:
            for line in lines[known & hidden[FITTED]]:
                draw.draw_polygon(layer, line, _RESIDUAL, 2)
        for line in lines[known & ~hidden[FITTED]]:
            draw.draw_polygon(canvas, line, _RESIDUAL, 2)
        _, colour, radius_px = _GIVEN[name]
        draw_landmarks(canvas, given, hidden, radius_px, colour)
    return canvas
