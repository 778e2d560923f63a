"""The hottest point of each canthus region, and the reasons for not trusting it."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from hpe_convert.eyes.bare import MIN_PX_PER_MM, EyeMatch
from hpe_convert.eyes.glasses import behind_glasses
from hpe_convert.jobs.canthus.locate import MAX_MISFIT_MM, Location, turn_and_tilt_rad
from hpe_convert.jobs.canthus.repair import with_true_peaks, without_spikes
from hpe_convert.pixels import fill_hull
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.radiometric import Unit

MAX_TILT_DEG = 45.0
FACE_CELSIUS = (12.0, 50.0)  # Outside this the unit is wrong, or it is no face.
CANTHUS_CELSIUS = (25.0, 45.0)
_SIGMA_MM = 1.5
_BLUNT_SIGMA_PX = 1.0  # From here on, so little of a smoothed peak is one pixel that its tip may be cut.
_BESIDE_MM, _COLDER_SHARE = 5.0, 0.02  # The second is of the contrast with the room: about 0.25 K.
_ROUNDING = 1e-6  # Of float32 sums, as a share of their value.
_CEILINGS = {np.dtype("uint8"): (235, 255), np.dtype("uint16"): (65535, 65535)}
_NOWHERE = (math.nan, math.nan)


@dataclass(frozen=True)
class Reading:
    """What the pixels of one face say. Values are degrees Celsius if the unit is known, else as in the frame.

    Attributes:
        refined: (2, 2) the hottest smoothed point of each region.
        sides: the values there, right then left; NaN where `side_reasons` says why there is none.
        value: the warmer valid side; NaN where `reason` says why there is none.
        face_max, face_max_xy: the hottest smoothed point of the whole face.
        region_pixels, region_means: of each region.
    """

    refined: Floats
    sides: tuple[float, float]
    side_reasons: tuple[str, str]
    value: float
    reason: str
    face_max: float
    face_max_xy: tuple[float, float]
    region_pixels: tuple[int, ...] = (0, 0)
    region_means: tuple[float, ...] = _NOWHERE

    def withheld(self, reason: str, *, always: bool = False) -> Reading:
        """The same without any value. Unless `always`, a reason that is there already stays."""
        right, left = (reason if always else own or reason for own in self.side_reasons)
        return replace(
            self,
            sides=_NOWHERE,
            side_reasons=(right, left),
            value=math.nan,
            reason=reason if always else self.reason or reason,
            face_max=math.nan,
            region_means=_NOWHERE,
        )


NO_READING = Reading(
    np.full((2, 2), np.nan), _NOWHERE, ("too_few_points",) * 2, math.nan, "too_few_points", math.nan, _NOWHERE
)


class _Spot(NamedTuple):
    """The hottest point of an area, the area's mended pixels, and whether the frame holds all of it."""

    xy: tuple[float, float]
    value: float
    pixels: Array
    whole: bool
    has_gaps: bool = False


