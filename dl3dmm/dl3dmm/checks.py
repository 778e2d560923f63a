"""Whether landmarks can be trusted with a fit.

They are always judged by the built-in head's robust fit, so that every model and protocol keeps the same frames.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dl3dmm.arrays import Bools, Floats, Ints
from dl3dmm.fit import Fit, fit_landmarks, is_half_face
from dl3dmm.formats.npz import builtin_head
from dl3dmm.model import JAW
from dl3dmm.places import PLACES, with_places

MIN_POINTS = 5  # If they are on an eye, the nose and the mouth, these give a rough pose.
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
_FEATURES = np.array(
    ["jaw"] * 17
    + ["brow"] * 10
    + ["nose"] * 9
    + ["eye"] * 12
    + ["mouth"] * 20
    + ["nose" if "nose" in name else "mouth" if "mouth" in name else "eye" for name in PLACES]
)
_NO_FACE_MM = 20.0
# Cosines of the turn away from the camera. Mirrored points are exactly those of a head seen from behind.
_FROM_BEHIND, _PAST_PROFILE, _NEAR_PROFILE = -0.35, -0.1, 0.3
# Each part's points, and whether they form a loop.
_PARTS = {
    "right eye": (range(36, 42), True),
    "left eye": (range(42, 48), True),
    "right brow": (range(17, 22), False),
    "left brow": (range(22, 27), False),
    "nose bridge": (range(27, 31), False),
    "nose base": (range(31, 36), False),
    "outer lips": (range(48, 60), True),
    "inner lips": (range(60, 68), True),
    "jaw": (range(17), False),
}
_MOVING_PARTS = ("outer lips", "inner lips", "jaw")
_AWAY_MM = 32.0
# How much better another order must match. Lips move, and annotators space their points loosely.
_FIXED_GAIN_MM, _MOVING_GAIN_MM = 3.0, 8.0


@dataclass(frozen=True)
class Verdict:
    """`faults` maps each unusable row to its reason and detail. The rest have a row per head.

    `ignore` marks a pose that may be a mirror image, and `approximate` a face too small or sparse to be exact.
    """

    faults: dict[int, tuple[str, str]]
    notes: list[str]
    ignore: Bools
    approximate: Bools

    def with_advice(self, advice: Mapping[str, str]) -> Verdict:
        """The same verdict, with a sentence of the caller's after the details of these reasons."""
        advised = {
            row: (reason, f"{detail}. {advice[reason]}")
            for row, (reason, detail) in self.faults.items()
            if reason in advice
        }
        return replace(self, faults=self.faults | advised)


