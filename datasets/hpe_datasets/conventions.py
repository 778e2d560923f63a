"""Named ways of writing a head's rotation, each to and from the rotation matrix.

Any Euler convention can also be spelt as its formula, such as `Rx(-pitch) Ry(-yaw) Rz(roll)`,
followed by `radians` if need be. A formula's values come in the order yaw, pitch, roll. Any Euler convention's
name may end in `-degrees` or `-radians`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import InputError
from hpe_datasets.rotations import axis_rotation, wrap_deg

_YAW_PITCH_ROLL = ("yaw", "pitch", "roll")
_PITCH_YAW_ROLL = ("pitch", "yaw", "roll")
_UNITS = ("degrees", "radians")
_TERM = r"r([xyz])\(([+-]?)(yaw|pitch|roll)\)"
_FORMULA = re.compile(_TERM * 3 + "(radians|degrees)?")
# M * _Y_UP equals F M F with F = diag(1, -1, -1): a frame with y up and z toward the viewer.
_Y_UP = np.outer([1.0, -1.0, -1.0], [1.0, -1.0, -1.0])


class Convention(ABC):
    """How a source writes rotations: `shape` values per head, called `columns` when flattened."""

    columns: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    def to_matrix(self, values: ArrayLike) -> Floats:
        """Rotations (..., 3, 3) from values (..., *shape)."""
        return self._to_matrix(_checked(values, self.shape))

    def from_matrix(self, rotation: ArrayLike) -> Floats:
        """Values (..., *shape) from rotations (..., 3, 3)."""
        return self._from_matrix(_checked(rotation, (3, 3)))

    @abstractmethod
    def _to_matrix(self, values: Floats) -> Floats: ...

    @abstractmethod
    def _from_matrix(self, rotation: Floats) -> Floats: ...


def _checked(values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(values, float)
    if array.shape[-len(shape) :] != shape:
        raise InputError(f"expected an array of shape (..., {', '.join(map(str, shape))}), got {array.shape}")
    return array


@dataclass(frozen=True)
class Euler(Convention):
    """A product of three rotations, left to right: about `axes[i]` by `signs[i] * angles[i]`."""

    axes: tuple[int, ...]
    signs: tuple[int, ...]
    angles: tuple[str, ...]
    radians: bool = False
    columns: tuple[str, ...] = _YAW_PITCH_ROLL

    @classmethod
    def from_formula(cls, formula: str, columns: tuple[str, ...] = _YAW_PITCH_ROLL) -> Euler:
        match = _FORMULA.fullmatch(re.sub(r"[\s*@,]", "", formula.lower()))
        parts = match.groups() if match else ()
        if len(set(parts[0:9:3])) != 3 or len(set(parts[2:9:3])) != 3:
            raise InputError(f"unknown convention {formula!r}. {describe_conventions()}")
        axes = tuple("xyz".index(axis) for axis in parts[0:9:3])
        signs = tuple(-1 if sign == "-" else 1 for sign in parts[1:9:3])
        return cls(axes, signs, parts[2:9:3], parts[9] == "radians", columns)

    def __str__(self) -> str:
        terms = [
            f"R{'xyz'[axis]}({'-' * (sign < 0)}{angle})"
            for axis, sign, angle in zip(self.axes, self.signs, self.angles, strict=True)
        ]
        return " ".join(terms + ["radians"] * self.radians)

    def _to_matrix(self, values: Floats) -> Floats:
        values_rad = values if self.radians else np.radians(values)
        first, second, third = (
            axis_rotation(axis, sign * values_rad[..., self.columns.index(angle)])
            for axis, sign, angle in zip(self.axes, self.signs, self.angles, strict=True)
        )
        return np.asarray(first @ second @ third)

    def _from_matrix(self, rotation: Floats) -> Floats:
        """Of the two solutions, the one with less pitch plus roll, so that yaw covers the full turn."""
        i, j, k = self.axes
        parity = 1 if (j - i) % 3 == 1 else -1
        r = np.moveaxis(rotation, (-2, -1), (0, 1))
        cos_second = np.hypot(r[j, k], r[k, k])
        second = np.arctan2(parity * r[i, k], cos_second)
        first = np.where(cos_second < 1e-7, 0, np.arctan2(-parity * r[j, k], r[k, k]))
        # The third angle is what remains after the first is undone, which holds at gimbal lock too.
        row = np.cos(first) * r[j] + parity * np.sin(first) * r[k]
        third = np.arctan2(parity * row[i], row[j])

        solution = np.degrees(np.stack([first, second, third], axis=-1))
        both = wrap_deg(np.stack([solution, 180 + solution * [1, -1, 1]]) * self.signs)
        tilt = np.abs(both[..., [angle != "yaw" for angle in self.angles]]).sum(axis=-1, keepdims=True)
        best = np.where(tilt[1] < tilt[0], both[1], both[0])[..., [*map(self.angles.index, self.columns)]]
        return np.asarray(np.radians(best) if self.radians else best)


@dataclass(frozen=True)
class Matrix(Convention):
    """A matrix written row by row; a 4 x 4 one holds the rotation in its upper left corner."""

    y_up: bool = False
    transposed: bool = False
    side: int = 3

    def __post_init__(self) -> None:
        names = tuple(f"r{row}{column}" for row in range(self.side) for column in range(self.side))
        object.__setattr__(self, "columns", names)

    def __str__(self) -> str:
        return f"{self.side} x {self.side} matrix" + ", y up" * self.y_up + ", transposed" * self.transposed

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.side, self.side)

    def _to_matrix(self, values: Floats) -> Floats:
        matrix: Floats = values[..., :3, :3] * (_Y_UP if self.y_up else 1)
        return matrix.swapaxes(-1, -2) if self.transposed else matrix

    def _from_matrix(self, rotation: Floats) -> Floats:
        values = np.tile(np.eye(self.side), (*rotation.shape[:-2], 1, 1))
        values[..., :3, :3] = self._to_matrix(rotation)  # Both changes are their own inverses.
        return values


@dataclass(frozen=True)
class Quaternion(Convention):
    scalar_first: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple("q" + n for n in ("wxyz" if self.scalar_first else "xyzw")))

    def __str__(self) -> str:
        return "quaternion"

    def _to_matrix(self, values: Floats) -> Floats:
        values = np.where(np.abs(values).max(axis=-1, keepdims=True) > 1e-9, values, np.nan)
        return _with_scipy(
            values, 1, lambda kind, q: kind.from_quat(q, scalar_first=self.scalar_first).as_matrix(), (3, 3)
        )

    def _from_matrix(self, rotation: Floats) -> Floats:
        return _with_scipy(
            rotation,
            2,
            lambda kind, m: kind.from_matrix(m).as_quat(True, scalar_first=self.scalar_first),
            (4,),
        )


class RotationVector(Convention):
    columns = ("rx", "ry", "rz")

    def __str__(self) -> str:
        return "rotation vector, radians"

    def _to_matrix(self, values: Floats) -> Floats:
        return _with_scipy(values, 1, lambda kind, v: kind.from_rotvec(v).as_matrix(), (3, 3))

    def _from_matrix(self, rotation: Floats) -> Floats:
        return _with_scipy(rotation, 2, lambda kind, m: kind.from_matrix(m).as_rotvec(), (3,))


def _with_scipy(
    values: Floats, value_ndim: int, convert: Callable[[Any, Floats], Floats], shape: tuple[int, ...]
) -> Floats:
    """SciPy's `Rotation` refuses NaN, so it only sees the known values."""
    from scipy.spatial.transform import Rotation

    known = np.isfinite(values).all(axis=tuple(range(-value_ndim, 0)))
    result = np.full((*known.shape, *shape), np.nan)
    if known.any():
        result[known] = convert(Rotation, values[known])
    return result


