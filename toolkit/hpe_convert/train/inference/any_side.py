"""The any-side network, ready to use on pictures.

    network = AnySide()  # Fetches the backbone on first use. AnySide(run) takes a run of `train --preset any-side`.
    heads = network.find(pixels_bgr)
    heads.score, heads.box_xyxy, heads.expected_error_deg
    rotation, nose_xy, edge_px = heads.pose

`finders.any_side` makes a `Search` of it, and through `Labeller` a `HeadFinder`.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike

from hpe_convert.runtime.options import AnyPath
from hpe_convert.train.networks.any_side import AnySideConfig
from hpe_convert.train.networks.any_side.layers import AnySideNet
from hpe_convert.train.networks.any_side.search import LEAST_HEAD_PX, LEAST_SCORE, pose_boxes, search
from hpe_convert.train.networks.any_side.search import SURE_SCORE as SURE_SCORE
from hpe_convert.train.networks.any_side.search import Sightings as Sightings
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError


class AnySide:
    """Pictures are (H, W, 3) BGR, uint8, of any size. `device` is "cpu" or "cuda"."""

    def __init__(self, checkpoint: AnyPath | None = None, device: str = "cpu") -> None:
        if checkpoint is None:
            with torch.device("meta"):
                network = AnySideNet(AnySideConfig())
            network.load_pretrained("imagenet")
        else:
            network = _tuned(checkpoint)
        self._eyes = network.to(device).eval().eyes

    def find(
        self,
        pixels_bgr: Array,
        least_head_px: float = LEAST_HEAD_PX,
        threshold: float = LEAST_SCORE,
        known_xyxy: Floats | None = None,
    ) -> Sightings:
        """Every head, best first. It does not search for those whose box is smaller than `least_head_px`."""
        return search(self._eyes, pixels_bgr, least_head_px, threshold, known_xyxy)

    def pose(self, pixels_bgr: Array, box_xyxy: ArrayLike) -> Sightings:
        """The head in each rough head box (N, 4), in their order. The score says whether there is one."""
        return pose_boxes(self._eyes, pixels_bgr, np.asarray(box_xyxy, float).reshape(-1, 4))


def _tuned(checkpoint: AnyPath) -> AnySideNet:
    from hpe_convert.train.checkpoints import load_model

    network = load_model(checkpoint).network
    if not isinstance(network, AnySideNet):
        raise InputError(f"{checkpoint} is {network.config.title}, not a run of `train --preset any-side`")
    return network
