"""Which scheme each face is in. Its count, numbers or names narrow the choice, and a fit settles the rest."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.readers.landmarks.faces import Points
from hpe_datasets.readers.landmarks.schemes import Key, Scheme

# How far faces (F, POINT_COUNT, 2) are from any head, in millimetres: `dl3dmm.misfit_mm`.
type Misfit = Callable[[Floats], Floats]

LEAST_POINTS = 5
_SAMPLE_FACES = 32
_LEAST_SHARE = 1 / 3  # Of a scheme's numbered points. A profile shows half.
_NO_FACE_MM = 8.0
_CLEAR_RATIO, _CLEAR_MM = 1.25, 0.3


class _Reading(NamedTuple):
    scheme: Scheme
    first: int = 0  # The number of its first point.

    def place(self, xy: Floats, keys: tuple[Key, ...] | None) -> Floats:
        return self.scheme.place(
            xy, keys and tuple(k - self.first if isinstance(k, int) else k for k in keys)
        )

    def __str__(self) -> str:
        return self.scheme.name + " counted from 1" * self.first


def settle(
    faces: Sequence[Points], places: Sequence[str], schemes: Sequence[Scheme], misfit: Misfit | None
) -> list[Points | BadSample]:
    """Each face as our points (POINT_COUNT, 2), or why no one scheme is its own."""
    alike = defaultdict[tuple[int, tuple[Key, ...] | None], list[int]](list)
    for row, face in enumerate(faces):
        alike[len(face.xy), face.keys].append(row)
    settled: dict[int, Points | BadSample] = {}
    chosen: list[_Reading] = []
    # Whole faces come first: what they are in is then the likeliest for those with gaps.
    for (_, keys), rows in sorted(alike.items(), key=lambda entry: -entry[0][0]):
        xy = np.array([faces[row].xy for row in rows])
        try:
            reading, placed = _place(xy, keys, schemes, misfit, chosen)
        except BadSample as bad:
            settled |= {row: BadSample(bad.reason, f"{places[row]}: {bad.detail}") for row in rows}
            continue
        chosen += [reading] * (reading not in chosen)
        scaled = reading.scheme.fractions & ~(np.abs(xy) > 2).any(axis=(1, 2))
        for row, points, fractions in zip(rows, placed, scaled.tolist(), strict=True):
            settled[row] = Points(points, None, fractions or faces[row].fractions)
    return [settled[row] for row in range(len(faces))]


def settle_alike(faces: Points, schemes: Sequence[Scheme], misfit: Misfit | None) -> Floats:
    """Faces (F, N, 2) of one scheme as our points (F, POINT_COUNT, 2). Raises `BadSample`."""
    return _place(faces.xy, faces.keys, schemes, misfit, usual=())[1]


def _place(
    xy: Floats,
    keys: tuple[Key, ...] | None,
    schemes: Sequence[Scheme],
    misfit: Misfit | None,
    usual: Sequence[_Reading],
) -> tuple[_Reading, Floats]:
    count = xy.shape[1]
    if keys and isinstance(keys[0], str) and not _readings(count, keys, schemes):
        keys = None  # Names that no scheme knows.
    if not (readings := _readings(count, keys, schemes)):
        raise _unknown_scheme(count, schemes)
    sample = xy[given] if (given := np.isfinite(xy).any(axis=(1, 2))).any() else xy
    reading = _choose(readings, usual, sample[:: -(-len(sample) // _SAMPLE_FACES)], keys, misfit)
    return reading, reading.place(xy, keys)


def _unknown_scheme(count: int, schemes: Sequence[Scheme]) -> BadSample:
    if count < LEAST_POINTS:
        return BadSample("too_few_points", f"{count} points; a pose needs {LEAST_POINTS}")
    if len(schemes) == 1:
        has = schemes[0].count or f"the names {', '.join(map(str, schemes[0].slots))}"
        return BadSample("unknown_scheme", f"{count} points, where the scheme {schemes[0].name} has {has}")
    known = ", ".join(map(str, sorted({scheme.count for scheme in schemes} - {0})))
    return BadSample(
        "unknown_scheme", f"{count} points; the known schemes have {known}. Describe yours with --scheme FILE"
    )


def _readings(count: int, keys: tuple[Key, ...] | None, schemes: Sequence[Scheme]) -> list[_Reading]:
    """The ways to read such a face, the one that leaves the fewest gaps first."""
    if not keys:
        return [_Reading(scheme) for scheme in schemes if scheme.count == count > 0]
    numbers = [key for key in keys if isinstance(key, int)]
    if not numbers:
        return [_Reading(scheme) for scheme in schemes if len(scheme.slots.keys() & set(keys)) >= 3]
    return [
        _Reading(scheme, first)
        for scheme in schemes
        for first in (0, 1)
        if first <= min(numbers) and max(numbers) - first < scheme.count
        if count >= _LEAST_SHARE * scheme.count or len(schemes) == 1
    ]


def _choose(
    readings: Sequence[_Reading],
    usual: Sequence[_Reading],
    xy: Floats,
    keys: tuple[Key, ...] | None,
    misfit: Misfit | None,
) -> _Reading:
    distinct: dict[bytes, tuple[_Reading, Floats]] = {}
    for reading in sorted(readings, key=lambda reading: reading not in usual):
        placed = reading.place(xy, keys)
        distinct.setdefault(placed.tobytes(), (reading, placed))
    close = [reading for reading, _ in distinct.values()]
    if len(close) > 1 and misfit:
        errors_mm = [float(np.median(misfit(placed))) for _, placed in distinct.values()]
        if min(errors_mm) > _NO_FACE_MM:
            return close[0]  # The checks of each face will say what is wrong with it.
        limit_mm = _CLEAR_RATIO * min(errors_mm) + _CLEAR_MM
        close = [reading for reading, error_mm in zip(close, errors_mm, strict=True) if error_mm <= limit_mm]
    if len(close) == 1 or (keys and (close[0] in usual or not misfit)):
        return close[0]
    names = " or ".join(map(str, close))
    raise BadSample("ambiguous_scheme", f"its {xy.shape[1]} points may be {names}. Choose with --scheme")
