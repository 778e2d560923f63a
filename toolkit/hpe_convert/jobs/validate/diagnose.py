"""Faults of a dataset as a whole: search the ways of writing a rotation for one that the landmarks prefer."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from hpe_convert.jobs.validate.findings import Finding, Flag
from hpe_convert.jobs.validate.heads import (
    MAX_NOSE_OFFSET_MM,
    MAX_TURN_DEG,
    SWAP_TEXT,
    SWAPS,
    point_words,
    unswapped,
)
from hpe_convert.metrics import geodesic_deg
from hpe_convert.store import Manifest
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import CONVENTIONS, STANDARD, Euler, get_convention, look_like_radians
from hpe_datasets.errors import InputError
from hpe_datasets.rotations import nearest_rotation

MIN_HEADS = 5
FAULTY_SHARE = 0.2  # More flagged heads than this, and than FEW_HEADS, are the dataset's fault.
SWAPPED_SHARE = 0.1
PART_SHARE = 0.05  # This many heads are a part of the dataset, such as one source of a merged store.
FEW_HEADS = MIN_HEADS - 1
_SAMPLE = 600
_CLIP_DEG = 45  # A few wild labels must not decide.
# Datasets disagree on what frontal is. This much of it is no evidence for any convention.
_MAX_OFFSET_DEG = 12
_EXPLAINED_DEG = 18
# Heads chosen for their error fit some other reading better by chance, so more is asked of a part.
_PART_HEADS, _PART_EXPLAINED_DEG = 12, 9
# A reading is ruled out by this much log likelihood, in all and a head, and this much mean error. The last two
# keep a small bias of the model from becoming a fault in a large store.
_MIN_LOSS, _MIN_LOSS_A_HEAD, _MIN_LOSS_DEG = 20.0, 0.15, 0.6
_LEAST_NOISE_DEG = 2.5
_HEADS_FOR_RANGE = 50
_REPAIRS = {"swapped_xy": "--repair swap-xy", "swapped_sides": "--repair swap-sides"}


def _terms(convention: Euler) -> dict[int, tuple[str, int]]:
    """The angle and sign that go with each axis."""
    return dict(zip(convention.axes, zip(convention.angles, convention.signs, strict=True), strict=True))


class _Reading(NamedTuple):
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


@dataclass(frozen=True)
class Subject:
    """The store's labels (H, ...), and what is needed to tell its owner how to repair them."""

    path: str
    manifest: Manifest
    rotation: Floats
    euler_deg: Floats

    @property
    def source_convention(self) -> Euler:
        """The convention under which the source's angles were read, in the column order of a formula."""
        try:
            convention = get_convention(self.manifest.options.get("convention") or "300w-lp")
        except InputError:
            return STANDARD
        return replace(convention, columns=STANDARD.columns) if isinstance(convention, Euler) else STANDARD

    def command(self, option: str, of_source: bool = False) -> str:
        return f"hpe-convert relabel {'SOURCE' if of_source else shlex.quote(self.path)} OUT {option}"


def diagnose(
    subject: Subject, sets: Mapping[str, Mapping[str, Array]], flags: Mapping[str, Sequence[Flag]]
) -> list[Finding]:
    """The faults that the point `sets` show, given the `flags` that each raised."""
    findings: dict[str, Finding] = {}
    searched = False
    for name, found in sets.items():
        rows = np.flatnonzero(np.isfinite(found["turn_deg"]))
        counts = Counter(flag.reason for flag in flags[name])
        implied, faults = found["implied"].copy(), []
        for swap in SWAPS:
            if counts[swap] > max(FEW_HEADS, SWAPPED_SHARE * len(rows)):
                swapped = [flag.row for flag in flags[name] if flag.reason == swap]
                implied[swapped] = unswapped(implied[swapped], swap)
                share = f"at least {counts[swap]:,} of {len(rows):,} heads"
                text = f"{SWAP_TEXT[swap]} in the {point_words(name)} of {share}"
                faults.append(
                    Finding("fault", swap, text, None, _REPAIRS[swap], (subject.command(_REPAIRS[swap]),))
                )
        # The first set is the fullest, and a second search could only repeat it less surely.
        if len(rows) >= MIN_HEADS and not searched:
            searched, known = True, [fault.kind for fault in faults]
            search = partial(_search, subject, found["implied"], implied, known)
            if fault := search(rows, _EXPLAINED_DEG) or _fault_of_a_part(search, flags[name], len(rows)):
                faults = [fault, *(other for other in faults if other.kind not in fault.kind)]
        if not faults and not findings:
            faults = _unexplained(subject, name, found, counts)
        for fault in faults:
            if not any(fault.kind in kind for kind in findings):
                findings[fault.kind] = fault
    return list(findings.values()) or ([] if searched else _tiny_angles(subject))


