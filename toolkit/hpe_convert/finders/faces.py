"""Faces in photographs, posed by a rigid fit to MediaPipe's mesh. It needs no PyTorch."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

import dl3dmm
from hpe_convert.boxes import box_centre, box_side, face_box2pose, square_box
from hpe_convert.cube import project
from hpe_convert.finders.networks import Crop, MeshNetwork, PhotoBoxNetwork
from hpe_convert.finders.picture import Head, Picture
from hpe_convert.finders.weights import BOX_MODEL, FAR_BOX_MODEL, MESH_MODEL, SHA256, require_detector
from hpe_convert.metrics import geodesic_deg
from hpe_datasets.arrays import Floats
from hpe_datasets.landmarks import NOSE_TIP
from hpe_datasets.records import EDGE_MM
from hpe_datasets.rotations import axis_rotation

FACE_OF_HEAD = 0.62  # The side of a `Crop`, in head boxes.
_LEAST_FACE_PX = 24  # The mesh makes nothing of fewer.
_FACES_IN_A_TILE = 21  # The far network sees a face down to this part of its input's side,
_FACES_IN_A_CLOSE_UP = 5  # and the near one down to this.
_MOST_ZOOM, _TILE_OVERLAP = 3.0, 0.25
_MIN_BOX_LOGIT, _SURE_BOX_LOGIT = -1.5, 0.5
_MIN_MESH_LOGIT, _LOST_MESH_LOGIT = 0.0, -8.0
_AIDED_LOGIT = 4.0
_UNAIDED_LOGIT = 8.0  # Without the box network, the mesh sees lesser faces in ears and folds of cloth.
_MIN_EVIDENCE, _SURE_EVIDENCE = 2.0, 3.5
_EASY_LOGIT, _EASY_YAW_DEG = 15.0, 25.0  # A second look at such a face gains a fifth of a degree.
# Past this yaw the mesh lags behind the head, by about this share of the excess.
_LAGS_FROM_DEG, _LAG = 35.0, 0.45
_LEAN_OF_LAG = 0.45
_UNKNOWN_DEG = 60.0


def yaw_seen_deg(rotation: Floats) -> float:
    """How far the line between the ears is turned out of the picture's plane, with the sign of the turn."""
    return math.degrees(math.asin(min(max(rotation[2, 0], -1), 1)))


def turned_further(rotation: Floats, lag_deg: float) -> Floats:
    """Make up for a model's lag in profile, which has the sign of `yaw_seen_deg`. A sideways lean comes with it."""
    lag_rad = math.radians(lag_deg)
    return rotation @ axis_rotation(1, -lag_rad) @ axis_rotation(2, _LEAN_OF_LAG * lag_rad)


