"""Temperatures that lie beside an 8-bit preview of the same name."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, Skip
from hpe_datasets.io.files import MAX_IMAGE_BYTES, File, FileTree, split_suffix
from hpe_datasets.io.matrices import MATRIX_SUFFIXES, MIN_SIDE_PX, is_matrix
from hpe_datasets.io.names import without_kind_folders
from hpe_datasets.io.radiometric import decode_thermal_file
from hpe_datasets.records import Item, image_size

_DEEP_SUFFIXES = (".npy", ".tif", ".tiff", ".png", ".pgm", *sorted(MATRIX_SUFFIXES))  # Best first.
_SAME_SHAPE = 0.02


class _Swap(NamedTuple):
    """An item with the file that is stored, and that file's pixels for each pixel that the labels count."""

    item: Item
    scale_xy: tuple[float, float] = (1.0, 1.0)


def prefer_temperatures(
    tree: FileTree, items: Sequence[Item], skipped: Sequence[Skip]
) -> tuple[list[Item], Floats, list[Skip]]:
    """The items with temperatures in place of previews, the `scale_xy` (N, 2) of each, and the new skips."""
    twins = defaultdict(list)
    for file in tree.files:
        stem, suffix = split_suffix(file.name)
        if suffix in _DEEP_SUFFIXES:
            twins[without_kind_folders(stem)].append(file)
    swaps = [_swap(tree, item, [file for file in twins[_key(item)] if file != item.image]) for item in items]
    # A label may have been given to each copy of its frame.
    first_for: dict[str, Item] = {}
    for item, swap in zip(items, swaps, strict=True):
        if swap.item is not item:
            first_for.setdefault(swap.item.path, item)
    kept = [
        swap
        for item, swap in zip(items, swaps, strict=True)
        if first_for.get(swap.item.path, item).path == item.path
    ]
    previews = {
        item.path: Skip(
            item.path, "other_copy", f"{item.path}: the frame is taken from {swap.item.path}", heads=0
        )
        for item, swap in zip(items, swaps, strict=True)
        if swap.item is not item and item.image
    }
    return (
        [swap.item for swap in kept],
        np.reshape([swap.scale_xy for swap in kept], (-1, 2)),
        [*(skip for skip in skipped if skip.id not in first_for), *previews.values()],
    )


def _key(item: Item) -> str:
    stem, suffix = split_suffix(item.path)
    return without_kind_folders(stem if suffix[1:].isalpha() else item.path)


def _swap(tree: FileTree, item: Item, others: list[File]) -> _Swap:
    others = [f for f in others if split_suffix(f.name)[1] not in MATRIX_SUFFIXES or is_matrix(tree, f)]
    if not others or (item.image and _grid_size(tree, item.image)):
        return _Swap(item)
    for file in sorted(others, key=lambda file: _DEEP_SUFFIXES.index(split_suffix(file.name)[1])):
        if grid_wh := _grid_size(tree, file):
            picture_wh = image_size(tree, item.image) if item.image else grid_wh
            x, y = (grid / (picture or grid) for grid, picture in zip(grid_wh, picture_wh, strict=True))
            if (
                abs(x / y - 1) <= _SAME_SHAPE
            ):  # Otherwise the preview has a margin, and no point carries over.
                name = split_suffix(file.name)[0] if item.image and item.id == item.path else item.id
                return _Swap(item._replace(id=name, path=file.name, image=file), (x, y))
    return _Swap(item)


def _grid_size(tree: FileTree, file: File) -> tuple[int, int] | None:
    """The size of a file's frame, if it is deeper than 8 bits."""
    try:
        values = decode_thermal_file(tree.read(file, MAX_IMAGE_BYTES), file.name).values
    except BadSample:
        return None
    is_frame = values.dtype != np.uint8 and min(values.shape) >= MIN_SIDE_PX
    return (values.shape[1], values.shape[0]) if is_frame else None
