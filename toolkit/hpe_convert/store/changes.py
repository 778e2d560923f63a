"""What decisions do to a shard's columns. The jobs write the result, and the editor shows it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import BOX_SIDE_EDGES, head_box
from hpe_convert.cube import Pose
from hpe_convert.store import moves
from hpe_convert.store.decision import POINT_COLUMNS, Decision
from hpe_convert.store.labels import pose_columns
from hpe_convert.store.schema import HeadColumns, Placement, is_per_image, join_columns
from hpe_convert.store.shard import Shard, text_array
from hpe_convert.store.thermal_refit import Refitter
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix


def with_new_heads(shard: Shard, beside: Sequence[int], ids: Sequence[str]) -> tuple[Shard, Array]:
    """The shard with a head of unknown pose in the picture of each row in `beside`, and every head's new row.

    The rows are those of the old heads, and then of the new. A new head shares its neighbour's group, so that a
    split keeps the picture on one side.
    """
    shared = (HeadColumns.image.name, HeadColumns.group.name, HeadColumns.source.name)
    new = {name: shard.columns[name][list(beside)] for name in shared if name in shard.columns}
    old = {name: column for name, column in shard.columns.items() if not is_per_image(name)}
    joined = join_columns([old, new | {HeadColumns.id.name: text_array(ids)}], [shard.head_count, len(ids)])
    order = np.argsort(joined[HeadColumns.image.name], kind="stable")
    columns = shard.columns | {name: column[order] for name, column in joined.items()}
    return replace(shard, columns=columns), np.argsort(order)


def changed(shard: Shard, decisions: Mapping[int, Decision], refitter: Refitter | None) -> Shard:
    """A copy of the shard in which each of these rows has its decision's pose, points and `ignore`."""
    copies = {name: column.copy() for name, column in shard.columns.items() if not is_per_image(name)}
    shard = replace(shard, columns=shard.columns | copies)
    for row, decision in decisions.items():
        if decision.ignore is not None:
            shard.heads.ignore[row] = decision.ignore
    moving = {row: decision for row, decision in decisions.items() if decision.moves}
    if not moving:
        return shard

    rows = np.array(list(moving))
    to_source = shard.image_columns.at(shard.heads.image[rows]).to_source
    back = np.broadcast_to(transforms.invert(moves.known_affine(to_source)), (len(rows), 2, 3))
    values = moved_values(np.array([decision.values for decision in moving.values()]), back)
    placed = {
        name: transforms.transform_landmarks([one.point_array(letter) for one in moving.values()], back)
        for letter, name in POINT_COLUMNS.items()
    }
    for name, points_xy in placed.items():
        if np.isfinite(points_xy).any():
            column = shard.columns.setdefault(name, np.full((shard.head_count, 68, 2), np.nan, np.float32))
            column[rows] = np.where(np.isfinite(points_xy), points_xy, column[rows])

    given = Pose(angles_to_matrix(values[:, :3]), values[:, 3:5], values[:, 5])
    pose = given
    if refitter and shard.thermal:
        pose = refitter.refit(shard, rows, given, placed[HeadColumns.landmarks.name])
    if (posed := np.isfinite(pose.rotation[:, 0, 0]) | np.isfinite(values).any(axis=1)).any():
        _set_poses(shard.heads, rows[posed], Pose(*(part[posed] for part in pose)), values[posed])
    return shard


def moved_values(values: Floats, affine: Floats) -> Floats:
    """Decisions' values (..., 6) in the pixels that `affine` leads to. Angles keep their own form where they can."""
    angles_deg = moves.angles(values[..., :3], 1, moves.Affines(affine))
    nose_xy = transforms.transform_points(values[..., None, 3:5], affine)[..., 0, :]
    edge_px = values[..., 5] * transforms.scale_of(affine)
    return np.concatenate([angles_deg, nose_xy, edge_px[..., None]], axis=-1)


def _set_poses(heads: HeadColumns, rows: Array, pose: Pose, values: Floats) -> None:
    """`pose` is NaN in the parts that stay, and `values` are those that a person gave."""
    own = heads.at(rows)
    old = own.pose
    new = Pose(*(np.where(np.isnan(part), kept, part) for part, kept in zip(pose, old, strict=True)))
    gives_angles, gives_nose, gives_edge = np.isfinite(values[:, [0, 3, 5]]).T
    turns = np.isfinite(pose.rotation[:, 0, 0])
    fresh = HeadColumns(pose_columns(new))
    fresh.euler_deg = np.select(
        [gives_angles[:, None], turns[:, None]], [values[:, :3], fresh.euler_deg], own.euler_deg
    )
    # A head box follows the pose, at its own size. Any other, such as a protocol's published box, stays.
    box = own.box_xyxy
    box_edge = (box[:, 2] - box[:, 0]) / BOX_SIDE_EDGES
    follows = np.abs(head_box(old.rotation, old.nose_xy, box_edge) - box).max(axis=1) < 1e-3 * box_edge
    moved = head_box(new.rotation, new.nose_xy, box_edge * new.edge_px / old.edge_px)
    is_first = np.isnan(old.edge_px) & np.isfinite(fresh.box_xyxy).all(axis=1)
    fresh.box_xyxy = np.select([follows[:, None], is_first[:, None]], [moved, fresh.box_xyxy], box)
    if (camera := own.rotation_camera) is not None:
        fresh.rotation_camera = camera @ old.rotation.mT @ new.rotation
    if (expected_deg := own.expected_error_deg) is not None:
        fresh.expected_error_deg = np.where(turns, np.nan, expected_deg)

    # What a person set is no longer a guess.
    placement = own.placement
    placement[gives_nose & (placement != Placement.MEASURED)] = Placement.SIZE_GUESSED
    placement[gives_edge & (placement == Placement.SIZE_GUESSED)] = Placement.MEASURED
    fresh.placement, fresh.corrected = placement, np.ones(len(rows), bool)
    for name, column in fresh.items():
        heads[name][rows] = column
