"""Turn a shard of whole images into one of head crops, moving every label with the pixels."""

import numpy as np

from hpe_convert import transforms
from hpe_convert.store.schema import move_columns
from hpe_convert.store.shard import Shard
from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import MAX_PIXELS, decode_image, encode_image


def crop_heads(shard: Shard, margin: float, size_px: int | None) -> Shard:
    """One square image per head. It keeps the image's id if that had one head, and else takes the head's."""
    if not shard.head_count:
        return shard
    box = shard.heads.box_xyxy.astype(float)
    # Windows of whole pixels: without a size, a crop is then a plain copy.
    side = np.maximum(np.round((box[:, 2:] - box[:, :2]).max(axis=1) * (1 + 2 * margin)), 1)
    corner = np.round((box[:, :2] + box[:, 2:] - side[:, None] + 1) / 2)
    size = side if size_px is None else np.full(len(side), size_px)
    affine = transforms.crop_affine(corner + (side[:, None] - 1) / 2, side, size)

    head_image, heads = shard.heads.image, np.arange(shard.head_count)
    crops = shard.take(head_image, heads, heads)
    if crops.image_columns.to_source is None:
        crops.image_columns.to_source = np.broadcast_to(np.eye(2, 3), affine.shape)
    crops.columns = move_columns(crops.columns, affine)
    pictures, lone = crops.image_columns, np.bincount(head_image)[head_image] == 1
    pictures.id = np.where(lone, pictures.id, crops.heads.id)
    pictures.size_wh = np.nan_to_num(size).clip(0, MAX_PIXELS).astype(int)[:, None].repeat(2, axis=1)

    failed, decoded_row, pixels = {}, -1, np.empty(0)
    for row, image in enumerate(crops.images):
        try:
            if not (side[row] ** 2 <= MAX_PIXELS and np.isfinite(corner[row]).all()):
                raise BadSample("bad_box", f"cannot crop a head box of {side[row]:g} pixels")
            if len(image):
                if head_image[row] != decoded_row:
                    path = pictures.path[row]
                    pixels = decode_image(image, path) if isinstance(image, bytes) else image
                    decoded_row = head_image[row]
                crop = _cut(pixels, int(corner[row, 0]), int(corner[row, 1]), int(side[row]), int(size[row]))
                lossless = isinstance(image, bytes) and not image.startswith(b"\xff\xd8")
                crops.images[row] = encode_image(crop, lossless=lossless)
        except BadSample as bad:
            failed[row] = (bad.reason, bad.detail)
    return crops.without(failed)


def _cut(pixels: Array, left: int, top: int, side_px: int, size_px: int) -> Array:
    """A square window, black where it leaves the image."""
    import cv2

    x, y = max(left, 0), max(top, 0)
    inside = pixels[y : max(top + side_px, 0), x : max(left + side_px, 0)]
    if not inside.size:
        raise BadSample("outside_image", "the head box does not touch the image")
    window = inside
    if inside.shape[:2] != (side_px, side_px):
        window = np.zeros((side_px, side_px, *pixels.shape[2:]), pixels.dtype)
        window[y - top : y - top + inside.shape[0], x - left : x - left + inside.shape[1]] = inside
    # Linear sampling reads every pixel down to half size, and is several times as fast as averaging areas.
    method = cv2.INTER_AREA if side_px > 2 * size_px else cv2.INTER_LINEAR
    return cv2.resize(window, (size_px, size_px), interpolation=method)
