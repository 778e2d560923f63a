"""A checkpoint as a function from views to poses."""

import torch

from hpe_convert.runtime.options import AnyPath
from hpe_convert.train.checkpoints import load_model
from hpe_convert.train.devices import Hardware
from hpe_convert.train.networks.pose_net import Poses, find_poses
from hpe_datasets.arrays import Array

_BATCH_PIXELS = {"cpu": 1 << 18, "cuda": 1 << 21}  # Of network input. A CPU is fastest within its cache.


class TorchModel:
    """`size` and `threshold` count only if it finds heads. `alone`: whether it may take all of the cores."""

    stretch = False

    def __init__(self, path: AnyPath, device: str, threshold: float, size: int | None, alone: bool) -> None:
        model = load_model(path)
        self.framing, self.margin, self.rotation_frame = model.framing, model.margin, model.rotation_frame
        self.learnt = model.learnt
        self.config, self.size = model.network.config, model.network.config.size
        self.title, self.finds_heads = self.config.title, self.config.finds_heads
        self._given_size = size
        if size is not None and self.config.finds_heads:
            model.network.check_size(size)
            self.size = size
        self.device = "cuda" if Hardware(device).on_gpu else "cpu"
        self.batch_size = -(-_BATCH_PIXELS[self.device] // self.size**2)
        self._network, self._threshold = model.network.to(self.device), threshold
        self._threads = torch.get_num_threads() if alone else None

    def picture_size(self, longest_px: int) -> int:
        return self._given_size or self.config.picture_size(longest_px)

    def __call__(self, views_bgr: Array) -> Poses:
        if self._threads:  # The runner gives every task one thread, and puts the number back afterwards.
            torch.set_num_threads(self._threads)
        rgb = torch.from_numpy(views_bgr).to(self.device).flip(3).permute(0, 3, 1, 2)
        return find_poses(self._network, rgb, self._threshold)
