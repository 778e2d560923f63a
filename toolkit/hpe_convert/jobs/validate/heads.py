"""Measure each head of a shard against one set of its points, and flag those that disagree."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

import dl3dmm
from dl3dmm.reproject import Reprojection, coarseness, reproject, squared_length
from hpe_convert.cube import Pose
from hpe_convert.jobs.validate.findings import Flag
from hpe_convert.metrics import face_size_px, geodesic_deg, mean_known
from hpe_convert.scoring.diagnosis import MAX_TURN_DEG, SWAP_TEXT, SWAPS, unswapped
from hpe_convert.store import HeadColumns, Placement
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.landmarks import CANTHI, INNER, JAW, LANDMARK_COUNT, NOSE_TIP
from hpe_datasets.records import EDGE_MM

POINT_SETS = {"landmarks": HeadColumns.landmarks.name, "manual": HeadColumns.landmarks_manual.name}
# Chi-squared with three degrees of freedom passes these once in 1,000 and in 10,000 times. Among few points,
# one that is misplaced can pass for a turn, so they must meet the second.
MIN_EVIDENCE, MIN_EVIDENCE_OF_FEW = 16.3, 21.1
FEW_POINTS = 25
MAX_MISFIT_MM = 6.0
MAX_POINT_MISFIT_MM = 25.0
MAX_NOSE_OFFSET_MM = 40.0
MAX_SIZE_RATIO = 1.6
HELD_OUT_FOLDS = 5
_HEADS_FOR_USUAL_SIZE = 10
_USUAL_SIZE_RATIO = 1.2  # Between the metric edge and `--edge box`.


@dataclass
class Measures:
    """`columns` have a row per head, NaN where it was not checked. `sums` are per landmark: errors and counts."""

    columns: dict[str, Array]
    sums: dict[str, Floats]


def measure(landmarks: Floats, label: Pose, thermal: ThermalTruth | None = None) -> Measures:
    """Compare the poses of H heads with their landmarks (H, 68, 2)."""
    found = reproject(landmarks, label.rotation)
    misfit_mm = _distance(found.free_xy, landmarks)[:, INNER] / found.scale[:, None]
    few = np.isfinite(misfit_mm).sum(axis=1) < FEW_POINTS
    columns = {
        "implied": found.rotation,
        "turn_deg": geodesic_deg(found.rotation, label.rotation),
        "certainty": found.evidence / np.where(few, MIN_EVIDENCE_OF_FEW, MIN_EVIDENCE),
        "misfit_mm": mean_known(misfit_mm, axis=1),
        "coarseness": coarseness(found.scale),
        "worst_mm": np.fmax.reduce(misfit_mm, axis=1),
        "worst_point": INNER.start + np.nan_to_num(misfit_mm).argmax(axis=1),
        "nose_xy": found.free_xy[:, NOSE_TIP],
        "nose_mm": _distance(found.free_xy[:, NOSE_TIP], label.nose_xy) / found.scale,
        "swapped_nose_mm": _distance(found.free_xy[:, NOSE_TIP], label.nose_xy[:, ::-1]) / found.scale,
        "size_ratio": found.scale * EDGE_MM / label.edge_px,
    }
    fits = {"rigid": found.rigid_xy, "deformed": found.deformed_xy}
    percent = 100 / _size_px(landmarks, found)[:, None]
    sums = {}
    for name, points_xy in (thermal.fits(landmarks) if thermal else fits).items():
        error = _distance(points_xy, landmarks) * percent
        columns[f"nme_{name}"] = mean_known(error[:, INNER], axis=1)
        sums[name] = np.stack([np.nansum(error, axis=0), np.isfinite(error).sum(axis=0)])
        if thermal and name == "deformed":
            columns["nme_jaw"] = mean_known(error[:, JAW], axis=1)
    if thermal:
        columns["nme_canthi"] = mean_known(
            _distance(thermal.canthus_xy, landmarks[:, CANTHI]) * percent, axis=1
        )
    return Measures(columns, sums)


@dataclass(frozen=True)
class ThermalTruth:
    """A thermal shard's own fit, and what it takes to repeat it with points left out."""

    model: dl3dmm.FaceModel
    protocol: str
    ids: Array
    fitted_xy: Floats
    canthus_xy: Floats

    def fits(self, landmarks: Floats) -> dict[str, Floats]:
        # Each head leaves out another fifth, chosen by its id so that shard boundaries do not matter.
        fold = np.array([zlib.crc32(name.encode()) for name in self.ids])[:, None]
        points = np.arange(LANDMARK_COUNT)
        return {
            "rigid": dl3dmm.fit_landmarks(
                self.model, landmarks, protocol=self.protocol, deform=False
            ).landmarks,
            "deformed": self.fitted_xy,
            "held_out": self._predict(landmarks, (points + fold) % HELD_OUT_FOLDS == 0),
            "held_out_canthi": self._predict(landmarks, np.isin(points, CANTHI)),
        }

    def _predict(self, landmarks: Floats, hidden: Array) -> Floats:
        rest = np.where(hidden[..., None], np.nan, landmarks)
        fit = dl3dmm.fit_landmarks(self.model, rest, protocol=self.protocol)
        return np.where(hidden[..., None], fit.landmarks, np.nan)


