"""One form for the poses that any network finds. Free of torch, which an ONNX file does not need."""

from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles


class Poses(NamedTuple):
    """N heads found in a batch, in the pixels of the network's input. Only a network that finds heads places them."""

    sample: Array  # (N,) position in the batch
    euler_deg: Floats  # (N, 3)
    cube: Floats | None = None  # (N, 8, 2)
    box_xyxy: Floats | None = None  # (N, 4)
    score: Floats | None = None  # (N,)
    landmarks: Floats | None = None  # (N, 68, 2); NaN for those that the network has not learnt


def poses_of_crops(values: Floats) -> Poses:
    """One pose for each crop, from angles in degrees (B, 3) or rotations (B, 3, 3)."""
    return Poses(np.arange(len(values)), values if values.ndim == 2 else matrix_to_angles(values))
