"""What the rows of any table of labels share: the picture that each is about, and the usual other columns."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.io.files import split_suffix
from hpe_datasets.io.images import IMAGE_SUFFIXES
from hpe_datasets.io.names import FRAME_SUFFIXES, IMAGE_COLUMNS
from hpe_datasets.io.tables import Table
from hpe_datasets.io.video import VIDEO_SUFFIXES

FRAME_COLUMNS = ("frame", "frame_number", "frame_index", "frame_idx", "frame_id", "frame_no")
_VIDEO_COLUMNS = ("video", "video_path", "video_file", "video_name")
FILE_COLUMNS = (*IMAGE_COLUMNS, "input", *_VIDEO_COLUMNS)
GROUP_COLUMNS = ("group", "subject", "subject_id", "identity", "person", "person_id", "sequence", "video")
SIZE_COLUMNS = (("image_width", "image_height"), ("img_width", "img_height"))
SUMMARY_ROWS = ("total", "sum", "mean", "average")  # In place of a name. A mean of heads would pass for one.
STILL_SUFFIXES = IMAGE_SUFFIXES - {".tif", ".tiff"}
WHOLE_FILE, NO_FRAME = -1, -2  # In place of a frame's number. The second is for a video's row that lacks one.
_MOST_FRAMES = 10**9
_NOT_SET = ("", "0", "0.0", "false", "no", "n", "falsch", "faux", "falso")


def _ending_in(suffixes: Collection[str], then: str = "") -> re.Pattern[str]:
    return re.compile(rf"\.(?:{'|'.join(suffix[1:] for suffix in suffixes)}){then}$", re.MULTILINE)


_VIDEO, _STILL = _ending_in(VIDEO_SUFFIXES), _ending_in(STILL_SUFFIXES)
_NUMBERED = _ending_in(FRAME_SUFFIXES - STILL_SUFFIXES, r"#\d{1,9}")


class Pictures(NamedTuple):
    """For each row: a file's name, and the number of a frame in it, counted from 0."""

    files: Array
    frames: Array

    @property
    def names(self) -> Array:
        """As a frame source spells them: `a.jpg` or `clip.mp4#12`."""
        names, rows = self.files.copy(), np.flatnonzero(self.frames >= 0)
        names[rows] = [f"{file}#{n}" for file, n in zip(self.files[rows], self.frames[rows], strict=True)]
        return names


def is_set(cell: object) -> bool:
    """Whether a cell of a column such as `ignore` says yes."""
    return cell is not None and str(cell).strip().lower() not in _NOT_SET


def file_column(table: Table) -> str | None:
    """Of columns such as `image` and `path`, the one that holds file names."""

    def holds_files(name: str) -> bool:
        return bool(len(table)) and split_suffix(str(table.frame[name].iloc[0]).strip())[1] in FRAME_SUFFIXES

    has_frames = any(name in table for name in FRAME_COLUMNS)
    usual = [name for name in IMAGE_COLUMNS if name in table]
    others = [name for name in ("column_1", "input", *_VIDEO_COLUMNS) if name in table]
    # Beside a column of images, one of videos says where those were taken from.
    named = [
        name for name in (*usual, *others) if holds_files(name) and not (usual and name in _VIDEO_COLUMNS)
    ]
    return next(iter(named or usual or [name for name in others if has_frames and name != "column_1"]), None)


def read_pictures(table: Table, column: str, *, first_frame: int = 0, has_videos: bool = False) -> Pictures:
    """A column of frames counts for the files that are videos or stacks.

    Those show by their extension or by having several frames, unless it is known that the table `has_videos`.
    """
    files, frames = table.text(column), np.full(len(table), WHOLE_FILE)
    frames[is_video := _matching(files, _VIDEO)] = NO_FRAME
    if frame_column := next((name for name in FRAME_COLUMNS if name in table), None):
        import pandas as pd

        given = table.numbers(frame_column)[:, 0] - first_frame
        varies = pd.Series(given).groupby(files).transform("nunique").to_numpy() > 1
        counts = is_video | varies | ((has_videos or column in _VIDEO_COLUMNS) & ~np.isnan(given))
        counts &= ~_matching(files, _STILL) & (files != "")
        is_whole = (given >= 0) & (given < _MOST_FRAMES) & (given == np.floor(given))
        frames[counts] = np.where(is_whole, given, NO_FRAME)[counts]
    for row in np.flatnonzero(_matching(files, _NUMBERED)):
        files[row], _, number = files[row].rpartition("#")
        frames[row] = int(number)
    return Pictures(files, frames)


def _matching(names: Array, ending: re.Pattern[str]) -> Array:
    """One search of the whole column nearly always shows that no name has this ending."""
    if not ending.search("\n".join(names.tolist()).lower()):
        return np.zeros(len(names), bool)
    return np.array([ending.search(name.lower()) is not None for name in names.tolist()], bool)