def judge_landmarks(landmarks: Floats, sizes_wh: ArrayLike = (0, 0), fit: Fit | None = None) -> Verdict:
    """Judge landmarks (H, 68, 2), which the `PLACES` may follow, in images of sizes (H, 2), 0 if unknown.

    Pass their default `fit` with the built-in head, calibrated or not, to save making it again.
    """
    fit = fit_landmarks(builtin_head(), landmarks) if fit is None else fit
    rigid = fit_landmarks(builtin_head(), landmarks, deform=False)
    rigid_scale = rigid.scale[:, None, None]
    misordered = _misordered_parts(landmarks[:, :68] / rigid_scale, rigid.landmarks / rigid_scale)
    sizes = np.broadcast_to(sizes_wh, (len(landmarks), 2))
    given: Bools = np.isfinite(landmarks.sum(axis=2))
    features = _FEATURES[: landmarks.shape[1]]
    eyes, nose, mouth = (given[:, features == part].sum(axis=1) for part in ("eye", "nose", "mouth"))
    inner, inside = given[:, JAW.stop :].sum(axis=1), landmarks[:, JAW.stop :]
    sparse = (inner < MIN_INNER_POINTS) | (np.minimum(eyes, nose) < MIN_PART_POINTS)
    expected = with_places(fit.landmarks, landmarks.shape[1])
    span_px = (np.fmax.reduce(inside, axis=1) - np.fmin.reduce(inside, axis=1)).max(axis=1)
    miss_px = np.linalg.norm(expected - landmarks, axis=2)
    miss_mm = (miss_px - _ROUNDING_PX).clip(0) / fit.scale[:, None]
    miss_mm[:, JAW] = np.nan
    median_mm = np.sort(miss_mm, axis=1)[np.arange(len(inner)), inner // 2]
    wild = miss_mm > WILD_MM
    beyond = ((landmarks < -1) | (landmarks > sizes[:, None])).any(axis=2)
    outside = np.where(sizes.all(axis=1), beyond.sum(axis=1), 0)
    facing, (down_x, down_y) = fit.rotation[:, 2, 2], fit.rotation[:, :2, 1].T
    doubtful = facing < np.where(down_y > np.abs(down_x), _PAST_PROFILE, _NEAR_PROFILE)

    half = is_half_face(landmarks)

    faults, notes = {}, [""] * len(landmarks)
    approximate = np.zeros(len(landmarks), bool)
    for row in range(len(landmarks)):
        if sparse[row] and (inner[row] < MIN_POINTS or not min(eyes[row], nose[row], mouth[row])):
            faults[row] = (
                "too_few_points",
                f"{inner[row]} points inside the jaw line, {eyes[row]} on the eyes, {nose[row]} on the nose and "
                f"{mouth[row]} on the mouth; a fit needs {MIN_POINTS}, with one on each",
            )
        elif span_px[row] < MIN_SPAN_PX or not fit.ok[row]:
            faults[row] = (
                "too_small",
                f"the face spans {span_px[row]:.2g} pixels. Are the points fractions of the image size?",
            )
        elif row in misordered:
            faults[row] = ("wrong_order", f"not iBUG order: {misordered[row]}")
        elif fault := _misfit(landmarks[row], expected[row], fit, row, wild[row], inner[row], median_mm[row]):
            faults[row] = fault
        elif facing[row] < _FROM_BEHIND:
            faults[row] = _mirrored(down_x[row], down_y[row])
        elif 2 * outside[row] > given[row].sum():
            width, height = sizes[row]
            faults[row] = ("outside_image", f"{outside[row]} points lie outside the {width} x {height} image")
        elif doubtful[row]:
            notes[row] = "doubtful: turned so far that swapped or mirrored axes would look the same"
        elif sparse[row]:
            approximate[row] = True
            notes[row] = f"approximate: from {inner[row]} points"
        elif half[row]:
            approximate[row] = True
            notes[row] = "approximate: from one side of the face"
        elif wild[row].any():
            notes[row] = (
                f"landmarks over {WILD_MM:g} mm from the face that the others give: {_listed(wild[row])}"
            )
        elif fit.scale[row] < _ROUGH_PX_PER_MM:
            approximate[row] = True
            notes[row] = f"approximate: a pixel is {1 / fit.scale[row]:.1f} mm"
    return Verdict(faults, notes, doubtful, approximate)


def misfit_mm(landmarks: Floats) -> Floats:
    """(H,) how far points are from any face that the camera could see, to compare readings of the same ones.

    It is the root mean square miss, with the strain of the shape counted in.
    """
    fit = fit_landmarks(builtin_head(), landmarks)
    miss_px = np.linalg.norm(with_places(fit.landmarks, landmarks.shape[1]) - landmarks, axis=2)[
        :, JAW.stop :
    ]
    squares = np.nansum(np.minimum(miss_px / fit.scale[:, None], _NO_FACE_MM) ** 2, axis=1)
    count = np.isfinite(miss_px).sum(axis=1)
    error_mm = np.sqrt((squares + 4 * (fit.coefficients**2).sum(axis=1)) / count.clip(1))
    return np.where((count >= MIN_POINTS) & (fit.rotation[:, 2, 2] > _FROM_BEHIND), error_mm, _NO_FACE_MM)


def _misfit(
    points: Floats, expected: Floats, fit: Fit, row: int, wild: Bools, count: int, median_mm: float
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
    at_place = np.linalg.norm(points[wild, None] - expected, axis=2) < _SAME_PLACE_MM * fit.scale[row]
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
    return "swapped_axes", "x and y are swapped: the face is on its side and mirrored"


def _misordered_parts(given_mm: Floats, expected_mm: Floats) -> dict[int, str]:
    """For each faulty row of landmarks (H, 68, 2), what is wrong, judged by where the mean face has them.

    A deforming fit bends far enough to follow even exchanged eyes, so `expected_mm` comes from a rigid one.
    """
    found: dict[int, str] = {}
    for name, (points, loop) in reversed(_PARTS.items()):
        given, expected = given_mm[:, points], expected_mm[:, points]
        what = f"points {points[0]} to {points[-1]} ({name})"
        whole = np.isfinite(given).all(axis=(1, 2))
        shapes = [part - part.mean(axis=1, keepdims=True) for part in (given, expected)]
        costs = np.linalg.norm(shapes[0][:, _orders(len(points), loop)] - shapes[1][:, None], axis=3).mean(
            axis=2
        )
        best, gain = costs.min(axis=1), _MOVING_GAIN_MM if name in _MOVING_PARTS else _FIXED_GAIN_MM
        turned = whole & (costs[:, 0] > np.maximum(2 * best, best + gain))
        found |= dict.fromkeys(
            np.flatnonzero(turned).tolist(), f"{what} start elsewhere or run the other way"
        )
        if name not in _MOVING_PARTS:
            away = (np.linalg.norm(given - expected, axis=2) > _AWAY_MM).mean(axis=1) > 0.5
            found |= dict.fromkeys(np.flatnonzero(away).tolist(), f"{what} are not where a face has them")
    return found


def _orders(count: int, loop: bool) -> Ints:
    """The ways to number a line or a loop (ways, count), the usual one first."""
    forward = (np.arange(count if loop else 1)[:, None] + np.arange(count)) % count
    return np.concatenate([forward, forward[:, ::-1]])


def _listed(mask: Bools) -> str:
    return ", ".join(map(str, np.flatnonzero(mask)))
