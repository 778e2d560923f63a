"""BIWI Kinect Head Pose: `NN/frame_NNNNN_rgb.png` with a `_pose.txt` or `_pose.bin`, and `NN/rgb.cal`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import to_matrix
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.files import File, FileTree, common_folder, distinct_ids
from hpe_datasets.io.names import NameIndex
from hpe_datasets.io.tables import read_file
from hpe_datasets.io.text import decode_text
from hpe_datasets.readers.table.columns import read_box
from hpe_datasets.readers.table.rows import read_rows
from hpe_datasets.records import (
    EDGE_MM,
    MAX_COORDINATE_PX,
    Heads,
    Item,
    Listing,
    Reader,
    ReadOptions,
    read_each,
)
from hpe_datasets.rotations import is_rotation, nearest_rotation, turn_to_ray

NOSE_MM = np.array([0.0, 0.0, -62.0])  # From the annotated head centre.
# Videos 01 to 24; four people were recorded twice.
_PEOPLE = "F01 F02 F03 F04 F05 F06 M01 M02 M03 M04 M05 M06 M07 M08 F03 M09 M10 F05 M11 M12 F02 M01 M13 M14"
PERSON_OF_VIDEO = {f"{video:02d}": person for video, person in enumerate(_PEOPLE.split(), 1)}
_FRAME_FILE = re.compile(r"(frame_\d+)_(rgb\.png|rgb\.jpe?g|pose\.txt|pose\.bin)")


class Calibration(NamedTuple):
    """The colour camera, and the motion from the depth camera to it."""

    intrinsics: Floats
    rotation: Floats
    translation_mm: Floats


def _numbers(data: bytes, count: int, name: str) -> Floats:
    try:
        numbers = np.array(decode_text(data, name).split(), float)
    except ValueError as error:
        raise BadSample("unreadable_label", f"{name}: not a list of numbers ({error})") from error
    if len(numbers) != count:
        raise BadSample("incomplete_label", f"{name}: {len(numbers)} numbers, where {count} belong")
    return numbers


def decode_calibration(data: bytes, name: str = "rgb.cal") -> Calibration:
    numbers = _numbers(data, 27, name)
    calibration = Calibration(numbers[:9].reshape(3, 3), numbers[13:22].reshape(3, 3), numbers[22:25])
    if not (np.isfinite(numbers).all() and numbers[0] > 0 and is_rotation(calibration.rotation)):
        raise BadSample("unreadable_label", f"{name}: no valid focal length and rotation")
    return calibration


def decode_pose_txt(data: bytes, name: str = "pose.txt") -> tuple[Floats, Floats]:
    """The head's rotation and its centre in millimetres, in the depth camera."""
    numbers = _numbers(data, 12, name)
    return numbers[:9].reshape(3, 3), numbers[9:]


def decode_pose_bin(data: bytes, name: str = "pose.bin") -> tuple[Floats, Floats]:
    """As `decode_pose_txt`. The file's angles are in another order than the standard ones."""
    if len(data) != 24:
        raise BadSample("incomplete_label", f"{name}: {len(data)} bytes, where 24 belong")
    numbers = np.frombuffer(data, "<f4").astype(float)
    return to_matrix(numbers[3:], "biwi-bin"), numbers[:3]


class _Label(NamedTuple):
    video: str
    pose: File
    calibration: File
    box_xyxy: tuple[float, ...] | None = None


def _with_boxes(listing: Listing, path: Path) -> Listing:
    """Only the frames that a published list has, each with its box from there."""
    rows = read_rows(read_file(path), str(path), {}, path.stem)
    if (boxes := read_box(rows.table)) is None:
        raise InputError(
            f"{path}: found no boxes. Expected the columns x1, y1, x2, y2, or Opal's biwi_ann.txt."
        )
    if (wrong := ~((np.abs(boxes) < MAX_COORDINATE_PX).all(1) & (boxes[:, 2:] > boxes[:, :2]).all(1))).any():
        raise InputError(
            f"{path}, line {rows.table.lines[wrong.argmax()]}: not a box with a width and a height"
        )
    items, skipped = listing.items, listing.skipped
    index = NameIndex([item.id for item in items], [item.path for item in items])
    left_out, listed = NameIndex([skip.id for skip in skipped]), dict[int, tuple[float, ...]]()
    for name, box, line in zip(rows.pictures.names, boxes.tolist(), rows.table.lines, strict=True):
        if (row := index.find(name)) in listed:
            raise InputError(f"{path}, line {line}: a second box for {name}")
        if row is not None:
            listed[row] = tuple(box)
        elif left_out.find(name.lower().partition("_rgb.")[0]) is None:
            skipped.append(
                Skip(name, "not_in_source", "listed with --boxes, but the source has no such frame")
            )
    if items and not listed:
        raise InputError(f"{path}: none of its boxes is for a frame of the source, such as {items[0].path}")
    detail = "not in the list given with --boxes"
    skipped += [Skip(item.id, "not_listed", detail) for row, item in enumerate(items) if row not in listed]
    kept = [
        items[row]._replace(label=items[row].label._replace(box_xyxy=listed[row])) for row in sorted(listed)
    ]
    return Listing(kept, skipped)


