"""Which frame rotations are in, and which frames may stand side by side."""

from collections.abc import Iterable
from typing import Literal, cast, get_args

from hpe_datasets.errors import InputError

RotationFrame = Literal["viewing_ray", "camera", "depth_camera", "unknown"]
FRAMES: tuple[RotationFrame, ...] = get_args(RotationFrame)


def parse_frame(text: str, where: object) -> RotationFrame:
    """A frame as a file or a person spells it. Empty text is the unknown frame."""
    name = text.strip().lower().replace("-", "_").replace(" ", "_") or "unknown"
    if name not in FRAMES:
        raise InputError(f"{where}: unknown rotation frame {text!r}. Expected {', '.join(FRAMES)}")
    return name


def settled_frame(known: RotationFrame, stated: RotationFrame, where: object, by: str) -> RotationFrame:
    """The frame of rotations of which two things are said. Raises `InputError` if those contradict each other."""
    if "unknown" not in (known, stated) and known != stated:
        raise InputError(f"{where}: the rotations are in the {known} frame, but {by} says {stated}")
    return stated if known == "unknown" else known


def joint_frame(frames: Iterable[str]) -> RotationFrame | None:
    """The frame of a mixture of rotations, or None if they may not be mixed.

    Labels that say nothing of a camera are taken beside those of the viewing ray, which is what a picture shows. The
    mixture then claims no frame.
    """
    distinct = set(frames)
    if distinct == {"unknown", "viewing_ray"}:
        return "unknown"
    return cast(RotationFrame, distinct.pop()) if len(distinct) == 1 else None
