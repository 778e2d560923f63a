"""Heads of any size, by a network that knows a few sizes: every scale of a picture, then a close look at each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import batched

import cv2
import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import box_area, box_centre, box_iou, box_side, distinct_rows, shared_area
from hpe_convert.pixels import warp_pixels
from hpe_convert.train.configs import CLOSE_HEAD_SHARE
from hpe_convert.train.networks.cube.decode import MAX_HEADS, Detections
from hpe_datasets.arrays import Array, Floats

_SAME_FIND_IOU, _SAME_HEAD_IOU, _IN_ITS_BOX_IOU = 0.8, 0.45, 0.35
_PART_SHARE = 0.9  # What lies this far inside a surer head is a part of it, such as an ear.
_MAX_FINDS = 3 * MAX_HEADS  # A head shows at two or three scales.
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
        rgb = np.ascontiguousarray(rgb)
        finds = _surest_first(self._at_every_scale(rgb, threshold))
        boxes = finds.box_xyxy
        finds = finds.take(distinct_rows(box_iou(boxes[:, None], boxes) > _SAME_FIND_IOU, _MAX_FINDS))
        heads = _surest_first(self._close_up(rgb, finds, threshold))
        boxes = heads.box_xyxy[heads.score > threshold]
        is_part = shared_area(boxes[:, None], boxes) > _PART_SHARE * box_area(boxes)[:, None]
        return heads.take(
            distinct_rows(is_part | (box_iou(boxes[:, None], boxes) > _SAME_HEAD_IOU), MAX_HEADS)
        )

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

    def _close_up(self, rgb: Array, finds: Detections, threshold: float) -> Iterator[Detections]:
        """The head, if there is one, that a window on each find shows in its box.

        Its confidence is the product of both looks', since the network expects a head in a window's middle.
        """
        for rows in batched(range(len(finds.score)), _WINDOWS_AT_ONCE, strict=False):
            scores, boxes, _ = finds.take(np.array(rows))
            sides = box_side(boxes).clip(1) / CLOSE_HEAD_SHARE
            affines = transforms.crop_affine(box_centre(boxes), sides, self.window_px)
            windows = np.stack([warp_pixels(rgb, affine, self.window_px) for affine in affines])
            seen = map(_moved, self.detect(windows, threshold), transforms.invert(affines), strict=True)
            for score, box, heads in zip(scores, boxes, seen, strict=True):
                head = heads.take(np.flatnonzero(box_iou(heads.box_xyxy, box) > _IN_ITS_BOX_IOU)[:1])
                yield head._replace(score=head.score * score)


def _moved(heads: Detections, affine: Floats) -> Detections:
    box_xyxy = transforms.transform_box(heads.box_xyxy, affine)
    return Detections(heads.score, box_xyxy, transforms.transform_points(heads.cube, affine))


def _surest_first(parts: Iterable[Detections]) -> Detections:
    heads = Detections(*map(np.concatenate, zip(_NOTHING, *parts, strict=True)))
    return heads.take(np.argsort(-heads.score, kind="stable"))
