"""Checks that need no landmarks: files, images, columns that must agree, duplicates and overlap."""

import hashlib
from collections.abc import Mapping
from functools import cached_property

import numpy as np

import dl3dmm
from dl3dmm.camera import apply_camera
from hpe_convert.cube import Pose, pose2cube
from hpe_convert.errors import DamagedStore
from hpe_convert.jobs.validate.findings import Finding, Flag
from hpe_convert.metrics import geodesic_deg
from hpe_convert.store import Shard, Store
from hpe_convert.store.format import MANIFEST, SKIPPED, checksum
from hpe_convert.store.shard import is_per_image
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import decode_image
from hpe_datasets.rotations import is_rotation

# Reasons for which a head is provably broken, and not just doubtful.
DAMAGE = {
    "broken_image": "an image that cannot be decoded, or is not of its stated size",
    "bad_rotation": "a rotation that is missing or is no rotation",
    "cube_mismatch": "a cube that does not show the rotation",
    "angles_mismatch": "Euler angles that are not the rotation",
    "mesh_mismatch": "fitted landmarks that do not follow from the model, coefficients and camera",
    "duplicate_id": "an id that an earlier head or image has",
}
_MANIFEST_KEYS = (
    "tool_version",
    "job",
    "protocol",
    "conventions",
    "rotation_frame",
    "source",
    "counts",
    "skipped_by_reason",
)
_TOLERANCE_DEG = 0.1
_TOLERANCE_EDGES = 2e-3
_TOLERANCE_PX = 0.05
# The type and row shape of each column that is checked. A shard must have all that come before the landmarks.
_LAYOUT = {
    "images/id": ("O", ()),
    "images/size_wh": ("iu", (2,)),
    "heads/id": ("O", ()),
    "heads/image": ("iu", ()),
    "heads/group": ("O", ()),
    "heads/note": ("O", ()),
    "heads/ignore": ("b", ()),
    "heads/cube": ("f", (8, 2)),
    "heads/rotation": ("f", (3, 3)),
    "heads/euler_deg": ("f", (3,)),
    "heads/box_xyxy": ("f", (4,)),
}
_OPTIONAL_LAYOUT = {
    "heads/landmarks": ("f", (68, 2)),
    "heads/landmarks_manual": ("f", (68, 2)),
    "thermal/landmarks_fit": ("f", (68, 2)),
    "thermal/camera": ("f", (2, 4)),
}


def check_manifest(store: Store) -> None:
    """Raises `DamagedStore` if the manifest lacks an entry that the checks and the report rely on."""
    lacking = [key for key in _MANIFEST_KEYS if key not in store.manifest]
    lacking += [key for key in ("name", "format") if not lacking and key not in store.manifest["source"]]
    if lacking:
        raise DamagedStore(f"{store.path / MANIFEST}: it has no entry {lacking[0]!r}")


def check_counts(store: Store) -> list[Finding]:
    """A shard that is gone from the manifest too shows only here."""
    written = [store.manifest["counts"].get(kind, {}).get("written") for kind in ("images", "heads")]
    if written == [store.image_count, len(store)]:
        return []
    return [Finding("damage", "counts", "the manifest's counts are not those of the shards that it lists")]


def missing_files(store: Store) -> list[Finding]:
    names = [SKIPPED, *store.manifest.get("files", ())]
    return [
        Finding("damage", "missing_file", f"{name} is missing")
        for name in names
        if not (store.path / name).is_file()
    ]


def check_checksum(store: Store, number: int) -> list[Finding]:
    path = store.shard_paths[number]
    if path.is_file() and checksum(path) != store.manifest["shards"][number].get("checksum"):
        return [
            Finding("damage", "checksum", f"{path.name} has changed since it was written: wrong checksum")
        ]
    return []


def read_sound_shard(store: Store, number: int, images: bool) -> Shard:
    """A shard whose columns have the shapes that the format and the manifest promise. Raises `DamagedStore`."""
    entry = store.manifest["shards"][number]
    try:
        shard = store.read_shard(number, images=images)
    except MemoryError as error:
        raise DamagedStore(f"{entry['file']}: the shard claims an impossible size") from error
    wrong = [name for name in _LAYOUT if name not in shard.columns]
    for name, column in shard.columns.items():
        kinds, shape = (_LAYOUT | _OPTIONAL_LAYOUT).get(name, (column.dtype.kind, column.shape[1:]))
        rows = entry["images" if is_per_image(name) else "heads"]
        wrong += [name] * (column.shape != (rows, *shape) or column.dtype.kind not in kinds)
    if len(shard.images) != entry["images"]:
        wrong.append("images/offsets")
    if not wrong and not np.isin(shard.columns["heads/image"], np.arange(entry["images"])).all():
        wrong.append("heads/image")
    if wrong:
        raise DamagedStore(
            f"{entry['file']}: {', '.join(wrong)}: missing, or not what the manifest describes"
        )
    return shard


