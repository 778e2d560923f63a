"""What AFLW2000 and 300W-LP share: pairs of an image and a .mat file with `Pose_Para`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.files import File, FileTree, common_folder, distinct_ids, split_suffix
from hpe_datasets.io.images import IMAGE_SUFFIXES
from hpe_datasets.io.matfile import read_mat
from hpe_datasets.io.names import NameIndex
from hpe_datasets.landmarks import LANDMARK_COUNT
from hpe_datasets.records import Item, Listing

CREDIT = "Zhu, Lei, Liu, Shi and Li, 'Face Alignment Across Large Poses: A 3D Solution', CVPR 2016"
# The fitted model's units, in which the cube's 200 mm are 210,000 and the mean nose tip is here.
EDGE_UNITS = 210_000.0
NOSE_UNITS = np.array([0.0, 7_100.0, -131_600.0])
IMAGE_SIDE_PX = 450
FSANET_LIMIT_DEG = 99
FSANET_MARGIN = 0.6
NO_POINTS = np.full((LANDMARK_COUNT, 2), np.nan)


class Pair(NamedTuple):
    """Files that share a path but for the extension. One of them may be missing."""

    stem: str
    image: File | None
    label: File | None

    @property
    def path(self) -> str:
        return self.image.name if self.image else self.label.name if self.label else self.stem


def _data_files(tree: FileTree) -> list[File]:
    """Both downloads have a `Code` folder of other .mat files, but a user's own folder may have that name too."""
    files = tree.files
    code = {folder for folder in {file.folder for file in files} if "code" in folder.lower().split("/")}
    outside = [file for file in files if file.folder not in code] if code else files
    return outside if any(file.name.lower().endswith(".mat") for file in outside) else files


def find_pairs(tree: FileTree) -> list[Pair]:
    images, labels = defaultdict[str, list[File]](list), {}
    for file in _data_files(tree):
        stem, suffix = split_suffix(file.name)
        if suffix in IMAGE_SUFFIXES:
            images[stem].append(file)
        elif suffix == ".mat":
            labels[stem] = file
    alone = sorted(labels.keys() - images.keys())
    index = NameIndex(alone)
    for stem in sorted(images.keys() - labels.keys()):  # One of the pair may be spelt another way.
        if len(rows := index.same(stem)) == 1 and alone[rows[0]] in labels:
            labels[stem] = labels.pop(alone[rows[0]])
    no_image: Sequence[File | None] = [None]
    return [
        Pair(stem, image, labels.get(stem))
        for stem in sorted(images.keys() | labels.keys())
        for image in images.get(stem) or no_image
    ]


def list_pairs(pairs: Sequence[Pair], make_id: Callable[[str], str] | None = None) -> Listing:
    """Items whose `label` is their .mat file. An id is the stem under the samples' common folder, by default."""
    root = common_folder(
        [pair.stem for pair in pairs if pair.image and pair.label] or [p.stem for p in pairs]
    )
    paths = [pair.path.removeprefix(root) for pair in pairs]
    wanted = [make_id(pair.stem) if make_id else pair.stem.removeprefix(root) for pair in pairs]
    listing = Listing([])
    for name, path, pair in zip(distinct_ids(wanted, paths), paths, pairs, strict=True):
        if pair.label:
            listing.items.append(Item(name, path, pair.image, pair.label))
        else:
            listing.skipped.append(Skip(name, "no_label", f"{path}: the image has no .mat file"))
    return listing


def probe(tree: FileTree) -> Iterator[dict[bytes, Floats]]:
    """The variables of one sound label from each of the first folders, to tell the format by."""
    tried, done = defaultdict[str, int](int), set[str]()
    for file in _data_files(tree):
        if file.name[-4:].lower() == ".mat" and (folder := file.folder) not in done:
            tried[folder] += 1
            try:
                variables = read_mat(tree.read(file), (b"Pose_Para", b"pt2d", b"pt3d_68"), file.name)
            except InputError:
                variables = {}
            sound = b"Pose_Para" in variables and (b"pt3d_68" in variables or has_68_points(variables))
            if sound or tried[folder] == 20:
                done.add(folder)
            if sound:
                yield variables
            if len(done) == 32:
                return