class Biwi(Reader):
    name = "biwi"
    expects = "folders 01 to 24 with rgb.cal, frame_NNNNN_rgb.png and frame_NNNNN_pose.txt or .bin"
    takes = frozenset({"protocol", "convention", "boxes"})
    exif = "stored"  # The release has no tags, so one that was added since must not move its pixels.
    credit = "Fanelli, Dantone, Gall, Fossati and Van Gool, 'Random Forests for Real Time 3D Face Analysis', IJCV 2013."
    terms = "Non-commercial use; citation required."

    def __init__(self, tree: FileTree, options: ReadOptions) -> None:
        super().__init__(tree, options)
        if options.protocol or options.camera_frame:
            self.rotation_frame = "depth_camera" if options.protocol else "camera"
        self._calibrations: dict[File, Calibration] = {}

    @classmethod
    def recognises(cls, tree: FileTree) -> bool:
        endings = ("_pose.txt", "_pose.bin", "_rgb.png")
        names = (file.name.lower() for file in tree.files if file.name[-9:].lower().endswith(endings))
        return any(_FRAME_FILE.fullmatch(name.rpartition("/")[2]) for name in names)

    def list_items(self) -> Listing:
        # Poses may come as a separate download, so a file is looked for beside its image, then by video.
        beside: dict[tuple[str, str], File] = {}
        by_video: dict[tuple[str, str], File] = {}
        images, poses = [], {}
        for file in self.tree.files:
            folder, _, name = file.name.rpartition("/")
            name, video = name.lower(), self.tree.folder_name(folder)
            beside[folder, name] = by_video[video, name] = file
            if match := _FRAME_FILE.fullmatch(name):
                if match[2].startswith("rgb"):
                    images.append((video, match[1], file, True))
                elif match[2] == "pose.txt" or (video, match[1]) not in poses:
                    poses[video, match[1]] = file
        if poses and not any(name == "rgb.cal" for _, name in by_video):
            raise InputError(
                f"{self.tree.path}: BIWI poses without calibration. They are in the depth camera's frame, and "
                "cannot be placed in the images without each video's rgb.cal. Give the folder that holds hpdb "
                "or faces_0."
            )
        pictured = {image[:2] for image in images}
        frames = sorted(images + [(*key, file, False) for key, file in poses.items() if key not in pictured])
        root = common_folder([file.folder for _, _, file, _ in images or frames])
        paths = [file.name.removeprefix(root) for _, _, file, _ in frames]
        ids = distinct_ids([f"{video}/{frame}" for video, frame, _, _ in frames], paths)

        listing = Listing([])
        for name, path, (video, frame, file, is_image) in zip(ids, paths, frames, strict=True):
            pose = beside.get((file.folder, f"{frame}_pose.txt")) or poses.get((video, frame))
            calibration = beside.get((file.folder, "rgb.cal")) or by_video.get((video, "rgb.cal"))
            if not pose:
                listing.skipped.append(
                    Skip(name, "no_label", f"{path}: the image has no _pose.txt or _pose.bin")
                )
            elif not calibration:
                listing.skipped.append(Skip(name, "no_calibration", f"{path}: video {video} has no rgb.cal"))
            else:
                listing.items.append(
                    Item(name, path, file if is_image else None, _Label(video, pose, calibration))
                )
        return _with_boxes(listing, self.options.boxes) if self.options.boxes else listing

    def read_heads(self, items: Sequence[Item], sizes_wh: Array) -> tuple[Heads, list[Skip]]:
        rows, labels, skipped = read_each(items, self._read_label)
        depth_rotation, depth_centre, intrinsics, turn, shift = (
            np.reshape([label[field] for label in labels], (-1, 3, width))
            for field, width in enumerate((3, 1, 3, 3, 1))
        )
        with np.errstate(all="ignore"):
            # Six printed digits are not quite a rotation; a matrix that is far from one is left to be refused.
            sound = is_rotation(depth_rotation)[:, None, None]
            depth_rotation = np.where(sound, nearest_rotation(depth_rotation), depth_rotation)
            rotation = nearest_rotation(turn) @ depth_rotation
            centre = (turn @ depth_centre + shift)[..., 0]
            nose = (intrinsics @ (centre + rotation @ NOSE_MM)[..., None])[..., 0]
            heads = Heads(
                item=rows,
                group=[PERSON_OF_VIDEO.get(video := items[row].label.video, video) for row in rows],
                rotation=depth_rotation if self.rotation_frame == "depth_camera" else rotation,
                nose_xy=nose[:, :2] / nose[:, 2:],
                edge_px=EDGE_MM * intrinsics[:, 0, 0] / centre[:, 2],
            )
            if self.rotation_frame == "viewing_ray":
                heads.rotation, heads.extra["rotation_camera"] = turn_to_ray(rotation, centre), rotation
        if self.options.boxes:
            box = np.reshape([items[row].label.box_xyxy for row in rows], (-1, 4))
            heads.extra["source_box_xyxy"], heads.box_xyxy = box, box if self.options.protocol else None
        return heads, skipped

    def _read_label(self, item: Item) -> tuple[Floats, ...]:
        _, pose, calibration, _ = item.label
        if calibration not in self._calibrations:
            self._calibrations[calibration] = decode_calibration(
                self.tree.read(calibration), calibration.name
            )
        decode = decode_pose_txt if pose.name.lower().endswith(".txt") else decode_pose_bin
        return *decode(self.tree.read(pose), pose.name), *self._calibrations[calibration]
