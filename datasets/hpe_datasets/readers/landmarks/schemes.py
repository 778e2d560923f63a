"""A scheme says which point of the head each of a dataset's points is. Ours are the files in `maps/`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.files import MAX_LABEL_BYTES
from hpe_datasets.io.tables import read_file
from hpe_datasets.io.text import parse_json
from hpe_datasets.landmarks import LANDMARK_COUNT, PLACES, POINT_COUNT, POINT_MIRROR_ORDER

type Key = int | str  # A point's number, or its `point_name`.

MAX_POINTS = 10_000
_FIELDS = ("about", "count", "points", "clockwise", "fractions")
_SIDE = re.compile(r"left|right|^[lr](?=eye|mouth|[\W_])|(?<=[\W_])[lr]$")
_FILLER = re.compile(r"[\W_]|corner|cent(?:er|re)|tip")


def point_name(label: str) -> str:
    """What the spellings of a name share: `mouth_left`, `LeftMouthCorner` and `l-mouth` are one."""
    label = label.strip().lower()
    return "".join(f"{side[0]} " for side in _SIDE.findall(label)) + _FILLER.sub("", _SIDE.sub("", label))


@dataclass(frozen=True, eq=False)
class Scheme:
    """`slots` maps its points to ours: 0 to 67 are iBUG's, and the `PLACES` follow.

    count: how many numbered points it has; 0 if they have names.
    clockwise: three points that run clockwise in the picture. Where they do not, the sides are the other ones.
    fractions: whether its files may hold fractions of the image's size.
    """

    name: str
    count: int
    slots: Mapping[Key, int]
    clockwise: tuple[Key, ...] = ()
    fractions: bool = False

    def place(self, points_xy: Floats, keys: tuple[Key, ...] | None = None) -> Floats:
        """Faces (F, N, 2) as our points (F, POINT_COUNT, 2). Without `keys` they are all its points, in order."""
        keys = keys or tuple(range(self.count))
        placed = np.full((len(points_xy), POINT_COUNT, 2), np.nan)
        used = [at for at, key in enumerate(keys) if key in self.slots]
        placed[:, [self.slots[keys[at]] for at in used]] = points_xy[:, used]
        if self.clockwise and set(self.clockwise) <= set(keys):
            first, second, third = (points_xy[:, keys.index(key)] for key in self.clockwise)
            (ax, ay), (bx, by) = (second - first).T, (third - first).T
            other_side = ax * by < ay * bx
            placed[other_side] = placed[other_side][:, POINT_MIRROR_ORDER]
        return placed


@cache
def known_schemes() -> tuple[Scheme, ...]:
    """By their number of points, and the more usual first."""
    files = Path(__file__).with_name("maps").glob("*.json")
    schemes = [_parsed(parse_json(file.read_bytes()), file.stem) for file in files]
    return tuple(sorted(schemes, key=lambda scheme: (scheme.count, scheme.name != "five")))


def load_schemes(choice: str | os.PathLike[str] | None) -> tuple[Scheme, ...]:
    """The schemes that `--scheme` allows: all of ours, one of them, or the one in a user's file."""
    if choice is None:
        return known_schemes()
    plain = re.sub(r"[ _-]", "", str(choice).lower())
    for scheme in known_schemes():
        if scheme.name.replace("-", "") == plain:
            return (scheme,)
    if not Path(choice).is_file():
        names = ", ".join(scheme.name for scheme in known_schemes())
        raise InputError(f"--scheme {choice} is neither a file nor one of: {names}")
    data = read_file(choice, MAX_LABEL_BYTES)
    try:
        content = parse_json(data)
    except ValueError as error:
        raise InputError(
            f'{choice}: not JSON. A scheme looks like {{"points": [36, 45, 30, null]}}'
        ) from error
    return (_parsed(content, str(choice)),)


def _parsed(content: Any, name: str) -> Scheme:
    points = content.get("points") if isinstance(content, dict) else content
    fields = content if isinstance(content, dict) else {}
    if not isinstance(points, list | dict) or not points:
        raise InputError(f'{name}: a scheme needs "points", a list or an object of places on the head')
    if unknown := [field for field in fields if field not in _FIELDS]:
        raise InputError(f"{name}: a scheme has no field {unknown[0]!r}, only {', '.join(_FIELDS)}")
    pairs = list(enumerate(points) if isinstance(points, list) else points.items())
    keys = [_key(key) for key, _ in pairs]
    slots = {key: _slot(to, name) for key, (_, to) in zip(keys, pairs, strict=True) if to is not None}
    if len(set(keys)) < len(keys) or len(set(slots.values())) < len(slots):
        raise InputError(f"{name}: two points have the same name, or the same place on the head")
    numbers = [key for key in keys if isinstance(key, int)]
    if 0 < len(numbers) < len(keys):
        raise InputError(f"{name}: some points have numbers and some have names. Use one or the other")
    count = fields.get("count", max(numbers) + 1) if numbers else 0
    if type(count) is not int or not max(numbers, default=-1) < count <= MAX_POINTS:
        raise InputError(f'{name}: "count" must be past every point\'s number, and at most {MAX_POINTS:,}')
    given = fields.get("clockwise", [])
    clockwise = tuple(map(_key, given)) if isinstance(given, list) else ()
    if given and not (len(clockwise) == 3 and all(key in keys for key in clockwise)):
        raise InputError(f'{name}: "clockwise" must list three of its points')
    return Scheme(Path(name).stem, count, slots, clockwise, bool(fields.get("fractions")))


def _key(key: Any) -> Key:
    return int(key) if re.fullmatch(r"\d{1,6}", str(key)) else point_name(str(key))


def _slot(place: Any, name: str) -> int:
    if type(place) is int and 0 <= place < LANDMARK_COUNT:
        return place
    if place in PLACES:
        return LANDMARK_COUNT + PLACES.index(place)
    raise InputError(f"{name}: {place!r} is not an iBUG point (0 to 67), null, or one of {', '.join(PLACES)}")
