"""Stores with known labels, and the faults to put in them."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

import dl3dmm
from hpe_convert.cube import cube2pose
from hpe_convert.store import Plan, Provenance, StoreOptions, make_shard, run
from hpe_datasets.io.images import check_image
from hpe_datasets.landmarks import MIRROR_ORDER
from hpe_datasets.records import Heads, Item

NASTY_IDS = ['<img src=x onerror="window.broken=true">', "=1+1", "</script><b>bold</b>", "a,b;'c\" é"]


def standard(euler_deg):
    """SciPy's reading of the standard angles, as an oracle that shares nothing with the product."""
    yaw, pitch, roll = np.transpose(euler_deg)
    return Rotation.from_euler("XYZ", np.column_stack([-pitch, yaw, roll]), degrees=True).as_matrix()


def random_heads(count, seed=0, max_yaw_deg=80, noise_mm=1.0, spread=1.0):
    """Heads of varied shape, with noisy landmarks that agree with their poses."""
    rng, model = np.random.default_rng(seed), dl3dmm.builtin_head()
    euler_deg = rng.uniform(-spread, spread, (count, 3)) * (max_yaw_deg, 30, 25)
    rotation, edge_px = standard(euler_deg), rng.uniform(150, 250, count)
    codes = rng.normal(0, 0.5, (count, model.n_components))
    shapes = model.mean_landmarks + np.tensordot(codes, model.landmark_components, 1)
    flat = shapes @ rotation[:, :2].mT + rng.normal(0, noise_mm, (count, 68, 2))
    points = flat * edge_px[:, None, None] / 200 + rng.uniform(150, 300, (count, 1, 2))
    groups = [f"person{row % 10}" for row in range(count)]
    return Heads(
        np.arange(count),
        groups,
        rotation,
        points[:, 30],
        edge_px,
        euler_deg=euler_deg,
        extra={"landmarks": points},
    )


def heads_of(store, rows=slice(None)):
    columns = {name: column[rows] for name, column in store.heads.items()}
    pose = cube2pose(columns["cube"])
    extra = {name: column for name, column in columns.items() if name.startswith("landmarks")}
    return Heads(
        np.arange(len(pose.edge_px)),
        columns["group"],
        *pose,
        euler_deg=columns["euler_deg"].astype(float),
        extra=extra,
    )


def write_store(path, heads, ids=None, images=None, edit=None, shards=1, **options):
    """`edit` may change the columns before they are written. Several `shards` need one head an image."""
    ids = ids or [f"h{row:04d}" for row in range(heads.item.max() + 1)]
    sizes_wh = [check_image(data).size_wh for data in images] if images else np.zeros((len(ids), 2))
    shard = make_shard([Item(name, name, None) for name in ids], images or [b""] * len(ids), sizes_wh, heads)
    if edit:
        edit(shard.columns)
    slices = np.array_split(np.arange(len(ids)), shards)
    parts = [shard] if shards == 1 else [shard.take(rows, rows, np.arange(len(rows))) for rows in slices]
    plan = Plan("relabel", [partial(iter, [part]) for part in parts], Provenance("made", "table"), "")
    return run(plan, path, StoreOptions(workers=1, images=bool(images), progress=False, **options))


def turned(heads, rows, angle_deg=25, seed=0):
    """These rows' labels turned about random axes."""
    axes = np.random.default_rng(seed).normal(size=(len(rows), 3))
    turns = Rotation.from_rotvec(angle_deg * axes / np.linalg.norm(axes, axis=1, keepdims=True), degrees=True)
    rotation = heads.rotation.copy()
    rotation[rows] = turns.as_matrix() @ rotation[rows]
    return replace(heads, rotation=rotation, euler_deg=None)


def _angles(change):
    return lambda heads: replace(
        heads, rotation=standard(change(heads.euler_deg)), euler_deg=change(heads.euler_deg)
    )


def _written_in_order(order, heads):
    """The source wrote its angles for another order, and they were read as standard ones."""
    about = dict(
        zip(order, Rotation.from_matrix(heads.rotation).as_euler(order, degrees=True).T, strict=True)
    )
    return _angles(lambda _: np.column_stack([about["Y"], -about["X"], about["Z"]]))(heads)


def _composed_in_order(order, heads):
    """Standard angles were made into matrices in another order."""
    about = dict(zip("YXZ", (heads.euler_deg * (1, -1, 1)).T, strict=True))
    turns = Rotation.from_euler(order, np.column_stack([about[axis] for axis in order]), degrees=True)
    return replace(heads, rotation=turns.as_matrix(), euler_deg=None)


def _points(change):
    return lambda heads: replace(heads, extra={name: change(points) for name, points in heads.extra.items()})


def _swap_xy(heads):
    return replace(_points(lambda points: points[..., ::-1])(heads), nose_xy=heads.nose_xy[:, ::-1])


def _swap_some_sides(points):
    return np.where((np.arange(len(points)) % 2 == 0)[:, None, None], points[:, MIRROR_ORDER], points)


# A fault's name: the kind that must be reported, words of its message, and how to commit it.
FAULTS = {
    "yaw negated": ("negated_angle", "yaw is negated", _angles(lambda a: a * (-1, 1, 1))),
    "pitch negated": ("negated_angle", "pitch is negated", _angles(lambda a: a * (1, -1, 1))),
    "roll negated": ("negated_angle", "roll is negated", _angles(lambda a: a * (1, 1, -1))),
    "all negated": ("negated_angle", "pitch is negated; roll is negated", _angles(lambda a: -a)),
    "yaw for pitch": ("swapped_columns", "of yaw and pitch have", _angles(lambda a: a[:, [1, 0, 2]])),
    "pitch for roll": ("swapped_columns", "of pitch and roll have", _angles(lambda a: a[:, [0, 2, 1]])),
    "yaw for roll": ("swapped_columns", "of yaw and roll have", _angles(lambda a: a[:, [2, 1, 0]])),
    "radians": ("radians_for_degrees", "in radians but", _angles(np.radians)),
    "degrees": ("degrees_for_radians", "in degrees but", _angles(np.degrees)),
    "order ZYX": ("euler_order", "fit Rz(roll) Ry(yaw) Rx(-pitch)", partial(_written_in_order, "ZYX")),
    "order YXZ": ("euler_order", "fit Ry(yaw) Rx(-pitch) Rz(roll)", partial(_written_in_order, "YXZ")),
    "composed ZYX": (
        "euler_order",
        "read as Rz(roll) Ry(yaw) Rx(-pitch)",
        partial(_composed_in_order, "ZYX"),
    ),
    "transposed": (
        "transposed_matrix",
        "transposed",
        lambda heads: replace(heads, rotation=heads.rotation.mT, euler_deg=None),
    ),
    "x and y": ("swapped_xy", "x and y are swapped", _swap_xy),
    "left and right": ("swapped_sides", "left and right", _points(lambda points: points[:, MIRROR_ORDER])),
    "left and right in half": ("swapped_sides", "left and right", _points(_swap_some_sides)),
}
