"""The two heads that learn, and their losses. A square is (centre x, centre y, side), in pixels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpe_convert.train.networks.any_side import PATCH_PX
from hpe_convert.train.networks.any_side.backbone import CHANNELS
from hpe_convert.train.networks.pose_net import cell_centres

VIEW_PX = 168  # The side of the views that the finder learns from.
CROP_PX, CROP_BOXES = 112, 1.15  # A crop's side, in pixels and in sides of its head box.
_USUAL_SIDE_PX = 50.0
_IS_HEAD_IOU, _IS_NO_HEAD_IOU = 0.45, 0.25


def squares_of(box_xyxy: Tensor) -> Tensor:
    low, high = box_xyxy.float().nan_to_num().chunk(2, -1)
    return torch.cat([(low + high) / 2, (high - low).mean(-1, keepdim=True).clamp(min=1)], -1)


def square_iou(first: Tensor, second: Tensor) -> Tensor:
    a, b = first[..., 2:], second[..., 2:]
    shared = torch.minimum((a + b) / 2 - (first[..., :2] - second[..., :2]).abs(), torch.minimum(a, b))
    area = shared.clamp(min=0).prod(-1)
    return area / ((a**2 + b**2)[..., 0] - area)


class _Restyle(nn.Module):
    """While learning, shifts and scales all of a picture's features alike, as a change of style does."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features
        shift, gain = torch.randn(2, *features.shape[:2], 1, 1, device=features.device, dtype=features.dtype)
        return torch.addcmul(0.4 * shift, features, 1 + 0.3 * gain)


class _Residual(nn.Sequential):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__(nn.GELU(), nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)  # type: ignore[no-untyped-call, no-any-return]


class Finder(nn.Sequential):
    """Features to maps (B, 4, H, W). Each cell says whether it is near the middle of a head, and where its box is."""

    def __init__(self, width: int = 64) -> None:
        last = nn.Conv2d(width, 4, 1)
        assert last.bias is not None
        last.bias.data = torch.tensor([-3.0, 0, 0, 0])
        context = [_Residual(width, dilation) for dilation in (1, 2, 1)]
        super().__init__(_Restyle(), nn.Conv2d(CHANNELS, width, 1), *context, nn.GELU(), last)


def decode_maps(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's score (B, N) and square (B, N, 3)."""
    cells = maps.float().flatten(2).mT
    side = _USUAL_SIDE_PX * cells[..., 3:].clamp(-3, 3).exp()
    return cells[..., 0].sigmoid(), torch.cat(
        [cell_centres(maps, PATCH_PX) + cells[..., 1:3] * side, side], -1
    )


def finder_losses(maps: Tensor, squares: Tensor, valid: Tensor, ignore: Tensor) -> dict[str, Tensor]:
    """Against heads (B, M, 3). One that is ignored, or whose middle is out of view, is neither head nor background."""
    cells, side = maps.float().flatten(2).mT, squares[..., 2:]
    centres = cell_centres(maps, PATCH_PX)
    in_view = ((squares[..., :2] > -0.5) & (squares[..., :2] < centres[-1] + PATCH_PX / 2)).all(-1)
    learnt = (valid & ~ignore & in_view)[..., None]
    offsets = (squares[:, :, None, :2] - centres) / side[..., None]
    apart = offsets.square().sum(-1)
    spread = (0.5 * PATCH_PX / side).clamp(min=0.16)
    heat, owner = (((apart.amin(2, keepdim=True) - apart) / (2 * spread**2)).exp() * learnt).max(1)
    unknown = (valid[..., None] & ~learnt & (apart < 0.25 + spread**2)).any(1) & (heat < 0.3)
    # A large head has many cells, and must not count for more than a small one.
    weight = (3 * PATCH_PX / side[..., 0].gather(1, owner)).clamp(max=1) ** (heat > 0.05)
    missed = functional.binary_cross_entropy_with_logits(cells[..., 0], heat, reduction="none")
    missed = missed * (cells[..., 0].sigmoid() - heat).square() * weight * ~unknown
    wanted = torch.cat([offsets, (side / _USUAL_SIDE_PX).log()[..., None].expand_as(apart[..., None])], -1)
    wanted = wanted.gather(1, owner[:, None, :, None].expand(-1, 1, -1, 3))[:, 0]
    weight = heat * weight**2
    return {
        "heat": missed.sum() / learnt.sum().clamp(min=1),
        "box": ((cells[..., 1:] - wanted).abs().sum(-1) * weight).sum() / weight.sum().clamp(min=1),
    }


class Judged(NamedTuple):
    """What the poser says of N crops. `matrix` is near a rotation, and `square` is in the crop's pixels."""

    logit: Tensor
    square: Tensor
    matrix: Tensor
    log_error: (
        Tensor  # Of the distance from the matrix to the truth, which is about 1.4 times the angle in radians.
    )


class Poser(nn.Module):
    """The features of crops to whether each is of a head, its exact box, its rotation and how sure that is."""

    def __init__(self, width: int = 96, hidden: int = 256) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _Restyle(),
            nn.Conv2d(CHANNELS, width, 1),
            _Residual(width),
            nn.GELU(),
            nn.Conv2d(width, width, 3, stride=2, padding=1),
            nn.GELU(),
            nn.Flatten(),
            nn.Dropout(0.15),
            nn.Linear(width * ((CROP_PX // PATCH_PX + 1) // 2) ** 2, hidden),
            nn.LayerNorm(hidden),
            nn.GELU(),
            nn.Linear(hidden, hidden),
            nn.GELU(),
        )
        self.last = nn.Linear(hidden, 14)

    def forward(self, features: Tensor) -> Judged:
        hidden = self.layers(features)
        with torch.autocast(features.device.type, enabled=False):
            logit, centre, side, matrix, error = self.last(hidden.float()).split([1, 2, 1, 9, 1], 1)
        square = torch.cat(
            [(CROP_PX - 1) / 2 + centre * CROP_PX / 4, (side / 4).exp() * CROP_PX / CROP_BOXES], 1
        )
        return Judged(logit[:, 0], square, matrix.unflatten(1, (3, 3)), error[:, 0] - 1)


class CropLabels(NamedTuple):
    """The head nearest to each of N crops, in the crop's pixels, and whether it may be learnt."""

    square: Tensor
    rotation: Tensor
    usable: Tensor


def poser_losses(said: Judged, labels: CropLabels) -> dict[str, Tensor]:
    framed = said.square.new_tensor([(CROP_PX - 1) / 2, (CROP_PX - 1) / 2, CROP_PX / CROP_BOXES])
    overlap = square_iou(labels.square, framed)
    is_head = labels.usable & (overlap > _IS_HEAD_IOU)
    known = is_head | (overlap < _IS_NO_HEAD_IOU)
    share = is_head / is_head.sum().clamp(min=1)
    wrong = functional.binary_cross_entropy_with_logits(said.logit, is_head.float(), reduction="none")
    error = (said.matrix - labels.rotation.nan_to_num()).flatten(1).norm(dim=1)
    return {
        "is_head": 0.5 * (wrong * known).mean(),
        "place": 1.5 * ((said.square - labels.square).abs().sum(1) / CROP_PX * share).sum(),
        "rotation": (error * share).sum(),
        "error": 0.1 * ((said.log_error - (error.detach() + 0.02).log()).abs() * share).sum(),
    }
