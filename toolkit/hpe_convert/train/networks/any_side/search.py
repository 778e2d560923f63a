"""Finding heads in a picture of any size: the finder from coarse to fine, then the poser on each find."""

import math
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from hpe_convert import transforms
from hpe_convert.boxes import box2pose, box_area, box_centre, box_iou, box_side, shared_area, square_box
from hpe_convert.cube import Pose
from hpe_convert.metrics import geodesic_deg
from hpe_convert.pixels import warp_pixels
from hpe_convert.train.networks.any_side import PATCH_PX
from hpe_convert.train.networks.any_side.heads import CROP_BOXES, CROP_PX, decode_maps
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.rotations import nearest_rotation

LEAST_HEAD_PX = 24.0
LEAST_SCORE, SURE_SCORE = 0.3, 0.7
_FIRST_VIEW_PX = 126  # The side of a square with the area of the coarsest view.
_TILE_PX, _OVERLAP_PX, _HINT_TILE_PX = 280, 42, 84
_SEEN_PX = 13  # The least head box, in a view's pixels.
_MOST_ZOOM = 3.0  # From one view to the next.
_HANDED_OVER_PX = (70, 98)  # Smaller heads of a view are its own to find, and larger ones a coarser view's.
# Beside a head that takes this share of a picture's side, finer views are taken only where there is a hint.
_CLOSE_UP = 1 / 3
_HINT, _CANDIDATE, _CLEAR = 0.2, 0.3, 0.6  # The finder's own scores.
_SAME_IOU, _FINDER_POWER = 0.4, 0.3
_STANDS_ALONE = 0.85  # The score of a find that is believed though it overlaps a better one.
_CROPS_AT_ONCE = 16
_PLAIN_SCORE, _PLAIN_TURN_DEG, _PLAIN_IOU = 0.9, 40, 0.7
# What has no clear pose is seldom a head: the poser's own error in degrees, and the share of the score that it leaves.
_DOUBTS = ((6, 10, 20, 40), (1, 0.95, 0.55, 0.3))
# The poser knows its usual error on renders. The bound on photographs grows with the square of that.
_ERROR_GAIN, _LEAST_ERROR_DEG = 0.46, 10.0


class Sightings(NamedTuple):
    """N heads in a picture's pixels. Nine poses in ten are within `expected_error_deg`."""

    score: Floats  # From 0 to 1; a find below `SURE_SCORE` is doubtful.
    square: Floats  # (N, 3) the centre and the side of the head box
    rotation: Floats  # (N, 3, 3) as seen along the viewing ray
    expected_error_deg: Floats

    @property
    def box_xyxy(self) -> Floats:
        return _boxes(self.square)

    @property
    def pose(self) -> Pose:
        """Rotation, nose and edge."""
        return box2pose(self.rotation, self.box_xyxy)

    def take(self, rows: Array) -> Sightings:
        return Sightings(*(column[rows] for column in self))


def _boxes(squares: Floats) -> Floats:
    return square_box(squares[..., :2], squares[..., 2])


@dataclass(frozen=True)
class Eyes:
    """The layers, on arrays."""

    trunk: nn.Module
    heads: nn.ModuleDict

    def _features(self, views_bgr: Array) -> Tensor:
        device = next(self.heads.parameters()).device
        rgb = torch.from_numpy(np.ascontiguousarray(views_bgr[..., ::-1])).to(device)
        features: Tensor = self.trunk(rgb.permute(0, 3, 1, 2))
        return features.float()

    @torch.no_grad()
    def cells(self, view_bgr: Array) -> tuple[Floats, Floats]:
        """The score and square of each cell of a view."""
        score, squares = decode_maps(self.heads["finder"](self._features(view_bgr[None])))
        return score[0].double().cpu().numpy(), squares[0].double().cpu().numpy()

    @torch.no_grad()
    def judge(self, pixels_bgr: Array, squares: Floats, mirror: bool) -> Sightings:
        """One look at each square. The rotation is the poser's raw matrix, and the error its own word."""
        if not len(squares):
            return Sightings(np.empty(0), squares, np.empty((0, 3, 3)), np.empty(0))
        affines = transforms.crop_affine(squares[:, :2], CROP_BOXES * squares[:, 2], CROP_PX)
        if mirror:
            affines = transforms.compose(affines, transforms.flip_affine(CROP_PX))
        said = []
        for start in range(0, len(affines), _CROPS_AT_ONCE):
            crops = np.stack(
                [_crop(pixels_bgr, affine) for affine in affines[start : start + _CROPS_AT_ONCE]]
            )
            said.append(self.heads["poser"](self._features(crops)))
        logit, square, matrix, log_error = (torch.cat(x).double().cpu() for x in zip(*said, strict=True))
        back = transforms.invert(affines)
        centre = transforms.transform_points(square[:, None, :2].numpy(), back)[:, 0]
        placed = np.column_stack([centre, square[:, 2].numpy() * transforms.scale_of(back)])
        error_deg = np.degrees(log_error.exp().numpy() / math.sqrt(2))
        return Sightings(
            logit.sigmoid().numpy() * np.interp(error_deg, *_DOUBTS),
            placed,
            transforms.transform_rotation(matrix.numpy(), back),
            error_deg,
        )


