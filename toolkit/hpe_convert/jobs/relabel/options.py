"""The options of `relabel`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from hpe_convert.errors import InputError
from hpe_convert.runtime.options import AnyPath, StoreOptions, name_value_pairs, option

QUANTITIES = ("yaw", "pitch", "roll", "edge")
# The options that a reader takes or refuses.
READING = frozenset({"protocol", "convention", "columns", "image_root", "boxes", "exif", "scheme"})

type IdList = AnyPath | Iterable[str]
type Range = tuple[float, float]


def _ranges(texts: list[str]) -> dict[str, list[Range]]:
    ranges: dict[str, list[Range]] = {}
    for text in texts:
        ((name, bounds),) = name_value_pairs([text]).items()
        try:
            low, high = bounds.split(":")
            ranges.setdefault(name.lower(), []).append((float(low or "-inf"), float(high or "inf")))
        except ValueError:
            raise ValueError(f"{bounds!r} is not a range such as -90:90 or 40:") from None
    return ranges


@dataclass(frozen=True, kw_only=True)
class RelabelOptions(StoreOptions):
    """None leaves a choice to the source."""

    preload = ("hpe_convert.jobs.relabel.job",)

    format: str | None = option(
        None, "The source's format.  [default: recognised by itself]", "NAME", recorded=False
    )
    protocol: str | None = option(
        None,
        "fsanet: the published labels, filter and crop box.",
        "NAME",
        choices=("fsanet",),
        recorded=False,
    )
    convention: str | None = option(
        None, "How the source writes rotations: a name such as 300w-lp, or a formula.", "NAME"
    )
    columns: Mapping[str, str] | None = option(
        None,
        "Name a table's column, as in yaw=Heading. May be repeated.",
        "OURS=YOURS",
        flag="--column",
        parse=name_value_pairs,
        repeated=True,
    )
    image_root: AnyPath | None = option(
        None, "Where a label file's image paths start.  [default: beside it]", "FOLDER", recorded=False
    )
    boxes: AnyPath | None = option(
        None,
        "BIWI: take the frames and their boxes from a published list, such as Opal's.",
        "LIST",
        recorded=False,
    )
    scheme: AnyPath | None = option(
        None, "The landmarks' scheme, such as wflw98, or a file of your own.", "NAME|FILE", recorded=False
    )
    exif: str | None = option(
        None,
        "Rotated photos were labelled upright (default), or on their stored pixels.",
        "RULE",
        choices=("upright", "stored"),
    )
    box: str | None = option(
        None,
        "The source's boxes surround the head (default) or the face. image: heads fill their images.",
        "KIND",
        choices=("head", "face", "image"),
    )
    edge: str | None = option(
        None,
        "metric (default): 200 mm at the head's scale. box: the mean side of its box.",
        "RULE",
        choices=("metric", "box"),
    )
    camera_frame: bool = option(False, "Keep rotations in the camera's frame, not turned to the viewing ray.")
    frame: str | None = option(
        None,
        "The frame of a source's rotations, if it does not say: viewing-ray, camera or depth-camera.",
        "NAME",
        choices=("viewing-ray", "camera", "depth-camera"),
        recorded=False,
    )
    repair: str | Iterable[str] = option(
        (),
        "swap-xy or swap-sides: mend the landmarks that need it. May be repeated.",
        "NAME",
        choices=("swap-xy", "swap-sides"),
        repeated=True,
    )
    only: IdList | None = option(None, "Keep only the ids in this file.", "LIST", recorded=False)
    exclude: IdList | None = option(
        None,
        "Leave out the ids in this file, or the flagged ones in validate's table.",
        "LIST",
        recorded=False,
    )
    within: Mapping[str, Range | Sequence[Range]] | None = option(
        None,
        "Keep heads with yaw, pitch, roll or edge in this range. May be repeated, also for one name.",
        "NAME=LOW:HIGH",
        parse=_ranges,
        repeated=True,
        recorded=False,
    )
    split: str | None = option(None, "With --part: keep one part of a store's split.", "NAME")
    part: str | None = option(None, "The part of --split to keep, such as train.", "NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, ranges in self.ranges.items():
            for low, high in ranges:
                if name not in QUANTITIES or not low <= high:
                    raise InputError(
                        f"--within takes one of {', '.join(QUANTITIES)} and a rising range, as in yaw=-90:90, "
                        f"not {name}={low:g}:{high:g}"
                    )

    @property
    def ranges(self) -> dict[str, list[Range]]:
        """A head is kept if each of these quantities is in one of its ranges."""
        ranges: dict[str, list[Range]] = {}
        for name, given in (self.within or {}).items():
            pairs: Any = [given] if isinstance(given[0], Real) else given
            ranges.setdefault(name.lower(), []).extend((float(low), float(high)) for low, high in pairs)
        return ranges
