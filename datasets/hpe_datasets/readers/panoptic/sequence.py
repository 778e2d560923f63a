"""The folder of one recording, as the official download leaves it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.readers.panoptic.cameras import Cameras, read_calibration
from hpe_datasets.readers.panoptic.labels import BODIES, FACES, LabelFiles, index_labels

CREDIT = (
    "CMU Panoptic Studio. Joo et al., 'Panoptic Studio: A Massively Multiview System for Social Motion "
    "Capture', ICCV 2015 and TPAMI 2017; Simon et al., CVPR 2017."
)
TERMS = (
    "Non-commercial research only, with citation. The dataset and modified versions of it, such as this "
    "store, may not be redistributed without the organisers' permission."
)
_MARKS = ("calibration_*.json", f"{FACES.folder}*", f"{BODIES.folder}*", "hdVideos", "hdImgs")


@dataclass(frozen=True)
class Recording:
    """One sequence: its cameras and the index of its labels. Nothing else is read yet."""

    folder: Path
    cameras: Cameras
    faces: LabelFiles
    bodies: LabelFiles

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def spacing(self) -> int:
        """The usual step between labelled frames: 1 as downloaded, 0 for a sample with no regular step."""
        steps = np.diff(np.union1d(self.faces.frames, self.bodies.frames))
        values, counts = np.unique(steps, return_counts=True)
        if not len(steps) or 2 * counts[0] < len(steps) or (values[0] > 1 and counts[0] < 2):
            return 0
        return int(values[0])

    def expected_frames(self) -> Array:
        """The frames that have a label file, and those in the gaps of a regular run, which should have."""
        frames = np.union1d(self.faces.frames, self.bodies.frames)
        # A stray file with a huge number must not make millions of frames go missing.
        if (step := self.spacing) and frames[-1] - frames[0] < 100 * step * len(frames):
            frames = np.union1d(frames, np.arange(frames[0], frames[-1], step))
        return frames


def find_sequences(source: Path) -> list[Path]:
    """`source` itself if it is a sequence, or else the sequences directly inside it, sorted."""
    source = Path(os.path.abspath(source))
    if not source.is_dir():
        raise InputError(f"{source}: " + ("not a folder" if source.exists() else "no such folder"))
    if _is_sequence(source):
        return [source]
    inside = sorted(path for path in source.iterdir() if not path.name.startswith(".") and _is_sequence(path))
    if not inside:
        raise InputError(
            f"{source}: not a Panoptic sequence, nor a folder of them. A sequence holds "
            f"calibration_<name>.json and {FACES.folder}/ or {FACES.folder}.tar."
        )
    return inside


def _is_sequence(folder: Path) -> bool:
    return any(next(folder.glob(mark), None) for mark in _MARKS)


def open_recording(folder: Path) -> Recording:
    """Index a sequence. Raises `BadSample` if it has no faces or no usable calibration."""
    faces = index_labels(folder, FACES)
    if not len(faces.frames):
        if faces.tar_damage:
            raise BadSample("truncated_tar", f"{folder}: {faces.tar_damage}")
        raise BadSample(
            "no_face_data",
            f"{folder}: no face data in {FACES.folder}/ or {FACES.folder}.tar "
            "(only 52 of Panoptic's 84 sequences have any)",
        )
    calibration = folder / f"calibration_{folder.name}.json"
    if not calibration.exists():
        others = list(folder.glob("calibration_*.json"))  # The folder may have been renamed.
        if len(others) != 1:
            raise BadSample("missing_calibration", f"{folder}: there is no {calibration.name}")
        calibration = others[0]
    try:
        cameras = read_calibration(calibration)
    except InputError as error:
        raise BadSample("invalid_calibration", str(error)) from error
    return Recording(folder, cameras, faces, index_labels(folder, BODIES))


def video_name(node: int) -> str:
    """The path of a camera's video under its sequence."""
    return f"hdVideos/hd_00_{node:02d}.mp4"


def still_name(node: int, frame: int, suffix: str = ".jpg") -> str:
    """The path of an extracted frame under its sequence."""
    return f"hdImgs/00_{node:02d}/00_{node:02d}_{frame:08d}{suffix}"


def list_stills(folder: Path, node: int) -> dict[int, str]:
    """The extracted frames of a camera, as frame number to file suffix."""
    stills = (folder / still_name(node, 0)).parent
    pattern = re.compile(rf"00_{node:02d}_([0-9]{{8}})(\.jpe?g|\.png)", re.IGNORECASE)
    names = sorted(os.listdir(stills)) if stills.is_dir() else []
    return {int(match[1]): match[2] for match in map(pattern.fullmatch, names) if match}