def has_68_points(variables: dict[bytes, Floats]) -> bool:
    return b"pt2d" in variables and variables[b"pt2d"].shape == (2, LANDMARK_COUNT)


def pose_of(variables: dict[bytes, Floats], file: File, protocol: str | None) -> Floats:
    """A label's `Pose_Para`: pitch, yaw, roll in radians, a translation and a scale."""
    if b"Pose_Para" not in variables or variables[b"Pose_Para"].size != 7:
        raise BadSample("incomplete_label", f"{file.name}: no Pose_Para of 7 numbers")
    pose = variables[b"Pose_Para"].ravel()
    # FSA-Net tests the stored angles, not their wrapped or simplest form.
    if protocol == "fsanet" and FSANET_LIMIT_DEG < (angle := np.degrees(np.abs(pose[:3]).max())) < np.inf:
        raise BadSample("beyond_99_degrees", f"{file.name}: a stored angle is {angle:.1f} degrees from zero")
    return pose


class Poses(NamedTuple):
    euler_deg: Floats
    rotation: Floats
    nose_xy: Floats
    edge_px: Floats


def decode_poses(pose_para: Sequence[Floats], height_px: Array) -> Poses:
    """The standard angles, rotation, mean nose tip and edge of each `Pose_Para`."""
    pose = np.reshape(pose_para, (-1, 7))
    with np.errstate(all="ignore"):
        euler_deg = np.degrees(pose[:, [1, 0, 2]])
        rotation = angles_to_matrix(euler_deg)
        # The origin is one-based and counts up from the bottom: row 1 is at height + 1 - y.
        origin = np.column_stack(
            [pose[:, 3] - 1, np.where(height_px > 0, height_px, IMAGE_SIDE_PX) - pose[:, 4]]
        )
        nose_xy = origin + pose[:, 6:] * (rotation[:, :2] @ NOSE_UNITS)
        return Poses(euler_deg, rotation, nose_xy, EDGE_UNITS * pose[:, 6])


def check_size(pose: Floats, nose_xy: Floats, size_wh: Array, name: str) -> None:
    """Refuse a picture that is not of the format's size, unless its labels were made anew for it.

    A pose counts up from the bottom and the landmark `nose_xy` down from the top, so together they give the height.
    """
    width, height = size_wh.tolist()
    if (width, height) in ((0, 0), (IMAGE_SIDE_PX, IMAGE_SIDE_PX)):
        return
    poses = decode_poses([pose, pose], np.array([height, IMAGE_SIDE_PX]))
    own_px, usual_px = np.abs(poses.nose_xy[:, 1] - nose_xy[1])
    if not own_px < min(usual_px / 2, poses.edge_px[0] / 10):
        raise BadSample(
            "size_mismatch",
            f"{name}: {(width, height)} pixels, labelled at {(IMAGE_SIDE_PX, IMAGE_SIDE_PX)}. Was it resized?",
        )


def fsanet_box(pt2d: Floats | None, file: File) -> Floats:
    """The bounds of FSA-Net's slice before clipping, with its script's faults.

    That takes the one-based points for array indices, truncates before and after adding the margin, and tells
    missing points by just one axis: the one on which more of them are missing.
    """
    is_pairs = pt2d is not None and pt2d.ndim == 2 and len(pt2d) == 2
    if pt2d is None or not is_pairs or not (known := min(pt2d > 0, key=np.count_nonzero)).any():
        raise BadSample("incomplete_label", f"{file.name}: no pt2d, which FSA-Net's crop box is made from")
    points = np.trunc(pt2d[:, known].astype(float))
    low, high = points.min(axis=1), points.max(axis=1)
    margin = FSANET_MARGIN * (high - low)
    return np.trunc(np.concatenate([low - margin, high + margin]))


def clip_boxes(boxes_xyxy: Sequence[Floats], sizes_wh: Array) -> Floats:
    last_pixel = np.where(sizes_wh > 0, sizes_wh, IMAGE_SIDE_PX) - 1
    return np.reshape(boxes_xyxy, (-1, 4)).clip(0, np.tile(last_pixel, 2))
