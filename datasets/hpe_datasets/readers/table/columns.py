"""The usual names of a pose table's columns, and what each holds."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import Convention, Euler, Matrix, Quaternion
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.named_rows import GROUP_COLUMNS, SIZE_COLUMNS, is_set
from hpe_datasets.io.tables import Table, column_key
from hpe_datasets.landmarks import LANDMARK_COUNT
from hpe_datasets.readers.landmarks.faces import Points, without_placeholders
from hpe_datasets.readers.landmarks.schemes import load_schemes
from hpe_datasets.readers.landmarks.settling import LEAST_POINTS, settle_alike
from hpe_datasets.readers.landmarks.tables import table_points
from hpe_datasets.records import ReadOptions

TELLING = ("yaw", "qw", "r11", "x1", "nose_x")  # One of these is in nearly every header.
TEXT = ("id", "note", "source", "ignore", "convention", "rotation_frame", *GROUP_COLUMNS)
LANDMARK_COLUMNS = tuple(f"landmark_{point}_{axis}" for point in range(LANDMARK_COUNT) for axis in "xy")

_CORNERS = (
    *("x1 y1 x2 y2", "xmin ymin xmax ymax", "x_min y_min x_max y_max"),
    *("left top right bottom", "tl_x tl_y br_x br_y"),
)
_SIZES = tuple(
    map(" ".join, product(("x y", "left top", "x_min y_min", "xmin ymin", "x1 y1"), ("w h", "width height")))
)
_BOX_PREFIXES = ("source_", "", "box_", "bbox_")
_POSE_LISTS = ("pose", "rotation", "angles", "euler_angles", "quaternion", "quat", "matrix")
_POINT_LISTS = ("landmarks", "landmark", "points", "pts", "keypoints")
_IBUG_COUNTS = (LANDMARK_COUNT, 70, 73)  # Pupils or the forehead may follow its points.
_POSE = re.compile(r"yaw|pitch|roll|q[xyzw]|r[xyz]|r[0-3][0-3]|pose")
_MAPPABLE = re.compile(
    rf"image|image_(width|height)|frame|id|group|note|ignore|score|{_POSE.pattern}|[xy][12]|[xywh]"
    r"|box_xyxy|box_xywh|nose|nose_[xy]|edge|landmarks|landmark_\d+_[xy]"
)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|null|None")


def checked_mapping(columns: Mapping[str, str]) -> dict[str, str]:
    """The user's OURS=YOURS pairs, with ours as a `Table` knows them."""
    mapping = {column_key(ours): yours.strip() for ours, yours in columns.items()}
    if unknown := [ours for ours in mapping if not _MAPPABLE.fullmatch(ours)]:
        raise InputError(
            f"--column takes OURS=YOURS, and {unknown[0]!r} is not one of ours: image, frame, group, yaw, pitch, roll, "
            "qx to qw, r00 to r22, pose, x1, y1, x2, y2, x, y, w, h, box_xyxy, box_xywh, nose_x, nose_y, landmarks, ..."
        )
    return mapping


def maps_pose(mapping: Mapping[str, str]) -> bool:
    return any(map(_POSE.fullmatch, mapping))


def renamed(table: Table, mapping: Mapping[str, str]) -> Table:
    """A table as it was read, with the user's columns, or numbered runs of them, under our names."""
    if not mapping:
        return table
    moves: dict[str, str] = {}
    for ours, spelling in mapping.items():
        yours = column_key(spelling)
        if yours in table.twins and table.titles.count(spelling) == 1:
            moves[ours] = table.frame.columns[table.titles.index(spelling)]
        elif yours in table:
            moves[ours] = str(table.column(yours).name)
        elif run := [name for name in table.frame.columns if re.fullmatch(rf"{re.escape(yours)}_\d+", name)]:
            if not any(table.titles):  # The values after the image's name.
                run = [
                    name for name in run if name not in mapping.values() and table.frame[name].notna().any()
                ]
                moves |= {f"{ours}_{number}": name for number, name in enumerate(run)}
            else:
                moves |= {ours + name[len(yours) :]: name for name in run}
        else:
            raise InputError(f"{table.name}: no column {yours!r}; {listed(table)}")
    import pandas as pd

    kept = table.frame.drop(columns=list({*moves.values(), *filter(table.__contains__, moves)}))
    frame = pd.concat([kept, table.frame[list(moves.values())].set_axis(list(moves), axis=1)], axis=1)
    return replace(table, frame=frame, twins={k: v for k, v in table.twins.items() if k not in moves})


