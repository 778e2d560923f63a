"""The people of a batch of frames as flat arrays, and the labels that a protocol makes of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.readers.panoptic import Bodies, Faces


@dataclass(frozen=True)
class People:
    """F faces and B bodies. `*_frame` is a position in the batch, and never decreases."""

    face_frame: Array
    face_names: list[str]
    landmarks_cm: Floats  # (F, 68, 3)
    views: Array  # (F, 68)
    body_frame: Array
    body_names: list[str]
    joints_cm: Floats  # (B, 19, 3)

    @classmethod
    def from_frames(cls, faces: Sequence[Faces], bodies: Sequence[Bodies]) -> People:
        rows = np.arange(len(faces))
        return cls(
            np.repeat(rows, [len(frame.ids) for frame in faces]),
            [name for frame in faces for name in _names("", frame.ids)],
            np.concatenate([frame.landmarks_cm[:, :68] for frame in faces]),
            np.concatenate([frame.views[:, :68] for frame in faces]),
            np.repeat(rows, [len(frame.ids) for frame in bodies]),
            [name for frame in bodies for name in _names("b", frame.ids)],
            np.concatenate([frame.joints_cm for frame in bodies]),
        )


def _names(prefix: str, ids: list[int]) -> list[str]:
    """`3`, and `3_2` for a second record of the frame with the same id."""
    seen: Counter[int] = Counter()
    names = []
    for number in ids:
        seen[number] += 1
        names.append(f"{prefix}{number}" + (f"_{seen[number]}" if seen[number] > 1 else ""))
    return names


@dataclass
class Sightings:
    """P people as each of C cameras sees them. Every array but `frame` and `lost_detail` starts with (C, P)."""

    frame: Array  # (P,) position in the batch
    person: list[str]
    lost: Array  # The reason why the head is not stored; empty if it is.
    lost_detail: Array  # (P,)
    note: Array
    ignore: Array
    rotation: Floats
    nose_xy: Floats
    edge_px: Floats
    box_xyxy: Floats
    extra: dict[str, Floats]  # Further columns of /heads.
    # Whole images, by (camera, frame).
    dropped: dict[tuple[int, int], BadSample] = field(default_factory=dict)


def same_frame_pairs(first_frame: Array, second_frame: Array) -> tuple[Array, Array]:
    """Rows of every pair, one from each list, that shares a frame."""
    order = np.argsort(second_frame, kind="stable")
    start, end = (second_frame[order].searchsorted(first_frame, side) for side in ("left", "right"))
    first = np.repeat(np.arange(len(first_frame)), end - start)
    return first, order[np.arange(len(first)) - (np.cumsum(end - start) - end)[first]]
