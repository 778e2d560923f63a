"""The frames of an image, a folder, a zip, a video or a store, with the keypoints that belong to them."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dl3dmm
from dl3dmm.camera import apply_camera
from hpe_convert.scoring.canthi import require_thermal
from hpe_convert.scoring.canthus_result import OVERLAYS, RECORD
from hpe_convert.store import Store, is_store
from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.files import MAX_IMAGE_BYTES, File, FileTree, split_suffix
from hpe_datasets.io.radiometric import THERMAL_SUFFIXES, ThermalImage, decode_thermal
from hpe_datasets.io.video import VIDEO_SUFFIXES
from hpe_datasets.keypoints import KeypointFiles, has_openpose_name

DETECTOR, LABELS = "detector", "labels"


class Entry(NamedTuple):
    """An image or a video: a file of a tree, or the row of an image in a store."""

    name: str
    where: File | int
    name_is_unique: bool = True

    @property
    def is_video(self) -> bool:
        return isinstance(self.where, File) and split_suffix(self.name)[1] in VIDEO_SUFFIXES


@dataclass(frozen=True)
class Source:
    """`keypoints` is None where the detector finds the faces."""

    place: FileTree | Store
    keypoints: KeypointFiles | None
    alone: bool = False

    def read(self, entry: Entry) -> ThermalImage:
        if isinstance(self.place, Store):
            assert isinstance(entry.where, int)
            return decode_thermal(self.place.image_bytes(entry.where), entry.name)
        assert isinstance(entry.where, File)
        return decode_thermal(self.place.read(entry.where, MAX_IMAGE_BYTES), entry.name)

    def video_path(self, entry: Entry) -> Path:
        assert isinstance(self.place, FileTree)
        if self.place.is_zip:
            raise BadSample("unreadable_video", f"{entry.name}: unpack a video from its zip first")
        return self.place.root / entry.name

    def people(self, entry: Entry, frame: int | None = None) -> tuple[str | None, Floats | None]:
        """The key and the keypoints (P, 5, 3) of an image or frame; None for both under the detector."""
        if self.keypoints is None:
            return None, None
        # A store's ids have no extension.
        name = entry.name + (".png" if isinstance(entry.where, int) else "")
        key = self.keypoints.key_for(name, frame, name_is_unique=entry.name_is_unique)
        if key is None and isinstance(self.place, Store) and isinstance(entry.where, int):
            key = self.keypoints.key_for(self.place.images["path"][entry.where], name_is_unique=False)
        if key is None and frame is None and self.alone and self.keypoints.is_one_file:
            key = self.keypoints.keys[0]
        if key is None:
            raise BadSample("no_keypoints", f"{entry.name}: no keypoints go by this name")
        return key, self.keypoints.people(key)


def open_source(
    path: str | os.PathLike[str], keypoints: str | os.PathLike[str] | None
) -> tuple[Source, list[Entry], str]:
    """A source, what it holds, and where its faces come from: `detector`, `labels` or `keypoints`."""
    place: FileTree | Store
    found: list[tuple[str, File | int]]
    if is_store(Path(path)):
        place = Store(path)
        if not place.has_images:
            raise InputError(f"{path} holds labels only: it was written with --no-images")
        found = [(name, row) for row, name in enumerate(place.images["id"])]
    else:
        place = FileTree(path)
        # Earlier results may lie within the source, and their overlays are not frames.
        drawn = tuple(
            f.name.removesuffix(RECORD) + OVERLAYS + "/" for f in place.files if f.name.endswith(RECORD)
        )
        suffixes = THERMAL_SUFFIXES | VIDEO_SUFFIXES
        found = [
            (f.name, f)
            for f in place.files
            if split_suffix(f.name)[1] in suffixes and not f.name.startswith(drawn)
        ]
        if not found:
            raise InputError(f"{path}: no image, .npy array or video; expected {', '.join(sorted(suffixes))}")
        if keypoints is None and any(map(has_openpose_name, place.files)):
            keypoints = Path(path)
    uses = Counter(name.rpartition("/")[2].casefold() for name, _ in found)
    entries = [Entry(name, where, uses[name.rpartition("/")[2].casefold()] == 1) for name, where in found]
    if keypoints is None or str(keypoints) == DETECTOR:
        return Source(place, None), entries, DETECTOR
    if str(keypoints) == LABELS and isinstance(place, Store):
        return Source(place, KeypointFiles(_label_keypoints(place))), entries, LABELS
    if str(keypoints) == LABELS and not Path(keypoints).exists():
        raise InputError(f"{path}: --keypoints labels needs a thermal store; `hpe-convert thermal` makes one")
    return Source(place, KeypointFiles(keypoints), len(entries) == 1), entries, "keypoints"


def _label_keypoints(store: Store) -> dict[str, Floats]:
    """Eyes and nose tip from a thermal store's landmarks. Nobody labelled ears: they are the fitted model's."""
    require_thermal(store)
    landmarks = store.heads["landmarks"]
    ears_mm = dl3dmm.mean_keypoints(dl3dmm.load_model(store.path))[3:]
    ears = apply_camera(store.thermal["camera"], ears_mm)
    points = np.concatenate([dl3dmm.eye_centres(landmarks), landmarks[:, [dl3dmm.NOSE]], ears], axis=1)
    people = np.concatenate([points, np.ones((len(points), 5, 1))], axis=2)
    ends = np.searchsorted(store.heads["image"], np.arange(1, store.image_count))
    return dict(zip(store.images["id"], np.split(people, ends), strict=True))
