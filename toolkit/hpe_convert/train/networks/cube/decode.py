"""From the cube network's maps to heads: peaks, vertices, edge adjustment."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpe_convert.cube import UNIT_CUBE, adjust_edges
from hpe_convert.train.configs import DEFAULT_THRESHOLD
from hpe_datasets.arrays import Array, Floats

MAX_HEADS = 100
_VERTEX_THRESHOLD = 0.1
# In sides of the head's box: how far outside the box a vertex peak may lie, and how far from the displaced vertex.
_BOX_MARGIN = 0.5
_SNAP_DISTANCE = 0.1


class Detections(NamedTuple):
    """The heads of one image, most confident first, in the pixels of the network's input."""

    score: Floats  # (N,)
    box_xyxy: Floats  # (N, 4)
    cube: Floats  # (N, 8, 2)


def _peaks(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The highest 3 x 3 maxima of each map (B, C, H, W): scores, flat cells and corners, (B, C, K[, 2])."""
    highest = logits == torch.nn.functional.max_pool2d(logits, 3, 1, 1)
    flat = (logits.sigmoid() * highest).flatten(2)
    scores, cells = flat.topk(min(MAX_HEADS, flat.shape[2]))
    return scores, cells, torch.stack([cells % logits.shape[3], cells // logits.shape[3]], -1)


def _read(values: Tensor, cells: Tensor) -> Tensor:
    """Maps (B, C * D, H, W) at cells (B, C, K), as (B, C, K, D)."""
    grouped = values.reshape(*cells.shape[:2], -1, values.shape[2] * values.shape[3])
    return grouped.gather(3, cells[:, :, None].expand(-1, -1, grouped.shape[2], -1)).transpose(2, 3)


def _inside_margin(peaks: Floats, centre: Floats, size: Floats) -> Array:
    """(N, 8, K): whether each peak (8, K, 2) is within the margin of each head's box."""
    reach = size / 2 + _BOX_MARGIN * size.max(-1, keepdims=True)
    return np.asarray((np.abs(peaks - centre[:, None, None]) <= reach[:, None, None]).all(-1))


def _snap(vertices: Floats, peaks: Floats, usable: Array, size: Floats) -> Floats:
    """Replace each vertex (N, 8, 2) by the nearest usable peak, unless another head's vertex is nearer to it."""
    distance = np.linalg.norm(peaks - vertices[:, :, None], axis=-1)
    near = distance <= _SNAP_DISTANCE * size.max(-1)[:, None, None]
    distance = np.where(usable & near & (distance == distance.min(0)), distance, np.inf)
    nearest = peaks[np.arange(8), distance.argmin(-1)]
    return np.where(np.isfinite(distance.min(-1))[..., None], nearest, vertices)


def _from_peaks(peaks: Floats, scores: Floats, inside: Array, centre: Floats) -> Floats:
    """Vertices without displacements: each head's best peaks; a vertex with none is placed by the others."""
    owner = np.linalg.norm(peaks - centre[:, None, None], axis=-1).argmin(0)
    ranked = scores * inside * np.where(owner == np.arange(len(centre))[:, None, None], 1, 0.5)
    vertices, weights = peaks[np.arange(8), ranked.argmax(-1)], ranked.max(-1)[..., None]
    design = np.c_[UNIT_CUBE, np.ones(8)]
    fitted = design @ np.linalg.pinv(weights * design) @ (weights * vertices)
    return np.asarray(np.where(weights > _VERTEX_THRESHOLD, vertices, fitted))


def decode(maps: dict[str, Tensor], stride: int, threshold: float = DEFAULT_THRESHOLD) -> list[Detections]:
    """The heads in each image of a batch. A step whose map is absent is left out, which is how ablations work."""
    scores, cells, corners = (x[:, 0] for x in _peaks(maps["centre_heat"]))
    read = {"score": scores, "corner": corners}
    for name in maps.keys() & {"centre_offset", "box_size", "displacements", "dimensions"}:
        read[name] = _read(maps[name], cells[:, None])[:, 0]
    vertex_peaks = None
    if "vertex_heat" in maps:
        scores, cells, corners = _peaks(maps["vertex_heat"])
        found = torch.cat([corners + _read(maps["vertex_offset"], cells), scores[..., None]], -1)
        vertex_peaks = found.detach().cpu().double().numpy()
    columns = {name: values.detach().cpu().double().numpy() for name, values in read.items()}

    detections = []
    for image, confident in enumerate(columns["score"] > threshold):
        head = {name: values[image, confident] for name, values in columns.items()}
        centre, size = head["corner"] + head["centre_offset"], np.abs(head["box_size"])
        cube: Floats = np.zeros((len(centre), 8, 2))
        if "displacements" in head:
            cube = head["corner"][:, None] + head["displacements"].reshape(-1, 8, 2)
        if vertex_peaks is not None and len(centre):
            peaks, peak_scores = vertex_peaks[image, ..., :2], vertex_peaks[image, ..., 2]
            inside = _inside_margin(peaks, centre, size)
            if "displacements" in head:
                cube = _snap(cube, peaks, inside & (peak_scores > _VERTEX_THRESHOLD), size)
            else:
                cube = _from_peaks(peaks, peak_scores, inside, centre)
        if "dimensions" in head:
            cube = adjust_edges(cube, np.abs(head["dimensions"]))
        box = np.concatenate([centre - size / 2, centre + size / 2], -1)
        detections.append(Detections(head["score"], box * stride - 0.5, cube * stride - 0.5))
    return detections