_STANDARD = "Rx(-pitch) Ry(yaw) Rz(roll)"
STANDARD = Euler.from_formula(_STANDARD)
CONVENTIONS: dict[str, Convention] = {
    "300w-lp": STANDARD,
    "300w-lp-radians": Euler.from_formula(_STANDARD + " radians"),
    "pose-para": Euler.from_formula(_STANDARD + " radians", _PITCH_YAW_ROLL),
    "fsanet": STANDARD,
    "headcube3d": STANDARD,
    "directmhp": Euler.from_formula(_STANDARD, _PITCH_YAW_ROLL),
    "img2pose-biwi": Euler.from_formula(_STANDARD, _PITCH_YAW_ROLL),
    "opal": Euler.from_formula("Rx(-pitch) Ry(-yaw) Rz(roll)"),
    "openface": Euler.from_formula("Rx(pitch) Ry(yaw) Rz(roll) radians", _PITCH_YAW_ROLL),
    "py-feat": Euler.from_formula(_STANDARD, ("pitch", "roll", "yaw")),
    "biwi-bin": Euler.from_formula("Rz(roll) Ry(yaw) Rx(pitch)", _PITCH_YAW_ROLL),
    "biwi-plus-ypr": STANDARD,
    "biwi-plus-pyr": Euler.from_formula("Rz(-roll) Ry(-yaw) Rx(pitch)", _PITCH_YAW_ROLL),
    "matrix": Matrix(),
    "matrix-transposed": Matrix(transposed=True),
    "biwi-txt": Matrix(),
    "300w-lp-matrix": Matrix(y_up=True),
    "6drepnet": Matrix(y_up=True, transposed=True),
    "dad-3dheads": Matrix(y_up=True, side=4),
    "opentrack": Quaternion(),
    "quaternion-xyzw": Quaternion(),
    "quaternion-wxyz": Quaternion(scalar_first=True),
    "img2pose": RotationVector(),
}


