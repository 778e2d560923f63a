"""Every column of a store: its name, shape and type, and how it moves with its image.

A line in one of the classes below is all that a column needs. It is then in `SCHEMA`, is stored and checked as the
line says, moves with crops and flips, and is an attribute of `heads`, `images` or `thermal` of shards and stores.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from hpe_convert.cube import Pose, cube2pose
from hpe_convert.store import moves
from hpe_datasets.arrays import Array
from hpe_datasets.landmarks import MIRROR_ORDER

SCHEMA: dict[str, Column[Any]] = {}

_OTHER_SIDE = (1, 0)
_MIRRORED_CUBE = (1, 0, 3, 2, 5, 4, 7, 6)


class Placement(IntEnum):
    """How well a cube's nose and size are known."""

    MEASURED = 0
    SIZE_GUESSED = 1  # The nose is known.
    FROM_BOX = 2  # Both follow from a box and the rotation.
    ROUGH = 3  # Both are approximate for another reason.


class Origin(IntEnum):
    """What gave a head its pose, before any correction."""

    JOB = 0  # The source's labels, or the job's own fit, as the manifest's `job` says.
    LANDMARKS = 1  # Fitted to the landmarks, for want of a pose in the source.
    NETWORK = 2  # Model-labelled.


class Column[T = Array]:
    """A column that its group always has.

    shape: of one row; None where the size depends on the face model.
    dtype: as stored; `str` for text.
    move: what a crop, flip or turn does to it; see `moves`.
    mirror_order: for a column with a left and a right, the order of a row's first axis after a flip.
    """

    required: ClassVar[bool] = True
    name: str  # In full, such as `heads/cube`.

    def __init__(
        self,
        shape: tuple[int | None, ...],
        dtype: type,
        move: moves.Move = moves.fixed,
        mirror_order: ArrayLike | None = None,
    ) -> None:
        self.shape, self.dtype, self.move, self.mirror_order = shape, dtype, move, mirror_order

    def __set_name__(self, group: type[Group], name: str) -> None:
        self.name = group.prefix + name
        SCHEMA[self.name] = self

    @overload
    def __get__(self, group: None, owner: type) -> Self: ...
    @overload
    def __get__(self, group: Group, owner: type) -> T: ...
    def __get__(self, group: Group | None, owner: type) -> Any:
        if group is None:
            return self
        return group.columns[self.name] if self.required or self.name in group.columns else None

    def __set__(self, group: Group, values: Array) -> None:
        if not isinstance(group.columns, MutableMapping):
            raise AttributeError(f"{self.name} is read-only here")
        group.columns[self.name] = values

    def fits(self, values: Array) -> bool:
        """Whether these rows, as read from a shard, have this column's shape and kind of value."""
        kinds = {"U": "O", "i": "iu", "u": "iu", "f": "f", "b": "b"}[np.dtype(self.dtype).kind]
        return (
            values.dtype.kind in kinds
            and values.ndim == 1 + len(self.shape)
            and all(size in (None, found) for size, found in zip(self.shape, values.shape[1:], strict=True))
        )

    def moved(self, values: Array, affines: moves.Affines) -> Array:
        axes = len(self.shape)
        values = self.move(values, axes, affines)
        if self.mirror_order is None or not affines.mirrored.any():
            return values
        mirrored = affines.mirrored.reshape(affines.mirrored.shape + (1,) * axes)
        return np.where(mirrored, values.take(np.asarray(self.mirror_order), axis=-axes), values)


class OptionalColumn(Column[Array | None]):
    """A column that only some sources give. Its attribute is None where there is none."""

    required = False


