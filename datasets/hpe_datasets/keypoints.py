"""Face keypoints, from OpenPose's JSON files or from a table.

People are (P, 5, 3): x, y and confidence of the points in `POINTS`. From a table with canthi they are
(P, 7, 3), and end in the `CANTHI`. A missing point is NaN, NaN, 0.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.files import File, FileTree, split_suffix
from hpe_datasets.io.named_rows import FILE_COLUMNS, NO_FRAME, file_column, read_pictures
from hpe_datasets.io.names import NameIndex, without_kind_folders
from hpe_datasets.io.tables import Table, read_table
from hpe_datasets.io.text import parse_json

POINTS = ("right_eye", "left_eye", "nose", "right_ear", "left_ear")
CANTHI = ("right_canthus", "left_canthus")
# The bare side is how results name them.
_OTHER_NAMES = {
    f"{side}_canthus": (f"{side}_inner_canthus", f"canthus_{side}", side) for side in ("right", "left")
}
# By the number of points in OpenPose's body model: BODY_25 and COCO-18.
_OPENPOSE_ROWS = {25: [15, 16, 0, 17, 18], 18: [14, 15, 0, 16, 17]}
_OPENPOSE_ENDING = re.compile(r"(_keypoints)?\.json$", re.IGNORECASE)
_FRAME_ENDING = re.compile(r"#(\d{1,12})$|_(\d{12})$")


def has_openpose_name(file: File) -> bool:
    return file.name.lower().endswith("_keypoints.json")


def parse_openpose(data: bytes, name: str = "keypoints") -> Floats:
    """The people (P, 5, 3) of one OpenPose file, in its order. Raises `BadSample` for any other file."""
    try:
        people = parse_json(data)["people"]
        bodies = [
            np.array(person.get("pose_keypoints_2d", person.get("pose_keypoints")), float).reshape(-1, 3)
            for person in people
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadSample(
            "bad_keypoints", f"{name}: not OpenPose JSON with people[].pose_keypoints_2d ({error})"
        ) from error
    if odd := {len(body) for body in bodies} - set(_OPENPOSE_ROWS):
        raise BadSample("bad_keypoints", f"{name}: {min(odd)} points; BODY_25 has 25 and COCO 18")
    points = mark_missing(np.reshape([body[_OPENPOSE_ROWS[len(body)]] for body in bodies], (-1, 5, 3)))
    _require_pixels(points, name)
    return points


def mark_missing(points: Floats) -> Floats:
    """Points (..., 3) with NaN, NaN, 0 for those that are unknown, of no confidence or at (0, 0)."""
    known = np.isfinite(points).all(axis=-1) & (points[..., 2] > 0) & points[..., :2].any(axis=-1)
    return np.where(known[..., None], points, (np.nan, np.nan, 0))


def read_keypoint_table(path: str | os.PathLike[str]) -> dict[str, Floats]:
    """The people of each image named in a table that has one row a face.

    The columns are `image`, then `nose_x`, `nose_y` and optionally `nose_confidence` for each of `POINTS`
    and `CANTHI` that it has. A `frame` column makes the names `image#frame`.
    """
    table = read_table(path, FILE_COLUMNS)
    points, rows = keypoints_of_rows(table), defaultdict(list)
    if (column := file_column(table)) is None:
        raise InputError(f"{table.name}: no column is called image")
    pictures = read_pictures(table, column, has_videos=True)
    if (unnumbered := pictures.frames == NO_FRAME).any():
        line = table.lines[unnumbered.argmax()]
        raise InputError(f"{table.name}, line {line}: expected a column frame with a whole number, from 0")
    for row, name in enumerate(pictures.names):
        rows[name.replace("\\", "/").removeprefix("./")].append(row)
    return {name: points[chosen] for name, chosen in rows.items()}


def names_of(point: str) -> tuple[str, ...]:
    """What a table may call one of the `POINTS` or `CANTHI`, best first."""
    return point, *_OTHER_NAMES.get(point, ())


def keypoints_of_rows(table: Table) -> Floats:
    """The person in each row of such a table."""
    given = {
        row: name
        for row, point in enumerate((*POINTS, *CANTHI))
        for name in names_of(point)[::-1]
        if f"{name}_x" in table
    }
    canthi = sum(row >= len(POINTS) for row in given)
    if len(given) < 3 and canthi < 2:
        raise InputError(
            f"{table.name}: needs columns NAME_x and NAME_y for {' and '.join(CANTHI)}, "
            f"or for at least three of {', '.join(POINTS)}"
        )

    points = np.full((len(table), 7 if canthi else 5, 3), (np.nan, np.nan, 1))
    for row, point in given.items():
        for axis, ending in enumerate(("x", "y", "confidence")):
            if axis < 2 or f"{point}_confidence" in table:
                points[:, row, axis] = _numbers(table, f"{point}_{ending}")
    points[..., 2] = np.nan_to_num(points[..., 2], nan=1)
    points = mark_missing(points)
    _require_pixels(points, table.name)
    return points


def _numbers(table: Table, column: str) -> Floats:
    values = table.numbers(column)[:, 0]
    cells = table.frame[column]
    for row in np.flatnonzero(np.isnan(values) & cells.notna().to_numpy()):
        if str(cells.iloc[row]).strip().lower() not in ("", "nan", "na", "n/a", "null", "none", "-"):
            raise InputError(f"{table.name}, line {table.lines[row]}: {cells.iloc[row]!r} is no {column}")
    return values


def _require_pixels(points: Floats, name: str) -> None:
    known = points[points[..., 2] > 0][:, :2]
    if len(known) and np.abs(known).max() <= 1.5:
        raise BadSample(
            "bad_keypoints", f"{name}: coordinates are fractions, not pixels (OpenPose: --keypoint_scale 0)"
        )


def _read_openpose(tree: FileTree, file: File) -> Floats:
    return parse_openpose(tree.read(file), file.name)


class KeypointFiles:
    """Keypoints by image, from a table, a mapping, or one OpenPose file or a folder or zip of them.

    Attributes:
        readers: for each key, a small picklable call that gives its people or raises `BadSample`.
        frames: for each name of an image or video, its keys by frame number; an image's number is None.
        stamps: values that change when the keypoints do.
    """

    def __init__(self, path: str | os.PathLike[str] | Mapping[str, Floats]) -> None:
        self.readers: dict[str, Callable[[], Floats]]
        self.stamps: list[object]
        self.is_one_file = False
        if not isinstance(path, Mapping) and (
            Path(path).is_dir() or Path(path).suffix.lower() in (".json", ".zip")
        ):
            tree = FileTree(path)
            self.is_one_file = tree.is_one_file
            files = [file for file in tree.files if split_suffix(file.name)[1] == ".json"]
            # Beside files with OpenPose's own ending, other JSON is something else.
            files = [file for file in files if has_openpose_name(file)] or files
            self.readers = {_OPENPOSE_ENDING.sub("", f.name): partial(_read_openpose, tree, f) for f in files}
            self.stamps = [*files]
        else:
            people = path if isinstance(path, Mapping) else read_keypoint_table(path)
            self.readers = {key: points.copy for key, points in people.items()}
            self.stamps = [*people, *(points.tobytes() for points in people.values())]
        if not self.readers:
            raise InputError(f"{path}: holds no keypoints (OpenPose .json files, or rows of a table)")
        self.frames: dict[str, dict[int | None, str]] = {key: {None: key} for key in self.readers}
        for key in self.readers:
            if ending := _FRAME_ENDING.search(key):
                self.frames.setdefault(key[: ending.start()], {})[int(ending[1] or ending[2])] = key
        self._names = list(self.frames)
        self._index = NameIndex(self._names, [without_kind_folders(name) for name in self._names])

    def key_for(self, name: str, *, name_is_unique: bool = True) -> str | None:
        """The name in `frames` of an image's or a video's path, spelled with or without the extension.

        Either side may have more folders than the other, unless another image has the same file name.
        """
        for spelling in (name, without_kind_folders(name)):
            if name_is_unique:
                rows = self._index.candidates(spelling)
            elif "/" in spelling:
                rows = self._index.same(spelling) or self._index.deeper(spelling)
            else:
                rows = self._index.same(spelling) if spelling == name else []
            if rows:
                return self._names[rows[0]] if len(rows) == 1 else None
        return None
