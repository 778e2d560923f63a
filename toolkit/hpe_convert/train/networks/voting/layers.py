"""The voting network: every cell of a trunk's last map votes for the rotation, and says how much its vote counts.

No weight belongs to a place in the crop, so the answer hardly depends on the box. Each cell also learns where the
landmarks near it are, which teaches the trunk far more about a picture than three angles do.
"""

import torch
from torch import Tensor, nn

from hpe_convert.boxes import FACE_CENTRE_EDGES
from hpe_convert.train.networks.blocks import conv_bn_relu, rows_to_rotation
from hpe_convert.train.networks.pose_net import PoseNet, Poses, crop_poses
from hpe_convert.train.networks.voting import VotingConfig
from hpe_datasets.landmarks import LANDMARK_COUNT

_CHANNELS = (1, 6, 2 * LANDMARK_COUNT)  # A vote's weight, its two rows of the rotation, and the landmarks.
_LANDMARK_REACH, _FACE_REACH = 0.2, 0.25  # The Gaussians in which cells are taught, in sides of the crop.
_VOTES_WEIGHT, _LANDMARKS_WEIGHT = 0.3, 2.0


class VotingNet(PoseNet[VotingConfig]):
    """RGB crops (B, 3, size, size), uint8, to `rotation` (B, 3, 3), and to what each of the N cells says.

    That is `votes` (B, N, 2, 3) and `landmarks` (B, N, 68, 2), in sides of the crop.
    """

    cell_xy: Tensor

    def __init__(self, config: VotingConfig) -> None:
        super().__init__(config)
        (channels, side), width = self.map_shapes[-1], config.width
        self.neck = nn.Sequential(conv_bn_relu(channels, width, 1), conv_bn_relu(width, width, 3))
        self.head = nn.Linear(width, sum(_CHANNELS))
        self.head.weight.data *= 0.1
        self.head.bias.data.zero_()
        steps = (torch.arange(side) + 0.5) / side
        self.register_buffer("cell_xy", torch.cartesian_prod(steps, steps).flip(1), persistent=False)
        self.output_names = ["rotation"]

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        cells = self.neck(self.features(images)[-1]).flatten(2).transpose(1, 2)
        # Half precision would round an angle to half a degree.
        with torch.autocast(images.device.type, enabled=False):
            weights, rows, offsets = self.head(cells.float()).split(_CHANNELS, 2)
            votes = rows.unflatten(2, (2, 3)) + torch.eye(2, 3, device=rows.device)
            return {
                "rotation": rows_to_rotation((weights.softmax(1)[..., None] * votes).sum(1)),
                "votes": votes,
                "landmarks": self.cell_xy[:, None] + offsets.unflatten(2, (LANDMARK_COUNT, 2)) / 2,
            }

    def loss(self, output: dict[str, Tensor], batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """L1 on the matrix, on each vote, and on the landmarks that the stores have."""
        rotation, cube = batch["rotation"], (batch["cube"] + 0.5) / self.config.size
        face_xy = cube[:, :4].lerp(cube[:, 4:], float(FACE_CENTRE_EDGES[2])).mean(1, keepdim=True)
        vote_errors = (output["votes"] - rotation[:, None, :2]).abs().mean((2, 3))[..., None]
        losses = {
            "rotation": (output["rotation"] - rotation).abs().mean(),
            "votes": _VOTES_WEIGHT * self._mean_near(vote_errors, face_xy, _FACE_REACH),
        }
        if "landmarks" in batch:
            points = (batch["landmarks"] + 0.5) / self.config.size
            known, points = points.isfinite().all(2), points.nan_to_num()
            errors = (output["landmarks"] - points[:, None]).abs().mean(3) * known[:, None]
            losses["landmarks"] = _LANDMARKS_WEIGHT * self._mean_near(errors, points, _LANDMARK_REACH)
        return losses

    def _mean_near(self, errors: Tensor, points: Tensor, reach: float) -> Tensor:
        """The mean of errors (B, N, P), each over the cells that are near its point (B, P, 2)."""
        gaps = (self.cell_xy[:, None] - points[:, None]).square().sum(3)
        return (errors * (-gaps / (2 * reach**2)).softmax(1)).sum(1).mean()

    def poses(self, output: dict[str, Tensor], threshold: float) -> Poses:
        return crop_poses(output["rotation"])

    def find(self, images: Tensor, threshold: float) -> Poses:
        return crop_poses(_BothWays(self)(images))

    def for_export(self) -> tuple[nn.Module, int]:
        return _BothWays(self).eval(), self.config.size


class _BothWays(nn.Module):
    """The mean of the rotations of a crop and of its mirror image."""

    def __init__(self, network: VotingNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        seen, mirrored = (self.network(x)["rotation"][:, :2] for x in (images, images.flip(3)))
        return rows_to_rotation(seen + mirrored * seen.new_tensor([[1, -1, -1], [-1, 1, 1]]))
