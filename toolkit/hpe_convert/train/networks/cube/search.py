"""Heads of any size, by a network that knows a few sizes: every scale of a picture, then a close look at each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import batched

import cv2
import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import box_centre, box_iou, box_side, distinct_rows
from hpe_convert.pixels import warp_pixels
from hpe_convert.train.configs import CLOSE_HEAD_SHARE
from hpe_convert.train.networks.cube.decode import MAX_HEADS, Detections
from hpe_datasets.arrays import Array, Floats

_WORTH_A_LOOK = 0.15
_SAME_FIND_IOU, _SAME_HEAD_IOU = 0.5, 0.35
_WINDOWS_AT_ONCE = 16
_NOTHING = Detections(np.empty(0), np.empty((0, 4)), np.empty((0, 8, 2)))


@dataclass(frozen=True)
class Search:
    """`detect` gives the heads above a confidence in RGB views (B, h, w, 3), whose sides are multiples of `step_px`.

    `window_px` is the side of the windows that the network learnt from.
    """

    detect: Callable[[Array, float], list[Detections]]
    window_px: int
    step_px: int

    def find(self, rgb: Array, threshold: float) -> Detections:
        """The heads in one picture (h, w, 3)."""
        rgb, least = np.ascontiguousarray(rgb), min(threshold, _WORTH_A_LOOK)
        finds = _distinct([*self._at_every_scale(rgb, least)], _SAME_FIND_IOU)
        heads = _distinct([*self._close_up(rgb, finds.box_xyxy, least)], _SAME_HEAD_IOU)
        return heads.take(heads.score > threshold)

    def _at_every_scale(self, rgb: Array, threshold: float) -> Iterator[Detections]:
        """The picture, half of it and so on, until a head that fills it is small enough to be found."""
        # The black bars that make a wide picture square need no search.
        rows, columns = (np.flatnonzero(rgb.any(axis=(axis, 2))) for axis in (1, 0))
        if not len(rows):
            return
        pixels = rgb[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        back = np.array([[1.0, 0, columns[0]], [0, 1, rows[0]]])
        while True:
            padded_hw = np.maximum(pixels.shape[:2], self.window_px)
            padded_hw += -padded_hw % self.step_px
            before = (gap := padded_hw - pixels.shape[:2]) // 2
            view = np.pad(pixels, [*zip(before, gap - before, strict=True), (0, 0)])
            unpad = np.column_stack([np.eye(2), -before[::-1]])
            yield _moved(self.detect(view[None], threshold)[0], transforms.compose(unpad, back))
            if max(pixels.shape[:2]) <= CLOSE_HEAD_SHARE * self.window_px:
                return
            pixels = np.pad(pixels, [(0, side % 2) for side in pixels.shape[:2]] + [(0, 0)], "edge")
            pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            back = transforms.compose([[2, 0, 0.5], [0, 2, 0.5]], back)

    def _close_up(self, rgb: Array, boxes_xyxy: Floats, threshold: float) -> Iterator[Detections]:
        """The head, if there is one, that a window on each box shows in that box."""
        for boxes in map(np.array, batched(boxes_xyxy, _WINDOWS_AT_ONCE, strict=False)):
            sides = box_side(boxes).clip(1) / CLOSE_HEAD_SHARE
            affines = transforms.crop_affine(box_centre(boxes), sides, self.window_px)
            windows = np.stack([warp_pixels(rgb, affine, self.window_px) for affine in affines])
            seen = map(_moved, self.detect(windows, threshold), transforms.invert(affines), strict=True)
            for box, heads in zip(boxes, seen, strict=True):
                yield heads.take(np.flatnonzero(box_iou(heads.box_xyxy, box) > _SAME_HEAD_IOU)[:1])


def _moved(heads: Detections, affine: Floats) -> Detections:
    box_xyxy = transforms.transform_box(heads.box_xyxy, affine)
    return Detections(heads.score, box_xyxy, transforms.transform_points(heads.cube, affine))


def _distinct(parts: list[Detections], same_iou: float) -> Detections:
    """The surest of those that overlap, the surest first."""
    heads = Detections(*map(np.concatenate, zip(_NOTHING, *parts, strict=True)))
    heads = heads.take(np.argsort(-heads.score, kind="stable"))
    return heads.take(distinct_rows(box_iou(heads.box_xyxy[:, None], heads.box_xyxy) > same_iou, MAX_HEADS))
