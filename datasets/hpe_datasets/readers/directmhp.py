"""DirectMHP's COCO JSON (AGORA-HPE, CMU-HPE): `bbox` is the whole head, `euler_angles` pitch, yaw and roll."""

import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import CONVENTIONS
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.files import File, FileTree
from hpe_datasets.io.names import TreeIndex, without_image_suffix
from hpe_datasets.io.text import parse_json
from hpe_datasets.landmarks import LANDMARK_COUNT
from hpe_datasets.readers.label_file import LoadedReader, split_head_ids
from hpe_datasets.readers.stated import FRAME_KEY, honour
from hpe_datasets.records import Listing

MAX_JSON_BYTES = 1 << 30
_PEEK_BYTES = 1 << 14
# A CMU-HPE image id is 10^10 + sequence * 10^8 + frame * 100 + camera, for sequences 1 to 17.
_CMU_SEQUENCE = 10**8
_CMU_IDS = range(101 * _CMU_SEQUENCE, 118 * _CMU_SEQUENCE)


class DirectMhp(LoadedReader):
    name = "directmhp"
    expects = "COCO JSON whose annotations have bbox and euler_angles, with its images in images/"
    suffixes = (".json",)
    convention = CONVENTIONS["directmhp"]
    credit = "Format: Zhou, Jiang and Lu, 'DirectMHP', 2023. Credit the dataset that the file describes too."
    terms = "AGORA and CMU Panoptic are for non-commercial research; do not redistribute."

    @classmethod
    def recognises(cls, tree: FileTree) -> bool:
        return any(cls._label_files(tree))

    @classmethod
    def holds_labels(cls, tree: FileTree, file: File) -> bool:
        try:
            start = tree.read_start(file, min(file.size, _PEEK_BYTES))
        except BadSample:
            return False
        is_coco = b'"file_name"' in start or b'"image_id"' in start
        return is_coco and b'"euler_angles"' in tree.read(file, MAX_JSON_BYTES)

    def image_folders(self, finder: TreeIndex, beside: str) -> Iterable[str]:
        """The release has `annotations/coco_style_train.json` beside `images/train/`."""
        for root in (f"{beside}images/", posixpath.normpath(f"{beside}../images") + "/"):
            stem = self.label_path.stem.lower()
            folders = sorted(name for name in finder.entries(root) if "." not in name)
            yield from (f"{root}{name}/" for name in folders if name.lower()[:3] in stem)
            yield root
        yield beside

    def list_items(self) -> Listing:
        try:
            document = parse_json(self.tree.read(self.label_file, MAX_JSON_BYTES))
            images = {image["id"]: image for image in document["images"]}
            heads = document["annotations"]
            if len(images) < len(document["images"]):
                raise ValueError("two images have the same id")
            if not any("euler_angles" in head for head in heads):
                raise ValueError("no annotation has euler_angles")
            owners = [images.get(head.get("image_id"), {}) for head in heads]
            columns = _columns(heads, owners)
            paths = np.array([str(image.get("file_name", "")) for image in owners], object)
            labelled = {head.get("image_id") for head in heads}
            empty = [str(image["file_name"]) for key, image in images.items() if key not in labelled]
        except BadSample:
            raise
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{self.label_path}: not DirectMHP's JSON ({cause}). Expected {self.expects}."
            ) from error
        image_ids, people = split_head_ids(str(head.get("head_id", "")) for head in heads)
        stated = info if isinstance(info := document.get("info"), dict) else {}
        honour(self, stated)
        if FRAME_KEY not in stated and not any("edge_px" in head for head in heads):  # Not an export of ours.
            self.state_frame("camera", "DirectMHP's format")
        if people is not None:
            columns["person"] = people
        listing = self.list_paths(paths, columns, np.arange(1, len(heads) + 1), image_ids)
        listing.skipped += [
            Skip(without_image_suffix(name), "no_heads", "the image has no annotation", heads=0)
            for name in empty
        ]
        return listing


def _columns(heads: Sequence[dict[str, Any]], images: Sequence[dict[str, Any]]) -> dict[str, Array]:
    """`export` adds the nose, edge, group, note, source and landmarks, so that they are not lost on the way back."""
    box = _vectors([head.get("bbox") for head in heads], 4)
    box[:, 2:] += box[:, :2]
    columns = {
        "pose": _vectors([head.get("euler_angles") for head in heads], 3),
        "source_box_xyxy": box,
        "nose_xy": _vectors([head.get("nose_xy") for head in heads], 2),
        "edge_px": _vectors([[head.get("edge_px")] for head in heads], 1)[:, 0],
        "image_wh": _vectors([[image.get("width"), image.get("height")] for image in images], 2),
        "ignore": np.array([bool(head.get("iscrowd")) for head in heads]),
        "note": np.array([str(head.get("note", "")) for head in heads], object),
        "group": np.array(
            [str(h.get("group", _sequence(i))) for h, i in zip(heads, images, strict=True)], object
        ),
    }
    if any("source" in head and "head_id" in head for head in heads):
        columns["source"] = np.array([str(head.get("source", "")) for head in heads], object)
    if "head_id" in heads[0] and len(heads[0].get("keypoints", ())) == 3 * LANDMARK_COUNT:
        points = _vectors([head.get("keypoints") for head in heads], 3 * LANDMARK_COUNT).reshape(
            len(heads), -1, 3
        )
        columns["landmarks"] = np.where(points[..., 2:] > 0, points[..., :2], np.nan)
    return columns


def _sequence(image: dict[str, Any]) -> object:
    if "seq_key" in image:
        return image["seq_key"]
    number = image.get("id")
    return (
        f"cmu-{number // _CMU_SEQUENCE % 100:02d}" if isinstance(number, int) and number in _CMU_IDS else ""
    )


def _vectors(values: Sequence[Any], count: int) -> Floats:
    """(N, count), with NaN for anything but a list of that many numbers."""
    result = np.full((len(values), count), np.nan)
    for row, value in enumerate(values):
        if isinstance(value, list) and len(value) == count and value[0] is not None:
            try:
                result[row] = value
            except ValueError, TypeError, OverflowError:
                result[row] = np.nan
    return result