def describe_conventions() -> str:
    """The choices, for an error message."""
    rows = "".join(f"\n  {name:<18} {convention}" for name, convention in CONVENTIONS.items())
    return f"Give a formula such as 'Rx(-pitch) Ry(-yaw) Rz(roll) radians', or one of:{rows}"


def get_convention(name: str) -> Convention:
    """A convention by its name or its formula."""
    key = name.strip().lower()
    base, _, unit = key.rpartition("-")
    if unit in _UNITS and isinstance(named := CONVENTIONS.get(base), Euler):
        return replace(named, radians=unit == "radians")
    return CONVENTIONS.get(key) or Euler.from_formula(name)


def settled_convention(known: str | None, stated: str | None, where: object, by: str) -> str | None:
    """The convention of rotations of which two things are said. Raises `InputError` if those differ."""
    try:
        meanings = {str(get_convention(name)) for name in (known, stated) if name}
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    if len(meanings) > 1:
        raise InputError(f"{where}: the rotations are written as {known}, but {by} says {stated}")
    return known or stated


def to_matrix(values: ArrayLike, convention: str) -> Floats:
    """Rotations (..., 3, 3) from values written in `convention`."""
    return get_convention(convention).to_matrix(values)


def from_matrix(rotation: ArrayLike, convention: str) -> Floats:
    """Rotations (..., 3, 3) written in `convention`."""
    return get_convention(convention).from_matrix(rotation)


def angles_to_matrix(yaw_pitch_roll_deg: ArrayLike) -> Floats:
    """`Rx(-pitch) Ry(yaw) Rz(roll)` (..., 3, 3) from standard angles (..., 3)."""
    return STANDARD.to_matrix(yaw_pitch_roll_deg)


def matrix_to_angles(rotation: ArrayLike) -> Floats:
    """Standard yaw, pitch, roll in degrees (..., 3): the solution with less pitch plus roll."""
    return STANDARD.from_matrix(rotation)


def standard_angles(values: Floats, convention: Convention) -> Floats:
    """Standard angles (..., 3) from values in `convention`.

    Standard ones stay as written: a detour through matrices could swap them for the other Euler solution.
    """
    if isinstance(convention, Euler) and replace(convention, columns=_YAW_PITCH_ROLL) == STANDARD:
        return values[..., [*map(convention.columns.index, _YAW_PITCH_ROLL)]]
    return matrix_to_angles(convention.to_matrix(values))


def look_like_radians(angles: Floats, least_rows: int = 10) -> bool:
    """Whether angles (N, 3) that are said to be degrees are too small for that.

    No real set of poses stays within pi degrees of frontal. Rows that are unknown or all zero do not count.
    """
    largest = np.abs(angles).max(axis=1, initial=0)
    largest = largest[np.isfinite(largest) & (largest > 0)]
    return len(largest) >= least_rows and bool(np.percentile(largest, 95) <= 3.2)


def require_likely_unit(values: Floats, name: str, where: object) -> None:
    """Refuse angles (N, 3) that look to be in the other unit, which would give sound rotations too.

    Small angles pass as degrees if the convention's `name` says so in that word.
    """
    convention, key = get_convention(name), name.strip().lower()
    if not isinstance(convention, Euler) or key.endswith("degrees"):
        return
    known = values[np.isfinite(values).all(axis=1)]
    if convention.radians:
        doubt = "most rows have an angle past a full turn, which is unlikely in radians"
        is_doubtful = len(known) > 0 and np.median(np.abs(known).max(axis=1)) > 2 * np.pi
    else:
        doubt = "nearly all angles are within 3.2 of zero, as radians are"
        # A few rows tell as much if their numbers are not round ones, which people type in degrees.
        is_doubtful = look_like_radians(known) or ((known % 0.5).any() and np.abs(known).max() <= 3.2)
    if is_doubtful:
        formula = str(convention).removesuffix(" radians")
        degrees, radians = (
            f"{base}-{unit}"
            if (base := key.removesuffix("-radians")) in CONVENTIONS
            else f"'{formula} {unit}'"
            for unit in _UNITS
        )
        advice = f"--convention {degrees} if they are degrees"
        if not convention.radians:
            advice = f"--convention {radians} if they are radians, or {advice}"
        raise InputError(f"{where}: {doubt}. Give {advice}.")
