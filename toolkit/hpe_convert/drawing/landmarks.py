"""A face's landmarks, of which those on the far side of the head are faint."""

import numpy as np
from numpy.typing import ArrayLike

import dl3dmm
from hpe_convert.drawing import draw
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.records import EDGE_MM

HIDDEN_OPACITY = 0.2
_BEYOND_OUTLINE = np.sin(np.radians(15))  # The jaw of a frontal face lies on the outline, and is seen.


def hidden_landmarks(rotation: ArrayLike) -> Array:
    """Which of the 68 points (..., 68) face away under rotations (..., 3, 3), were the head a ball."""
    outwards = dl3dmm.builtin_head().mean_landmarks - (0, 0, EDGE_MM / 2)
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True)
    hidden: Array = np.asarray(rotation, float)[..., 2, :] @ outwards.T > _BEYOND_OUTLINE
    return hidden


def draw_landmarks(
    canvas: Array, points_xy: Floats, hidden: Array, radius_px: float, colour: draw.Colour = draw.POINTS
) -> None:
    with draw.faint(canvas, HIDDEN_OPACITY) as layer:
        draw.draw_points(layer, points_xy[hidden], colour, radius_px)
    if radius_px > 1:  # A rim shows a white dot on a white-hot face.
        draw.draw_points(canvas, points_xy[~hidden], draw.BACKGROUND, radius_px + 0.8)
    draw.draw_points(canvas, points_xy[~hidden], colour, radius_px)
