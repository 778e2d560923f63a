"""Where a run's faces come from, and which keypoints belong to which frame."""

from collections import Counter
from pathlib import Path

import numpy as np

import dl3dmm
from dl3dmm.camera import apply_camera
from hpe_convert.finders.weights import require_detector
from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.canthi import require_thermal
from hpe_convert.store import Store
from hpe_datasets.arrays import Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.frames import FileFrames, FrameSource
from hpe_datasets.keypoints import KeypointFiles, has_openpose_name


def open_keypoints(
    given: AnyPath | None, frames: FrameSource, store: Store | None
) -> tuple[str, KeypointFiles | None]:
    """`detector`, `labels` or `keypoints`, and for the last two the points."""
    if given is None and isinstance(frames, FileFrames) and any(map(has_openpose_name, frames.tree.files)):
        given = frames.path
    if given is None or str(given) == "detector":
        require_detector()
        return "detector", None
    if str(given) == "labels" and store is not None:
        return "labels", KeypointFiles(_label_keypoints(store))
    if str(given) == "labels" and not Path(given).exists():
        raise InputError(
            f"{frames.path}: --keypoints labels needs a thermal store; `hpe-convert thermal` makes one"
        )
    return "keypoints", KeypointFiles(given)


def pair_keypoints(
    points: KeypointFiles, frames: FrameSource, store: Store | None
) -> dict[str, dict[str, str]]:
    """For the id of each entry, the keys of its keypoints by the ids of its frames."""
    uses = Counter(entry.name.rpartition("/")[2].casefold() for entry in frames.entries)
    paired = {}
    for entry in frames.entries:
        name = points.key_for(entry.name, name_is_unique=uses[entry.name.rpartition("/")[2].casefold()] == 1)
        # A crop's pixels are not those of the file that it was cut from.
        if name is None and store is not None and not store.is_cropped:
            name = points.key_for(entry.path, name_is_unique=False)
        if name is None and len(frames.entries) == 1 and points.is_one_file:
            name = next(iter(points.readers))
        paired[entry.id] = {
            (entry if number is None else entry.frame(number)).id: key
            for number, key in ({} if name is None else points.frames[name]).items()
        }
    return paired


def _label_keypoints(store: Store) -> dict[str, Floats]:
    """Eyes and nose tip from a thermal store's landmarks. Nobody labelled ears: they are the fitted model's."""
    require_thermal(store)
    landmarks = store.heads.landmarks
    assert landmarks is not None
    ears = apply_camera(store.thermal.camera, dl3dmm.mean_keypoints(dl3dmm.load_model(store.path))[3:])
    points = np.concatenate([dl3dmm.eye_centres(landmarks), landmarks[:, [dl3dmm.NOSE]], ears], axis=1)
    people = np.concatenate([points, np.ones((len(points), 5, 1))], axis=2)
    ends = np.searchsorted(store.heads.image, np.arange(1, store.image_count))
    return dict(zip(store.images.id, np.split(people, ends), strict=True))
