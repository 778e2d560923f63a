"""A store's images as a browser can show them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hpe_convert.boxes import box_centre, box_side, clip_boxes, scale_boxes
from hpe_convert.pixels import is_jpeg, to_bgr8, warp_pixels
from hpe_convert.store import Store
from hpe_convert.transforms import crop_affine
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import decode_image
from hpe_datasets.io.orientation import orientation_of
from hpe_datasets.io.radiometric import stretch

THUMBNAIL_PX = 224
_THUMBNAIL_BOXES = 1.4  # Room for a cube seen corner on.
_GROUND_BGR = (28, 23, 20)


class Levels(NamedTuple):
    """A frame's least and greatest value, and those that are shown as black and as white unless others are asked."""

    low: float
    high: float
    black: float
    white: float


def thumbnail_view(box_xyxy: Floats) -> tuple[Floats, float]:
    """The centre and the side of the square that a head's thumbnail shows."""
    box = np.nan_to_num(box_xyxy.astype(float))
    return box_centre(box), max(float(box_side(box)), 1) * _THUMBNAIL_BOXES


class Pictures:
    """Any thread may use it. A picture that is missing or broken is None, and its heads can still be rejected."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.pixels = lru_cache(maxsize=6)(self._decode)
        self.thumbnail = lru_cache(maxsize=512)(self._thumbnail)

    def whole(self, image_row: int, window: tuple[float, float] | None) -> tuple[bytes, str] | None:
        """A file and its type. `window` has the values for black and white."""
        data = self._store.image_bytes(image_row)
        if window is None and is_jpeg(data) and orientation_of(data) == 1:
            return data, "image/jpeg"
        if (pixels := self.pixels(image_row)) is None:
            return None
        # Uncompressed, as it has only loopback to cross.
        return _encoded(".bmp", _shown(pixels, window)), "image/bmp"

    def levels(self, image_row: int, box_xyxy: Floats) -> Levels | None:
        """For a deep or thermal frame. The usual window is that of the face, which a cold room would flatten."""
        if not self._store.thermal and is_jpeg(self._store.image_bytes(image_row)):
            return None
        pixels = self.pixels(image_row)
        if pixels is None or (pixels.dtype == np.uint8 and not self._store.thermal):
            return None
        if pixels.dtype == np.uint8:
            return Levels(0, 255, 0, 255)
        middle = scale_boxes(np.nan_to_num(box_xyxy), 0.5)
        x1, y1, x2, y2 = clip_boxes(middle, np.array(pixels.shape[1::-1])).astype(int)
        whole, head = (part[np.isfinite(part)] for part in (pixels, pixels[y1:y2, x1:x2]))
        if not whole.size:
            return None
        black, white = np.percentile(head if head.size else whole, [5, 99.9]).tolist()
        return Levels(float(whole.min()), float(whole.max()), black, white)

    def _thumbnail(self, image_row: int, box_xyxy: tuple[float, ...]) -> bytes:
        canvas = np.full((THUMBNAIL_PX, THUMBNAIL_PX, 3), _GROUND_BGR, np.uint8)
        if (pixels := self.pixels(image_row)) is not None:
            box = np.array(box_xyxy)
            levels = None if pixels.dtype == np.uint8 else self.levels(image_row, box)
            affine = crop_affine(*thumbnail_view(box), THUMBNAIL_PX)
            canvas = warp_pixels(_shown(pixels, levels and levels[2:]), affine, THUMBNAIL_PX, _GROUND_BGR)
        return _encoded(".jpg", canvas)

    def _decode(self, image_row: int) -> Array | None:
        data = self._store.image_bytes(image_row)
        try:
            return decode_image(data) if data else None
        except BadSample:
            return None


def _shown(pixels: Array, window: tuple[float, float] | None) -> Array:
    if window:
        pixels = (255 * np.nan_to_num(stretch(pixels, *window))).round().astype(np.uint8)
    return to_bgr8(pixels)


def _encoded(suffix: str, pixels: Array) -> bytes:
    import cv2

    return cv2.imencode(suffix, pixels)[1].tobytes()
