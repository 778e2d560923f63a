"""Turn a shard of whole images into one of head crops, moving every label with the pixels."""

import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import box_side
from hpe_convert.pixels import cut_square, is_jpeg
from hpe_convert.store.schema import move_columns
from hpe_convert.store.shard import Shard
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import MAX_PIXELS, decode_image, encode_image


def crop_heads(shard: Shard, margin: float, size_px: int | None) -> Shard:
    """One square image per head. It keeps the image's id if that had one head, and else takes the head's."""
    if not shard.head_count:
        return shard
    box = shard.heads.box_xyxy.astype(float)
    # Windows of whole pixels: without a size, a crop is then a plain copy.
    side = np.maximum(np.round(box_side(box) * (1 + 2 * margin)), 1)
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
                crop = cut_square(
                    pixels, int(corner[row, 0]), int(corner[row, 1]), int(side[row]), int(size[row])
                )
                lossless = isinstance(image, bytes) and not is_jpeg(image)
                crops.images[row] = encode_image(crop, lossless=lossless)
        except BadSample as bad:
            failed[row] = (bad.reason, bad.detail)
    return crops.without(failed)
