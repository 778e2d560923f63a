"""The any-side network as `train` sees it: whole images in, and crops of them for the poser."""

from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpe_convert.cube import pose2cube
from hpe_convert.train.networks.any_side import AnySideConfig
from hpe_convert.train.networks.any_side.backbone import RANGES, Backbone
from hpe_convert.train.networks.any_side.heads import (
    CROP_BOXES,
    CROP_PX,
    VIEW_PX,
    CropLabels,
    Finder,
    Poser,
    decode_maps,
    finder_losses,
    poser_losses,
    square_iou,
    squares_of,
)
from hpe_convert.train.networks.any_side.search import Eyes, Sightings, search
from hpe_convert.train.networks.any_side.weights import HEADS_FILE, require_backbone
from hpe_convert.train.networks.pose_net import PoseNet, Poses
from hpe_convert.train.networks.trunks import read_weights
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import InputError

_LEAST_LEARNT_PX = 8  # In the finder's view.
_LEAST_HEAD_PX = 16  # In an input, which is mostly a picture made smaller.


def make_heads() -> nn.ModuleDict:
    """With the ranges that the backbone needs to work in 8 bits."""
    heads = nn.ModuleDict({"finder": Finder(), "poser": Poser()})
    heads.register_buffer("ranges", torch.zeros(3, RANGES))
    return heads


def _cut(image: Tensor, square: Tensor, size_px: int) -> Tensor:
    """A square of an image (3, H, W) at another size. It is black outside the image."""
    step = square[2] / size_px
    shrink = min(max(int(step), 1), *image.shape[1:])
    shrunk = functional.avg_pool2d(image[None].float(), shrink)
    steps = torch.arange(size_px, device=image.device) - (size_px - 1) / 2
    points = square[:2] + step * torch.cartesian_prod(steps, steps).flip(1).view(1, size_px, size_px, 2)
    grid = (2 * points + 1) / (shrink * points.new_tensor(shrunk.shape[:1:-1])) - 1
    return functional.grid_sample(shrunk, grid, align_corners=False)[0]


def _within(squares: Tensor, windows: Tensor, size_px: int) -> Tensor:
    """Squares in the pixels of windows that are cut out at this size. They broadcast."""
    step = windows[..., 2:] / size_px
    return torch.cat(
        [(squares[..., :2] - windows[..., :2]) / step + (size_px - 1) / 2, squares[..., 2:] / step], -1
    )


def _some_head(batch: dict[str, Tensor]) -> Tensor:
    """The square of a usable head of each image. The larger, the likelier."""
    squares, usable = squares_of(batch["box_xyxy"]), batch["valid"] & ~batch["ignore"]
    return squares[range(len(squares)), torch.multinomial(usable * squares[..., 2] + 1e-6, 1)[:, 0]]


def practice_views(batch: dict[str, Tensor]) -> Tensor:
    """A window of each image for the finder, with a head in it at any of the sizes that a search meets."""
    head, side_px = _some_head(batch), batch["image"].shape[-1]
    draws = torch.rand_like(head)
    side = (head[:, 2:] * VIEW_PX / (14 * 9 ** draws[:, 2:])).clamp(max=side_px)
    centre = (head[:, :2] + 0.9 * (draws[:, :2] - 0.5) * side).clamp(side / 2, side_px - side / 2) - 0.5
    return torch.cat([centre, side], 1)


