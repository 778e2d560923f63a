"""Overlays on BGR images."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.pixels import SUBPIXEL_BITS, fixed_points, to_bgr8, warp_pixels
from hpe_datasets.arrays import Array

type Colour = tuple[int, int, int]
FRONT, SIDES, BACK = (70, 70, 255), (255, 190, 60), (110, 230, 90)
BOX, IGNORED, POINTS, TEXT = (0, 220, 255), (170, 170, 170), (255, 255, 255), (235, 235, 235)
BACKGROUND = (32, 28, 26)
CUBE_KEY = (("front of the cube", FRONT), ("its back", BACK), ("its sides; hidden edges are dashed", SIDES))

# The cube's faces, each clockwise as seen from outside: front, back, and the four sides.
_FACES = np.array([(0, 1, 2, 3), (7, 6, 5, 4), (4, 5, 1, 0), (5, 6, 2, 1), (6, 7, 3, 2), (7, 4, 0, 3)])
# Each edge's two vertices, its two faces and its colour.
_EDGES = [
    *(((n + 4, (n + 1) % 4 + 4), (1, n + 2), BACK) for n in range(4)),
    *(((n, n + 4), (n + 2, (n - 1) % 4 + 2), SIDES) for n in range(4)),
    *(((n, (n + 1) % 4), (0, n + 2), FRONT) for n in range(4)),
]
_DASH_PX, _MOST_DASHES = 4, 100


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


def draw_dashes(canvas: Array, ends_xy: Array, colour: Colour, thickness: int = 1) -> None:
    """A dashed line between two known points (2, 2)."""
    count = min(
        round(float(np.linalg.norm(ends_xy[1] - ends_xy[0])) / (3 * _DASH_PX * thickness)), _MOST_DASHES
    )
    steps = np.linspace(ends_xy[0], ends_xy[1], 3 * count + 2)
    dashes = fixed_points(np.stack([steps[::3], steps[1::3]], axis=1).reshape(-1, 2)).reshape(-1, 2, 2)
    cv2.polylines(canvas, list(dashes), False, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)


def draw_cube(canvas: Array, cube: ArrayLike, thickness: int = 2) -> None:
    """The front face in red, the back face in green and the sides in blue, as a solid whose hidden edges are dashed.

    The end that faces the camera is bold. If that is the front, it has a dot on the nose tip.
    """
    points, thin = np.asarray(cube, float), max(thickness - 1, 1)
    if not np.isfinite(points).all():
        return
    first, second = (points[_FACES[:, corner + 2]] - points[_FACES[:, corner]] for corner in (0, 1))
    facing = first[:, 0] * second[:, 1] > first[:, 1] * second[:, 0]
    for ends, faces, colour in sorted(_EDGES, key=lambda edge: bool(facing[[*edge[1]]].any())):
        if facing[[*faces]].any():
            bold = colour != SIDES and facing[faces[0]]
            draw_polygon(canvas, points[[*ends]], colour, thickness if bold else thin)
        else:
            draw_dashes(canvas, points[[*ends]], colour, max(thickness // 2, 1))
    if facing[0]:
        draw_points(canvas, points[:4].mean(axis=0), FRONT, thickness + 0.5)


@contextmanager
def faint(canvas: Array, opacity: float) -> Iterator[Array]:
    """A layer to draw on, which then shows on the canvas with this opacity."""
    layer = canvas.copy()
    yield layer
    cv2.addWeighted(layer, opacity, canvas, 1 - opacity, 0, canvas)


def draw_text(canvas: Array, text: str, corner_xy: tuple[int, int], colour: Colour = TEXT) -> None:
    """A line of small text with its lower left corner here."""
    cv2.putText(canvas, text, corner_xy, cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)


def with_caption(canvas: Array, lines: Sequence[str]) -> Array:
    """The canvas above a strip of text. A line that is too long keeps its end, where ids differ."""
    strip = np.full((15 * len(lines) + 5, canvas.shape[1], 3), BACKGROUND, np.uint8)
    for number, line in enumerate(lines):
        draw_text(strip, line[-(canvas.shape[1] // 7) :], (4, 14 + 15 * number))
    return np.concatenate([canvas, strip])


def with_key(canvas: Array, key: Sequence[tuple[str, Colour]]) -> Array:
    """The canvas above a strip that says what each colour means, in as many lines as it takes."""
    width, x, y, places = canvas.shape[1], 8, 16, []
    for words, _ in key:
        length = cv2.getTextSize(words, cv2.FONT_HERSHEY_SIMPLEX, 0.4, 1)[0][0] + 32
        if x > 8 and x + length > width:
            x, y = 8, y + 17
        places.append((x, y))
        x += length
    strip = np.full((y + 10, width, 3), BACKGROUND, np.uint8)
    for (words, colour), (x, y) in zip(key, places, strict=True):
        draw_points(strip, (x + 4, y - 4), colour, 4)
        draw_text(strip, words, (x + 13, y))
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