def digests(shard: Shard) -> Array:
    """A digest of each image's file; empty where there is none."""
    return np.array(
        [hashlib.sha256(bytes(data)).digest()[:16] if len(data) else b"" for data in shard.images], "S16"
    )


def check_images(shard: Shard) -> list[Flag]:
    flags = []
    for row, (data, size_wh) in enumerate(
        zip(shard.images, shard.columns["images/size_wh"].tolist(), strict=True)
    ):
        try:
            height, width = decode_image(bytes(data)).shape[:2]
            if [width, height] != size_wh:
                raise BadSample("", "the image is {} x {}, and not {} x {}".format(width, height, *size_wh))
        except BadSample as bad:
            heads = np.flatnonzero(shard.columns["heads/image"] == row).tolist()
            flags += [Flag(head, "broken_image", bad.detail.removeprefix("image: ")) for head in heads]
    return flags


def check_columns(columns: Mapping[str, Array], pose: Pose, model: dl3dmm.FaceModel | None) -> list[Flag]:
    """Heads whose columns contradict each other. `pose` has the stored rotation, and the cube's place and size."""
    cube, box = columns["heads/cube"], columns["heads/box_xyxy"]
    size_wh = columns["images/size_wh"][columns["heads/image"]]
    sound = is_rotation(pose.rotation)
    slack = _TOLERANCE_EDGES * pose.edge_px + 1e-6 * np.abs(cube).max(axis=(1, 2))
    cube_agrees = np.abs(pose2cube(*pose) - cube).max(axis=(1, 2)) <= slack
    angles_agree = geodesic_deg(angles_to_matrix(columns["heads/euler_deg"]), pose.rotation) <= _TOLERANCE_DEG
    # A head to ignore may be known only by its box.
    used = ~columns["heads/ignore"]
    wrong = {
        "bad_rotation": ~sound & used,
        "cube_mismatch": sound & ~cube_agrees & (used | np.isfinite(pose.edge_px)),
        "angles_mismatch": sound & ~angles_agree,
        "outside_image": used & size_wh.all(axis=1) & ((box[:, 2:] < 0) | (box[:, :2] > size_wh)).any(axis=1),
    }
    if model and "thermal/landmarks_fit" in columns:
        shapes = model.mean_landmarks + np.tensordot(
            columns["thermal/coefficients"], model.landmark_components, 1
        )
        gap = np.abs(apply_camera(columns["thermal/camera"], shapes) - columns["thermal/landmarks_fit"])
        wrong["mesh_mismatch"] = (gap > _TOLERANCE_PX + slack[:, None, None]).any(axis=(1, 2))
    return [
        Flag(row, reason, DAMAGE.get(reason, "the head box does not touch the image"))
        for reason, rows in wrong.items()
        for row in np.flatnonzero(rows).tolist()
    ]


class Identities:
    """What tells a store's heads and images apart, with a row per head. Unread heads have empty ids."""

    def __init__(self, columns: Mapping[str, Array]) -> None:
        self.columns = columns
        self.ids, self.groups, self.digests = columns["id"], columns["group"], columns["digest"]

    @cached_property
    def labels(self) -> list[tuple[str, bytes]]:
        """A head's id with its rotation, which survive cropping and `--no-images`. Ids alone recur by chance."""
        rounded = np.nan_to_num(self.columns["rotation"] * 100, posinf=0, neginf=0).round().astype(np.int8)
        return [(name, matrix.tobytes()) for name, matrix in zip(self.ids, rounded, strict=True)]

    def duplicates(self) -> list[Flag]:
        """Each head that repeats an earlier id, or whose image repeats an earlier one's bytes."""
        images = self.columns["image_row"]
        flags = []
        for reason, keys, owners, detail in (
            ("duplicate_id", self.ids, np.arange(len(images)), "an earlier head has this id"),
            ("duplicate_id", self.columns["image_id"], images, "an earlier image has the same id"),
            ("duplicate_image", self.digests, images, "the same file as the image of {}"),
        ):
            first: dict[object, int] = {}
            for row, key in enumerate(keys.tolist()):
                if key and owners[earlier := first.setdefault(key, row)] != owners[row]:
                    flags.append(Flag(row, reason, detail.format(self.ids[earlier])))
        return flags

    def shared_with(self, other: Identities, name: str) -> list[Flag]:
        files, labels = set(other.digests.tolist()) - {b""}, set(other.labels)
        same = [a in files or b in labels for a, b in zip(self.digests.tolist(), self.labels, strict=True)]
        images = np.isin(self.columns["image_row"], self.columns["image_row"][same])
        groups = set(other.groups) - {""}
        flags = [
            Flag(row, "shared_image", f"the image is also in {name}")
            for row in np.flatnonzero(images).tolist()
        ]
        for row, (head, group) in enumerate(zip(self.ids, self.groups, strict=True)):
            # A group that is only an image's name, such as 0001, says nothing unless the image is the same.
            if group in groups and (images[row] or head.rpartition("#")[0] != group):
                flags.append(Flag(row, "shared_group", f"its group {group} is also in {name}"))
        return flags
