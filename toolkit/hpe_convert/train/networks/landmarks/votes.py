"""What the landmark network's maps mean: the losses that teach them, and how they are read.

Each cell says whether a face's middle is there (`heat`, a logit), where the nearest face's middle is and how large
it is (`face`: x and y from the cell, and the log of its side), and where each of that face's landmarks is (`votes`:
x and y from the cell). A landmark is the mean of the votes of the cells around it. Lengths are input pixels.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from hpe_convert.train.data.face_windows import CLOSE_SHARE, LEAST_FACE_PX
from hpe_convert.train.networks.pose_net import cell_centres
from hpe_convert.train.ranks import mean_over_ranks
from hpe_datasets.landmarks import CANTHI, JAW, LANDMARK_COUNT

STRIDE = 8

# In sides of a face. A cell this near its middle is a hit, and one beyond the second is background.
_HIT, _MISS = 0.2, 0.4
_NEAR_POINT, _NEAR_MIDDLE = 0.11, 0.2  # The sigmas of the cells that vote.
_LEAST_SIGMA_PX = 0.6 * STRIDE
_MIDDLE_WEIGHT = 0.2
_BACKGROUND_WEIGHT = 3  # Faces are far commoner in windows than in pictures.
_SPARED_CELLS = 5  # Around a face that is too large to learn. Its mouth or ear is no face.
_EYES = slice(36, 48)
_WEIGHTS = {"heat": 1.0, "face": 1.0, "votes": 6.0}

type Maps = dict[str, Tensor]


def _by_cell(values: Tensor) -> Tensor:
    return values.flatten(2).transpose(1, 2)


def _votes(maps: Maps, cells: Tensor) -> Tensor:
    """(B, H * W, 68, 2): where each cell puts each landmark."""
    return torch.unflatten(_by_cell(maps["votes"]), 2, (LANDMARK_COUNT, 2)) + cells[:, None]


def _log_nearness(offsets: Tensor, sigma_px: Tensor) -> Tensor:
    return -0.5 * offsets.square().sum(-1) / sigma_px.clamp(min=_LEAST_SIGMA_PX).square()


def faces_by_cell(maps: Maps) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's logit (B, H * W), and the middle (B, H * W, 2) and side (B, H * W) of its face."""
    face = _by_cell(maps["face"])
    return (
        maps["heat"].flatten(1),
        cell_centres(maps["heat"], STRIDE) + face[..., :2],
        face[..., 2].clamp(1, 8).exp(),
    )


def read_middle_face(maps: Maps) -> Maps:
    """The face near each window's middle: `score` (B,), `box_xyxy` (B, 4) and `landmarks` (B, 68, 2)."""
    cells = cell_centres(maps["heat"], STRIDE)
    logits, centres, sides = faces_by_cell(maps)
    middle = cells.mean(0)
    near = (cells - middle).abs().amax(1) <= 0.4 * middle[0]
    weights = logits.masked_fill(~near, -1e4).softmax(1)
    centre, side = (weights[..., None] * centres).sum(1), (weights * sides).sum(1)[:, None]
    # A face lights all the cells at its middle, and a fold of cloth only one or two.
    score = (_log_nearness(cells - centre[:, None], _NEAR_POINT * side).softmax(1) * logits).sum(1).sigmoid()
    votes, points = _votes(maps, cells), centre[:, None]
    for sigma in (_NEAR_MIDDLE, _NEAR_POINT, _NEAR_POINT):
        weights = _log_nearness(cells[:, None] - points[:, None], sigma * side[..., None]).softmax(1)
        points = (weights[..., None] * votes).sum(1)
    box_xyxy = torch.cat([centre - side / 2, centre + side / 2], 1)
    return {"score": score, "box_xyxy": box_xyxy, "landmarks": points}


def _point_weights(device: torch.device) -> Tensor:
    weights = torch.ones(LANDMARK_COUNT)
    weights[JAW], weights[_EYES], weights[list(CANTHI)] = 0.5, 2, 8
    return weights.to(device, non_blocking=True)


def landmark_losses(maps: Maps, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weighted losses of maps against a batch of `FaceWindows`."""
    cells, window_px = cell_centres(maps["heat"], STRIDE), maps["heat"].shape[3] * STRIDE
    centres, sides = batch["centre_xy"].nan_to_num(), batch["side_px"].nan_to_num(1).clamp(min=1)
    in_window = ((centres >= 0) & (centres < window_px)).all(2)
    is_target = ~batch["ignore"] & in_window & (sides > 0.75 * LEAST_FACE_PX) & (sides < window_px)

    # Each cell belongs to the face that is nearest, in that face's own size.
    gaps = (cells[:, None] - centres[:, None]).norm(dim=3).masked_fill(~batch["valid"][:, None], torch.inf)
    owner = (gaps / sides[:, None]).argmin(2)
    own = (torch.arange(len(owner), device=owner.device)[:, None], owner)
    gap, side, is_target, centre = (
        gaps.gather(2, owner[..., None])[..., 0],
        sides[own],
        is_target[own],
        centres[own],
    )

    hit = is_target & (gap <= (_HIT * side).clamp(min=0.71 * STRIDE))
    spared = torch.where(batch["ignore"][own], side, side.clamp(max=_SPARED_CELLS * STRIDE))
    counted = hit | (gap > torch.where(is_target, _MISS * side, spared).clamp(min=1.2 * STRIDE))
    heat = binary_cross_entropy_with_logits(maps["heat"].flatten(1), hit.float(), reduction="none")
    heat = heat * torch.where(hit, 1, _BACKGROUND_WEIGHT)

    face = _by_cell(maps["face"])
    face_error = (cells + face[..., :2] - centre).norm(dim=2) / side + (face[..., 2] - side.log()).abs()
    at_middle = _log_nearness(cells - centre, _NEAR_MIDDLE * side).exp() * is_target

    points = batch["landmarks"][own]
    known, points = points[..., 0].isfinite() & is_target[..., None], points.nan_to_num()
    at_point = _log_nearness(cells[:, None] - points, _NEAR_POINT * side[..., None]).exp()
    # Landmarks are read from close up, so a distant face's matter little.
    closeness = (side / (CLOSE_SHARE * window_px)).clamp(max=1)[..., None]
    weights = (
        (at_point + _MIDDLE_WEIGHT * at_middle[..., None] * closeness) * known * _point_weights(cells.device)
    )
    vote_error = (_votes(maps, cells) - points).norm(dim=3) * (12 / window_px)

    sums = torch.stack([(heat * counted).sum(), (face_error * at_middle).sum(), (vote_error * weights).sum()])
    # DDP averages gradients, so dividing by the ranks' mean count gives the single process's loss.
    counts = mean_over_ranks(torch.stack([hit.sum().float(), at_middle.sum(), weights.sum()])).clamp(min=1)
    return {name: weight * loss for (name, weight), loss in zip(_WEIGHTS.items(), sums / counts, strict=True)}