def listed(table: Table) -> str:
    names = list(table.frame.columns)
    return f"it has {', '.join(names[:30])}" + (", ..." if len(names) > 30 else "")


def first_present(table: Table, choices: Iterable[Sequence[str]]) -> Sequence[str]:
    """The first set of names that the table has in full, or none."""
    return next((names for names in choices if all(name in table for name in names)), ())


def _numbers(
    table: Table, choices: Iterable[Sequence[str]], lists: Iterable[str], count: int
) -> Floats | None:
    """`count` numbers a row, from a set of columns, from a run such as `pose_0`, or from cells that are lists."""
    if names := first_present(table, choices):
        return table.numbers(*names)
    for name in lists:
        if f"{name}_{count - 1}" in table and f"{name}_{count}" not in table:
            return table.numbers(*(f"{name}_{number}" for number in range(count)))
        if name in table:
            cells = [_NUMBER.findall(cell) for cell in table.text(name)]
            if any(len(cell) == count for cell in cells):
                rows = [cell if len(cell) == count else ["nan"] * count for cell in cells]
                return np.array([["nan" if n[0] in "nN" else n for n in row] for row in rows], float)
    return None


def has_pose(columns: Iterable[str]) -> bool:
    """Whether any of these columns looks like a rotation, in any convention."""
    pattern = rf"(\w+_)?(yaw|pitch|roll)(_\w+)?|q(uat)?_?[xyzw]|r[xyz]|[rm]11|({'|'.join(_POSE_LISTS)})(_0)?"
    return any(re.fullmatch(pattern, name) for name in columns)


def _angle_columns(convention: Euler) -> list[tuple[str, ...]]:
    units = ("_rad", "_(rad)", "_radians") if convention.radians else ("_deg", "_(deg)", "_degrees", "_(°)")
    forms = product(("", "pose_", "head_"), ("", *units))
    return [tuple(prefix + name + unit for name in convention.columns) for prefix, unit in forms]


def names_unit(table: Table, convention: Convention) -> bool:
    """Whether the columns of angles have the convention's unit in their names."""
    found = first_present(table, _angle_columns(convention)) if isinstance(convention, Euler) else ()
    return bool(found) and not found[0].endswith(convention.columns[0])


def read_pose(table: Table, convention: Convention) -> Floats:
    """Each row's rotation as it is written, (rows, *convention.shape). Columns go by name, lists by position."""
    names = convention.columns
    choices = [names]
    if isinstance(convention, Euler):
        choices = _angle_columns(convention)
    elif isinstance(convention, Quaternion):
        choices += [tuple(prefix + name[1] for name in names) for prefix in ("q_", "quat_", "quaternion_")]
    elif isinstance(convention, Matrix):
        side = range(convention.side)
        choices = [
            tuple(f"{letter}{row + first}{column + first}" for row in side for column in side)
            for letter, first in product("rm", (0, 1))
        ]
    values = _numbers(table, choices, _POSE_LISTS, len(names))
    if values is None and not any(table.titles):
        raise InputError(
            f"{table.name}: with no header, a row is an image and then {', '.join(names)}, but these rows have "
            f"{len(table.titles)} cells. Add a header, or name each column as in --column {names[0]}=column_2."
        )
    if values is None:
        raise InputError(
            f"{table.name}: the convention ({convention}) needs the columns {', '.join(names)}; {listed(table)}. "
            f"Name yours as in --column {names[0]}=NAME, or choose another --convention."
        )
    return values.reshape(-1, *convention.shape)


