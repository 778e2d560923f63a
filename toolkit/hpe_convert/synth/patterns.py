"""Flat pictures from random numbers: noise, the weave of cloth, and clutter to stand in front of."""

from functools import cache

import cv2
import numpy as np

from hpe_convert.synth.faces import backdrop
from hpe_convert.synth.parts import Random, any_colour
from hpe_datasets.arrays import Array, Floats

TILE_PX = 128


@cache
def _noise_tiles() -> Floats:
    """Tiles (3, 16, T, T) that repeat without a seam, from fine to coarse, each with a spread of 1."""
    white = np.fft.rfft2(np.random.default_rng(0).standard_normal((3, 16, TILE_PX, TILE_PX)))
    frequency = np.hypot(np.fft.fftfreq(TILE_PX)[:, None], np.fft.rfftfreq(TILE_PX))
    gains = [(frequency + 0.01) ** -0.5, (frequency + 0.01) ** -1.4, np.exp(-((frequency / 0.035) ** 2))]
    tiles = np.fft.irfft2(white * np.array(gains)[:, None] * (frequency > 0))
    return np.asarray(tiles / tiles.std(axis=(2, 3), keepdims=True), np.float32)


def noise(rng: Random, coarseness: int) -> Floats:
    """A tile (T, T, 1). `coarseness` is 0, 1 or 2."""
    tile: Floats = _noise_tiles()[coarseness, rng.integers(16)]
    return np.roll(tile, tuple(rng.integers(TILE_PX, size=2)), axis=(0, 1))[..., None]


def weave(rng: Random) -> Floats:
    """A tile (T, T, 3) of colours: plain, striped, checked, blotched or lettered, with grain and folds."""
    first, second = (any_colour(rng).astype(np.float32) for _ in range(2))
    stripes = (np.arange(TILE_PX) * rng.integers(2, 16) / TILE_PX % 1 < rng.uniform(0.15, 0.6)).astype(
        np.float32
    )
    share = np.zeros((TILE_PX, TILE_PX, 1), np.float32)
    match rng.integers(10):
        case 0:
            share += stripes[:, None, None] if rng.random() < 0.6 else stripes[:, None]
        case 1 | 2:
            share += (stripes[:, None, None] + stripes[:, None]) / 2
        case 3:
            share += noise(rng, int(rng.choice([1, 2]))) > rng.uniform(0, 1.2)
        case 4:
            word = bytes(rng.integers(65, 91, 5).tolist()).decode()
            letters = np.zeros((TILE_PX, TILE_PX), np.uint8)
            cv2.putText(letters, word, (4, 70), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.6, 1.2), (255,), 2)
            share += letters[..., None] / np.float32(255)
    folds = 1 + rng.uniform(0.02, 0.12) * noise(rng, 0) - rng.uniform(0, 0.22) * np.abs(noise(rng, 2))
    # OpenCV spreads a number over three channels several times as fast as NumPy.
    tile: Array = cv2.transform(cv2.merge([folds, share * folds]), np.column_stack([first, second - first]))
    return tile


def _patch(rng: Random, size_wh: tuple[int, int]) -> Array:
    """A weave at any scale and slant."""
    tile = cv2.convertScaleAbs(weave(rng) * cv2.merge([1 + rng.uniform(0, 0.3) * noise(rng, 1)] * 3))
    slant = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 25), 2 ** rng.uniform(-0.7, 1.8))
    return cv2.warpAffine(tile, slant, size_wh, borderMode=cv2.BORDER_WRAP)


def clutter(size_wh: tuple[int, int], rng: Random) -> Array:
    """A BGR background: a plain wall, or a heap of shapes of every size, which may be out of focus."""
    canvas = _patch(rng, size_wh) if rng.random() < 0.6 else backdrop(size_wh, rng)
    if rng.random() < 0.12:
        return canvas
    patches, side = [_patch(rng, size_wh) for _ in range(2)], max(size_wh)
    for reach in np.sort(side * 0.6 * rng.random(rng.integers(3, 60)) ** 3 + 3)[::-1]:
        centre, kind = rng.random(2) * size_wh, rng.integers(5)
        axes = reach * rng.uniform(0.25, 1, 2)
        if kind == 0:
            ends = centre + np.outer((-1, 1), rng.normal(0, side / 3, 2) * (rng.random(2) < 0.7))
            cv2.polylines(
                canvas,
                [ends.astype(np.int32)],
                False,
                any_colour(rng).tolist(),
                int(1 + reach / 25),
                cv2.LINE_AA,
            )
            continue
        angles = np.linspace(0, 2 * np.pi, (20, 5, 5, 7)[kind - 1]) + np.pi / 4
        outline = np.column_stack([np.cos(angles), np.sin(angles)]) * axes
        outline += rng.normal(0, (0, 0, 0.08, 0.3)[kind - 1] * reach, outline.shape)
        corners = [(centre + outline).astype(np.int32)]
        if rng.random() < 0.4:
            mask = cv2.fillPoly(np.zeros(canvas.shape[:2], np.uint8), corners, (1,))
            cv2.copyTo(patches[rng.integers(2)], mask, canvas)
        else:
            cv2.fillPoly(canvas, corners, any_colour(rng).tolist(), cv2.LINE_AA)
    light = cv2.resize(rng.uniform(0.6, 1.2, (4, 4, 1)).astype(np.float32).repeat(3, 2), size_wh)
    canvas = cv2.multiply(canvas, light, dtype=cv2.CV_8U)
    return cv2.GaussianBlur(canvas, (0, 0), 0.4 + min(side / 60, 5) * rng.random() ** 3)
