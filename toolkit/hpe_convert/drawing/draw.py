"""Overlays on BGR images."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.pixels import SUBPIXEL_BITS, fixed_points, to_bgr8, warp_pixels
from hpe_datasets.arrays import Array

type Colour = tuple[int, int, int]
FRONT, SIDES, BACK = (70, 70, 255), (255, 190, 60), (110, 230, 90)
BOX, IGNORED, POINTS, TEXT = (0, 220, 255), (170, 170, 170), (255, 255, 255), (235, 235, 235)
BACKGROUND = (32, 28, 26)


def to_canvas(pixels: Array) -> Array:
    """An 8-bit BGR copy of any decoded image, to draw on."""
    canvas = to_bgr8(pixels)
    return canvas.copy() if canvas is pixels else canvas


def warp_view(canvas: Array, affine: ArrayLike, size_px: int) -> Array:
    """The square view of a canvas that a transform gives, on the background colour."""
    return warp_pixels(canvas, np.asarray(affine, float), size_px, BACKGROUND)


def draw_polygon(canvas: Array, points_xy: ArrayLike, colour: Colour, thickness: int = 1) -> None:
    """A closed outline through the known points."""
    cv2.polylines(canvas, [fixed_points(points_xy)], True, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)


def draw_points(canvas: Array, points_xy: ArrayLike, colour: Colour = POINTS, radius_px: float = 1.2) -> None:
    for point in fixed_points(points_xy).tolist():
        cv2.circle(
            canvas, point, round(radius_px * (1 << SUBPIXEL_BITS)), colour, -1, cv2.LINE_AA, SUBPIXEL_BITS
        )


def draw_box(canvas: Array, box_xyxy: ArrayLike, colour: Colour = BOX, thickness: int = 1) -> None:
    draw_polygon(canvas, np.asarray(box_xyxy)[[0, 1, 2, 1, 2, 3, 0, 3]], colour, thickness)


def draw_cube(canvas: Array, cube: ArrayLike, thickness: int = 2) -> None:
    """The front face in red with a dot on the nose tip, the back face in green and the sides in blue."""
    points = np.asarray(cube)
    draw_polygon(canvas, points[4:], BACK, max(thickness - 1, 1))
    for corner in range(4):
        draw_polygon(canvas, points[corner::4], SIDES, max(thickness - 1, 1))
    draw_polygon(canvas, points[:4], FRONT, thickness)
    draw_points(canvas, points[:4].mean(axis=0), FRONT, thickness + 0.5)


def draw_text(canvas: Array, text: str, corner_xy: tuple[int, int], colour: Colour = TEXT) -> None:
    """A line of small text with its lower left corner here."""
    cv2.putText(canvas, text, corner_xy, cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)


def with_caption(canvas: Array, lines: Sequence[str]) -> Array:
    """The canvas above a strip of text. A line that is too long keeps its end, where ids differ."""
    strip = np.full((15 * len(lines) + 5, canvas.shape[1], 3), BACKGROUND, np.uint8)
    for number, line in enumerate(lines):
        draw_text(strip, line[-(canvas.shape[1] // 7) :], (4, 14 + 15 * number))
    return np.concatenate([canvas, strip])


def tile_grid(tiles: Sequence[Array], columns: int, gap_px: int = 4) -> Array:
    """Tiles of one size, row by row."""
    height, width = (side + gap_px for side in tiles[0].shape[:2])
    rows, columns = -(-len(tiles) // columns), min(columns, len(tiles))
    grid = np.full((rows * height + gap_px, columns * width + gap_px, 3), BACKGROUND, np.uint8)
    for number, tile in enumerate(tiles):
        top, left = number // columns * height, number % columns * width
        grid[top + gap_px : top + height, left + gap_px : left + width] = tile
    return grid