def _crop(pixels: Array, affine: Floats) -> Array:
    """Only the head's surroundings are shrunk, and not the whole picture for each head."""
    corners = transforms.transform_points([(-2, -2), (CROP_PX + 1, CROP_PX + 1)], transforms.invert(affine))
    size_wh = np.array(pixels.shape[1::-1])
    left, top = (corners.min(axis=0) - 1).clip(0, size_wh - 1).astype(int)
    right, bottom = (corners.max(axis=0) + 2).clip((left + 1, top + 1), size_wh).astype(int)
    from_window = transforms.compose([(1, 0, left), (0, 1, top)], affine)
    return warp_pixels(pixels[top:bottom, left:right], from_window, CROP_PX)


def _spans(cells: int) -> list[tuple[int, int]]:
    """The starts and ends, in pixels, of the fewest equal tiles that cover a row of cells and overlap."""
    most, shared = _TILE_PX // PATCH_PX, _OVERLAP_PX // PATCH_PX
    count = max(math.ceil((cells - shared) / (most - shared)), 1)
    span = math.ceil((cells + (count - 1) * shared) / count)
    return [
        (PATCH_PX * x, PATCH_PX * (x + span)) for x in np.linspace(0, cells - span, count).round().astype(int)
    ]


def _tiles(cells_wh: Array, hints_xy: Floats | None) -> list[list[int]]:
    """The boxes of tiles that cover a view, or of small ones around each hint."""
    if hints_xy is None:
        return [[x0, y0, x1, y1] for (x0, x1), (y0, y1) in product(*map(_spans, cells_wh.tolist()))]
    view_wh = cells_wh * PATCH_PX
    size_wh = view_wh.clip(max=_HINT_TILE_PX)
    corners = (hints_xy - size_wh / 2).clip(0, view_wh - size_wh).astype(int)
    return [[*corner, *(corner + size_wh)] for corner in corners]


def _level(eyes: Eyes, pixels: Array, scale: float, hints_xy: Floats | None) -> tuple[Floats, Floats]:
    """The cells that may hold a head at one scale, everywhere or around each hint."""
    size_wh = np.array(pixels.shape[1::-1])
    cells_wh = (size_wh * scale / PATCH_PX).round().clip(1).astype(int)
    view_wh = (cells_wh * PATCH_PX).tolist()
    view = cv2.resize(pixels, view_wh, interpolation=cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR)
    step, scores, squares = size_wh / view_wh, [], []
    for left, top, right, bottom in _tiles(cells_wh, None if hints_xy is None else hints_xy / step):
        score, square = eyes.cells(view[top:bottom, left:right])
        # The next tile, or a coarser view, shows the whole of a head that this tile cuts.
        inner = np.array([left, top, right, bottom]) != (0, 0, *view_wh)
        beyond_px = (_boxes(square) - (0, 0, right - left, bottom - top)) * (-1, -1, 1, 1)
        cut = (beyond_px > 0.2 * square[:, 2:]) & inner
        kept = (score > _HINT) & ~cut.any(axis=1)
        scores.append(score[kept])
        centre = (square[kept, :2] + (left + 0.5, top + 0.5)) * step - 0.5
        squares.append(np.column_stack([centre, square[kept, 2] * step.mean()]))
    return _merged(np.concatenate(scores), np.concatenate(squares))


