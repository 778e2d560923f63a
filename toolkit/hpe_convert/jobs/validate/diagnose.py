"""Faults of a dataset as a whole, and the commands that repair them."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpe_convert.jobs.validate.findings import PICTURES, Finding, Flag
from hpe_convert.jobs.validate.heads import MAX_NOSE_OFFSET_MM, point_words
from hpe_convert.scoring.diagnosis import (
    MIN_HEADS,
    SWAP_TEXT,
    SWAPS,
    Reading,
    Suspects,
    explain,
    explain_part,
    spelt,
    unswapped,
)
from hpe_convert.store import Manifest
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import STANDARD, Euler, get_convention, look_like_radians
from hpe_datasets.errors import InputError

FAULTY_SHARE = 0.2  # More flagged heads than this, and than FEW_HEADS, are the dataset's fault.
_FAULTY_SHARE_BY_PICTURES = 0.4  # Models go wrong on hard pictures more often than landmarks do.
SWAPPED_SHARE = 0.1
FEW_HEADS = MIN_HEADS - 1
_HEADS_FOR_RANGE = 50
_REPAIRS = {"swapped_xy": "--repair swap-xy", "swapped_sides": "--repair swap-sides"}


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
    """The faults that the `sets` of evidence show, given the `flags` that each raised."""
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
        # The first set of points is the fullest, and a second could only repeat it less surely.
        if len(rows) >= MIN_HEADS and not (findings if name == PICTURES else searched):
            searched, known = searched or name != PICTURES, [fault.kind for fault in faults]
            labels = (subject.rotation, subject.euler_deg, subject.source_convention)
            suspects = Suspects(*labels, found["implied"], implied, known, by_sight=name == PICTURES)
            if fault := _fault_of_rotations(subject, suspects, rows, flags[name]):
                faults = [fault, *(other for other in faults if other.kind not in fault.kind)]
        if not faults and not findings:
            faults = _unexplained(subject, name, found, counts)
        for fault in faults:
            if not any(fault.kind in kind for kind in findings):
                findings[fault.kind] = fault
    return list(findings.values()) or ([] if searched else _tiny_angles(subject))


def _fault_of_rotations(
    subject: Subject, suspects: Suspects, rows: Array, flags: Sequence[Flag]
) -> Finding | None:
    """A reading that explains all heads, or else the flagged ones."""
    flagged = np.array([flag.row for flag in flags if flag.reason == "rotation"])
    whole = explain(suspects, rows)
    if not (found := whole or explain_part(suspects, flagged, len(rows))):
        return None
    words = PICTURES if suspects.by_sight else "landmarks"
    effect = (
        f"The median disagreement with the {words} is {found.before_deg:.1f} degrees, "
        f"and {found.after_deg:.1f} once repaired"
    )
    fault = _fault(subject, found.reading, found.twins, effect)
    if whole:
        return fault
    text = (
        f"in at least {len(flagged):,} of {len(rows):,} heads, but not in all, {fault.message}. --table shows which. "
        f"Relabel only the part that they come from, with {fault.option}"
    )
    return replace(fault, message=text, commands=())  # A command would spoil the other heads.


def _option(reading: Reading) -> str:
    convention = [f"--convention {shlex.quote(spelt(reading.meant))}"] * (reading.read != reading.meant)
    return " ".join([*convention, _REPAIRS[reading.swap]] if reading.swap else convention)


def _fault(subject: Subject, best: Reading, twins: Sequence[Reading], effect: str) -> Finding:
    kinds, phrases = zip(*best.differences(), strict=True)
    text, convention = "; ".join(phrases), None
    if best.read != best.meant:
        convention = spelt(best.meant)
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
    checked = int(np.isfinite(found["turn_deg"]).sum()) + counts["no_head"]
    reason, count = (counts.most_common(1) or [("", 0)])[0]
    if count <= max(FEW_HEADS, (_FAULTY_SHARE_BY_PICTURES if name == PICTURES else FAULTY_SHARE) * checked):
        return []
    share, source = f"{count:,} of {checked:,} heads", subject.source_convention
    if reason == "no_head":
        text = (
            f"the pictures show no head at the cubes of {share}. Check that the source's boxes are read in the "
            "right form and scale, and that each row names its own picture"
        )
        return [Finding("fault", "misplaced", text)]
    if reason == "position" and np.nanmedian(found["swapped_nose_mm"]) < MAX_NOSE_OFFSET_MM / 2:
        text = f"x and y are swapped in the position of {share}. Exchange them in the source's nose or box"
        return [Finding("fault", "swapped_xy", text)]
    if reason == "rotation" and source.radians and np.nanmedian(found["turn_deg"]) > 90:
        # Whole turns are lost in a matrix, so this reading cannot be tried on the store.
        convention = spelt(replace(source, radians=False))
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
    """The one fault that shows without evidence."""
    if not look_like_radians(subject.euler_deg, _HEADS_FOR_RANGE):
        return []
    reading = Reading(STANDARD, replace(STANDARD, radians=True))
    return [_fault(subject, reading, [], "Nearly every angle is within 3.2 degrees of zero")]
