"""Pictures of a store's heads with their labels drawn on."""

from pathlib import Path

import cv2
import numpy as np

from hpe_convert.drawing import draw
from hpe_convert.drawing.landmarks import draw_landmarks, hidden_landmarks
from hpe_convert.drawing.options import SheetOptions
from hpe_convert.drawing.view import box_view, head_canvas
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import output_file
from hpe_convert.store import HeadColumns, Store, open_store
from hpe_convert.transforms import transform_box, transform_points
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError

TILE_PX = 256
_THERMAL_TILE_PX = 384
_VIEW_BOXES = 1.45  # The side of a view, in head boxes: room for a cube seen corner on.


def head_tile(store: Store, head_row: int, size_px: int = TILE_PX) -> Array:
    """One head as a BGR canvas: with its cube, box and landmarks, or close up with its thermal ground truth."""
    if store.thermal and np.isfinite(store.thermal.at(head_row).nme):
        from hpe_convert.drawing.thermal import draw_thermal, thermal_view

        affine = thermal_view(store, head_row, size_px)
        canvas = head_canvas(store, head_row, affine, size_px)
        draw_thermal(canvas, store, head_row, affine)
        return canvas
    head = store.heads.at(head_row)
    affine = box_view(head.box_xyxy, _VIEW_BOXES, size_px)
    canvas = head_canvas(store, head_row, affine, size_px)
    draw.draw_box(canvas, transform_box(head.box_xyxy, affine), draw.IGNORED if head.ignore else draw.BOX)
    if (landmarks := head.landmarks) is not None:
        draw_landmarks(canvas, transform_points(landmarks, affine), hidden_landmarks(head.rotation), 0.7)
    draw.draw_cube(canvas, transform_points(head.cube, affine))
    return canvas


@takes(SheetOptions)
def write_sheet(store: AnyPath | Store, path: AnyPath, options: SheetOptions) -> Path:
    """Write a contact sheet of up to `count` heads, spread evenly over the order of their yaws.

    A file that holds anything but this very sheet is replaced only with `overwrite`.
    """
    store, path = open_store(store), Path(path)
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path}: a sheet is a .png or .jpg file")
    if (
        options.overwrite
        or not path.is_file()
        or path.read_bytes() != _sheet(store, options.count, path.suffix)
    ):
        with output_file(path, inputs=store.files, overwrite=options.overwrite) as draft:
            draft.write_bytes(_sheet(store, options.count, path.suffix))
    return path


def _sheet(store: Store, count: int, suffix: str) -> bytes:
    store.load(
        HeadColumns.id,
        HeadColumns.image,
        HeadColumns.euler_deg,
        HeadColumns.cube,
        HeadColumns.box_xyxy,
        HeadColumns.ignore,
    )
    heads = store.heads
    by_yaw = np.argsort(-heads.euler_deg[:, 0], kind="stable")
    count = min(count, len(store))
    tiles, size_px = [], _THERMAL_TILE_PX if store.thermal else TILE_PX
    letters = size_px // 7
    for row in by_yaw[((np.arange(count) + 0.5) * len(store) / count).astype(int)]:
        pose = "yaw {:z.0f}  pitch {:z.0f}  roll {:z.0f}".format(*heads.euler_deg[row])
        caption = f"ignore: {heads.at(row).note}".replace("_", " ")[:letters] if heads.ignore[row] else pose
        name = heads.id[row]  # Its end tells a head from its neighbours.
        name = name if len(name) <= letters else f"...{name[3 - letters :]}"
        tiles.append(draw.with_caption(head_tile(store, row, size_px), [name, caption]))
    sheet = draw.tile_grid(tiles, columns=int(np.ceil(np.sqrt(1.5 * count))))
    return cv2.imencode(suffix.lower(), draw.with_key(sheet, _key(store)))[1].tobytes()


def _key(store: Store) -> list[tuple[str, draw.Colour]]:
    if store.thermal:
        from hpe_convert.drawing.thermal import thermal_key

        return thermal_key(store)
    key = [*draw.CUBE_KEY, ("head box", draw.BOX)]
    if HeadColumns.landmarks.name in store.column_names:
        key.append(("landmarks, faint if hidden", draw.POINTS))
    if store.heads.ignore.any():
        key.append(("box of a head to ignore", draw.IGNORED))
    return key