def _distance(first_xy: Floats, second_xy: Floats) -> Floats:
    return np.sqrt(squared_length(first_xy - second_xy))


def _size_px(landmarks: Floats, found: Reprojection) -> Floats:
    """The normaliser of NME; NaN for a head that could not be fitted."""
    size = face_size_px(landmarks, found.free_xy)
    return np.where((size > 0) & np.isfinite(found.scale), size, np.nan)


def usual_size_ratio(ratios: Floats) -> float:
    """How the fitted heads' size relates to the cubes' in this store, which depends on its edge rule."""
    known = ratios[np.isfinite(ratios)]
    return float(np.median(known)) if len(known) >= _HEADS_FOR_USUAL_SIZE else _USUAL_SIZE_RATIO


def flag_heads(
    name: str, found: Mapping[str, Array], rotation: Floats, placement: Array, max_turn_deg: float
) -> tuple[Floats, Array, list[Flag]]:
    """Each head's score, which passes 1 where it is flagged, the check that gave it, and the flags.

    A guess claims no position or size.
    """
    size = found["size_ratio"] / usual_size_ratio(found["size_ratio"])
    claims_size = placement == Placement.MEASURED
    claims_nose = claims_size | (placement == Placement.SIZE_GUESSED)
    scores = {
        "rotation": np.minimum(found["turn_deg"] / max_turn_deg, np.sqrt(found["certainty"].clip(0))),
        "poor_fit": found["misfit_mm"] / (MAX_MISFIT_MM * found["coarseness"]),
        "wild_point": found["worst_mm"] / MAX_POINT_MISFIT_MM,
        "position": claims_nose * found["nose_mm"] / MAX_NOSE_OFFSET_MM,
        "size": claims_size * np.abs(np.log(size)) / np.log(MAX_SIZE_RATIO),
    }
    wrong = {reason: score > 1 for reason, score in scores.items()}
    # Name the cause and not its effects: points that make no face imply nothing, and swapped ones a wrong turn.
    for reason in ("rotation", "wild_point", "position", "size"):
        wrong[reason] &= ~wrong["poor_fit"]
    for swap in SWAPS:
        rows = np.flatnonzero(wrong["rotation"] & (found["turn_deg"] > 4 * MAX_TURN_DEG))
        rows = rows[
            geodesic_deg(unswapped(found["implied"][rows], swap), rotation[rows])
            < max_turn_deg + MAX_TURN_DEG
        ]
        wrong[swap] = np.isin(np.arange(len(size)), rows)
        wrong["rotation"][rows] = wrong["position"][rows] = False

    points = point_words(name)
    details = {
        "rotation": ("{:.0f} degrees from what the " + points + " imply", found["turn_deg"]),
        "poor_fit": ("the " + points + " are {:.0f} mm from any face, on average", found["misfit_mm"]),
        "wild_point": (
            "point {} of the " + points + " is far from the rest of the face",
            found["worst_point"],
        ),
        "position": ("the cube is {:.0f} mm from the nose of the " + points, found["nose_mm"]),
        "size": ("the cube is {:.1f} times the size that the " + points + " imply", 1 / size),
        **{swap: (f"{SWAP_TEXT[swap]} in the {points}", size) for swap in SWAPS},
    }
    flags = [
        Flag(row, reason, text.format(values[row]))
        for reason, (text, values) in details.items()
        for row in np.flatnonzero(wrong[reason]).tolist()
    ]
    table = np.array(list(scores.values()))
    return np.fmax.reduce(table), np.array(list(scores), object)[np.nan_to_num(table).argmax(axis=0)], flags


def point_words(name: str) -> str:
    return "manual points" if name == "manual" else name
