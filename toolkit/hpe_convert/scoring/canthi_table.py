"""Anyone's table of canthi, or of landmarks with the canthi among them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.canthus_result import ANGLES, REGIONS, SIDES, TABLE, is_canthus_result
from hpe_datasets import keypoints
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.names import IMAGE_COLUMNS
from hpe_datasets.io.tables import Table, column_key, read_header, read_table
from hpe_datasets.landmarks import CANTHI, LANDMARK_COUNT
from hpe_datasets.readers.landmarks.schemes import known_schemes
from hpe_datasets.readers.landmarks.tables import numbered_points, point_columns
from hpe_datasets.readers.table.columns import renamed

VISIBLE = tuple(f"{side}_visible" for side in SIDES)
_NAME_COLUMNS = (*IMAGE_COLUMNS, "id")
_XY = tuple(f"{side}_{axis}" for side in SIDES for axis in "xy")
_MAPPABLE = ("image", *_XY, *VISIBLE, *ANGLES)
_POSE_COLUMNS = ("yaw", "qw", "r11", "pose_ry")
_MOST_CORNERS = 8  # Of a box or cube, which are numbered too.
_HEADER_BYTES = 1 << 16


class FoundCanthi(NamedTuple):
    """A table with each row's picture and iBUG `landmarks` (R, 68, 2), NaN for those that it lacks."""

    table: Table
    names: Array
    landmarks: Floats


def holds_canthi(path: AnyPath, columns: Mapping[str, str] | None, against_thermal: bool) -> bool:
    """Whether `evaluate` is to score canthi. Beside poses, only named canthi and a thermal store make it so."""
    if is_canthus_result(path) or any(column_key(ours) in _XY for ours in columns or ()):
        return True
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        header = read_header(file.read(_HEADER_BYTES), _name_columns(columns or {}))
    has_poses = any(column_key(name) in _POSE_COLUMNS for name in (*header, *(columns or ())))
    if _names_canthi(header):
        return against_thermal or not has_poses
    return against_thermal and not has_poses and max(numbered_points(header), default=0) > _MOST_CORNERS


def _name_columns(columns: Mapping[str, str]) -> Sequence[str]:
    own = [column_key(yours) for ours, yours in columns.items() if column_key(ours) == "image"]
    return own or _NAME_COLUMNS


def _names_canthi(header: Sequence[str]) -> bool:
    return all(any(f"{name}_x" in header for name in keypoints.names_of(point)) for point in keypoints.CANTHI)


def read_canthi(result: AnyPath, columns: Mapping[str, str]) -> FoundCanthi:
    """Read a table, or the one in a folder that `canthus` wrote. `columns` maps our names to the table's."""
    mapping = {column_key(ours): yours for ours, yours in columns.items()}
    if unknown := [ours for ours in mapping if ours not in _MAPPABLE]:
        raise InputError(f"--column: a table of canthi has no {unknown[0]!r}; it has {', '.join(_MAPPABLE)}")
    path = Path(result) / TABLE if Path(result).is_dir() else Path(result)
    text = [*REGIONS, *(column_key(mapping.get(name, name)) for name in VISIBLE)]
    table = renamed(read_table(path, _name_columns(mapping), text=text), mapping)
    if _names_canthi(list(table.frame.columns)):
        landmarks = np.full((len(table), LANDMARK_COUNT, 2), np.nan)
        landmarks[:, CANTHI] = keypoints.keypoints_of_rows(table)[:, len(keypoints.POINTS) :, :2]
    else:
        landmarks = _numbered_landmarks(table)
    return FoundCanthi(table, table.text(next(name for name in _NAME_COLUMNS if name in table)), landmarks)


def _numbered_landmarks(table: Table) -> Floats:
    """A whole scheme is known by its count. A few points are taken to have iBUG's numbers, from 0."""
    run, points = point_columns(table), numbered_points(table.frame.columns)
    for scheme in known_schemes():
        if 2 * scheme.count == len(run) and set(CANTHI) <= set(scheme.slots.values()) and run:
            return scheme.place(table.numbers(*run).reshape(len(table), -1, 2))[:, :LANDMARK_COUNT]
    if not set(CANTHI) <= points.keys() or max(points) >= LANDMARK_COUNT:
        raise InputError(
            f"{table.name}: found neither poses nor canthi. Expected the columns {', '.join(_XY)}, or numbered "
            "landmarks such as x39 and y39. Name others with --column, as in --column right_x=Rx."
        )
    landmarks = np.full((len(table), LANDMARK_COUNT, 2), np.nan)
    for number, pair in points.items():
        landmarks[:, number] = table.numbers(*pair)
    return landmarks