def read_face(
    frame: Array, face: Location, eyes: EyeMatch, ring: int, unit: Unit | None, max_turn_deg: float
) -> Reading:
    """Refine and read both canthi of a face in a (h, w) frame."""
    sigma_px = _sigma_px(face)
    spots = [_hottest(frame, face.ring_points(side, ring), sigma_px) for side in (0, 1)]
    # Two samples a sigma lose nothing of the smoothed face, and keep a large one quick.
    whole = _hottest(frame, face.outline, sigma_px, step=max(1, int(sigma_px / 1.2)))
    skin = np.sort(whole.pixels[:: 1 + len(whole.pixels) // 500])
    convert = unit.celsius if unit else float

    if not len(skin):
        refusal = "outside_frame"
    elif unit and not FACE_CELSIUS[0] <= convert(_quantile(skin, 0.75)) <= FACE_CELSIUS[1]:
        refusal = "wrong_unit"
    else:
        refusal = _pose_refusal(face, max_turn_deg) or _eye_refusal(frame, face, eyes, unit)
    reasons = [
        (refusal or _spot_refusal(spot, skin, unit)) if visible or refusal == "wrong_unit" else "hidden"
        for spot, visible in zip(spots, face.visible, strict=True)
    ]
    # A clipped or covered canthus spoils the match too, and is the truer cause.
    if not all(reasons) and (
        not eyes.bears_out(face.score) or _misses_the_warmest(frame, face, eyes, spots, ring)
    ):
        reasons = [why or _doubt(face) for why in reasons]
    right, left = (math.nan if why else convert(spot.value) for spot, why in zip(spots, reasons, strict=True))
    if not refusal and "saturated" in reasons:
        refusal = "saturated"  # That side is the warmer one, so the other would read low.
    elif not refusal and all(reasons):
        refusal = min(reasons, key=lambda reason: reason == "hidden")
    peak = max([whole, *spots], key=lambda spot: -math.inf if math.isnan(spot.value) else spot.value)
    return Reading(
        np.array([spot.xy for spot in spots]),
        (right, left),
        (reasons[0], reasons[1]),
        math.nan if refusal else float(np.fmax(right, left)),
        refusal,
        math.nan if refusal in ("wrong_unit", "saturated") else convert(peak.value),
        peak.xy,
        tuple(len(spot.pixels) for spot in spots),
        tuple(
            math.nan if why else convert(float(spot.pixels.mean()))
            for spot, why in zip(spots, reasons, strict=True)
        ),
    )


def _pose_refusal(face: Location, max_turn_deg: float) -> str:
    turn, tilt = turn_and_tilt_rad(face.rotation)
    yaw = math.asin(min(abs(face.rotation[0, 2]), 1))
    if math.degrees(max(abs(turn), yaw)) > max_turn_deg:
        return "turned"
    if math.degrees(abs(tilt)) > max(MAX_TILT_DEG, max_turn_deg):
        return "tilted"
    return "too_small" if face.px_per_mm < MIN_PX_PER_MM else ""


def _eye_refusal(frame: Array, face: Location, eyes: EyeMatch, unit: Unit | None) -> str:
    if eyes.is_elsewhere and math.isnan(face.score):
        return "keypoints_off"
    scale = unit.scale if unit else None
    is_cold = behind_glasses(frame, face.eyes, face.rotation, face.px_per_mm, scale)[face.visible]
    # Beside plain warm corners, one cold eye is the room behind a face that is turned more than it seems.
    if is_cold.any() and (is_cold.all() or not eyes.is_plain):
        is_astray = math.isnan(face.score) and not (eyes.shows_lenses or eyes.bears_out(face.score))
        return "keypoints_off" if is_astray else "glasses"
    return "keypoints_misfit" if face.misfit_mm > MAX_MISFIT_MM else ""


def _misses_the_warmest(frame: Array, face: Location, eyes: EyeMatch, spots: list[_Spot], ring: int) -> bool:
    """Whether given keypoints lie a little beside the eyes' pattern, and read colder than they would on it."""
    if not math.isnan(face.score) or math.hypot(*eyes.offset_mm) < _BESIDE_MM:
        return False
    shift = face.px_per_mm * face.rotation[:2, :2] @ eyes.offset_mm
    there = [_hottest(frame, face.ring_points(side, ring) + shift, _sigma_px(face)) for side in (0, 1)]
    gain = np.fmax(there[0].value, there[1].value) - np.fmax(spots[0].value, spots[1].value)
    return bool(gain > _COLDER_SHARE * eyes.contrast)


def _sigma_px(face: Location) -> float:
    return _SIGMA_MM * face.px_per_mm


def _doubt(face: Location) -> str:
    return "keypoints_off" if math.isnan(face.score) else "uncertain"


def _spot_refusal(spot: _Spot, skin: Array, unit: Unit | None) -> str:
    if not spot.whole:
        return "outside_frame"
    if spot.has_gaps or not len(spot.pixels):
        return "missing_pixels"
    # Clipping leaves a plateau. At the top of the number range a small one is proof enough.
    top = spot.pixels.max()
    nearly_full, full = _CEILINGS.get(spot.pixels.dtype, (math.inf, math.inf))
    count = np.count_nonzero(spot.pixels == top)
    share = 0.03 if top >= full else 0.1 if top >= nearly_full else 0.4
    if top >= skin[-1] and count >= max(share * len(spot.pixels), 1 if top >= full else 3):
        return "saturated"
    # A bare canthus is among the warmest skin. Hair, a frame's rim or a misplaced region is not.
    if spot.value < _quantile(skin, 0.5):
        return "cold"
    if unit and not CANTHUS_CELSIUS[0] <= unit.celsius(spot.value) <= CANTHUS_CELSIUS[1]:
        return "out_of_range"
    return ""


def _hottest(frame: Array, points: Floats, sigma_px: float, step: int = 1) -> _Spot:
    """The maximum, after smoothing, within the hull of points (P, 2). Every `step`th pixel is looked at."""
    from hpe_convert.jobs.canthus.kernels import middle_of_plateau

    hull = cv2.convexHull(points.astype(np.float32)).reshape(-1, 2)
    (x_low, x_high), (y_low, y_high) = ((min(axis), max(axis)) for axis in hull.T.tolist())
    height, width = frame.shape
    sigma = sigma_px / step
    # A pixel is mended from its neighbours, and they from theirs, so the least smoothing needs a margin too.
    reach = max(math.ceil(2.5 * sigma), 3)
    left, top = (max(int(low) - reach * step, 0) for low in (x_low, y_low))
    patch = frame[top : max(int(y_high) + reach * step + 2, 0), left : max(int(x_high) + reach * step + 2, 0)]
    patch = np.ascontiguousarray(patch[::step, ::step])
    # The bound keeps wild points within what OpenCV can draw.
    if not patch.size or max(x_high - x_low, y_high - y_low) > 4 * max(height, width):
        return _Spot(_NOWHERE, math.nan, np.empty(0, frame.dtype), False)
    patch = with_true_peaks(patch) if sigma < _BLUNT_SIGMA_PX else without_spikes(patch)
    mask = np.zeros(patch.shape, np.uint8)
    fill_hull(mask, (hull - (left, top)) / step)
    weights = _smoothing_weights(sigma, reach)
    smooth = cv2.sepFilter2D(patch.astype(np.float32), -1, weights, weights)
    has_gaps = frame.dtype.kind == "f" and not cv2.checkRange(smooth)[0]
    if has_gaps:
        mask &= np.isfinite(smooth)
    _, value, _, (x, y) = cv2.minMaxLoc(smooth, mask)
    if x >= 0:  # Of a plateau, as clipping leaves, the middle: its first pixel is always at the top.
        x, y = middle_of_plateau(smooth, mask, np.float32(value - _ROUNDING * abs(value)))
    whole = min(x_low, y_low) >= -0.5 and x_high <= width - 0.5 and y_high <= height - 0.5
    xy = _NOWHERE if x < 0 else (float(left + x * step), float(top + y * step))
    return _Spot(xy, math.nan if x < 0 else value, patch[mask.view(bool)], whole, has_gaps)


@lru_cache(maxsize=4)
def _smoothing_weights(sigma: float, reach: int) -> Array:
    """Samples of a Gaussian that is much narrower than a pixel would not smooth at all. These keep its variance."""
    if (variance := sigma**2) < 1 / 3:
        return np.array([variance / 2, 1 - variance, variance / 2], np.float32)
    return cv2.getGaussianKernel(2 * reach + 1, sigma, cv2.CV_32F)


def _quantile(ordered: Array, share: float) -> float:
    return float(ordered[int(share * len(ordered))])
