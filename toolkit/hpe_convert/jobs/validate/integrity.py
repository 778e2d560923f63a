"""Checks that need no landmarks: files, images, and columns that must agree."""

import hashlib
from dataclasses import replace

import numpy as np

import dl3dmm
from dl3dmm.camera import apply_camera
from hpe_convert.cube import Pose, pose2cube
from hpe_convert.errors import DamagedStore
from hpe_convert.jobs.validate.findings import Finding, Flag
from hpe_convert.metrics import geodesic_deg
from hpe_convert.store import Shard, Store
from hpe_convert.store.format import IMAGE_OFFSETS, SKIPPED
from hpe_convert.store.schema import HeadColumns, ThermalColumns, misfits
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.errors import BadSample
from hpe_datasets.io.images import decode_image
from hpe_datasets.io.orientation import orientation_of
from hpe_datasets.landmarks import NOSE_TIP
from hpe_datasets.records import EDGE_MM
from hpe_datasets.rotations import is_rotation

# Reasons for which a head is provably broken, and not just doubtful.
DAMAGE = {
    "broken_image": "an image that cannot be decoded, or is not of its stated size",
    "exif_orientation": "an image that carries an EXIF orientation tag",
    "bad_rotation": "a rotation that is missing or is no rotation",
    "cube_mismatch": "a cube that does not show the rotation",
    "angles_mismatch": "Euler angles that are not the rotation",
    "mesh_mismatch": "fitted landmarks that do not follow from the model, coefficients and camera",
    "duplicate_id": "an id that an earlier head or image has",
}
_DOUBTS = {
    "outside_image": "the head box does not touch the image",
    "stale_mesh": "the pose was corrected, but not the mesh and canthi: apply the corrections file again",
}
_TOLERANCE_DEG = 0.1
_TOLERANCE_EDGES = 2e-3
_TOLERANCE_PX = 0.05


def check_counts(store: Store) -> list[Finding]:
    """A shard that is gone from the manifest too shows only here."""
    written = [store.manifest.counts[kind].written for kind in ("images", "heads")]
    if written == [store.image_count, len(store)]:
        return []
    return [Finding("damage", "counts", "the manifest's counts are not those of the shards that it lists")]


def missing_files(store: Store) -> list[Finding]:
    names = [SKIPPED, *store.manifest.files]
    return [
        Finding("damage", "missing_file", f"{name} is missing")
        for name in names
        if not (store.path / name).is_file()
    ]


def check_checksum(store: Store, number: int) -> list[Finding]:
    path = store.shard_paths[number]
    try:
        store.verify_shard(number)
    except DamagedStore:
        if path.is_file():  # A missing one is found when it is read.
            return [
                Finding("damage", "checksum", f"{path.name} has changed since it was written: wrong checksum")
            ]
    return []


def read_sound_shard(store: Store, number: int, images: bool, *, even_if_changed: bool) -> Shard:
    """A shard whose columns have the shapes that the format and the manifest promise. Raises `DamagedStore`."""
    entry = store.manifest.shards[number]
    shard = store.read_shard(number, images=images, even_if_changed=even_if_changed)
    wrong = misfits(shard.columns)
    if len(shard.images) != entry.images:
        wrong.append(IMAGE_OFFSETS)
    if not wrong and not np.isin(shard.heads.image, np.arange(entry.images)).all():
        wrong.append(HeadColumns.image.name)
    if wrong:
        raise DamagedStore(f"{entry.file}: {', '.join(wrong)}: missing, or not what the manifest describes")
    return shard


def digests(shard: Shard) -> Array:
    """A digest of each image's file; empty where there is none."""
    return np.array(
        [hashlib.sha256(bytes(data)).digest()[:16] if len(data) else b"" for data in shard.images], "S16"
    )