class Group(Mapping[str, Array]):
    """The columns under one prefix: as attributes, and by name, which also reaches those that `SCHEMA` lacks."""

    prefix: ClassVar[str]

    def __init__(self, columns: Mapping[str, Array]) -> None:
        self.columns = columns  # Of all groups, by their full names.

    def __getitem__(self, name: str) -> Array:
        return self.columns[self.prefix + name]

    def __contains__(self, name: object) -> bool:
        return f"{self.prefix}{name}" in self.columns

    def __iter__(self) -> Iterator[str]:
        return (name.removeprefix(self.prefix) for name in self.columns if name.startswith(self.prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def at(self, rows: ArrayLike) -> Self:
        """The same group with only these rows, in any shape, or this one row. A store reads no others."""
        return type(self)(OnDemand(self.columns, partial(_rows_of, self.columns, np.asarray(rows, int))))


class ImageColumns(Group):
    prefix = "images/"

    id = Column((), str)
    path = Column((), str)
    size_wh = Column((2,), np.int64)
    digest = OptionalColumn((), np.uint64)  # Of the source's whole image, also in a crop; 0 if unknown.
    to_source = OptionalColumn((2, 3), np.float32, moves.map_to_source)
    time_s = OptionalColumn((), np.float64)  # Of a frame, from the start of its video.


class HeadColumns(Group):
    prefix = "heads/"

    id = Column((), str)
    image = Column((), np.int64)
    group = Column((), str)
    cube = Column((8, 2), np.float32, moves.points, _MIRRORED_CUBE)
    rotation = Column((3, 3), np.float32, moves.rotation)
    euler_deg = Column((3,), np.float32, moves.angles)
    box_xyxy = Column((4,), np.float32, moves.box)
    ignore = Column((), bool)
    note = Column((), str)  # For people. A program reads the next three.
    placement = Column((), np.uint8)
    origin = Column((), np.uint8)
    corrected = Column((), bool)
    source = OptionalColumn((), str)  # In a merged store, the dataset that the head came from.
    source_box_xyxy = OptionalColumn((4,), np.float32, moves.box)
    rotation_camera = OptionalColumn((3, 3), np.float32, moves.rotation)
    landmarks = OptionalColumn((68, 2), np.float32, moves.points, MIRROR_ORDER)
    landmarks_manual = OptionalColumn((68, 2), np.float32, moves.points, MIRROR_ORDER)
    hidden_fraction = OptionalColumn((), np.float32)
    fit_residual_mm = OptionalColumn((), np.float32)
    expected_error_deg = OptionalColumn(
        (), np.float32
    )  # A model's own word: nine poses in ten are within it.
    track = OptionalColumn((), str)  # Shared by one person's heads in a video; empty in a still.

    @property
    def pose(self) -> Pose:
        """The stored rotation, with the nose and edge of the cube. It is computed anew each time."""
        return cube2pose(self.cube)._replace(rotation=self.rotation.astype(float))


class ThermalColumns(Group):
    """A row per head. The group is empty, and so false, unless `thermal` wrote the heads."""

    prefix = "thermal/"

    coefficients = Column((None,), np.float32)
    camera = Column((2, 4), np.float32, moves.camera)
    vertices = Column((None, 3), np.float32, moves.vertices)
    visible = Column((None,), np.uint8)
    landmarks_fit = Column((68, 2), np.float32, moves.points, MIRROR_ORDER)
    nme = Column((), np.float32)
    canthus = Column((2, 2), np.float32, moves.points, _OTHER_SIDE)
    canthus_visible = Column((2,), bool, moves.fixed, _OTHER_SIDE)
    canthus_covered = OptionalColumn((2,), bool, moves.fixed, _OTHER_SIDE)  # By glasses, in the picture.
    hull = Column((2, 4, None, 2), np.float32, moves.points, _OTHER_SIDE)

    @property
    def behind_glasses(self) -> Array:
        """`canthus_covered`, or false throughout where no picture was looked at."""
        covered = self.canthus_covered
        return np.zeros_like(self.canthus_visible) if covered is None else covered

    @property
    def canthus_in_sight(self) -> Array:
        """Neither hidden by the head nor covered."""
        return np.asarray(self.canthus_visible & ~self.behind_glasses)


@dataclass(eq=False)
class OnDemand(Mapping[str, Array]):
    """Columns by their full names, each read when it is asked for. `take` gives some rows without the rest."""

    names: Collection[str]
    read: Callable[[str], Array]
    take: Callable[[str, Array], Array] | None = None

    def __getitem__(self, name: str) -> Array:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def _rows_of(columns: Mapping[str, Array], rows: Array, name: str) -> Array:
    if not (isinstance(columns, OnDemand) and columns.take):
        return columns[name][rows]
    taken = columns.take(name, rows.ravel())
    return taken.reshape(rows.shape + taken.shape[1:])[()]


def move_columns(columns: Mapping[str, Array], affine: ArrayLike) -> dict[str, Array]:
    """Columns, by their full names, as they are once their images have gone through `affine` (..., 2, 3).

    Rows may have any batch shape to which that of `affine` broadcasts. Columns that do not move, and those that
    `SCHEMA` lacks, are handed on without a copy.
    """
    affines = moves.Affines(affine)
    return {
        name: SCHEMA[name].moved(values, affines) if name in SCHEMA else values
        for name, values in columns.items()
    }


def misfits(columns: Mapping[str, Array]) -> list[str]:
    """The names of a shard's columns that are missing, or do not have the shape and type that `SCHEMA` gives."""
    is_thermal = bool(ThermalColumns(columns))
    return [
        name
        for name, column in SCHEMA.items()
        if is_thermal or not name.startswith(ThermalColumns.prefix)
        if (not column.fits(columns[name]) if name in columns else column.required)
    ]


def is_per_image(name: str) -> bool:
    """Columns under `images/` have a row per image; all others have a row per head."""
    return name.startswith(ImageColumns.prefix)


def join_columns(
    parts: Sequence[Mapping[str, Array]], head_counts: ArrayLike, image_counts: ArrayLike = ()
) -> dict[str, Array]:
    """The columns of parts with these numbers of rows, end to end. One that a part lacks is unknown there."""
    examples = {name: values for part in parts for name, values in part.items()}
    joined = {}
    for name, example in examples.items():
        counts = np.asarray(image_counts if is_per_image(name) else head_counts)
        joined[name] = np.concatenate(
            [
                part[name] if name in part else _unknown_like(example, count)
                for part, count in zip(parts, counts, strict=True)
            ]
        )
    return joined


def _unknown_like(values: Array, rows: int) -> Array:
    unknown = {"O": "", "U": "", "f": np.nan}.get(values.dtype.kind, 0)
    return np.full((rows, *values.shape[1:]), unknown, values.dtype)


def split_head_id(head_id: str) -> tuple[str, str]:
    """The id of a head's source image, also in a store of crops, and its person. An image's id may hold a `#`."""
    image_id, _, person = head_id.rpartition("#")
    return image_id, person