def practice_crops(score: Tensor, proposed: Tensor, batch: dict[str, Tensor]) -> tuple[Tensor, CropLabels]:
    """Two crops of each image for the poser: near one of its heads, and where the finder is wrong or anywhere."""
    images, squares = batch["image"], squares_of(batch["box_xyxy"])
    usable, rows = batch["valid"] & ~batch["ignore"], torch.arange(len(images), device=images.device)
    on_a_head = (square_iou(proposed[:, :, None], squares[:, None]) * batch["valid"][:, None]).amax(2) > 0.2
    head = _some_head(batch)
    other = proposed[rows, torch.multinomial(score.square() * ~on_a_head + 1e-5, 1)[:, 0]]
    boxes, rows = torch.cat([head, other]), rows.repeat(2)
    jitter = torch.randn_like(boxes)
    centre = boxes[:, :2] + 0.07 * jitter[:, :2] * boxes[:, 2:]
    boxes = torch.cat([centre, boxes[:, 2:] * (0.12 * jitter[:, 2:]).exp()], 1)
    nearest = rows, (square_iou(boxes[:, None], squares[rows]) - 1.0 * ~batch["valid"][rows]).argmax(1)
    windows = boxes * boxes.new_tensor([1, 1, CROP_BOXES])
    crops = torch.stack(
        [_cut(images[row], window, CROP_PX) for row, window in zip(rows, windows, strict=True)]
    )
    return crops, CropLabels(
        _within(squares[nearest], windows, CROP_PX), batch["rotation"][nearest], usable[nearest]
    )


class AnySideNet(PoseNet[AnySideConfig]):
    """`forward` only hands the images on, since which crops the poser sees depends on what the finder says."""

    def __init__(self, config: AnySideConfig) -> None:
        nn.Module.__init__(self)
        self.config, self.trunk, self.heads = config, Backbone(), make_heads()

    @cached_property
    def eyes(self) -> Eyes:
        """For use once the weights are loaded, and on their device."""
        return Eyes(self.trunk.for_inference(self.heads.get_buffer("ranges")), self.heads)

    def check_size(self, size: int) -> None:
        replace(self.config, size=size)

    def load_pretrained(self, source: str) -> None:
        """The shipped heads, on the published backbone or on that in a file."""
        path = str(require_backbone()) if source == "imagenet" else source
        try:
            self.trunk.load_state_dict(read_weights(path), assign=True)
        except RuntimeError as error:
            raise InputError(f"{path}: these are not the weights of {self.config.trunk}") from error
        self.heads.load_state_dict(
            {name: x.float() for name, x in read_weights(str(HEADS_FILE)).items()}, assign=True
        )

    def for_export(self) -> NoReturn:
        raise InputError(f"{self.config.title} looks at a picture in several steps, and has no ONNX form")

    def forward(self, images: Tensor) -> Tensor:
        return images

    def loss(self, output: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        with torch.autocast(output.device.type, enabled=False):
            windows = practice_views(batch)
            views = torch.stack([_cut(*each, VIEW_PX) for each in zip(output, windows, strict=True)])
            maps = self.heads["finder"](self.eyes.trunk(views))
            squares = _within(squares_of(batch["box_xyxy"]), windows[:, None], VIEW_PX)
            too_small = squares[..., 2] < _LEAST_LEARNT_PX
            losses = finder_losses(maps, squares, batch["valid"], batch["ignore"] | too_small)
            score, proposed = decode_maps(maps.detach())
            proposed = (
                (proposed - proposed.new_tensor([1, 1, 0]) * (VIEW_PX - 1) / 2)
                * windows[:, None, 2:]
                / VIEW_PX
            )
            proposed[..., :2] += windows[:, None, :2]
            crops, labels = practice_crops(score, proposed, batch)
            return losses | poser_losses(self.heads["poser"](self.eyes.trunk(crops)), labels)

    def poses(self, output: Tensor, threshold: float) -> Poses:
        pictures = output.flip(1).permute(0, 2, 3, 1).contiguous().cpu().numpy()
        each = [search(self.eyes, pixels_bgr, _LEAST_HEAD_PX, threshold) for pixels_bgr in pictures]
        found = Sightings(*map(np.concatenate, zip(*each, strict=True)))
        sample = np.repeat(np.arange(len(each)), [len(x.score) for x in each])
        return Poses(
            sample, matrix_to_angles(found.rotation), pose2cube(*found.pose), found.box_xyxy, found.score
        )
