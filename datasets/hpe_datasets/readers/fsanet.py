"""FSA-Net's npz: `image` (N, size, size, 3) BGR face crops, and `pose` as standard angles."""

import io
import math
import zipfile
import zlib
from collections.abc import Sequence

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, InputError, Skip, raise_if_passing
from hpe_datasets.io.files import MAX_ZIP_EXPANSION, File, FileTree
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.stacks import read_npy_header
from hpe_datasets.readers.label_file import LoadedReader, split_head_ids
from hpe_datasets.readers.pose_para import FSANET_LIMIT_DEG, FSANET_MARGIN
from hpe_datasets.readers.stated import STATED_KEYS, honour
from hpe_datasets.records import Heads, Item, Listing

# The share of a crop's side that the face takes, with the margin on either side.
FACE_SHARE = 1 / (1 + 2 * FSANET_MARGIN)
MAX_NPZ_BYTES = 8 << 30
_REMARK = "approximate: placed from a stretched crop"
_SMALL_BYTES = 256 << 20
_UNREADABLE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _with_remark(note: str) -> str:
    return note if note.startswith(_REMARK) else "; ".join(filter(None, [_REMARK, note]))


class FsaNet(LoadedReader):
    name = "fsanet"
    expects = "an .npz file with image and pose"
    suffixes = (".npz",)
    takes = LoadedReader.takes | {"protocol"}
    box = "face"
    credit = "Format: Yang, Chen, Lin and Chuang, 'FSA-Net', CVPR 2019. Credit the dataset that the file holds too."

    @classmethod
    def holds_labels(cls, tree: FileTree, file: File) -> bool:
        if tree.is_zip or not file.size:
            return tree.is_zip
        try:
            with zipfile.ZipFile(tree.root / file.name) as archive:
                return "pose.npy" in archive.namelist()
        except _UNREADABLE as error:
            raise_if_passing(error)
            return False

    def _read_arrays(self) -> dict[str, Array]:
        source = (
            io.BytesIO(self.tree.read(self.label_file, MAX_NPZ_BYTES))
            if self.tree.is_zip
            else self.label_path
        )
        limit = min(MAX_NPZ_BYTES, max(_SMALL_BYTES, MAX_ZIP_EXPANSION * self.label_file.size))
        arrays = {}
        with zipfile.ZipFile(source) as archive:
            if (expanded := sum(member.file_size for member in archive.infolist())) > limit:
                raise ValueError(f"it expands to {expanded:,} bytes; the limit is {limit:,}")
            for name in ("pose", "image", "head_id", "group", "note", "source", *STATED_KEYS):
                if f"{name}.npy" in archive.namelist() or name in ("pose", "image"):
                    with archive.open(f"{name}.npy") as stream:
                        shape, _, dtype = read_npy_header(stream)
                        if math.prod(shape) * dtype.itemsize > expanded:
                            raise ValueError(f"{name} is too short for its shape {shape}")
                        stream.seek(0)
                        arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
        pixels, count = arrays["image"], len(arrays["pose"]) if arrays["pose"].ndim else 0
        if arrays["pose"].shape != (count, 3) or pixels.ndim != 4 or pixels.shape[::3] != (count, 3):
            raise ValueError(f"image has shape {pixels.shape} and pose {arrays['pose'].shape}")
        if pixels.dtype != np.uint8 or not pixels.size:
            raise ValueError(
                f"image holds {pixels.size} values of type {pixels.dtype}, where uint8 pixels belong"
            )
        arrays["pose"] = arrays["pose"].astype(float)
        return {
            name: array
            for name, array in arrays.items()
            if name in ("pose", "image") or array.shape == (() if name in STATED_KEYS else (count,))
        }

    def list_items(self) -> Listing:
        try:
            arrays = self._read_arrays()
        except _UNREADABLE as error:
            raise_if_passing(error)
            raise InputError(
                f"{self.label_path}: not FSA-Net's npz ({error}). Expected {self.expects}."
            ) from error
        honour(self, {key: arrays[key].item() for key in STATED_KEYS if key in arrays})
        count, height, width, _ = arrays["image"].shape
        size = np.array([width, height])
        face = np.r_[size * (1 - FACE_SHARE), size * (1 + FACE_SHARE)] / 2 - 0.5
        columns = {
            "pose": arrays["pose"],
            "pixels": arrays["image"],
            "source_box_xyxy": np.tile(face, (count, 1)),
            "note": np.array([_with_remark(str(note)) for note in arrays.get("note", [""] * count)], object),
        }
        columns |= {
            name: arrays[name].astype(str).astype(object) for name in ("group", "source") if name in arrays
        }
        image_ids, people = split_head_ids(arrays.get("head_id", np.array([""])).astype(str).tolist())
        if people is not None:
            columns["person"] = people
        return self.list_rows(count, columns, image_ids, 3 * width * height)

    def read_heads(self, items: Sequence[Item], sizes_wh: Array) -> tuple[Heads, list[Skip]]:
        heads, skipped = super().read_heads(items, sizes_wh)
        if self.options.protocol:  # The published crop is the whole picture.
            heads.box_xyxy = np.hstack([0 * sizes_wh, sizes_wh]) - 0.5
        return heads, skipped

    def read_image(self, item: Item) -> tuple[bytes, tuple[int, int]]:
        row = self.head_rows(item).start
        if self.options.protocol and (angle := np.abs(self.columns["pose"][row]).max()) > FSANET_LIMIT_DEG:
            raise BadSample(
                "beyond_99_degrees", f"{item.path}: a stored angle is {angle:.1f} degrees from zero"
            )
        pixels = self.columns["pixels"][row]
        return encode_image(pixels, lossless=True) if self.options.images else b"", pixels.shape[1::-1]