def _merged(score: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """Squares that say the same become their mean, with the best of their scores."""
    best, means = [], []
    while len(score):
        same = box_iou(_boxes(squares), _boxes(squares[score.argmax()])) > _SAME_IOU
        same[score.argmax()] = True
        best.append(score.max())
        means.append(np.average(squares[same], axis=0, weights=score[same] ** 3))
        score, squares = score[~same], squares[~same]
    return np.array(best), np.reshape(means, (-1, 3))


def _candidates(eyes: Eyes, pixels: Array, least_head_px: float) -> tuple[Floats, Floats]:
    height, width = pixels.shape[:2]
    side_px = math.sqrt(width * height)
    first = min(_FIRST_VIEW_PX / side_px, 2 * _TILE_PX / max(width, height))
    finest = max(min(_SEEN_PX / least_head_px, 2), first)
    finer_count = math.ceil(math.log(finest / first, _MOST_ZOOM) - 0.15)
    levels = [_level(eyes, pixels, first, None)]
    score, squares = levels[0]
    is_close_up = ((score > _CLEAR) & (squares[:, 2] > _CLOSE_UP * side_px)).any()
    for coarser, scale in pairwise(np.geomspace(first, finest, finer_count + 1).tolist()):
        is_hint = (squares[:, 2] * coarser < 2 * _SEEN_PX) & (score < _CLEAR)
        hints_xy = squares[is_hint, :2] if is_close_up else None
        if hints_xy is not None and not len(hints_xy):
            break
        if not is_close_up:
            large = levels[-1][1][:, 2] * scale > _HANDED_OVER_PX[0]
            levels[-1] = levels[-1][0][large], levels[-1][1][large]
        score, squares = _level(eyes, pixels, scale, hints_xy)
        small = squares[:, 2] * scale < _HANDED_OVER_PX[1]
        levels.append((score[small], squares[small]))
    score, squares = _merged(*(np.concatenate(column) for column in zip(*levels, strict=True)))
    kept = (score > _CANDIDATE) & (squares[:, 2] > 0.7 * least_head_px)
    return score[kept], squares[kept]


def _with_second_look(eyes: Eyes, pixels: Array, squares: Floats, first: Sightings) -> Sightings:
    """Unless it was plainly a well-framed face, look again: at the box that the first look gave, in a mirror."""
    rotation = nearest_rotation(first.rotation)
    is_plain = (first.score > _PLAIN_SCORE) & (rotation[:, 2, 2] > math.cos(math.radians(_PLAIN_TURN_DEG)))
    is_plain &= box_iou(_boxes(squares), first.box_xyxy) > _PLAIN_IOU
    second = Sightings(*(column.copy() for column in first))
    for column, values in zip(second, eyes.judge(pixels, first.square[~is_plain], mirror=True), strict=True):
        column[~is_plain] = values
    own_deg = (first.expected_error_deg + second.expected_error_deg) / 2
    dissent_deg = geodesic_deg(rotation, nearest_rotation(second.rotation))
    return Sightings(
        (first.score + second.score) / 2,
        second.square,
        nearest_rotation(first.rotation + second.rotation),
        np.maximum(_ERROR_GAIN * own_deg**2, dissent_deg).clip(_LEAST_ERROR_DEG, 180),
    )


def _distinct(found: Sightings) -> Array:
    """The rows, best first, that are not a better find again, nor a part of one."""
    boxes, rows = found.box_xyxy, list[int]()
    for row in np.argsort(-found.score).tolist():
        better, box = boxes[rows], boxes[row]
        nested = shared_area(better, box) > 0.75 * np.minimum(box_area(better), box_area(box))
        if not ((box_iou(better, box) > 0.45) | (nested & (found.score[row] < _STANDS_ALONE))).any():
            rows.append(row)
    return np.array(rows, int)


def search(
    eyes: Eyes,
    pixels_bgr: Array,
    least_head_px: float = LEAST_HEAD_PX,
    threshold: float = LEAST_SCORE,
    known_xyxy: Floats | None = None,
) -> Sightings:
    """The heads of a picture (H, W, 3), uint8, best first, but for those whose boxes (N, 4) are known."""
    finder_score, squares = _candidates(eyes, pixels_bgr, least_head_px)
    if known_xyxy is not None:
        is_new = (box_iou(_boxes(squares)[:, None], known_xyxy) < 0.45).all(axis=1)
        finder_score, squares = finder_score[is_new], squares[is_new]
    first = eyes.judge(pixels_bgr, squares, mirror=False)
    belief = finder_score**_FINDER_POWER
    hopeful = belief * first.score >= threshold / 3
    found = _with_second_look(eyes, pixels_bgr, squares[hopeful], first.take(hopeful))
    found = found._replace(score=belief[hopeful] * found.score)
    found = found.take(found.score >= threshold)
    return found.take(_distinct(found))


def pose_boxes(eyes: Eyes, pixels_bgr: Array, box_xyxy: Floats) -> Sightings:
    """The head in each of these rough head boxes (N, 4), in their order."""
    squares = np.column_stack([box_centre(box_xyxy), box_side(box_xyxy).clip(1)])
    return _with_second_look(eyes, pixels_bgr, squares, eyes.judge(pixels_bgr, squares, mirror=False))