class FaceFinder:
    """A `Search`. One instance serves one thread."""

    def __init__(self) -> None:
        folder = require_detector(SHA256)
        self._mesh = MeshNetwork(folder / MESH_MODEL)
        self._near = PhotoBoxNetwork(folder / BOX_MODEL, far=False)
        self._far = PhotoBoxNetwork(folder / FAR_BOX_MODEL, far=True)
        self._mean_mm = dl3dmm.builtin_head().mean_landmarks

    def __call__(self, picture: Picture, least_head_px: float) -> list[Head]:
        longer = max(picture.pixels.shape[:2])
        least_px = max(FACE_OF_HEAD * least_head_px, _LEAST_FACE_PX)
        found: list[tuple[Crop, Head]] = []
        if longer > _FACES_IN_A_CLOSE_UP * least_px:
            tiles = _tiles(picture, _FACES_IN_A_TILE * least_px)
            self._add(
                found, picture, [place for tile in tiles for place in _places(self._far, picture, *tile)]
            )
        # The far network loses some faces that fill the picture. Where it has seen one, it has seen the others.
        if not any(_FACES_IN_A_CLOSE_UP * crop.side > longer and not head.doubtful for crop, head in found):
            self._add(found, picture, _places(self._near, picture, 0, 0, longer))
        return [head for _, head in found]

    def _add(
        self, found: list[tuple[Crop, Head]], picture: Picture, places: list[tuple[float, Crop]]
    ) -> None:
        for box_logit, start in sorted(places, reverse=True):
            if any(not head.doubtful and _same(start, crop) for crop, head in found):
                continue
            head, logit, crop = self.look(picture, start, quickly=True)
            evidence = logit + 3 * box_logit
            if logit < _MIN_MESH_LOGIT or evidence < _MIN_EVIDENCE:
                if box_logit < _SURE_BOX_LOGIT:
                    continue
                head, crop = _within(head, start), start  # A face in profile, or half covered.
            doubtful = head.landmarks is None or evidence < _SURE_EVIDENCE
            head = replace(head, score=0.5 + math.tanh(evidence / 8) / 2, doubtful=doubtful)
            rivals = [each for each in found if _same(crop, each[0])]
            if all(rival.score < head.score for _, rival in rivals):
                found[:] = [*(each for each in found if not _same(crop, each[0])), (crop, head)]

    def within(self, picture: Picture, box_xyxy: Floats) -> Head:
        """The mesh's word on a box, taken for a head's or else a face's. It is doubtful unless it is sure of a face."""
        (x, y), side = box_centre(box_xyxy).tolist(), float(box_side(box_xyxy))
        starts = [Crop(x, y + 0.12 * side, FACE_OF_HEAD * side), Crop(x, y, side)]
        head, logit, crop = max((self.look(picture, start) for start in starts), key=lambda seen: seen[1])
        if logit >= _UNAIDED_LOGIT and _same(crop, starts[1]):
            return head
        return replace(_within(head, starts[0]), doubtful=True)

    def on(self, picture: Picture, head: Head) -> Head | None:
        """The face of a head that something else has found, if the mesh is sure of one there."""
        points_edges = (self._mean_mm - self._mean_mm[NOSE_TIP]) / EDGE_MM
        start = Crop.around(project(points_edges, *head.pose))
        if start.side < _LEAST_FACE_PX:
            return None
        face, logit, crop = self.look(picture, start)
        return face if logit >= _AIDED_LOGIT and _same(start, crop) else None

    def look(self, picture: Picture, crop: Crop, *, quickly: bool = False) -> tuple[Head, float, Crop]:
        """Let the mesh walk from a rough crop onto the face. Gives the head, the logit of a face, and its crop."""
        first, logit = self._landmarks(picture, crop, mirror=False)
        head = self._head(first, logit)
        is_easy = logit >= _EASY_LOGIT and abs(yaw_seen_deg(head.rotation)) < _EASY_YAW_DEG
        if logit < _LOST_MESH_LOGIT or (quickly and is_easy):
            return head, logit, Crop.around(first)
        mirrored, mirrored_logit = self._landmarks(picture, Crop.around(first), mirror=True)
        if mirrored_logit < _LOST_MESH_LOGIT / 2 or (quickly and mirrored_logit >= _MIN_MESH_LOGIT):
            apart_deg = geodesic_deg(head.rotation, self._head(mirrored, logit).rotation) / 2
            return (
                self._head(mirrored, mirrored_logit, float(apart_deg)),
                mirrored_logit,
                Crop.around(mirrored),
            )
        # The mean of a crop and its mirror image cancels the network's lean.
        plain, logit = self._landmarks(picture, Crop.around(mirrored), mirror=False)
        both = dl3dmm.fit_similarity(self._mean_mm, np.stack([plain, mirrored])).rotation
        mean, logit = (plain + mirrored) / 2, (logit + mirrored_logit) / 2
        return self._head(mean, logit, float(geodesic_deg(*both))), logit, Crop.around(mean)

    def _landmarks(self, picture: Picture, crop: Crop, mirror: bool) -> tuple[Floats, float]:
        pixels, factor = picture.reduced(crop.side / 128)
        shift = (factor - 1) / 2
        there = Crop((crop.x - shift) / factor, (crop.y - shift) / factor, crop.side / factor, crop.roll_rad)
        landmarks, logit = self._mesh.in_photo(pixels, there, mirror)
        return landmarks * factor + (shift, shift, 0), logit

    def _head(self, landmarks: Floats, logit: float, apart_deg: float = 0.0) -> Head:
        """`apart_deg` is how far two looks at the face disagreed."""
        fitted, scale, _ = dl3dmm.fit_similarity(self._mean_mm, landmarks)
        yaw_deg, edge_px = yaw_seen_deg(fitted), float(scale) * EDGE_MM
        lag_deg = _LAG * max(abs(yaw_deg) - _LAGS_FROM_DEG, 0)
        rotation = turned_further(fitted, math.copysign(lag_deg, yaw_deg)) if lag_deg else fitted
        error_deg = (
            7.6
            + 0.04 * abs(yaw_deg)
            + min(0.7 * max(abs(yaw_deg) - 30, 0), 9)
            + 0.35 * max(18 - logit, 0)
            + 2.5 * max(3 - logit, 0)
            + 0.6 * max(apart_deg - 2, 0)
            + max(400 / max(edge_px, 1) - 4, 0)
        )
        nose_xy, points = landmarks[NOSE_TIP, :2], landmarks[:, :2]
        return Head(rotation, nose_xy, edge_px, 1.0, min(error_deg, _UNKNOWN_DEG), landmarks=points)


def _within(head: Head, crop: Crop) -> Head:
    """A head on the box network's word alone. The mesh's pose is a guess, and its place may be anywhere."""
    pose = face_box2pose(head.rotation, square_box(np.array(crop[:2]), 0.8 * crop.side))
    return Head(head.rotation, pose.nose_xy, float(pose.edge_px), head.score, _UNKNOWN_DEG)


def _same(first: Crop, second: Crop) -> bool:
    return first.covers(second, 0.9) and second.covers(first, 2)


def _tiles(picture: Picture, finest_px: float) -> Iterator[tuple[int, int, int]]:
    """Left, top and side of squares: one around the whole picture, then ever smaller ones that overlap."""
    height, width = picture.pixels.shape[:2]
    longer = max(height, width)
    levels = max(math.ceil(math.log(longer / finest_px, _MOST_ZOOM)), 0)
    for level in range(levels + 1):
        side = round(longer * (finest_px / longer) ** (level / max(levels, 1)))
        tops, lefts = (_starts(length, side) for length in (height, width))
        yield from ((left, top, side) for top in tops for left in lefts)


def _starts(length: int, side: int) -> list[int]:
    steps = max(math.ceil((length - side) / ((1 - _TILE_OVERLAP) * side)), 0)
    return [step * (length - side) // max(steps, 1) for step in range(steps + 1)]


def _places(
    network: PhotoBoxNetwork, picture: Picture, left: int, top: int, side: int
) -> list[tuple[float, Crop]]:
    pixels, factor = picture.reduced(side / network.size_px)
    step = side / network.size_px
    origin_xy = np.array([left, top]) + (step - 1) / 2
    to_pixels = np.column_stack([np.eye(2) * step, origin_xy - (factor - 1) / 2]) / factor
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(pixels, to_pixels, (network.size_px,) * 2, flags=flags)
    x, y = origin_xy.tolist()
    return [
        (logit, Crop(x + step * crop.x, y + step * crop.y, step * crop.side, crop.roll_rad))
        for logit, crop in network(view, _MIN_BOX_LOGIT)
    ]
