"""Predicted poses against a store's labels: each head's errors, and their means."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from hpe_convert.metrics import angle_error_deg, constant_offset, geodesic_deg
from hpe_convert.scoring import MIN_IOU
from hpe_convert.scoring.faults import Fault
from hpe_convert.scoring.landmarks import LandmarkErrors, landmark_errors
from hpe_convert.scoring.matching import Predictions, match_heads
from hpe_convert.scoring.precision import Precision
from hpe_convert.store import Store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles
from hpe_datasets.errors import InputError
from hpe_datasets.rotations import wrap_deg

FRONTAL_YAW_DEG = 90
YAW_BIN_DEG = 30


class HeadErrors(NamedTuple):
    """The N heads that were found, in the store's order. `kept` is each one's position among the predictions."""

    rows: Array  # (N,)
    kept: Array  # (N,)
    predicted_deg: Floats  # (N, 3) in the store's frame
    errors: Floats  # (N, 4) of yaw, pitch and roll, and the geodesic error
    false_detections: int

    @property
    def geodesic_deg(self) -> Floats:
        return self.errors[:, 3]

    def of(self, rows: Array) -> HeadErrors:
        at = self.rows.searchsorted(rows)
        return HeadErrors(rows, self.kept[at], self.predicted_deg[at], self.errors[at], self.false_detections)


@dataclass(frozen=True)
class Errors:
    """Mean errors in degrees over `count` heads; None if there are none."""

    count: int
    yaw: float | None = None
    pitch: float | None = None
    roll: float | None = None
    mae: float | None = None
    geodesic: float | None = None


@dataclass(frozen=True)
class PoseScores:
    """`all` covers the heads that were found; `aligned` is the same after removing the constant `offset_deg`.

    `learnt` more heads were left out because the network learnt from them.
    """

    heads: int
    missed: int
    ignored: int
    false_detections: int
    all: Errors
    frontal: Errors
    rear: Errors
    aligned: Errors
    offset_deg: list[float] | None
    by_yaw: dict[int, Errors]  # By the lower end of the bin.
    landmarks: LandmarkErrors | None = None  # Of a network that gives them.
    box: str = ""
    notes: tuple[str, ...] = ()
    learnt: int = 0
    faults: tuple[Fault, ...] = ()
    precision: Precision | None = None  # Of detections with confidences.

    @property
    def found(self) -> float:
        return 1 - self.missed / self.heads

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        bins = [{"from": low, "to": low + YAW_BIN_DEG} | errors for low, errors in fields["by_yaw"].items()]
        lists = {"by_yaw": bins, "notes": list(self.notes), "faults": list(fields["faults"])}
        return {**fields.pop("all"), "found": self.found, **fields, **lists}

    def to_text(self) -> str:
        rows = {
            "all yaws": self.all,
            f"frontal (|yaw| <= {FRONTAL_YAW_DEG})": self.frontal,
            "rear": self.rear,
            "offset removed": self.aligned,
            **{f"yaw {low} to {low + YAW_BIN_DEG}": errors for low, errors in self.by_yaw.items()},
        }
        lines = [
            *(f"fault: {fault.message}\n" for fault in self.faults),
            f"{self.heads:,} heads: {self.missed:,} missed ({self.found:.1%} found), "
            f"{self.false_detections:,} false detections, {self.ignored:,} more ignored",
            *([f"{self.learnt:,} more left out, as the network learnt from them"] if self.learnt else []),
            f"box: {self.box}",
            *([self.precision.to_text()] if self.precision else []),
            "",
            f"{'mean error, degrees':<22}{'heads':>8}{'yaw':>8}{'pitch':>8}{'roll':>8}{'MAE':>8}{'geodesic':>10}",
        ]
        lines += [
            f"{name:<22}{e.count:>8,}{e.yaw:>8.2f}{e.pitch:>8.2f}{e.roll:>8.2f}{e.mae:>8.2f}{e.geodesic:>10.2f}"
            for name, e in rows.items()
            if e.count
        ]
        if self.landmarks:
            lines += ["", self.landmarks.to_text()]
        if self.offset_deg:
            angles = "yaw {:.2f}, pitch {:.2f}, roll {:.2f}".format(*self.offset_deg)
            lines += ["", f"offset, fitted on these heads: {angles}"]
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])


def check_frame(store: Store, frame: str) -> tuple[str, ...]:
    """Refuse to score rotations of another frame, unless a protocol does just that. Returns what to note."""
    own = store.manifest.rotation_frame
    if frame == own:
        return ()
    if "unknown" in (frame, own):
        known = own if frame == "unknown" else frame
        return () if known == "viewing_ray" else (f"both sides are taken to be in the {known} frame",)
    clash = f"the predictions are in the frame {frame!r} and the labels in {own!r}"
    if store.manifest.protocol:
        return (f"{clash}, as the protocol has it; the difference counts as error",)
    raise InputError(f"{store.path}: {clash}. Write both stores with, or both without, --camera-frame.")


def _errors(predicted_deg: Floats, rotation: Floats, true_deg: Floats) -> Floats:
    """(N, 4): the errors of yaw, pitch and roll, and the geodesic error."""
    # Most matrix-to-angle code keeps yaw within 90, and so writes a rear view with pitch and roll near 180.
    folded = (np.abs(wrap_deg(predicted_deg[:, 1:])) > 90).all(1, keepdims=True)
    predicted = angles_to_matrix(predicted_deg)
    predicted_deg = np.where(folded, matrix_to_angles(predicted), predicted_deg)
    # A few labels are stored as the unusual one of a rotation's two Euler solutions. Either is right for those.
    stored, usual = (angle_error_deg(predicted_deg, true) for true in (true_deg, matrix_to_angles(rotation)))
    angles = np.where(usual.sum(1, keepdims=True) < stored.sum(1, keepdims=True) - 1, usual, stored)
    return np.column_stack([angles, geodesic_deg(predicted, rotation)])


def mean_errors(errors: Floats) -> Errors:
    if not len(errors):
        return Errors(0)
    yaw, pitch, roll, geodesic = errors.mean(0).tolist()
    return Errors(len(errors), yaw, pitch, roll, (yaw + pitch + roll) / 3, geodesic)


def head_errors(
    store: Store, rows: Array, predictions: Predictions, min_iou: float, turns: Floats | None = None
) -> HeadErrors:
    """The errors on the heads in `rows`. One with no prediction, or with one that is not a number, is missed.

    `turns` (H, 3, 3) take each head's prediction to the store's frame.
    """
    heads, matched = store.heads, match_heads(store, predictions, min_iou)
    kept = np.flatnonzero(np.isin(matched, rows) & np.isfinite(predictions.euler_deg).all(1))
    kept = kept[np.argsort(matched[kept])]  # One order, so that the sums do not depend on batches or ranks.
    found, predicted_deg = matched[kept], predictions.euler_deg[kept].astype(float)
    if turns is not None:
        predicted_deg = matrix_to_angles(turns[found] @ angles_to_matrix(predicted_deg))
    errors = _errors(predicted_deg, heads.rotation[found].astype(float), heads.euler_deg[found].astype(float))
    false = (matched < 0) & np.isin(predictions.image_row, heads.image[rows])
    return HeadErrors(found, kept, predicted_deg, errors, int(false.sum()))


def score_poses(store: Store, rows: Array, predictions: Predictions, min_iou: float = MIN_IOU) -> PoseScores:
    return summarise(store, rows, predictions, head_errors(store, rows, predictions, min_iou))


def summarise(store: Store, rows: Array, predictions: Predictions, scored: HeadErrors) -> PoseScores:
    heads, (found, kept, predicted_deg, errors, false_detections) = store.heads, scored
    rotation, true_deg = heads.rotation[found].astype(float), heads.euler_deg[found].astype(float)
    aligned, offset_deg = Errors(0), None
    if len(found):
        predicted = angles_to_matrix(predicted_deg)
        offset = constant_offset(predicted, rotation)
        aligned = mean_errors(_errors(matrix_to_angles(predicted @ offset), rotation, true_deg))
        offset_deg = matrix_to_angles(offset.T).tolist()
    yaw = wrap_deg(true_deg[:, 0])
    frontal = np.abs(yaw) <= FRONTAL_YAW_DEG
    bins = (yaw.clip(max=179) // YAW_BIN_DEG).astype(int) * YAW_BIN_DEG
    points = predictions.landmarks
    return PoseScores(
        heads=len(rows),
        missed=len(rows) - len(found),
        ignored=int(np.isin(heads.image, heads.image[rows]).sum()) - len(rows),
        false_detections=false_detections,
        all=mean_errors(errors),
        frontal=mean_errors(errors[frontal]),
        rear=mean_errors(errors[~frontal]),
        aligned=aligned,
        offset_deg=offset_deg,
        by_yaw={low: mean_errors(errors[bins == low]) for low in np.unique(bins).tolist()},
        landmarks=None if points is None else landmark_errors(store, found, points[kept]),
    )
