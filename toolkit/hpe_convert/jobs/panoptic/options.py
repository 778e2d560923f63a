"""The options of `panoptic`."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hpe_convert.errors import InputError
from hpe_convert.runtime.options import AnyPath, StoreOptions, option

DIRECTMHP = "directmhp"
MAX_STRIDE = 10**8  # Frame numbers have eight digits.


def _listed(texts: list[str]) -> list[str]:
    return [part.strip() for text in texts for part in text.split(",") if part.strip()]


def _camera_numbers(texts: list[str]) -> list[int]:
    numbers: list[int] = []
    for text in _listed(texts):
        match = re.fullmatch(r"(?:00_)?(\d{1,3})(?:-(\d{1,3}))?", text)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError(f"{text!r} is no number or rising range")
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return numbers


def _rules_and_files(texts: list[str]) -> list[str | Path]:
    files = [text for text in texts if os.path.isfile(text)]
    return [*map(Path, files), *_listed([text for text in texts if text not in files])]


@dataclass(frozen=True, kw_only=True)
class PanopticOptions(StoreOptions):
    preload = ("hpe_convert.jobs.panoptic.task",)

    sequences: Iterable[str] | None = option(
        None, "The sequences to take.  [default: all]", "A,B", parse=_listed, repeated=True
    )
    cameras: Iterable[int] | None = option(
        None, "The HD cameras to take.  [default: all]", "0,8,20-23", parse=_camera_numbers, repeated=True
    )
    stride: int | None = option(
        None,
        "Take frames whose number is a multiple of N.  [default: 60, or all of a thinned sample]",
        "N",
        within=(1, MAX_STRIDE),
    )
    exclude: Iterable[int | AnyPath] | AnyPath = option(
        (),
        "Leave out frames, as in 120,300-360 or 171204_pose5/00_16/25108, or those in a file.",
        "FRAMES",
        parse=_rules_and_files,
        repeated=True,
        recorded=False,
    )
    protocol: str | None = option(
        None,
        "directmhp: that benchmark's labels, filters and split.",
        "NAME",
        choices=(DIRECTMHP,),
        recorded=False,
    )
    camera_frame: bool = option(False, "Keep rotations in the camera's frame, not turned to the viewing ray.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sequences is not None:
            self._settle("sequences", [self.sequences] if isinstance(self.sequences, str) else self.sequences)
        if self.cameras is not None:
            self._settle("cameras", map(int, self.cameras))
        rules = [Path(self.exclude)] if isinstance(self.exclude, str | os.PathLike) else self.exclude
        object.__setattr__(self, "exclude", tuple(rules))
        if self.protocol:
            object.__setattr__(self, "camera_frame", True)

    def _settle[T: (str, int)](self, name: str, values: Iterable[T]) -> None:
        """One order, so that the same choice always resumes."""
        if not (chosen := tuple(sorted(set(values)))):
            raise InputError(f"the list of {name} is empty")
        object.__setattr__(self, name, chosen)

    @property
    def exclusion_rules(self) -> list[int | AnyPath]:
        """A path among them is a file of further rules."""
        assert isinstance(self.exclude, tuple)
        return list(self.exclude)
