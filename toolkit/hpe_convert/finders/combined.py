"""The any-side network and the face mesh as one `Search`. Each counts for as much as it can be trusted."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hpe_convert.boxes import box2pose, box_area, box_iou, shared_area
from hpe_convert.finders.any_side import AnySideSearch
from hpe_convert.finders.faces import FaceFinder, turned_further
from hpe_convert.finders.picture import Head, Picture
from hpe_convert.metrics import geodesic_deg, match_nearest
from hpe_datasets.arrays import Floats
from hpe_datasets.rotations import nearest_rotation

_SAME_IOU, _PART_SHARE = 0.3, 0.8
_FACE_SHOWS_DEG, _FACE_PLAIN_DEG = 75.0, 45.0  # From facing the camera.
_LEAST_PLAIN_EDGE_PX, _SURE_WITHOUT_FACE = 48, 0.85
# The network turns a real head less far than it is turned: by this much, at these yaws of its own.
_LAG_AT_DEG, _LAG_DEG = (15, 55, 115), (0, 8, 0)
_MESH_FAVOUR = 1.4  # Its expected error allows for a lag that the network would show up.
_AGREE_DEG, _CONTRADICT_DEG = 15.0, 50.0
_USELESS_DEG = 75.0  # A pose with more expected error is no label.


@dataclass(frozen=True)
class CombinedSearch:
    """One instance serves one thread."""

    faces: FaceFinder
    any_side: AnySideSearch

    def __call__(self, picture: Picture, least_head_px: float) -> list[Head]:
        faces = self.faces(picture, least_head_px)
        found = [face for face in faces if face.is_settled]
        faces = [face for face in faces if not face.is_settled]
        heads = self.any_side(picture, least_head_px, _boxes(found))
        overlap = box_iou(_boxes(heads)[:, None], _boxes(faces))
        face_of = match_nearest(np.argwhere(overlap >= 0), 1 - overlap.ravel(), 1 - _SAME_IOU)
        others = [
            self._refined(picture, head, faces[face_of[at]] if at in face_of else None)
            for at, head in enumerate(heads)
        ]
        for at, face in enumerate(faces):
            if at not in face_of.values():
                others.append(self._second_opinion(picture, face))
        for head in sorted(others, key=lambda head: (head.doubtful, head.landmarks is None, -head.score)):
            if not _repeats(head, found):
                found.append(head)
        return found

    def within(self, picture: Picture, box_xyxy: Floats) -> Head:
        if (face := self.faces.within(picture, box_xyxy)).is_settled:
            return face
        if face.doubtful:
            return self._refined(picture, self.any_side.within(picture, box_xyxy), None)
        return self._second_opinion(picture, face)

    def _second_opinion(self, picture: Picture, face: Head) -> Head:
        head = self.any_side.within(picture, face.box_xyxy)
        return face if head.doubtful else self._refined(picture, head, face)

    def _refined(self, picture: Picture, head: Head, face: Head | None) -> Head:
        """The network's `head`, with the `face` that was found there or else one that the mesh sees now."""
        head, turn_deg = _without_lag(head), math.degrees(math.acos(min(max(head.rotation[2, 2], -1), 1)))
        meshed = face if face and face.landmarks is not None else None
        if meshed is None and turn_deg < _FACE_SHOWS_DEG:
            meshed = self.faces.on(picture, head)
        # A hand or a fold of cloth may pass for a head, but it has no face where one should be plain to see.
        is_plain = turn_deg < _FACE_PLAIN_DEG and head.edge_px > _LEAST_PLAIN_EDGE_PX
        lacks_face = is_plain and not (face or meshed) and head.score < _SURE_WITHOUT_FACE
        head = combine(head, meshed) if meshed else head
        return replace(head, doubtful=head.doubtful or lacks_face or head.expected_error_deg > _USELESS_DEG)


def combine(head: Head, face: Head) -> Head:
    """The network's word and the mesh's on one head. The further they are apart, the less sure is the result."""
    apart_deg = float(geodesic_deg(head.rotation, face.rotation))
    score, doubtful = max(head.score, face.score), head.doubtful and face.doubtful
    if apart_deg > _CONTRADICT_DEG and not face.is_settled:  # The mean of such poses is nobody's.
        surer = min(head, face, key=lambda one: one.expected_error_deg)
        return replace(surer, score=score, doubtful=doubtful, expected_error_deg=apart_deg)
    share = (
        0.0
        if face.is_settled
        else 1 / (1 + (_MESH_FAVOUR * head.expected_error_deg / face.expected_error_deg) ** 2)
    )
    error_deg = face.expected_error_deg * math.sqrt(1 - share) + 0.5 * share * max(apart_deg - _AGREE_DEG, 0)
    return Head(
        nearest_rotation(share * head.rotation + (1 - share) * face.rotation),
        face.nose_xy,
        share * head.edge_px + (1 - share) * face.edge_px,
        score,
        error_deg,
        doubtful,
        face.landmarks,
    )


def _without_lag(head: Head) -> Head:
    yaw_deg = math.degrees(math.atan2(head.rotation[2, 0], head.rotation[2, 2]))
    lag_deg = math.copysign(np.interp(abs(yaw_deg), _LAG_AT_DEG, _LAG_DEG), yaw_deg)
    pose = box2pose(turned_further(head.rotation, lag_deg), head.box_xyxy)
    return replace(head, rotation=pose.rotation, nose_xy=pose.nose_xy)


def _boxes(heads: list[Head]) -> Floats:
    return np.reshape([head.box_xyxy for head in heads], (-1, 4))


def _repeats(head: Head, found: list[Head]) -> bool:
    """Whether it is one of these again, or a part of one. Cheek to cheek, only their faces tell two heads apart."""
    if head.landmarks is not None:
        return any(math.dist(head.nose_xy, other.nose_xy) < 0.2 * head.edge_px for other in found)
    box, boxes = head.box_xyxy, _boxes(found)
    return bool(((shared_area(boxes, box) > _PART_SHARE * box_area(box)) | (box_iou(boxes, box) > 0.5)).any())
