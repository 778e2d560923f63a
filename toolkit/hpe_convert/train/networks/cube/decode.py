"""From the cube network's maps to heads: peaks, vertices, edge adjustment. Free of torch, for ONNX files."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hpe_convert.boxes import head_box
from hpe_convert.cube import UNIT_CUBE, adjust_edges, cube2pose, slopes2euler
from hpe_convert.train.configs import DEFAULT_THRESHOLD
from hpe_convert.train.networks.poses import Poses
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles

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

    def take(self, rows: Array) -> Detections:
        return Detections(*(column[rows] for column in self))


def _peaks(logits: Array) -> tuple[Floats, Array, Array]:
    """The highest 3 x 3 maxima of each map (B, C, H, W): scores, flat cells and corners, (B, C, K[, 2])."""
    padded = np.pad(logits, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
    across = np.maximum(np.maximum(padded[..., :-2], padded[..., 2:]), padded[..., 1:-1])
    around = np.maximum(np.maximum(across[:, :, :-2], across[:, :, 2:]), across[:, :, 1:-1])
    flat = np.where(logits == around, -logits, np.inf).reshape(*logits.shape[:2], -1)
    count = min(MAX_HEADS, flat.shape[2])
    cells = flat.argpartition(count - 1)[..., :count]
    cells = np.take_along_axis(cells, np.lexsort((cells, np.take_along_axis(flat, cells, 2))), 2)
    scores = np.exp(-np.logaddexp(0, np.take_along_axis(flat, cells, 2).astype(float)))
    return scores, cells, np.stack(np.divmod(cells, logits.shape[3])[::-1], -1)


def _read(values: Array, cells: Array) -> Floats:
    """Maps (B, C * D, H, W) at cells (B, C, K), as (B, C, K, D)."""
    grouped = values.reshape(*cells.shape[:2], -1, values.shape[2] * values.shape[3])
    return np.take_along_axis(grouped, cells[:, :, None], 3).swapaxes(2, 3).astype(float)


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


def decode(maps: Mapping[str, Any], stride: int, threshold: float = DEFAULT_THRESHOLD) -> list[Detections]:
    """The heads in each image of a batch of maps, which are arrays or tensors.

    A step whose map is absent is left out, which is how ablations work.
    """
    maps = {
        name: x if isinstance(x, np.ndarray) else x.detach().cpu().float().numpy() for name, x in maps.items()
    }
    scores, cells, corners = (x[:, 0] for x in _peaks(maps["centre_heat"]))
    columns = {"score": scores, "corner": corners}
    for name in maps.keys() & {"centre_offset", "box_size", "displacements", "dimensions"}:
        columns[name] = _read(maps[name], cells[:, None])[:, 0]
    vertex_peaks = None
    if "vertex_heat" in maps:
        scores, cells, corners = _peaks(maps["vertex_heat"])
        vertex_peaks = np.concatenate([corners + _read(maps["vertex_offset"], cells), scores[..., None]], -1)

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


def cube_poses(found: Sequence[Detections], by_slopes: bool = False) -> Poses:
    score, _, cube = (np.concatenate(column) for column in zip(*found, strict=True))
    sample = np.repeat(np.arange(len(found)), [len(heads.score) for heads in found])
    # The box that was learnt may be a protocol's; the cube's own head box means the same in every store.
    pose = cube2pose(cube)
    euler_deg = slopes2euler(cube) if by_slopes else matrix_to_angles(pose.rotation)
    return Poses(sample, euler_deg, cube, head_box(*pose), score)
