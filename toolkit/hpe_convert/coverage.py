"""Where noses point, and which directions a dataset lacks.

Yaw and pitch cannot say: beyond 90 degrees of yaw, a positive pitch looks down.
"""

import numpy as np
from numpy.typing import ArrayLike

from hpe_datasets.arrays import Floats

SCARCE_SHARE = 0.05


def nose_direction_deg(rotation: ArrayLike) -> Floats:
    """Azimuth and elevation (..., 2) of the nose under rotations (..., 3, 3).

    Azimuth is 0 towards the camera, 90 to the image's left and 180 away. Elevation is positive upwards.
    """
    left, up, towards = np.moveaxis(np.asarray(rotation, float)[..., 2], -1, 0)
    angles = np.arctan2(left, towards), np.arctan2(up, np.hypot(left, towards))
    return np.degrees(np.stack(angles, axis=-1))


def pose_counts(direction_deg: Floats) -> dict[str, int]:
    """The heads in each kind of pose, by its words. Those that look up or down are in one of the others too."""
    azimuth, elevation = direction_deg.T
    turn, left = np.abs(azimuth), azimuth > 0
    half, profile = (turn > 30) & (turn <= 60), (turn > 60) & (turn <= 120)
    kinds = {
        "facing the camera": turn <= 30,
        "half turned to the left": half & left,
        "half turned to the right": half & ~left,
        "in profile to the left": profile & left,
        "in profile to the right": profile & ~left,
        "facing away": turn > 120,
        "looking up": elevation > 30,
        "looking down": elevation < -30,
    }
    return {words: int(heads.sum()) for words, heads in kinds.items()}


def describe_scarce(direction_deg: Floats) -> str:
    """Which poses are missing or scarce among nose directions (H, 2), in a sentence or two."""
    counts, total = pose_counts(direction_deg), np.isfinite(direction_deg).all(axis=1).sum()
    missing = [words for words, count in counts.items() if not count]
    scarce = [f"{words} ({count:,})" for words, count in counts.items() if 0 < count < SCARCE_SHARE * total]
    sentences = []
    if missing:
        sentences.append(f"No head is {_either(missing)}.")
    if scarce:
        sentences.append(f"Few heads are {_either(scarce)}.")
    return (
        " ".join(sentences) or f"No pose is scarce: each kind has at least {SCARCE_SHARE:.0%} of the heads."
    )


def _either(parts: list[str]) -> str:
    return f"{', '.join(parts[:-1])} or {parts[-1]}" if len(parts) > 1 else parts[0]
