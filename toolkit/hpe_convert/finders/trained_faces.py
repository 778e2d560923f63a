"""Faces in thermal frames, found by a landmark network that `train` wrote."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hpe_convert.finders.thermal_faces import FoundFace
from hpe_convert.pixels import to_bgr8
from hpe_convert.runtime.extras import require_extra
from hpe_convert.runtime.options import AnyPath
from hpe_convert.train.configs import DEFAULT_THRESHOLD
from hpe_datasets.arrays import Array

if TYPE_CHECKING:
    from hpe_convert.train.networks.landmarks.search import Faces

_SEARCH_EVERY_FRAMES = 5


class TrainedDetector:
    """A `FaceDetector` made of a run's folder or a checkpoint. It runs on the CPU. `path` is the model's file."""

    def __init__(self, checkpoint: AnyPath) -> None:
        require_extra("train")
        from hpe_convert.train.checkpoints import model_path
        from hpe_convert.train.inference.find_faces import load_canthus_network

        self._network, self.learnt = load_canthus_network(checkpoint)
        self.path = model_path(checkpoint).absolute()
        self.reset()

    def reset(self, state: Any = None) -> None:
        frames, boxes = state or (0, [])
        self._frames = int(frames)
        self._boxes_xyxy = np.array(boxes, float).reshape(-1, 4)

    def state(self) -> list[Any]:
        return [self._frames, self._boxes_xyxy.tolist()]

    def detect(self, frame: Array) -> list[FoundFace]:
        return _as_found(self._network.find_faces(to_bgr8(frame), DEFAULT_THRESHOLD))

    def track(self, frame: Array) -> list[FoundFace]:
        """Faces are followed. The whole frame is searched now and then, and whenever one is lost."""
        picture, faces = to_bgr8(frame), None
        if self._frames % _SEARCH_EVERY_FRAMES:
            faces = self._network.follow_faces(picture, self._boxes_xyxy, DEFAULT_THRESHOLD)
        if faces is None or len(faces.score) < len(self._boxes_xyxy):
            faces = self._network.find_faces(picture, DEFAULT_THRESHOLD)
        self._frames, self._boxes_xyxy = self._frames + 1, faces.box_xyxy
        return _as_found(faces)


def _as_found(faces: Faces) -> list[FoundFace]:
    from_left = np.argsort(faces.box_xyxy[:, 0] + faces.box_xyxy[:, 2])
    return [FoundFace(faces.landmarks[row], float(faces.score[row])) for row in from_left]