def _fault_of_a_part(
    search: Callable[[Array, float], Finding | None], flags: Sequence[Flag], checked: int
) -> Finding | None:
    """A reading that explains the flagged heads only. It has no command, which would spoil the other heads."""
    rows = np.array([flag.row for flag in flags if flag.reason == "rotation"])
    if len(rows) < max(_PART_HEADS, PART_SHARE * checked) or not (fault := search(rows, _PART_EXPLAINED_DEG)):
        return None
    text = (
        f"in at least {len(rows):,} of {checked:,} heads, but not in all, {fault.message}. --table shows which. "
        f"Relabel only the part that they come from, with {fault.option}"
    )
    return replace(fault, message=text, commands=())


def _readings(source: Euler) -> list[_Reading]:
    every = [
        Euler(axes, signs, angles, radians)
        for axes, angles in product(permutations(range(3)), permutations(STANDARD.columns))
        for signs, radians in product(product((1, -1), repeat=3), (False, True))
    ]
    readings = [_Reading(read, meant) for read in dict.fromkeys([source, STANDARD]) for meant in every]
    # Standard angles that were made into matrices in another order before they reached us.
    readings += [
        _Reading(read, STANDARD) for read in every if _terms(read) == _terms(STANDARD) and not read.radians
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


def _ruled_out(errors_deg: Floats) -> Array:
    """Which of the readings with these errors (C, N) fit clearly worse than the best."""
    best = errors_deg[errors_deg.mean(axis=1).argmin()]
    # Student's t with five degrees of freedom in three dimensions: the errors of real fits have long tails.
    spread = 2 * max(np.median(best), _LEAST_NOISE_DEG) ** 2
    loss = 4 * np.log((spread + errors_deg**2) / (spread + best**2)).sum(axis=1)
    clear = loss > max(_MIN_LOSS, _MIN_LOSS_A_HEAD * len(best))
    ruled_out: Array = clear & (errors_deg.mean(axis=1) > best.mean() + _MIN_LOSS_DEG)
    return ruled_out


def _search(
    subject: Subject,
    implied: Floats,
    repaired: Floats,
    known_swaps: Sequence[str],
    rows: Array,
    explained_deg: float,
) -> Finding | None:
    """The simplest reading that fits `rows` as well as any. `repaired` is `implied` with the known swaps undone."""
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(int)]
    implied, repaired = implied[rows], repaired[rows]
    readings = _readings(subject.source_convention)
    values = {
        read: subject.euler_deg[rows] if read == STANDARD else read.from_matrix(subject.rotation[rows])
        for read in {reading.read for reading in readings}
    }
    # Stored angles that the source gave in degrees and that were taken for radians are still whole, only scaled.
    readings.append(_Reading(replace(STANDARD, radians=True), STANDARD))
    candidates = np.stack(
        [reading.meant.to_matrix(values[reading.read]) for reading in readings[:-1]]
        + [STANDARD.to_matrix(np.radians(subject.euler_deg[rows]))]
    )
    candidates = np.nan_to_num(candidates)
    targets = {"": repaired} | {swap: unswapped(implied, swap) for swap in SWAPS}
    errors = np.concatenate([_errors_deg(candidates, target) for target in targets.values()])
    readings = [reading._replace(swap=swap) for swap in targets for reading in readings]

    # Where calling every head frontal does as well as any reading, the poses are too alike to tell.
    frontal = _errors_deg(np.broadcast_to(np.eye(3), (1, *repaired.shape)), repaired)
    *ruled_out, telling = _ruled_out(np.concatenate([errors, frontal]))
    if not telling:
        return None
    fitting = [(reading, n) for n, reading in enumerate(readings) if not ruled_out[n]]
    best, number = min(fitting, key=lambda one: (len(one[0].differences()), errors[one[1]].mean().round(2)))
    if np.median(errors[number]) > explained_deg or [k for k, _ in best.differences()] in ([], known_swaps):
        return None
    sound = geodesic_deg(subject.rotation[rows], repaired) < MAX_TURN_DEG
    if (sound & (errors[number] > 2 * MAX_TURN_DEG)).sum() > max(1, PART_SHARE * len(rows)):
        return None  # It would mend one part of the dataset and spoil another.
    # The same fault can often be put in terms of the source's numbers and of the store's.
    twins = [r for r, n in fitting if r.swap == best.swap and np.abs(errors[n] - errors[number]).mean() < 0.2]
    before, after = np.median([geodesic_deg(subject.rotation[rows], implied), errors[number]], axis=1)
    effect = (
        f"The median disagreement with the landmarks is {before:.1f} degrees, and {after:.1f} once repaired"
    )
    return _fault(subject, best, twins, effect)