def check_images(shard: Shard) -> list[Flag]:
    sizes_wh = shard.image_columns.size_wh.tolist()
    faults = [_image_fault(bytes(data), size) for data, size in zip(shard.images, sizes_wh, strict=True)]
    return [Flag(row, *fault) for row, image in enumerate(shard.heads.image) if (fault := faults[image])]


def _image_fault(data: bytes, size_wh: list[int]) -> tuple[str, str] | None:
    try:
        height, width = decode_image(data).shape[:2]
    except BadSample as bad:
        return "broken_image", bad.detail.removeprefix("image: ")
    if (orientation := orientation_of(data)) != 1:
        return "exif_orientation", f"the image has the EXIF orientation {orientation}"
    if [width, height] != size_wh:
        return "broken_image", "the image is {} x {}, and not {} x {}".format(width, height, *size_wh)
    return None


def with_remedy(tagged: Finding, store: Store) -> Finding:
    """A copy of the store cannot mend tagged images, as it does not say which way up their labels were made."""
    text = (
        f"{tagged.message}. Such a picture may lie sideways or mirrored under its labels. Write the store again "
        "from the original images and labels, with the same options, and then any store or export made from it"
    )
    return replace(
        tagged, message=text, commands=("hpe-convert thermal SOURCE OUT",) if store.thermal else ()
    )


def _mesh_is_elsewhere(thermal: ThermalColumns, pose: Pose) -> Array:
    """The paper's affine camera is no rotation, so only its nose can be compared."""
    linear = thermal.camera[:, :, :3] * (EDGE_MM / pose.edge_px)[:, None, None]
    gram = linear @ linear.mT
    is_rigid = np.abs(gram - gram[:, :1, :1] * np.eye(2)).max(axis=(1, 2)) < 1e-4
    is_turned = np.abs(linear - pose.rotation[:, :2]).max(axis=(1, 2)) > 0.005
    apart_px = np.abs(thermal.landmarks_fit[:, NOSE_TIP] - pose.nose_xy).max(axis=1)
    return np.asarray((is_rigid & is_turned) | (apart_px > 0.005 * pose.edge_px))


def check_columns(shard: Shard, pose: Pose, model: dl3dmm.FaceModel | None) -> list[Flag]:
    """Heads whose columns contradict each other. `pose` has the stored rotation, and the cube's place and size."""
    heads, thermal = shard.heads, shard.thermal
    cube, box = heads.cube, heads.box_xyxy
    size_wh = shard.image_columns.size_wh[heads.image]
    sound = is_rotation(pose.rotation)
    slack = _TOLERANCE_EDGES * pose.edge_px + 1e-6 * np.abs(cube).max(axis=(1, 2))
    cube_agrees = np.abs(pose2cube(*pose) - cube).max(axis=(1, 2)) <= slack
    angles_agree = geodesic_deg(angles_to_matrix(heads.euler_deg), pose.rotation) <= _TOLERANCE_DEG
    # A head to ignore may be known only by its box.
    used = ~heads.ignore
    wrong = {
        "bad_rotation": ~sound & used,
        "cube_mismatch": sound & ~cube_agrees & (used | np.isfinite(pose.edge_px)),
        "angles_mismatch": sound & ~angles_agree,
        "outside_image": used & size_wh.all(axis=1) & ((box[:, 2:] < 0) | (box[:, :2] > size_wh)).any(axis=1),
    }
    if model:
        shapes = model.mean_landmarks + np.tensordot(thermal.coefficients, model.landmark_components, 1)
        gap = np.abs(apply_camera(thermal.camera, shapes) - thermal.landmarks_fit)
        wrong["mesh_mismatch"] = (gap > _TOLERANCE_PX + slack[:, None, None]).any(axis=(1, 2))
        wrong["stale_mesh"] = heads.corrected & _mesh_is_elsewhere(thermal, pose)
    return [
        Flag(row, reason, (DAMAGE | _DOUBTS)[reason])
        for reason, rows in wrong.items()
        for row in np.flatnonzero(rows).tolist()
    ]
