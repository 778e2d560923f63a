"""Predicted poses against a store's labels: which prediction is which head, and the errors."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from hpe_convert.boxes import bounding_box, box_iou
from hpe_convert.metrics import angle_error_deg, constant_offset, geodesic_deg
from hpe_convert.scoring import MIN_IOU
from hpe_convert.scoring.heads import first_heads, label_boxes
from hpe_convert.scoring.landmarks import LandmarkErrors, landmark_errors
from hpe_convert.store import Store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles
from hpe_datasets.errors import InputError
from hpe_datasets.rotations import wrap_deg

FRONTAL_YAW_DEG = 90
YAW_BIN_DEG = 30


class Predictions(NamedTuple):
    """N predicted poses. One whose `head_row` is -1 is a detection, to be matched in its image by its box."""

    head_row: Array  # (N,)
    image_row: Array  # (N,)
    box_xyxy: Floats  # (N, 4)
    euler_deg: Floats  # (N, 3)
    landmarks: Floats | None = None  # (N, 68, 2)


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

    @property
    def found(self) -> float:
        return 1 - self.missed / self.heads

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        bins = [{"from": low, "to": low + YAW_BIN_DEG} | errors for low, errors in fields["by_yaw"].items()]
        return {**fields.pop("all"), "found": self.found, **fields, "by_yaw": bins, "notes": list(self.notes)}

    def to_text(self) -> str:
        rows = {
            "all yaws": self.all,
            f"frontal (|yaw| <= {FRONTAL_YAW_DEG})": self.frontal,
            "rear": self.rear,
            "offset removed": self.aligned,
            **{f"yaw {low} to {low + YAW_BIN_DEG}": errors for low, errors in self.by_yaw.items()},
        }
        lines = [
            f"{self.heads:,} heads: {self.missed:,} missed ({self.found:.1%} found), "
            f"{self.false_detections:,} false detections, {self.ignored:,} more ignored",
            *([f"{self.learnt:,} more left out, as the network learnt from them"] if self.learnt else []),
            f"box: {self.box}",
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


def _match(store: Store, predictions: Predictions, min_iou: float) -> Array:
    """Each prediction's head row, or -1. Detections go one to one, by their best overlap with any of a head's boxes."""
    matched = predictions.head_row.copy()
    loose = np.flatnonzero(matched < 0)
    if not len(loose):
        return matched
    from scipy.optimize import linear_sum_assignment

    heads, first = store.heads, first_heads(store)
    around_landmarks = None if heads.landmarks is None else bounding_box(heads.landmarks)
    kinds = (heads.box_xyxy, label_boxes(store), heads.source_box_xyxy, around_landmarks)
    boxes = np.stack([kind for kind in kinds if kind is not None])
    boxes[:, matched[matched >= 0]] = np.nan
    loose = loose[np.argsort(predictions.image_row[loose], kind="stable")]
    images, starts = np.unique(predictions.image_row[loose], return_index=True)
    for image, found in zip(images, np.split(loose, starts[1:]), strict=True):
        labelled = boxes[:, None, first[image] : first[image + 1]]
        overlap = box_iou(predictions.box_xyxy[found, None], labelled).max(0)
        ours, theirs = linear_sum_assignment(overlap * (overlap >= min_iou), maximize=True)
        good = overlap[ours, theirs] >= min_iou
        matched[found[ours[good]]] = first[image] + theirs[good]
    return matched


def _head_errors(predicted_deg: Floats, rotation: Floats, true_deg: Floats) -> Floats:
    """(N, 4): the errors of yaw, pitch and roll, and the geodesic error."""
    # Most matrix-to-angle code keeps yaw within 90, and so writes a rear view with pitch and roll near 180.
    folded = (np.abs(wrap_deg(predicted_deg[:, 1:])) > 90).all(1, keepdims=True)
    predicted = angles_to_matrix(predicted_deg)
    predicted_deg = np.where(folded, matrix_to_angles(predicted), predicted_deg)
    # A few labels are stored as the unusual one of a rotation's two Euler solutions. Either is right for those.
    stored, usual = (angle_error_deg(predicted_deg, true) for true in (true_deg, matrix_to_angles(rotation)))
    angles = np.where(usual.sum(1, keepdims=True) < stored.sum(1, keepdims=True) - 1, usual, stored)
    return np.column_stack([angles, geodesic_deg(predicted, rotation)])


def _mean(errors: Floats) -> Errors:
    if not len(errors):
        return Errors(0)
    yaw, pitch, roll, geodesic = errors.mean(0).tolist()
    return Errors(len(errors), yaw, pitch, roll, (yaw + pitch + roll) / 3, geodesic)


def score_poses(
    store: Store, rows: Array, predictions: Predictions, min_iou: float = MIN_IOU, turns: Floats | None = None
) -> PoseScores:
    """Score the heads in `rows`. One with no prediction, or with one that is not a number, is missed.

    `turns` (H, 3, 3) take each head's prediction to the store's frame.
    """
    heads = store.heads
    images = heads.image[rows]
    matched = _match(store, predictions, min_iou)
    kept = np.flatnonzero(np.isin(matched, rows) & np.isfinite(predictions.euler_deg).all(1))
    kept = kept[np.argsort(matched[kept])]  # One order, so that the sums do not depend on batches or ranks.
    found, predicted_deg = matched[kept], predictions.euler_deg[kept].astype(float)
    if turns is not None:
        predicted_deg = matrix_to_angles(turns[found] @ angles_to_matrix(predicted_deg))
    rotation, true_deg = heads.rotation[found].astype(float), heads.euler_deg[found].astype(float)
    errors = _head_errors(predicted_deg, rotation, true_deg)

    aligned, offset_deg = Errors(0), None
    if len(found):
        predicted = angles_to_matrix(predicted_deg)
        offset = constant_offset(predicted, rotation)
        aligned = _mean(_head_errors(matrix_to_angles(predicted @ offset), rotation, true_deg))
        offset_deg = matrix_to_angles(offset.T).tolist()
    yaw = wrap_deg(true_deg[:, 0])
    frontal = np.abs(yaw) <= FRONTAL_YAW_DEG
    bins = (yaw.clip(max=179) // YAW_BIN_DEG).astype(int) * YAW_BIN_DEG
    points = predictions.landmarks
    return PoseScores(
        heads=len(rows),
        missed=len(rows) - len(found),
        ignored=int(np.isin(heads.image, images).sum()) - len(rows),
        false_detections=int(((matched < 0) & np.isin(predictions.image_row, images)).sum()),
        all=_mean(errors),
        frontal=_mean(errors[frontal]),
        rear=_mean(errors[~frontal]),
        aligned=aligned,
        offset_deg=offset_deg,
        by_yaw={low: _mean(errors[bins == low]) for low in np.unique(bins).tolist()},
        landmarks=None if points is None else landmark_errors(store, found, points[kept]),
    )
