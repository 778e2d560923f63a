"""What a validation can find."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hpe_datasets.arrays import Floats

PICTURES = "pictures"  # The name of the evidence that is no set of points.
Level = Literal["damage", "fault", "leak", "gate", "warning"]
# What a flag's reason says of a head. Any other reads well enough with spaces for its underscores.
_REASON_WORDS = {
    "rotation": "rotation against the evidence",
    "no_head": "no head at the cube",
    "poor_fit": "points that fit no face",
    "wild_point": "a stray point",
    "position": "place of the cube",
    "size": "size of the cube",
    "swapped_xy": "x and y swapped",
    "swapped_sides": "left and right swapped",
    "outside_image": "outside the image",
    "exif_orientation": "EXIF orientation tag",
}


def reason_words(reason: str) -> str:
    return _REASON_WORDS.get(reason, reason.replace("_", " "))


@dataclass(frozen=True)
class Finding:
    """Something wrong with the store as a whole. All levels but `warning` fail the validation.

    kind: a fixed name, such as `checksum` or `negated_angle`. Faults that occur together are joined by `+`.
    convention: the convention that fits the labels, if that is the fault.
    option: the option of `relabel` that repairs it, and `commands` the ways to run that.
    """

    level: Level
    kind: str
    message: str
    convention: str | None = None
    option: str | None = None
    commands: tuple[str, ...] = ()


class Flag(NamedTuple):
    """Why the head in one row of the store deserves a look."""

    row: int
    reason: str
    detail: str


@dataclass(frozen=True)
class Evidence:
    """What one set of points, or the pictures, say about the labels. Errors are in percent of the face's size.

    independent: whether the points were placed without regard to the poses; None if the source does not say.
    nme: the mean over heads, for `rigid`, `deformed` and, in a thermal store, the points left out of a fit.
    per_landmark: the same for each of the 68 points; NaN where no head has it.
    rotation_deg: the median and 95th percentile of the angle between labels and implied rotations.
    """

    name: str
    independent: bool | None
    origin: str
    heads: int
    flagged: int
    nme: dict[str, float]
    rotation_deg: dict[str, float]
    per_landmark: dict[str, Floats] = field(repr=False)
