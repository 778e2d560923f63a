"""Search the ways of writing a rotation for the one under which rotations fit a reference.

`validate` asks this of labels, against what their landmarks imply, and `evaluate` of predictions, against labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, permutations, product
from typing import NamedTuple

import numpy as np

from hpe_convert.metrics import geodesic_deg
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import CONVENTIONS, STANDARD, Euler
from hpe_datasets.rotations import nearest_rotation

MIN_HEADS = 5
MAX_TURN_DEG = 15.0  # A rotation further than this from its reference is in doubt.
_PART_SHARE = 0.05  # This many heads are a part of the dataset, such as one source of a merged store.
_SAMPLE = 600
_SCREENING_HEADS, _HOPELESS_DEG = 48, 12
_CLIP_DEG = 45  # A few wild labels must not decide.
# Datasets disagree on what frontal is. This much of it is no evidence for any convention.
_MAX_OFFSET_DEG = 12
_EXPLAINED_DEG = 18
# Heads chosen for their error fit some other reading better by chance, so more is asked of a part.
_PART_HEADS, _PART_EXPLAINED_DEG = 12, 9
# A reading is ruled out by this much log likelihood, in all and a head, and this much mean error. The last two
# keep a small bias of the model from becoming a fault in a large store.
_MIN_LOSS, _MIN_LOSS_A_HEAD, _MIN_LOSS_DEG = 20.0, 0.15, 0.6
_MIN_LOSS_BY_SIGHT_DEG = 1.5
_LEAST_NOISE_DEG = 2.5

# Under an orthographic camera, points in the wrong order are exactly a head turned away, so what they would
# imply once repaired needs no new fit: it is `before @ rotation @ after`.
SWAPS = {
    "swapped_xy": (np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]]), np.eye(3)),
    "swapped_sides": (np.diag([1.0, 1, -1]), np.diag([-1.0, 1, 1])),
}
SWAP_TEXT = {"swapped_xy": "x and y are swapped", "swapped_sides": "left and right are the wrong way round"}


def unswapped(implied: Floats, swap: str) -> Floats:
    before, after = SWAPS[swap]
    rotation: Floats = before @ implied @ after
    return rotation


def _terms(convention: Euler) -> dict[int, tuple[str, int]]:
    """The angle and sign that go with each axis."""
    return dict(zip(convention.axes, zip(convention.angles, convention.signs, strict=True), strict=True))


class Reading(NamedTuple):
    """The idea that numbers were `read` under one convention and `meant` in another."""

    read: Euler
    meant: Euler
    swap: str = ""

    def differences(self) -> list[tuple[str, str]]:
        """Each as its kind and a phrase."""
        read, meant = _terms(self.read), _terms(self.meant)
        found = [(self.swap, f"{SWAP_TEXT[self.swap]} in the landmarks")] if self.swap else []
        if self.read.radians != self.meant.radians:
            unit, other = ("radians", "degrees") if self.meant.radians else ("degrees", "radians")
            found.append((f"{unit}_for_{other}", f"the angles are in {unit} but were taken for {other}"))
        if moved := [read[axis][0] for axis in (1, 0, 2) if read[axis][0] != meant[axis][0]]:
            found.append(("swapped_columns", f"the columns of {' and '.join(moved)} have changed places"))
        negated = [read[axis][0] for axis in (1, 0, 2) if read[axis][1] != meant[axis][1]]
        if len(negated) == 3 and self.read.axes == self.meant.axes[::-1]:
            return [*found, ("transposed_matrix", "the rotation matrix is transposed (camera to head)")]
        found += [("negated_angle", f"{angle} is negated") for angle in negated]
        if self.read.axes != self.meant.axes:
            found.append(("euler_order", "the angles are in another Euler order"))
        return found


_SCALED = Reading(replace(STANDARD, radians=True), STANDARD)


class Explanation(NamedTuple):
    """The simplest reading that fits, the `twins` that say the same, and the median errors without and with it."""

    reading: Reading
    twins: Sequence[Reading]
    before_deg: float
    after_deg: float


class Suspects(NamedTuple):
    """Rotations (N, 3, 3), their standard angles as written, and the convention under which they were read.

    `reference` is what they should be, and `repaired` the same with the `known_swaps` undone.
    `by_sight`: it is what a network saw, which is more biased than landmarks, and has no points to swap.
    """

    rotation: Floats
    euler_deg: Floats
    source: Euler
    reference: Floats
    repaired: Floats
    known_swaps: Sequence[str] = ()
    by_sight: bool = False


def spelt(convention: Euler) -> str:
    """Its name, or else its formula."""
    return next((name for name, known in CONVENTIONS.items() if known == convention), str(convention))


def _readings(source: Euler) -> list[Reading]:
    every = [
        Euler(axes, signs, angles, radians)
        for axes, angles in product(permutations(range(3)), permutations(STANDARD.columns))
        for signs, radians in product(product((1, -1), repeat=3), (False, True))
    ]
    readings = [Reading(read, meant) for read in dict.fromkeys([source, STANDARD]) for meant in every]
    # Standard angles that were made into matrices in another order before they reached us.
    readings += [
        Reading(read, STANDARD) for read in every if _terms(read) == _terms(STANDARD) and not read.radians
    ]
    return readings


def _errors_deg(candidates: Floats, implied: Floats) -> Floats:
    """The angles (C, N) from candidates (C, N, 3, 3) to rotations (N, 3, 3), less a small constant offset."""
    count = len(candidates)
    offsets = nearest_rotation(candidates.reshape(count, -1, 3).mT @ implied.reshape(-1, 3))
    offsets[geodesic_deg(offsets, np.eye(3)) > _MAX_OFFSET_DEG] = np.eye(3)
    turned = (implied.reshape(-1, 3) @ offsets.mT).reshape(candidates.shape)
    cosine = (np.einsum("cnij,cnij->cn", candidates, turned) - 1) / 2
    errors: Floats = np.minimum(np.degrees(np.arccos(cosine.clip(-1, 1))), _CLIP_DEG)
    return errors


def _reading_errors(readings: Sequence[Reading], suspects: Suspects, rows: Array) -> Floats:
    """The errors (3, C, N) of readings: with no swap, and with each of `SWAPS`."""
    values = {STANDARD: suspects.euler_deg[rows]}
    for read in {reading.read for reading in readings} - {STANDARD}:
        values[read] = read.from_matrix(suspects.rotation[rows])
    scaled = np.radians(values[STANDARD])
    candidates = np.nan_to_num(
        [r.meant.to_matrix(scaled if r is _SCALED else values[r.read]) for r in readings]
    )
    targets = [suspects.repaired[rows], *(unswapped(suspects.reference[rows], swap) for swap in SWAPS)]
    return np.stack([_errors_deg(candidates, target) for target in targets])


def _ruled_out(errors_deg: Floats, min_loss_deg: float) -> Array:
    """Which of the readings with these errors (C, N) fit clearly worse than the best."""
    best = errors_deg[errors_deg.mean(axis=1).argmin()]
    # Student's t with five degrees of freedom in three dimensions: the errors of real fits have long tails.
    spread = 2 * max(np.median(best), _LEAST_NOISE_DEG) ** 2
    loss = 4 * np.log((spread + errors_deg**2) / (spread + best**2)).sum(axis=1)
    clear = loss > max(_MIN_LOSS, _MIN_LOSS_A_HEAD * len(best))
    ruled_out: Array = clear & (errors_deg.mean(axis=1) > best.mean() + min_loss_deg)
    return ruled_out


def explain(suspects: Suspects, rows: Array, explained_deg: float = _EXPLAINED_DEG) -> Explanation | None:
    """The simplest reading that fits `rows` as well as any, unless that is the one that they already have."""
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(int)]
    rotation, reference, repaired = suspects.rotation[rows], suspects.reference[rows], suspects.repaired[rows]
    # Stored angles that the source gave in degrees and that were taken for radians are still whole, only scaled.
    readings = [*_readings(suspects.source), _SCALED]
    if len(rows) > 2 * _SCREENING_HEADS:  # A few heads are enough to dismiss nearly all readings.
        few = rows[np.linspace(0, len(rows) - 1, _SCREENING_HEADS).astype(int)]
        means = _reading_errors(readings, suspects, few).mean(axis=2).min(axis=0)
        readings = [*compress(readings, means < means.min() + _HOPELESS_DEG)]
    errors = _reading_errors(readings, suspects, rows).reshape(-1, len(rows))
    readings = [reading._replace(swap=swap) for swap in ("", *SWAPS) for reading in readings]

    # Where calling every head frontal does as well as any reading, the poses are too alike to tell.
    frontal = _errors_deg(np.broadcast_to(np.eye(3), (1, *repaired.shape)), repaired)
    min_loss_deg = _MIN_LOSS_BY_SIGHT_DEG if suspects.by_sight else _MIN_LOSS_DEG
    *ruled_out, telling = _ruled_out(np.concatenate([errors, frontal]), min_loss_deg)
    if not telling:
        return None
    fitting = [(reading, n) for n, reading in enumerate(readings) if not ruled_out[n]]
    best, number = min(fitting, key=lambda one: (len(one[0].differences()), errors[one[1]].mean().round(2)))
    kinds = [kind for kind, _ in best.differences()]
    if np.median(errors[number]) > explained_deg or kinds in ([], list(suspects.known_swaps)):
        return None
    sound = geodesic_deg(rotation, repaired) < MAX_TURN_DEG
    if (sound & (errors[number] > 2 * MAX_TURN_DEG)).sum() > max(1, _PART_SHARE * len(rows)):
        return None  # It would mend one part of the dataset and spoil another.
    # The same fault can often be put in terms of the source's numbers and of the store's.
    twins = [r for r, n in fitting if r.swap == best.swap and np.abs(errors[n] - errors[number]).mean() < 0.2]
    return Explanation(best, twins, *np.median([geodesic_deg(rotation, reference), errors[number]], axis=1))


def explain_part(suspects: Suspects, doubtful: Array, checked: int) -> Explanation | None:
    """A reading that fits the `doubtful` rows alone, if they are enough of the `checked` heads to be a part."""
    if len(doubtful) < max(_PART_HEADS, _PART_SHARE * checked):
        return None
    return explain(suspects, doubtful, _PART_EXPLAINED_DEG)