def read_landmarks(table: Table, scheme: str | None = None) -> tuple[Points | None, Table]:
    """The rows' points as `table_points` gives them, and the table without them: their `x1` is no box's."""
    points, names = table_points(table, load_schemes(scheme))
    for name in () if points else first_present(table, zip(_POINT_LISTS)):
        counts = Counter(len(_NUMBER.findall(cell)) for cell in table.text(name))
        usable = (count for count, _ in counts.most_common() if count >= 2 * LEAST_POINTS and count % 2 == 0)
        if (count := next(usable, 0)) and (values := _numbers(table, [], [name], count)) is not None:
            points = Points(values.reshape(len(table), -1, 2))
    if points is None:
        if "x3" in table and "x1" in table:
            raise InputError(
                f"{table.name}: x1, y1, x2, y2, x3, ... are neither a box nor a face's landmarks"
            )
        return None, table
    xy = without_placeholders(points.xy.astype(np.float32))
    return points._replace(xy=xy), table.with_frame(table.frame.drop(columns=names))


def _on_head(points: Points, table: Table, options: ReadOptions, has_box: bool) -> Floats | None:
    """A table's points as ours. Those of other schemes than iBUG's are read where a pose or a box is lacking."""
    if not options.scheme and points.keys is None and points.xy.shape[1] in _IBUG_COUNTS:
        return points.xy[:, :LANDMARK_COUNT]
    can_do_without = has_pose(table.frame.columns) and not options.scheme
    if can_do_without and has_box:
        return None
    try:
        return settle_alike(points, load_schemes(options.scheme), options.misfit)
    except BadSample as bad:
        if can_do_without:
            return None
        raise InputError(f"{table.name}: {bad}") from bad


def read_box(table: Table) -> Floats | None:
    """Each row's box as x1, y1, x2, y2, however it is written."""
    corners, sizes = (
        [[prefix + name for name in form.split()] for prefix, form in product(_BOX_PREFIXES, forms)]
        for forms in (_CORNERS, _SIZES)
    )
    if (box := _numbers(table, corners, ["box_xyxy"], 4)) is not None:
        return box
    if (box := _numbers(table, sizes, ["box_xywh"], 4)) is not None:
        return np.hstack([box[:, :2], box[:, :2] + box[:, 2:]])
    for name in ("box", "bbox"):
        if name in table or f"{name}_3" in table:
            raise InputError(
                f"{table.name}: {name} may hold two corners, or a corner and a size. "
                f"Say which with --column box_xyxy={name} or --column box_xywh={name}."
            )
    return None


def read_places(table: Table, options: ReadOptions, first_pixel: int = 0) -> dict[str, Array]:
    """All but the image and the pose, under the names of `LoadedReader.columns`."""
    points, table = read_landmarks(table, options.scheme)
    box = read_box(table)
    landmarks = None if points is None else _on_head(points, table, options, has_box=box is not None)
    nose_xy = _numbers(table, [("nose_x", "nose_y"), ("nosex", "nosey")], ["nose", "nose_xy"], 2)
    found: dict[str, Array | None] = {
        "landmarks": landmarks - first_pixel if first_pixel and landmarks is not None else landmarks,
        "source_box_xyxy": box,
        "nose_xy": None if nose_xy is None else without_placeholders(nose_xy),
        "edge_px": table.numbers("edge")[:, 0] if "edge" in table else None,
        "image_wh": _numbers(table, SIZE_COLUMNS, [], 2),
        "note": table.text("note") if "note" in table else None,
    }
    if landmarks is None:
        found["centre_mm"] = _numbers(table, [("centre_x_mm", "centre_y_mm", "centre_z_mm")], [], 3)
    for name in first_present(table, zip(GROUP_COLUMNS)):
        found["group"] = table.text(name)
    if "source" in table and "convention" in table:  # In another's table it may mean anything.
        found["source"] = table.text("source")
    if "ignore" in table:
        found["ignore"] = np.array([*map(is_set, table.text("ignore"))], bool)
    for name in ("landmarks", "source_box_xyxy", "nose_xy"):
        values = found[name]
        if values is not None and 0 < np.fmax.reduce(np.abs(values), axis=None, initial=0) < 2:
            raise InputError(
                f"{table.name}: the {name.removeprefix('source_').partition('_')[0]} columns hold fractions of the "
                "image. Multiply them by its width and height: positions are in pixels."
            )
    return {name: column for name, column in found.items() if column is not None}
