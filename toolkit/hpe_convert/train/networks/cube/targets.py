"""CenterNet targets for cubes, drawn for a whole batch on its device, and the losses against them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from hpe_convert.cube import UNIT_CUBE
from hpe_convert.train.ranks import mean_over_ranks

_MIN_IOU = 0.7
_LOSS_WEIGHTS = {"box_size": 0.1}


@dataclass
class CubeTargets:
    """What each map should hold.

    `heat` has the two dense maps, (B, C, H, W). `counted` (B, 1, H, W) is false inside ignored heads.
    `regressed` has, for each other map, flat cell numbers, values and weights, all (B, C, N).
    """

    heat: dict[str, Tensor]
    counted: Tensor
    regressed: dict[str, tuple[Tensor, Tensor, Tensor]]


def pixels_to_cells(points: Tensor, stride: int) -> Tensor:
    """Cell `i` covers [i, i + 1); the image's edge, at pixel -0.5, is at 0."""
    return (points + 0.5) / stride


def gaussian_radius(size_wh: Tensor, rule: str) -> Tensor:
    """How far a box's corners may move at an IoU of 0.7, in whole cells.

    "centernet" keeps that code's slip (a wrong root, not divided by 2a), 3.3 times the "exact" radius,
    because its published results depend on it.
    """
    total, area = size_wh.sum(-1), size_wh.prod(-1)
    if rule == "centernet":
        radius = (_MIN_IOU**2 * total**2 + 4 * _MIN_IOU * (1 - _MIN_IOU) * area).sqrt() - _MIN_IOU * total
    else:
        radius = (total - (total**2 - 4 * (1 - _MIN_IOU) * area).sqrt()) / 4
    return radius.floor()


def _draw_peaks(points: Tensor, radius: Tensor, drawn: Tensor, map_wh: tuple[int, int]) -> Tensor:
    """Points (B, M, C, 2) with radii (B, M) to (B, C, H, W): Gaussians, combined by maximum."""
    radius = radius[..., None, None]
    profiles = []
    for axis, length in enumerate(map_wh):
        gap = torch.arange(length, device=points.device) - points[..., axis, None].floor()
        profiles.append(
            (-18 * (gap / (2 * radius + 1)) ** 2).exp() * (gap.abs() <= radius) * drawn[..., None]
        )
    across, down = profiles
    heat = points.new_zeros(len(points), points.shape[2], map_wh[1], map_wh[0])
    for head in range(points.shape[1]):  # Head by head, so that a crowd takes no more memory.
        heat = torch.maximum(heat, down[:, head, :, :, None] * across[:, head, :, None, :])
    return heat


def _on_map(points: Tensor, map_wh: tuple[int, int]) -> Tensor:
    return (points >= 0).all(-1) & (points[..., 0] < map_wh[0]) & (points[..., 1] < map_wh[1])


