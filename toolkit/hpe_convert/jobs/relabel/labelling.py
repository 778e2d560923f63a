"""From the heads that a source gives to sound cubes."""

from dataclasses import dataclass, replace

import numpy as np

from hpe_convert.boxes import head_box
from hpe_convert.cube import pose2cube
from hpe_convert.jobs.relabel.placing import Faults, box_edges, place_from_box, place_from_landmarks
from hpe_convert.jobs.relabel.repairs import repaired
from hpe_convert.store import HeadColumns
from hpe_convert.store.labels import head_columns
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import Euler, get_convention
from hpe_datasets.errors import InputError
from hpe_datasets.records import MAX_COORDINATE_PX, Heads
from hpe_datasets.rotations import is_rotation

_NO_SIZE = "no_image", "--box image needs the image's size, and the image was not found. See --image-root"


def euler_convention(name: str | None, format: str) -> Euler | None:
    """The convention under which to read a source's yaw, pitch and roll anew, if the user gave one."""
    if name is None:
        return None
    convention = get_convention(name)
    if not isinstance(convention, Euler):
        raise InputError(f"--convention {name} is for tables: a {format} source takes only Euler conventions")
    return replace(convention, columns=("yaw", "pitch", "roll"))


@dataclass(frozen=True)
class Labeller:
    """The user's choices that change labels. `box` says what the source's boxes surround."""

    edge: str
    box: str
    convention: Euler | None
    repairs: tuple[str, ...]

    def label(self, heads: Heads, size_wh: Array) -> tuple[dict[str, Array], Faults]:
        """The columns of all these heads, and the rows that must be left out. `size_wh` has a row per head."""
        with np.errstate(all="ignore"):  # Broken labels go through the arithmetic with the rest.
            heads, misfits = place_from_landmarks(repaired(self._reread(heads), self.repairs), size_wh)
            heads = place_from_box(heads, self.box, size_wh)
            labels = HeadColumns(columns := head_columns(heads))
            if self.edge == "box":
                labels.cube = pose2cube(heads.rotation, heads.nose_xy, box_edges(heads))
            faults = _broken(heads, labels.box_xyxy, size_wh)
            if self.box == "image":
                faults |= {row: _NO_SIZE for row in faults if not size_wh[row].all()}
            return columns, faults | misfits

    def _reread(self, heads: Heads) -> Heads:
        if self.convention is None or heads.euler_deg is None:
            return heads
        rotation, extra = self.convention.to_matrix(heads.euler_deg), dict(heads.extra)
        if "rotation_camera" in extra:  # The turn between the two frames depends only on where the head is.
            extra["rotation_camera"] = extra["rotation_camera"] @ heads.rotation.swapaxes(1, 2) @ rotation
        return replace(heads, rotation=rotation, euler_deg=np.full_like(heads.euler_deg, np.nan), extra=extra)


def _broken(heads: Heads, box_xyxy: Array, size_wh: Array) -> Faults:
    """The heads whose labels are provably wrong, each with the first reason that applies."""
    # A head known only by its box is kept if the source says to ignore it.
    labelled = np.ones(len(box_xyxy), bool) if heads.ignore is None else ~np.asarray(heads.ignore)
    faults = [
        (
            ~np.isfinite(heads.rotation).all(axis=(1, 2)) & labelled,
            "non_finite_angle",
            "the pose is not a number",
        ),
        (~is_rotation(heads.rotation) & labelled, "bad_rotation", "the matrix is not a rotation"),
        (heads.edge_px <= 0, "bad_scale", "the head's scale is not positive"),
        (
            ~(np.abs(box_xyxy) < MAX_COORDINATE_PX).all(axis=1)
            | (~np.isfinite(head_box(heads.rotation, heads.nose_xy, heads.edge_px)).all(axis=1) & labelled),
            "bad_position",
            "the head's position or size is missing, not a number or absurd",
        ),
        (
            size_wh.all(axis=1) & ((box_xyxy[:, 2:] < 0) | (box_xyxy[:, :2] > size_wh)).any(axis=1),
            "outside_image",
            "the head box does not touch the image",
        ),
    ]
    return {
        int(row): (reason, detail)
        for wrong, reason, detail in reversed(faults)
        for row in np.flatnonzero(wrong)
    }
