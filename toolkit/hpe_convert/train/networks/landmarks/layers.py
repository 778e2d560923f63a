"""The landmark network: a trunk, a small neck at stride 8, and one layer that gives the maps of `votes`."""

import math

import numpy as np
import torch
from torch import Tensor, nn

import dl3dmm
from hpe_convert.boxes import head_box
from hpe_convert.cube import Pose, pose2cube
from hpe_convert.train.data.face_windows import CLOSE_SHARE
from hpe_convert.train.networks.landmarks import LandmarksConfig
from hpe_convert.train.networks.landmarks.search import Faces, Search
from hpe_convert.train.networks.landmarks.votes import STRIDE, Maps, landmark_losses, read_middle_face
from hpe_convert.train.networks.pose_net import PoseNet, Poses
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import InputError
from hpe_datasets.landmarks import LANDMARK_COUNT, NOSE_TIP
from hpe_datasets.records import EDGE_MM

_DETAIL_PX, _NOISE_LEVELS = 9, 1.5
_HEAT_BIAS = -3.0  # So that the background does not swamp the first steps.
_FORGETTING = (
    0.01  # A step's share in `practice`. A point that fine-tuning never shows is soon no longer trusted.
)
_LEAST_PRACTICE = 0.03  # Of that of the commonest point.


def _conv_bn(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def _local_mean(values: Tensor) -> Tensor:
    for kernel, padding in (((_DETAIL_PX, 1), (_DETAIL_PX // 2, 0)), ((1, _DETAIL_PX), (0, _DETAIL_PX // 2))):
        values = nn.functional.avg_pool2d(values, kernel, 1, padding, count_include_pad=False)
    return values


def _with_detail(images: Tensor) -> Tensor:
    """Images with faint detail made as strong as sharp edges. A thermal face's eyes may span five grey levels."""
    values = images.float()
    grey = values.mean(1, keepdim=True)
    detail = grey - _local_mean(grey)
    return 64 + values / 2 + 32 * detail / (_local_mean(detail.abs()) + _NOISE_LEVELS)


class LandmarkNet(PoseNet[LandmarksConfig]):
    """RGB images (B, 3, H, W) of any size to float32 maps. `practice` has how often it was shown each landmark."""

    practice: Tensor

    def __init__(self, config: LandmarksConfig) -> None:
        super().__init__(config)
        sides, width = [shape.side for shape in self.map_shapes], config.width
        if config.size // STRIDE not in sides or self.trunk.pretrained_cfg.get("fixed_input_size"):
            raise InputError(
                f"the landmark network needs a trunk that takes any size and has a map at stride {STRIDE}, "
                f"which {config.trunk} does not"
            )
        self.first_level = sides.index(config.size // STRIDE)
        self.laterals = nn.ModuleList(
            _conv_bn(x.channels, width, 1) for x in self.map_shapes[self.first_level :]
        )
        self.neck = nn.Sequential(
            nn.ReLU(), _conv_bn(width, width, 3), nn.ReLU(True), _conv_bn(width, width, 3), nn.ReLU(True)
        )
        self.head = nn.Conv2d(2 * width, 4 + 2 * LANDMARK_COUNT, 1)
        self.head.weight.data *= 0.1
        self.register_buffer("practice", torch.zeros(LANDMARK_COUNT))
        self.output_names = ["score", "box_xyxy", "landmarks"]

    def forward(self, images: Tensor) -> Maps:
        maps = self.features(_with_detail(images))[self.first_level :]
        merged, *coarser = (lateral(x) for lateral, x in zip(self.laterals, maps, strict=True))
        for x in coarser:
            merged = merged + nn.functional.interpolate(x, merged.shape[2:], mode="bilinear")
        features = torch.cat([merged, self.neck(merged)], 1)
        # Half precision would round a vote by a tenth of a pixel.
        with torch.autocast(images.device.type, enabled=False):
            heat, middle, log_side, votes = self.head(features.float()).split(
                [1, 2, 1, 2 * LANDMARK_COUNT], 1
            )
        # Gains and offsets let the layers reach these lengths with ordinary weights.
        gain, usual_px = self.config.window / 12, CLOSE_SHARE * self.config.window
        face = torch.cat([middle * gain, log_side + math.log(usual_px)], 1)
        return {"heat": 2 * heat + _HEAT_BIAS, "face": face, "votes": votes * gain}

    def loss(self, output: Maps, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        shown = batch["landmarks"][..., 0].isfinite() & (batch["valid"] & ~batch["ignore"])[..., None]
        self.practice.lerp_(shown.sum((0, 1)).float(), _FORGETTING)
        with torch.autocast(shown.device.type, enabled=False):
            return landmark_losses(output, batch)

    @property
    def knows(self) -> Tensor:
        """(68,): which landmarks it has learnt. It gives NaN for the others."""
        return self.practice > _LEAST_PRACTICE * self.practice.max()

    def _maps_of(self, views_rgb: Array) -> Maps:
        images = torch.from_numpy(np.ascontiguousarray(views_rgb)).to(self.practice.device)
        with torch.no_grad():
            return self.forward(images.permute(0, 3, 1, 2))

    def _known(self, faces: Faces) -> Faces:
        return faces._replace(landmarks=np.where(self.knows.cpu().numpy()[:, None], faces.landmarks, np.nan))

    def find_faces(self, rgb: Array, threshold: float, size_px: int | None = None) -> Faces:
        """The faces of a picture (h, w, 3), uint8, of any size."""
        search = Search(self._maps_of, self.config.window)
        return self._known(search.find(rgb, size_px or self.config.size, threshold))

    def follow_faces(self, rgb: Array, boxes_xyxy: Array, threshold: float) -> Faces:
        """The faces near these boxes (N, 4), with no search for others."""
        return self._known(Search(self._maps_of, self.config.window).follow(rgb, boxes_xyxy, threshold))

    def find(self, images: Tensor, threshold: float) -> Poses:
        """A head's pose is the built-in head's fit to its landmarks, as in the stores that `thermal` writes."""
        pictures = np.ascontiguousarray(images.permute(0, 2, 3, 1).cpu().numpy())
        found = [self.find_faces(rgb, threshold, len(rgb)) for rgb in pictures]
        sample = np.repeat(np.arange(len(found)), [len(faces.score) for faces in found])
        score, _, landmarks = map(np.concatenate, zip(*found, strict=True))
        fit = dl3dmm.fit_landmarks(dl3dmm.builtin_head(), landmarks)
        sample, score, landmarks, fit = sample[fit.ok], score[fit.ok], landmarks[fit.ok], fit[fit.ok]
        pose = Pose(fit.rotation, fit.landmarks[:, NOSE_TIP], EDGE_MM * fit.scale)
        return Poses(
            sample, matrix_to_angles(pose.rotation), pose2cube(*pose), head_box(*pose), score, landmarks
        )

    def for_export(self) -> tuple[nn.Module, int]:
        return _CloseLook(self).eval(), self.config.window


class _CloseLook(nn.Module):
    """The face in the middle of a window. The search for windows is a loop, which a graph cannot hold."""

    def __init__(self, network: LandmarkNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Maps:
        face = read_middle_face(self.network(images))
        return face | {"landmarks": torch.where(self.network.knows[:, None], face["landmarks"], torch.nan)}
