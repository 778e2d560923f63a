"""A sample's pixels: one random transform, the least decoding that it needs, one warp, then distortions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import simplejpeg

from hpe_convert import transforms
from hpe_convert.boxes import box_centre, box_side
from hpe_convert.pixels import (
    MAX_JPEG_SHRINK,
    decode_jpeg,
    from_shrunk,
    is_jpeg,
    shrink_factors,
    to_bgr8,
    warp_pixels,
)
from hpe_convert.scoring.heads import JITTER, has_protocol_boxes
from hpe_convert.store import Store
from hpe_convert.train.configs import CROP_AND_SCALE, Augmentation
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.images import decode_image

# What each of a sample's random numbers is for.
_SHIFT, _SCALE, _TURN, _FLIP = slice(2), 2, 3, 4
_COLOUR, _BLUR, _OCCLUSION = slice(5, 11), slice(11, 13), slice(13, 21)
_DRAWS = 21


def random_draws(seed: int, epoch: int, indices: Sequence[int]) -> Floats:
    """Each sample's numbers in [0, 1), which depend on nothing else: not on workers, ranks or batches.

    They are its stretch of the epoch's one stream: jumping there is far cheaper than seeding a generator.
    """
    stream = np.random.PCG64((seed, epoch))
    generator, draws, position = np.random.Generator(stream), np.empty((len(indices), _DRAWS)), 0
    for index, row in zip(indices, draws, strict=True):
        stream.advance((index - position) * _DRAWS)
        generator.random(out=row)
        position = index + 1
    return draws


def further_draws(draws: Floats, count: int) -> Floats:
    """More numbers (B, count) for the same samples: their draws' last digits, which tell nothing of the first."""
    return np.asarray(draws[:, :count] * 2**24 % 1)


def view_affine(
    box_xyxy: Floats, size_px: int, augment: Augmentation | None = None, draws: Floats | None = None
) -> Floats:
    """Transforms (B, 2, 3) from the squares around boxes (B, 4) to `size_px` pixels, varied by `augment`."""
    centre, side = box_centre(box_xyxy), box_side(box_xyxy).clip(1)
    if augment is None or draws is None:
        return transforms.crop_affine(centre, side, size_px)
    signed = 2 * draws - 1
    centre = centre + signed[:, _SHIFT] * augment.shift * side[:, None]
    crop = transforms.crop_affine(centre, side * (1 + signed[:, _SCALE] * augment.scale), size_px)
    turn = transforms.turn_affine(signed[:, _TURN] * augment.turn_deg, np.full(2, (size_px - 1) / 2))
    flip = np.where(draws[:, _FLIP, None, None] < augment.flip, transforms.flip_affine(size_px), np.eye(2, 3))
    return transforms.compose(crop, turn, flip)


def detection_view(stores: Sequence[Store], seed: int) -> tuple[Augmentation | None, float, str]:
    """The jitter and the margin of the views that a detector is scored on, and a phrase for them."""
    if not any(store.is_cropped and not has_protocol_boxes(store) for store in stores):
        return None, 0.0, "detected: the network finds the heads in whole images"
    margin = (1 / (1 + 3 * JITTER) - 1) / 2  # The crop's own edge would show where the label's box was.
    phrase = f"detected, in crops moved and scaled by up to {JITTER:.0%} (jitter), seed {seed}"
    return replace(CROP_AND_SCALE, scale=JITTER, shift=JITTER), margin, phrase


def _decode_jpeg(data: bytes, shrink: int) -> Array:
    """At full size, libjpeg-turbo's quick transform and chroma save a fifth."""
    if shrink == 1:
        with suppress(ValueError):  # It refuses some rare chroma layouts that OpenCV reads.
            bgr: Array = simplejpeg.decode_jpeg(data, "BGR", fastdct=True, fastupsample=True, strict=False)
            return bgr
    return decode_jpeg(data, shrink)


def read_views(images: Sequence[bytes | Array], affines: Floats, size_px: int) -> Iterator[Array]:
    """The BGR views of encoded or decoded images. A JPEG is decoded only as finely as needed."""
    shrinks = np.where(list(map(is_jpeg, images)), shrink_factors(affines).clip(max=MAX_JPEG_SHRINK), 1)
    for image, shrink, affine in zip(images, shrinks.tolist(), from_shrunk(affines, shrinks), strict=True):
        if isinstance(image, bytes):
            image = _decode_jpeg(image, shrink) if is_jpeg(image) else decode_image(image)
        yield warp_pixels(to_bgr8(image), affine, size_px)


def _colour_matrices(augment: Augmentation, draws: Floats) -> Floats:
    """(B, 3, 4): from BGR to RGB with saturation, contrast, white balance and brightness changed in one pass."""
    change = (2 * draws[:, _COLOUR, None] - 1) * augment.colour
    saturation, contrast, brightness = 1 + 2 * change[:, :1], change[:, 1:2], change[:, 2:3]
    mix = (saturation * np.eye(3)[::-1] + (1 - saturation) / 3) * (1 + contrast) * (1 + change[:, 3:] / 3)
    return np.concatenate([mix, np.repeat(128 * (brightness - contrast), 3, 1)], 2).astype(np.float32)


def occluders(augment: Augmentation, draws: Floats, size_px: int) -> Array:
    """The rectangle that covers part of each view, as (B, 4) x, y, width, height; an empty one for none."""
    numbers = draws[:, _OCCLUSION]
    size_wh = (size_px * (0.1 + 0.3 * numbers[:, 1:3])).astype(int) * (numbers[:, :1] < augment.occlusion)
    return np.hstack([(numbers[:, 3:5] * (size_px - size_wh)).astype(int), size_wh])


def distort(views_bgr: Iterable[Array], augment: Augmentation, draws: Floats, out_rgb: Array) -> None:
    """Recolour, blur and occlude views into a batch (B, S, S, 3), each while it is still in the cache."""
    size = out_rgb.shape[1]
    colours, covers = _colour_matrices(augment, draws), occluders(augment, draws, size).tolist()
    blurs, paints = draws[:, _BLUR].tolist(), (255 * draws[:, _OCCLUSION][:, 5:]).tolist()
    for view, out, colour, (chance, strength), cover, paint in zip(
        views_bgr, out_rgb, colours, blurs, covers, paints, strict=True
    ):
        cv2.transform(view, colour, out)
        if chance < augment.blur:
            # OpenCV's built-in kernels, of sigma 0.7 and 1, are twice as fast as computed ones.
            cv2.GaussianBlur(out, (5, 5) if strength * size > 128 else (3, 3), 0, out)
        if cover[2]:
            cv2.rectangle(out, cover, paint, cv2.FILLED)
