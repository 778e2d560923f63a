"""What a head's points say of its label, in words that a reviewer can act on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dl3dmm import builtin_head
from dl3dmm.checks import MAX_MEDIAN_MM
from dl3dmm.reproject import reproject
from hpe_convert.cube import Pose
from hpe_convert.metrics import geodesic_deg, mean_known
from hpe_convert.store import Shard
from hpe_convert.store.decision import POINT_COLUMNS
from hpe_datasets.arrays import Floats
from hpe_datasets.landmarks import INNER, NOSE_TIP
from hpe_datasets.records import EDGE_MM

POINT_WORDS = {"p": "landmarks", "m": "manual points"}
_AGREES_DEG = 15.0
_FEW_POINTS = 12
_STRAY_MM = 8.0


@dataclass(frozen=True)
class Witness:
    """The face that fits one set of a head's points best, whatever the label says."""

    letter: str
    pose: Pose
    fitted_xy: Floats
    misses_mm: Floats  # (68,), NaN for points that are missing or not fitted.
    turn_deg: float  # From the label.

    @property
    def words(self) -> str:
        return POINT_WORDS[self.letter]

    @property
    def misfit_mm(self) -> float:
        return float(mean_known(self.misses_mm))

    @property
    def strays(self) -> list[str]:
        """The names of the points that are far from the face."""
        return [f"{self.letter}{number}" for number in np.flatnonzero(self.misses_mm > _STRAY_MM)]


def witnesses(head: Shard) -> list[Witness]:
    """One for each set of points from which a face can be fitted."""
    found, label = [], head.heads.rotation.astype(float)
    for letter, name in POINT_COLUMNS.items():
        if name not in head.columns:
            continue
        points_xy = head.columns[name].astype(float)
        with np.errstate(all="ignore"):
            fit = reproject(points_xy, np.where(np.isnan(label), np.eye(3), label))
        if np.isfinite(scale := fit.scale[0]):
            misses_mm = np.full(len(points_xy[0]), np.nan)
            misses_mm[INNER] = np.linalg.norm(fit.free_xy - points_xy, axis=2)[0, INNER] / scale
            pose = Pose(fit.rotation[0], fit.free_xy[0, NOSE_TIP], np.asarray(scale * EDGE_MM))
            found.append(
                Witness(letter, pose, fit.free_xy[0], misses_mm, float(geodesic_deg(label, pose.rotation)[0]))
            )
    return found


def warm() -> None:
    """The fit takes half a second to load, which the first head that is opened should not wait for."""
    reproject(builtin_head().mean_landmarks[None, :, :2], np.eye(3)[None])


def doubt(witness: Witness, flags: Mapping[str, str]) -> str:
    """Why these points cannot be trusted with the pose; empty if they can."""
    if swapped := next((text for reason, text in flags.items() if reason.startswith("swapped")), None):
        return (
            f"The points, not the label, look wrong: {swapped}. `relabel --repair` mends that for all heads."
        )
    if witness.misfit_mm > MAX_MEDIAN_MM:
        return (
            f"The {witness.words}, not the label, look wrong: they lie {witness.misfit_mm:.1f} mm from the nearest "
            f"face on average, and sound points within {MAX_MEDIAN_MM:g}. Drag the stray ones, or accept the label."
        )
    return ""


def opinion(witness: Witness, others: list[Witness]) -> str:
    """What sound points say of the label as it stands."""
    if np.isnan(witness.turn_deg):
        return f"The {witness.words} suggest a pose."
    if witness.turn_deg <= _AGREES_DEG:
        return f"The {witness.words} agree with the label to {witness.turn_deg:.0f} degrees."
    text = f"The {witness.words} fit a face that is turned {witness.turn_deg:.0f} degrees from the label."
    if (count := int(np.isfinite(witness.misses_mm).sum())) < _FEW_POINTS:
        text += f" It rests on {count} points only."
    if witness.pose.rotation[2, 2] < 0:
        text += " The face is hidden from this side, so judge by the picture."
    if agreeing := [one for one in others if one is not witness and one.turn_deg <= _AGREES_DEG]:
        text += (
            f" The {agreeing[0].words} agree with the label, so either may be wrong: judge by the picture."
        )
    return text
