"""Faces of any size in a picture: a search at halving scales, then close looks at each find."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch.nn.functional import max_pool2d

from hpe_convert import transforms
from hpe_convert.boxes import box_area, box_centre, box_iou, box_side, distinct_rows, shared_area, square_box
from hpe_convert.pixels import warp_pixels
from hpe_convert.train.data.face_windows import CLOSE_SHARE
from hpe_convert.train.networks.landmarks.votes import Maps, faces_by_cell, read_middle_face
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.landmarks import LANDMARK_COUNT

MAX_FACES = 100
_WORTH_A_LOOK = 0.1
_SAME_FIND_IOU, _SAME_FACE_SHARE = 0.3, 0.5
_COARSEST_STRIDE = 32
# The last looks at a face, whose answers are averaged: how much of the window it fills, and whether it is mirrored.
_LAST_LOOKS = ((CLOSE_SHARE, False), (CLOSE_SHARE, True))


class Faces(NamedTuple):
    """N faces in a picture's pixels, the surest first."""

    score: Floats  # (N,)
    box_xyxy: Floats  # (N, 4)
    landmarks: Floats  # (N, 68, 2)

    def at(self, rows: Array) -> Faces:
        return Faces(*(column[rows] for column in self))


_NO_FACES = Faces(np.empty(0), np.empty((0, 4)), np.empty((0, LANDMARK_COUNT, 2)))


@dataclass(frozen=True)
class Search:
    """`maps_of` runs the network on RGB views (B, h, w, 3), uint8, and `window_px` is the side that it learnt."""

    maps_of: Callable[[Array], Maps]
    window_px: int

    def find(self, rgb: Array, size_px: int, threshold: float) -> Faces:
        """Every face of a picture (h, w, 3), searched with its longer side at `size_px`, half that, and so on."""
        finds = self._finds(rgb, size_px, min(threshold, _WORTH_A_LOOK))
        scores, boxes = map(np.concatenate, zip(*finds, strict=True))
        boxes = boxes[np.argsort(-scores, kind="stable")]
        rows = distinct_rows(box_iou(boxes[:, None], boxes) > _SAME_FIND_IOU, MAX_FACES)
        return self.follow(rgb, boxes[rows], threshold)

    def follow(self, rgb: Array, boxes_xyxy: Floats, threshold: float) -> Faces:
        """The faces that lie roughly in these boxes (N, 4)."""
        rough = self._look(rgb, boxes_xyxy, ((CLOSE_SHARE, False),))
        faces = self._look(rgb, rough.box_xyxy[rough.score >= threshold / 2], _LAST_LOOKS)
        faces = faces.at(np.argsort(-faces.score, kind="stable")[: np.sum(faces.score >= threshold)])
        boxes, areas = faces.box_xyxy, box_area(faces.box_xyxy)
        shares = shared_area(boxes[:, None], boxes) / np.minimum(areas[:, None], areas)
        return faces.at(distinct_rows(shares > _SAME_FACE_SHARE, MAX_FACES))

    def _finds(self, rgb: Array, size_px: float, threshold: float) -> Iterator[tuple[Floats, Floats]]:
        """The scores and boxes of the peaks at each scale, down to one at which the picture fits a window."""
        size_wh = np.array(rgb.shape[1::-1])
        while True:
            scaled_wh = np.maximum(size_wh * size_px / size_wh.max(), self.window_px)
            width, height = view_wh = np.ceil(scaled_wh / _COARSEST_STRIDE).astype(int) * _COARSEST_STRIDE
            affine = transforms.crop_affine((size_wh - 1) / 2, size_wh.max(), size_px)
            affine[:, 2] += (view_wh - size_px) / 2
            maps = self.maps_of(warp_pixels(rgb, affine, int(view_wh.max()))[None, :height, :width])
            is_peak = (maps["heat"] == max_pool2d(maps["heat"], 3, 1, 1)).flatten()
            logits, centres, sides = (values[0, is_peak] for values in faces_by_cell(maps))
            scores, best = logits.sigmoid().topk(min(MAX_FACES, len(logits)))
            best, scores = best[scores >= threshold], scores[scores >= threshold]
            boxes = square_box(centres[best].cpu().numpy(), sides[best].cpu().numpy())
            yield scores.cpu().numpy(), transforms.transform_box(boxes, transforms.invert(affine))
            if size_px <= self.window_px:
                return
            size_px /= 2

    def _look(self, rgb: Array, boxes_xyxy: Floats, looks: tuple[tuple[float, bool], ...]) -> Faces:
        if not len(boxes_xyxy):
            return _NO_FACES
        shares, mirrored = map(np.array, zip(*looks, strict=True))
        affines = transforms.compose(
            transforms.crop_affine(
                box_centre(boxes_xyxy), box_side(boxes_xyxy) / shares[:, None], self.window_px
            ),
            np.where(mirrored[:, None, None, None], transforms.flip_affine(self.window_px), np.eye(2, 3)),
        ).reshape(-1, 2, 3)
        windows = np.stack([warp_pixels(rgb, affine, self.window_px) for affine in affines])
        seen = {name: x.cpu().double().numpy() for name, x in read_middle_face(self.maps_of(windows)).items()}
        back = transforms.invert(affines)
        each = (
            seen["score"],
            transforms.transform_box(seen["box_xyxy"], back),
            transforms.transform_landmarks(seen["landmarks"], back),
        )
        return Faces(*(column.reshape(len(looks), -1, *column.shape[1:]).mean(axis=0) for column in each))
