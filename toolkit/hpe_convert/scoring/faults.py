"""Faults of a whole set of predictions, such as a wrong sign, and the convention that fits them."""

import shlex
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpe_convert.metrics import geodesic_deg
from hpe_convert.scoring import diagnosis
from hpe_convert.scoring.diagnosis import Explanation, Suspects, explain, explain_part, spelt
from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import CONVENTIONS, STANDARD, Convention, Euler, Matrix, angles_to_matrix

_LOST_DEG = 30  # With a median error past this, predictions say little about their heads.
_SAME_FIT_DEG = 3
_MIRRORED = [("negated_angle", "yaw is negated"), ("negated_angle", "roll is negated")]


@dataclass(frozen=True)
class Fault:
    """`kind` is one of those that `validate` names. `convention` fits the predictions, if one does."""

    kind: str
    message: str
    convention: str | None = None


class Written(NamedTuple):
    """The convention under which predictions were read, and whether --convention can change that.

    A model's values go `by_position`, and a table's by name.
    """

    convention: Convention = STANDARD
    by_position: bool = False
    adjustable: bool = True


def find_faults(predicted_deg: Floats, true: Floats, written: Written) -> list[Fault]:
    """What is wrong with standard angles (N, 3), given their labels (N, 3, 3)."""
    if len(true) < diagnosis.MIN_HEADS:
        return []
    own, rotation = written.convention, angles_to_matrix(predicted_deg)
    source = replace(own, columns=STANDARD.columns) if isinstance(own, Euler) else STANDARD
    suspects, error_deg = Suspects(rotation, predicted_deg, source, true, true), geodesic_deg(rotation, true)
    doubtful = np.flatnonzero(error_deg > diagnosis.MAX_TURN_DEG)
    if whole := explain(suspects, np.arange(len(true))):
        fault = _fault(whole, suspects, written)
        verb = "Give" if written.adjustable else "Relabel them with"
        advice = f". {verb} --convention {shlex.quote(fault.convention)}" if fault.convention else ""
        return [replace(fault, message=fault.message + advice)]
    if part := explain_part(suspects, doubtful, len(true)):
        fault = _fault(part, suspects, written)
        text = f"in up to {len(doubtful):,} of {len(true):,} heads, but not in all, {fault.message}"
        return [replace(fault, message=text)]
    if (median := np.median(error_deg)) <= _LOST_DEG:
        return []
    if source.radians and median > 90:  # Whole turns are lost in a matrix, so this reading cannot be tried.
        name = _name(replace(source, radians=False), written)
        text = "the poses are as good as random, as when degrees are read as radians"
        return [Fault("degrees_for_radians", f"{text}. Give --convention {shlex.quote(name)}", name)]
    text = f"the median error is {median:.0f} degrees, and no other convention explains it"
    return [Fault("unexplained", text)]


def _fault(found: Explanation, suspects: Suspects, written: Written) -> Fault:
    best, name = found.reading, None
    differences = best.differences()
    text = "; ".join(phrase for _, phrase in differences)
    if best.swap:
        text += " that the poses were fitted to"
    elif differences == _MIRRORED:
        text += ", as in a mirrored picture"
    if isinstance(written.convention, Euler):
        fitting = [r.meant for r in (best, *found.twins) if r.read == suspects.source]
        if not fitting and best.read.radians and best.meant == suspects.source:
            text += ", and so are 57 times too large"
        name = _name(fitting[0], written) if fitting and not best.swap else None
    else:
        name = _sibling(suspects, written, found.after_deg)
    if not name and best.read != best.meant:
        text += f". They were read as {best.read}, and fit {best.meant}"
    text += f". The median error is {found.before_deg:.1f} degrees, and {found.after_deg:.1f} once repaired"
    return Fault("+".join(dict.fromkeys(kind for kind, _ in differences)), text, name)


def _name(meant: Euler, written: Written) -> str:
    """What to give as --convention, so that the values that were written are read as `meant`."""
    if not written.by_position:
        return spelt(meant)
    wanted = _by_position(replace(meant, columns=written.convention.columns))
    known = (
        name for name, own in CONVENTIONS.items() if isinstance(own, Euler) and _by_position(own) == wanted
    )
    return next(known, str(wanted))


def _by_position(convention: Euler) -> Euler:
    """The formula that reads the same three values in the same way."""
    angles = tuple(STANDARD.columns[convention.columns.index(angle)] for angle in convention.angles)
    return replace(convention, angles=angles, columns=STANDARD.columns)


def _sibling(suspects: Suspects, written: Written, explained_deg: float) -> str | None:
    """Another convention for a matrix or a quaternion, if the same values fit under it."""
    own = written.convention
    if not (written.by_position or isinstance(own, Matrix)):
        return None
    values = own.from_matrix(suspects.rotation)
    errors = {
        name: float(np.median(geodesic_deg(other.to_matrix(values), suspects.reference)))
        for name, other in CONVENTIONS.items()
        if type(other) is type(own) and other.shape == own.shape and other != own
    }
    best = min(errors, key=errors.__getitem__, default=None)
    return best if best and errors[best] < explained_deg + _SAME_FIT_DEG else None
