"""Whether landmarks can be trusted with a fit.

They are always judged by the built-in head's robust fit, so that every model and protocol keeps the same frames.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

import dl3dmm
from hpe_convert.cube import bounding_box
from hpe_convert.jobs.thermal.order import misordered_parts
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.landmarks import INNER, JAW

MIN_INNER_POINTS = 12
MIN_PART_POINTS = 3  # On the eyes, which place the canthi, and on the nose, which gives depth.
MIN_SPAN_PX = 6
# Sound sets leave a median of 1 to 3 mm, and at most three points past WILD_MM.
WILD_MM = 10.0
MAX_WILD_SHARE = 0.09
MAX_MEDIAN_MM = 3.5
MAX_STRAIN = 16.0  # The length of the coefficients: about 4, and up to 11 for rough labels.
_SAME_PLACE_MM = 6.0
_ROUNDING_PX = 0.5  # On a distant face, whole pixels alone are millimetres off.
_ROUGH_PX_PER_MM = 0.2
_EYES, _NOSE = slice(36, 48), slice(27, 36)
# Cosines of the turn away from the camera. Mirrored points are exactly those of a head seen from behind.
_FROM_BEHIND, _PAST_PROFILE, _NEAR_PROFILE = -0.35, -0.1, 0.3


@dataclass(frozen=True)
class Verdict:
    """`faults` maps each unusable row to its reason and detail. `notes` and `ignore` have a row per head."""

    faults: dict[int, tuple[str, str]]
    notes: list[str]
    ignore: Array


def judge(landmarks: Floats, sizes_wh: ArrayLike = (0, 0), fit: dl3dmm.Fit | None = None) -> Verdict:
    """Judge landmarks (H, 68, 2) in images of sizes (H, 2), 0 if unknown.

    Pass their default `fit` with the built-in head, calibrated or not, to save making it again.
    """
    fit = dl3dmm.fit_landmarks(dl3dmm.builtin_head(), landmarks) if fit is None else fit
    rigid = dl3dmm.fit_landmarks(dl3dmm.builtin_head(), landmarks, deform=False)
    misordered = misordered_parts(*np.stack([landmarks, rigid.landmarks]) / rigid.scale[:, None, None])
    sizes = np.broadcast_to(sizes_wh, (len(landmarks), 2))
    given: Array = np.isfinite(landmarks.sum(axis=2))
    inner, eyes, nose = (given[:, part].sum(axis=1) for part in (INNER, _EYES, _NOSE))
    box = bounding_box(landmarks[:, INNER])
    span_px = (box[:, 2:] - box[:, :2]).max(axis=1)
    miss_px = np.linalg.norm(fit.landmarks - landmarks, axis=2)
    miss_mm = (miss_px - _ROUNDING_PX).clip(0) / fit.scale[:, None]
    miss_mm[:, JAW] = np.nan
    median_mm = np.sort(miss_mm, axis=1)[np.arange(len(inner)), inner // 2]
    wild = miss_mm > WILD_MM
    outside = ((landmarks < -1) | (landmarks > sizes[:, None])).any(axis=2).sum(axis=1) * sizes.all(axis=1)
    facing, (down_x, down_y) = fit.rotation[:, 2, 2], fit.rotation[:, :2, 1].T
    doubtful = facing < np.where(down_y > np.abs(down_x), _PAST_PROFILE, _NEAR_PROFILE)

    faults, notes = {}, [""] * len(landmarks)
    for row in range(len(landmarks)):
        if inner[row] < MIN_INNER_POINTS or min(eyes[row], nose[row]) < MIN_PART_POINTS:
            faults[row] = (
                "too_few_points",
                f"{inner[row]} points inside the jaw line, {eyes[row]} on the eyes and {nose[row]} on the nose; "
                f"a fit needs {MIN_INNER_POINTS}, {MIN_PART_POINTS} and {MIN_PART_POINTS}",
            )
        elif span_px[row] < MIN_SPAN_PX or not fit.ok[row]:
            faults[row] = (
                "too_small",
                f"the face spans {span_px[row]:.2g} pixels. Are the points fractions of the image size?",
            )
        elif row in misordered:
            faults[row] = ("wrong_order", f"not iBUG order: {misordered[row]}")
        elif fault := _misfit(landmarks[row], fit, row, wild[row], inner[row], median_mm[row]):
            faults[row] = fault
        elif facing[row] < _FROM_BEHIND:
            faults[row] = _mirrored(down_x[row], down_y[row])
        elif 2 * outside[row] > given[row].sum():
            width, height = sizes[row]
            faults[row] = ("outside_image", f"{outside[row]} points lie outside the {width} x {height} image")
        elif doubtful[row]:
            notes[row] = "doubtful: turned so far that swapped or mirrored axes would look the same"
        elif wild[row].any():
            notes[row] = (
                f"landmarks over {WILD_MM:g} mm from the face that the others give: {_listed(wild[row])}"
            )
        elif fit.scale[row] < _ROUGH_PX_PER_MM:
            notes[row] = f"approximate: a pixel is {1 / fit.scale[row]:.1f} mm"
    return Verdict(faults, notes, doubtful)


def _misfit(
    points: Floats, fit: dl3dmm.Fit, row: int, wild: Array, count: int, median_mm: float
) -> tuple[str, str] | None:
    if median_mm > MAX_MEDIAN_MM:
        return (
            "wrong_order",
            f"the points make no face in iBUG order (half miss the best fit by {median_mm:.0f} mm or more): "
            "they are in another order, or of another scheme",
        )
    if (strain := np.linalg.norm(fit.coefficients[row])) > MAX_STRAIN:
        return (
            "poor_fit",
            f"no face has this shape: it lies {strain:.0f} standard deviations from the mean one",
        )
    if wild.sum() < 2:
        return None
    # Whether each wild point lies where another belongs.
    at_place = (
        np.linalg.norm(points[wild, None] - fit.landmarks[row], axis=2) < _SAME_PLACE_MM * fit.scale[row]
    )
    exchanged = (at_place[:, wild] & at_place[:, wild].T).any()
    too_many = wild.sum() > max(MAX_WILD_SHARE * count, 2)
    if exchanged or (too_many and at_place.any(axis=1).mean() >= 0.75):
        return "wrong_order", f"points {_listed(wild)} lie where others belong: the order is not iBUG's"
    if too_many:
        return (
            "poor_fit",
            f"points {_listed(wild)} lie over {WILD_MM:g} mm from the face that the others give",
        )
    return None


def _mirrored(down_x: float, down_y: float) -> tuple[str, str]:
    """Which mirror it was, by where the chin points."""
    if down_y > abs(down_x):
        return (
            "mirrored",
            "left and right are exchanged, as when an image is flipped and its points not renumbered",
        )
    if -down_y > abs(down_x):
        return (
            "flipped_y",
            "the face is upside down and mirrored: y must count down from the top of the image",
        )
    return (
        "swapped_axes",
        "x and y are swapped: the face is on its side and mirrored. --swap-axes reads such files",
    )


def _listed(mask: Array) -> str:
    return ", ".join(map(str, np.flatnonzero(mask)))
