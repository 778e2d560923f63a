"""Pictures of a store's heads with their labels drawn on."""

import os
from pathlib import Path

import cv2
import numpy as np

from hpe_convert.drawing import draw
from hpe_convert.runtime.outputs import free_path, write_whole
from hpe_convert.store import Store, open_store
from hpe_convert.transforms import crop_affine, transform_box, transform_points
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.images import decode_image

TILE_PX = 256
_THERMAL_TILE_PX = 384
_VIEW_BOXES = 1.45  # The side of a view, in head boxes: room for a cube seen corner on.


def head_view(store: Store, head_row: int, size_px: int = TILE_PX) -> tuple[Array, Floats]:
    """A BGR canvas around one head, blank if the store has no images, and the transform from image to canvas."""
    box = store.heads["box_xyxy"][head_row].astype(float)
    affine = crop_affine((box[:2] + box[2:]) / 2, max((box[2:] - box[:2]).max(), 1) * _VIEW_BOXES, size_px)
    return _canvas(store, head_row, affine, size_px), affine


def _canvas(store: Store, head_row: int, affine: Floats, size_px: int) -> Array:
    data = store.image_bytes(store.heads["image"][head_row])
    if not data:
        return np.full((size_px, size_px, 3), draw.BACKGROUND, np.uint8)
    pixels = decode_image(data, f"{store.path}, {store.heads['id'][head_row]}")
    return draw.warp_view(draw.to_canvas(pixels), affine, size_px)


def head_tile(store: Store, head_row: int, size_px: int = TILE_PX) -> Array:
    """One head as a BGR canvas: with its cube, box and landmarks, or close up with its thermal ground truth."""
    if store.thermal and np.isfinite(store.thermal["nme"][head_row]):
        from hpe_convert.drawing.thermal import draw_thermal, thermal_view

        affine = thermal_view(store, head_row, size_px)
        canvas = _canvas(store, head_row, affine, size_px)
        draw_thermal(canvas, store, head_row, affine)
        return canvas
    canvas, affine = head_view(store, head_row, size_px)
    heads = store.heads
    colour = draw.IGNORED if heads["ignore"][head_row] else draw.BOX
    draw.draw_box(canvas, transform_box(heads["box_xyxy"][head_row], affine), colour)
    if "landmarks" in heads:
        draw.draw_points(canvas, transform_points(heads["landmarks"][head_row], affine), radius_px=0.7)
    draw.draw_cube(canvas, transform_points(heads["cube"][head_row], affine))
    return canvas


def write_sheet(
    store: str | os.PathLike[str] | Store,
    path: str | os.PathLike[str],
    *,
    count: int = 24,
    overwrite: bool = False,
) -> Path:
    """Write a contact sheet of up to `count` heads, spread evenly over the order of their yaws.

    A file that holds anything but this very sheet is replaced only with `overwrite`.
    """
    store, path = open_store(store), Path(path)
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path}: a sheet is a .png or .jpg file")
    store.load(*(f"heads/{name}" for name in ("id", "image", "euler_deg", "cube", "box_xyxy", "ignore")))
    heads = store.heads
    by_yaw = np.argsort(-heads["euler_deg"][:, 0], kind="stable")
    count = min(count, len(store))
    tiles, size_px = [], _THERMAL_TILE_PX if store.thermal else TILE_PX
    for row in by_yaw[((np.arange(count) + 0.5) * len(store) / count).astype(int)]:
        pose = "yaw {:.0f}  pitch {:.0f}  roll {:.0f}".format(*heads["euler_deg"][row])
        caption = f"ignore: {heads['note'][row]}"[: size_px // 7] if heads["ignore"][row] else pose
        tiles.append(draw.with_caption(head_tile(store, row, size_px), [heads["id"][row], caption]))
    sheet = draw.tile_grid(tiles, columns=int(np.ceil(np.sqrt(1.5 * count))))
    data = cv2.imencode(path.suffix.lower(), sheet)[1].tobytes()
    if not (path.is_file() and path.read_bytes() == data):
        write_whole(free_path(path, overwrite), data)
    return path