def _spelt(convention: Euler) -> str:
    return next((name for name, known in CONVENTIONS.items() if known == convention), str(convention))


def _option(reading: _Reading) -> str:
    convention = [f"--convention {shlex.quote(_spelt(reading.meant))}"] * (reading.read != reading.meant)
    return " ".join([*convention, _REPAIRS[reading.swap]] if reading.swap else convention)


def _fault(subject: Subject, best: _Reading, twins: Sequence[_Reading], effect: str) -> Finding:
    kinds, phrases = zip(*best.differences(), strict=True)
    text, convention = "; ".join(phrases), None
    if best.read != best.meant:
        convention = _spelt(best.meant)
        text += f". The labels were read as {best.read}, and fit {best.meant}"
        text += f" ({convention})" * (convention != str(best.meant))
    ways = {
        subject.command(_option(reading), of_source=reading.read != STANDARD): _option(reading)
        for read in sorted((subject.source_convention, STANDARD), key=lambda read: read != best.read)
        for reading in [r for r in (best, *twins) if r.read == read][:1]
    }
    if not ways:
        effect += (
            ". That happened before this store was made, so go back to the angles as they were first written"
        )
        ways = {subject.command(_option(best), of_source=True): _option(best)}
    kind = "+".join(dict.fromkeys(kinds))
    return Finding("fault", kind, f"{text}. {effect}", convention, next(iter(ways.values())), tuple(ways))


def _unexplained(
    subject: Subject, name: str, found: Mapping[str, Array], counts: Counter[str]
) -> list[Finding]:
    checked = int(np.isfinite(found["turn_deg"]).sum())
    reason, count = (counts.most_common(1) or [("", 0)])[0]
    if count <= max(FEW_HEADS, FAULTY_SHARE * checked):
        return []
    share, source = f"{count:,} of {checked:,} heads", subject.source_convention
    if reason == "position" and np.nanmedian(found["swapped_nose_mm"]) < MAX_NOSE_OFFSET_MM / 2:
        text = f"x and y are swapped in the position of {share}. Exchange them in the source's nose or box"
        return [Finding("fault", "swapped_xy", text)]
    if reason == "rotation" and source.radians and np.nanmedian(found["turn_deg"]) > 90:
        # Whole turns are lost in a matrix, so this reading cannot be tried on the store.
        convention = _spelt(replace(source, radians=False))
        option = f"--convention {shlex.quote(convention)}"
        text = f"the rotations of {share} are as good as random, as when degrees are read as radians"
        return [
            Finding(
                "fault", "degrees_for_radians", text, convention, option, (subject.command(option, True),)
            )
        ]
    text = (
        f"{share} are flagged for {reason} by their {point_words(name)}, and no other convention explains it"
    )
    return [Finding("fault", "unexplained", text)]


def _tiny_angles(subject: Subject) -> list[Finding]:
    """The one fault that shows without landmarks."""
    if not look_like_radians(subject.euler_deg, _HEADS_FOR_RANGE):
        return []
    reading = _Reading(STANDARD, replace(STANDARD, radians=True))
    return [_fault(subject, reading, [], "Nearly every angle is within 3.2 degrees of zero")]
