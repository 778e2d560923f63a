"""A blackbody in view: where it is, whether something covers it, and how far the camera misreads it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from hpe_convert.jobs.canthus.repair import for_finding
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.radiometric import Unit, rescale_points

MAX_ERROR_C = 10.0  # No camera that is fit for this drifts further.
_MAX_UNEVENNESS_C = 0.6
_MIN_CONTRAST_C = 3.0
_MAX_JUMP_C = 1.0  # Beyond what the rest of the scene did.
_MIN_AREA_PX = 12
_RIVAL_SHARE = 1 / 3  # Of the largest disc's area. A far lamp is smaller.
_SCENE_SAMPLES = 12  # Along each side.


class Setting(NamedTuple):
    """A blackbody's set temperature, and a box on it or round it if the user gave one."""

    celsius: float
    box_xyxy: tuple[float, ...] | None = None

    @classmethod
    def parse(cls, given: str | float) -> Self:
        """From `38` or `38@X1,Y1,X2,Y2`."""
        degrees, at, region = str(given).partition("@")
        try:
            celsius, box = float(degrees), tuple(map(float, region.split(","))) if at else None
        except ValueError:
            celsius, box = math.nan, None
        is_box = not box or (len(box) == 4 and 0 <= box[0] < box[2] < 1e6 and 0 <= box[1] < box[3] < 1e6)
        if not (0 <= celsius <= 100 and is_box):
            raise InputError(
                "--reference must be degrees Celsius from 0 to 100, as in 38, or those and a box, "
                f"as in 38@X1,Y1,X2,Y2; not {given!r}"
            )
        return cls(celsius, box)


class Check(NamedTuple):
    """What the camera reads on the blackbody; NaN where `reason` says why it cannot be used."""

    celsius: float
    reason: str = ""


class _Target(NamedTuple):
    """The box that is read, and a larger one whose rim is colder. A plain region has none."""

    core_xyxy: Sequence[int]
    rim_xyxy: Sequence[int] | None = None


class Reference:
    """Reads a blackbody. In a recording it stays where it was first found."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.reset()

    def reset(self, state: Any = None) -> None:
        target, last = state or (None, None)
        self._target = _Target(*target) if target else None
        self._last: list[Any] | None = last  # What it read, and samples of the scene.

    def state(self) -> Any:
        return [self._target, self._last]

    def check(self, frame: Array, unit: Unit, outlines: Sequence[Floats], scale_xy: Floats) -> Check:
        """`outlines` are those of the frame's faces. `scale_xy` takes the user's box to the frame's pixels."""
        if not (target := self._target or self._find(frame, unit, outlines, scale_xy)):
            return Check(math.nan, "no_reference")
        celsius = _read(frame, unit, target)
        steps = [max(1, side // _SCENE_SAMPLES) for side in frame.shape]
        scene = np.nan_to_num(frame[:: steps[0], :: steps[1]].ravel() * unit.scale, posinf=0, neginf=0)
        jump = 0.0
        if self._last and len(scene) == len(self._last[1]):
            jump = celsius - self._last[0] - float(np.median(scene - self._last[1]))
        is_plausible = abs(celsius - self.setting.celsius) <= MAX_ERROR_C and abs(jump) <= _MAX_JUMP_C
        if not is_plausible or (not target.rim_xyxy and _is_on_a_face(target, outlines)):
            return Check(math.nan, "reference_covered")
        self._target, self._last = target, [celsius, scene.tolist()]
        return Check(celsius)

    def _find(self, frame: Array, unit: Unit, outlines: Sequence[Floats], scale_xy: Floats) -> _Target | None:
        discs = _discs(for_finding(frame).astype(np.float32) * unit.scale + unit.offset, self.setting.celsius)
        discs = [disc for disc in discs if not _is_on_a_face(disc, outlines)]
        if not self.setting.box_xyxy:
            largest = max((_pixels(frame, disc.core_xyxy).size for disc in discs), default=0)
            discs = [disc for disc in discs if _pixels(frame, disc.core_xyxy).size > _RIVAL_SHARE * largest]
            return discs[0] if len(discs) == 1 else None
        box = rescale_points(np.reshape(self.setting.box_xyxy, (2, 2)), scale_xy).round().astype(int)
        region = [*np.maximum(box[0], 0).tolist(), *(box[1] + 1).tolist()]
        if not _pixels(frame, region).size:
            return None
        return next((disc for disc in discs if _overlap(disc.core_xyxy, region)), _Target(region))


def _discs(celsius: Array, set_celsius: float) -> list[_Target]:
    """Even, round or square patches near the set temperature, with colder surroundings."""
    found: list[_Target] = []
    for level in np.arange(set_celsius + MAX_ERROR_C - 2, set_celsius - MAX_ERROR_C - 5, -2):
        for target in _compact_patches(celsius > level):
            is_new = not any(_overlap(target.core_xyxy, other.core_xyxy) for other in found)
            if is_new and abs(_read(celsius, Unit(1, 0), target) - set_celsius) <= MAX_ERROR_C:
                found.append(target)
    return found


def _compact_patches(mask: Array) -> Iterator[_Target]:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for label in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= _MIN_AREA_PX) + 1:
        x, y, width, height, area = stats[label].tolist()
        is_cut = x == 0 or y == 0 or x + width == mask.shape[1] or y + height == mask.shape[0]
        long, short = max(width, height), min(width, height)
        if area < 0.68 * width * height or long > (2 if is_cut else 1.2) * short + 1:
            continue
        inset_x, inset_y, margin = round(0.28 * width), round(0.28 * height), 2 + long // 6
        core = [x + inset_x, y + inset_y, x + width - inset_x, y + height - inset_y]
        if (_pixels(labels, core) == label).all():
            yield _Target(core, [x - margin, y - margin, x + width + margin, y + height + margin])


def _read(frame: Array, unit: Unit, target: _Target) -> float:
    """Degrees Celsius, or NaN if the target does not look like a blackbody. No one pixel decides either."""
    core = np.sort(_pixels(frame, target.core_xyxy), None).astype(float)
    if len(core) < 4:
        return math.nan
    spare, middle = max(1, len(core) // 10), float(core[len(core) // 2])
    if not (float(core[-1 - spare]) - float(core[spare])) * unit.scale <= _MAX_UNEVENNESS_C:
        return math.nan
    if target.rim_xyxy:
        box = _pixels(frame, target.rim_xyxy)
        rim = np.sort(np.concatenate([box[0], box[-1], box[:, 0], box[:, -1]]))
        if not (middle - float(rim[len(rim) * 2 // 3])) * unit.scale >= _MIN_CONTRAST_C:
            return math.nan
    return unit.celsius(middle)


def _pixels(frame: Array, box_xyxy: Sequence[int]) -> Array:
    left, top, right, bottom = (max(value, 0) for value in box_xyxy)
    return frame[top:bottom, left:right]


def _overlap(first: Sequence[float], second: Sequence[float]) -> bool:
    return all(first[axis] < second[axis + 2] and second[axis] < first[axis + 2] for axis in (0, 1))


def _is_on_a_face(target: _Target, outlines: Sequence[Floats]) -> bool:
    return any(_overlap(target.core_xyxy, [*points.min(axis=0), *points.max(axis=0)]) for points in outlines)
