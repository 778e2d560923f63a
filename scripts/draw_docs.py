"""Draw the pictures in docs/images from generated people, and put today's output into the tutorials.

Usage: python scripts/draw_docs.py
"""

import tempfile
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
from tutorials import TUTORIALS, refresh

import hpe_convert
from hpe_convert.demo import run_demo
from hpe_convert.drawing import draw
from hpe_convert.drawing.sheet import head_tile
from hpe_convert.synth.faces import backdrop, draw_head
from hpe_convert.synth.thermal import write_thermal_set

IMAGES = Path(__file__).parent.parent / "docs" / "images"
TILE_PX = 260


def head_with_cube(euler_deg, seed, size_px):
    """A head rendered large and scaled down, which smooths its outline, and its cube."""
    rng = np.random.default_rng(seed)
    large = 0.3 * backdrop((3 * size_px,) * 2, rng) + 150
    face = draw_head(large.astype(np.uint8), euler_deg, (1.5 * size_px,) * 2, 1.6 * size_px, rng)
    canvas = cv2.resize(face.pixels, (size_px, size_px), interpolation=cv2.INTER_AREA)
    cube = hpe_convert.euler2cube(euler_deg, (face.nose_xy - 1) / 3, face.edge_px / 3)
    draw.draw_cube(canvas, cube)
    return canvas, cube


def banner():
    poses = ((55, 10, -5), (-20, -12, 8), (-130, 8, 0))
    tiles = [head_with_cube(pose, seed, TILE_PX)[0] for seed, pose in enumerate(poses, 3)]
    with tempfile.TemporaryDirectory() as folder:
        source = write_thermal_set(Path(folder, "source"), 48, size_wh=(640, 512))
        store = hpe_convert.thermal(source, Path(folder, "store"))
        rows = [np.abs(store.heads["euler_deg"] - (yaw, 0, 0)).sum(axis=1).argmin() for yaw in (5, -50)]
        tiles += [
            cv2.resize(head_tile(store, row, 390), (TILE_PX,) * 2, interpolation=cv2.INTER_AREA)
            for row in rows
        ]
    return draw.tile_grid(tiles, len(tiles))


def numbered_cube():
    canvas, cube = head_with_cube((30, -15, 0), 3, 420)
    for number, vertex in enumerate(cube):
        x, y = vertex + 14 * np.sign(vertex - cube.mean(axis=0)) + (-6, 6)
        cv2.putText(
            canvas,
            str(number),
            (int(x), int(y)),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.65,
            (20, 20, 20),
            2,
            cv2.LINE_AA,
        )
    return canvas


def tutorial_pictures():
    """By name, the pictures that the tutorials' own commands draw."""

    def grid(paths, columns):
        return draw.tile_grid([cv2.imread(path) for path in sorted(paths)], columns)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        list(run_demo("demo-output"))
        for page in TUTORIALS:
            refresh(page)
        return {
            "photographs": grid(Path("drawn").rglob("*.jpg"), 4),
            "dataset": cv2.imread("heads.png"),
            "thermal-truth": cv2.imread("truth.png"),
            "thermal-readings": grid(Path("readings/overlays").glob("*[237].png"), 3),
        }


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    cv2.imwrite(IMAGES / "banner.png", banner(), [cv2.IMWRITE_PNG_COMPRESSION, 9])
    cv2.imwrite(IMAGES / "cube.png", numbered_cube())
    for name, picture in tutorial_pictures().items():
        cv2.imwrite(IMAGES / f"tutorial-{name}.jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 88])
