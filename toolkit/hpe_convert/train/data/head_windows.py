"""Windows of a store's images that teach a network to find heads at one range of sizes, wherever they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpe_convert.boxes import box_centre, box_side, square_box
from hpe_convert.scoring.heads import label_boxes
from hpe_convert.store import Store
from hpe_convert.train.configs import CLOSE_HEAD_SHARE, HEAD_SHARES, Augmentation
from hpe_convert.train.data import views
from hpe_convert.train.data.datasets import Columns, StoreLike, WholeImages
from hpe_convert.transforms import transform_box
from hpe_datasets.arrays import Array, Floats

_CLOSE_CHANCE, _FAR_CHANCE = 0.5, 0.35  # The other windows lie anywhere, at any scale.
_FAR_SHIFT = 0.3  # Of the window's side.
_LARGEST_HEAD_WINDOWS = 5.0
_DOUBTFUL = 1.4  # A head that is too large or too small by less than this is no background either.


class HeadWindows(WholeImages):
    """One window for each head: close up, from any learnt distance, or elsewhere in its image.

    Labels are those of `WholeImages`, with the cube's own head box. Heads of other sizes than `HEAD_SHARES` are
    background, since another scale of the picture shows them.
    """

    def __init__(
        self, stores: StoreLike | Sequence[StoreLike], size: int, augment: Augmentation, **options: Any
    ) -> None:
        super().__init__(stores, size, augment, **options)
        self._boxes = [
            np.where(np.isfinite(boxes := label_boxes(store)), boxes, store.heads.box_xyxy)
            for store in self.stores
        ]

    def _sample_rows(self, store: Store, head_rows: Array) -> Array:
        return head_rows

    def _read(self, number: int, rows: Array, draws: Floats | None) -> Columns:
        assert draws is not None
        store, boxes = self.stores[number], self._boxes[number]
        images = store.heads.image[rows]
        affine = self._view(_windows(boxes[rows], store.images.size_wh[images], self.size, draws), draws)
        sample = self._scenes(number, images, affine, draws)
        box_xyxy = transform_box(boxes[sample["row"]], affine[:, None])
        share, (least, most) = box_side(box_xyxy) / self.size, HEAD_SHARES
        valid = sample["valid"] & (least / _DOUBTFUL < share) & (share < most * _DOUBTFUL)
        ignore = valid & (sample["ignore"] | (share < least) | (share > most))
        return sample | {"box_xyxy": box_xyxy, "valid": valid, "ignore": ignore}


def _windows(head_xyxy: Floats, image_wh: Array, size_px: int, draws: Floats) -> Floats:
    """The squares (B, 4) to cut, before the usual augmentation moves them."""
    kind, zoom, place = np.split(views.further_draws(draws, 4), [1, 2], axis=1)
    is_close, is_far = kind < _CLOSE_CHANCE, kind < _CLOSE_CHANCE + _FAR_CHANCE
    least, most = HEAD_SHARES[0], np.where(is_far, CLOSE_HEAD_SHARE, _LARGEST_HEAD_WINDOWS)
    side = box_side(head_xyxy)[:, None] / np.where(is_close, CLOSE_HEAD_SHARE, least * (most / least) ** zoom)
    side = np.where(is_far, side, side.clip(size_px / 2))  # A search never magnifies the background more.
    near_head = box_centre(head_xyxy) + ~is_close * (2 * place - 1) * _FAR_SHIFT * side
    return square_box(np.where(is_far, near_head, place * image_wh), side[:, 0])
