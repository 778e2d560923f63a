"""A network's poses for a batch, in one form for both networks."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpe_convert.cube import cube2pose, head_box
from hpe_convert.train.checkpoints import Network
from hpe_convert.train.configs import DEFAULT_THRESHOLD
from hpe_convert.train.networks.cube.decode import decode
from hpe_convert.train.networks.cube.layers import CubeNet
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles


class Poses(NamedTuple):
    """N heads found in a batch, in the pixels of the network's input. Only the cube network places them."""

    sample: Array  # (N,) position in the batch
    euler_deg: Floats  # (N, 3)
    cube: Floats | None = None  # (N, 8, 2)
    box_xyxy: Floats | None = None  # (N, 4)
    score: Floats | None = None  # (N,)


def find_poses(network: Network, images: Tensor, threshold: float = DEFAULT_THRESHOLD) -> Poses:
    """Run a network on RGB images (B, 3, S, S), uint8, always in full precision so that scores can be compared."""
    with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
        output = network(images)
    if isinstance(network, CubeNet):
        found = decode(output, network.config.stride, threshold)
        score, _, cube = (np.concatenate(column) for column in zip(*found, strict=True))
        sample = np.repeat(np.arange(len(found)), [len(heads.score) for heads in found])
        # The box that was learnt may be a protocol's; the cube's own head box means the same in every store.
        pose = cube2pose(cube)
        return Poses(sample, matrix_to_angles(pose.rotation), cube, head_box(*pose), score)
    values = output.cpu().double().numpy()
    return Poses(np.arange(len(values)), values if values.ndim == 2 else matrix_to_angles(values))