def _neighbourhood(points: Tensor, drawn: Tensor, map_wh: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    """The 3 x 3 cells around points (B, M, C, 2): corners (B, M, C, 9, 2), flat numbers and weights.

    A predicted peak is often one cell off, so its neighbours must hold good values too. A cell that
    several heads reach goes to the nearest.
    """
    steps = torch.arange(-1, 2, device=points.device)
    corners = points.floor()[..., None, :] + torch.cartesian_prod(steps, steps)
    usable = drawn[..., None] & _on_map(corners, map_wh)
    cells = (corners[..., 1] * map_wh[0] + corners[..., 0]).long() * usable
    gaps = corners + 0.5 - points[..., None, :]
    distance = gaps.abs().amax(-1).masked_fill(~usable, torch.inf)
    batch, heads, channels = drawn.shape
    index, distance = (x.transpose(1, 2).flatten(2) for x in (cells, distance))
    nearest = distance.new_full((batch, channels, map_wh[0] * map_wh[1]), torch.inf)
    nearest = nearest.scatter_reduce(2, index, distance, "amin").gather(2, index)
    owned = (distance == nearest).view(batch, channels, heads, 9).transpose(1, 2)
    return corners, cells, (-gaps.square().sum(-1)).exp() * (usable & owned)


def _by_channel(values: Tensor, cells: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Values (B, M, C, 9, D), with cells and weights (B, M, C, 9), each to (B, C * D, M * 9)."""
    shape = np.broadcast_shapes(values.shape, (*cells.shape, 1))
    a, b, c = (
        x.expand(shape).permute(0, 2, 4, 1, 3).flatten(3).flatten(1, 2)
        for x in (cells[..., None], values, weights[..., None])
    )
    return a, b, c


def encode_targets(
    cube: Tensor,
    box_xyxy: Tensor,
    valid: Tensor,
    ignore: Tensor,
    map_wh: tuple[int, int],
    stride: int = 4,
    radius_rule: str = "centernet",
) -> CubeTargets:
    """Targets for cubes (B, M, 8, 2) and boxes (B, M, 4), in pixels; `valid` (B, M) is false for padding.

    A head that is ignored, or whose centre is off the map, is neither a target nor background.
    """
    vertices = pixels_to_cells(cube.float().nan_to_num(), stride)
    low, high = pixels_to_cells(box_xyxy.float().nan_to_num(), stride).chunk(2, -1)
    centre, size = ((low + high) / 2)[:, :, None], high - low
    learnt = (valid & ~ignore)[..., None] & _on_map(centre, map_wh)
    vertex_drawn = learnt & _on_map(vertices, map_wh)
    radius = gaussian_radius(size, radius_rule)

    masked = (valid & ~learnt[..., 0])[..., None]
    across, down = (
        (masked & (cell + 1 >= low[..., axis, None]) & (cell <= high[..., axis, None])).float()
        for axis, cell in enumerate(torch.arange(length, device=cube.device) for length in map_wh)
    )
    counted = (down.transpose(1, 2) @ across == 0)[:, None]

    # `cube.relative_dimensions`, on the device.
    centred = torch.tensor(UNIT_CUBE - UNIT_CUBE.mean(0)).to(vertices, non_blocking=True)
    lengths = (centred.T @ vertices).norm(dim=-1)
    dimensions = torch.nn.functional.normalize(lengths, dim=-1) * 2**0.5
    corners, cells, weights = _neighbourhood(centre, learnt, map_wh)
    at_centre = {
        "centre_offset": centre[..., None, :] - corners,
        "box_size": size[:, :, None, None],
        "displacements": vertices[..., None, :] - corners,
        "dimensions": dimensions[:, :, None, None],
    }
    regressed = {name: _by_channel(values, cells, weights) for name, values in at_centre.items()}
    corners, cells, weights = _neighbourhood(vertices, vertex_drawn, map_wh)
    regressed["vertex_offset"] = _by_channel(vertices[..., None, :] - corners, cells, weights)
    heat = {
        "centre_heat": _draw_peaks(centre, radius, learnt, map_wh),
        "vertex_heat": _draw_peaks(vertices, radius, vertex_drawn, map_wh),
    }
    return CubeTargets(heat, counted, regressed)


def cube_losses(maps: dict[str, Tensor], targets: CubeTargets) -> dict[str, Tensor]:
    """Focal loss for the heat maps and L1 for the rest, weighted, for each map that is present."""
    sums, counts = {}, []
    for name, predicted in maps.items():
        predicted = predicted.float()
        if name in targets.heat:
            heat, chance = targets.heat[name], predicted.sigmoid()
            peak = heat == 1
            hit = (1 - chance).square() * logsigmoid(predicted)
            miss = chance.square() * (1 - heat).square().square() * logsigmoid(-predicted) * targets.counted
            sums[name] = -torch.where(peak, hit, miss).sum()
            counts.append(peak.sum().float())
        else:
            cells, values, weights = targets.regressed[name]
            sums[name] = ((predicted.flatten(2).gather(2, cells) - values).abs() * weights).sum()
            counts.append(weights.sum())
    # DDP averages gradients, so dividing by the ranks' mean count gives the single process's loss.
    divisors = mean_over_ranks(torch.stack(counts))
    divisors = torch.where(divisors > 0, divisors, 1)
    return {
        name: total / divisor * _LOSS_WEIGHTS.get(name, 1.0)
        for (name, total), divisor in zip(sums.items(), divisors, strict=True)
    }
