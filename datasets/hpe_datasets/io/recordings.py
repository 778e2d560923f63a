"""Which frames follow one another in time: those of a video, and stacks and numbered files that look like one.

Numbered files are as often stills of different people, so their pixels decide.
"""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import split_suffix
from hpe_datasets.io.frames import Entry, Frame, FrameSource

_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})([^\d/]*)", re.DOTALL)
_LEAST_FRAMES, _SAMPLED_PAIRS, _THUMBNAIL_PX = 3, 9, 40
# In the unit of `change`. A seated person is under the first; two people's stills are over the second.
_STILL_CHANGE, _CUT_CHANGE = 0.06, 0.3


class Recording(NamedTuple):
    """`name` is a file's path, or that of numbered files with `*` for the number.

    `cut_change` is the least `change` from one frame to the next that may start a new scene.
    """

    name: str
    entries: Sequence[Entry]
    cut_change: float = math.inf


class Cuts:
    """Finds where numbered files or a stack go on with another scene. Movement builds up; a cut is sudden."""

    def __init__(self, recording: Recording | None, state: list[Any] | None = None) -> None:
        self._least = recording.cut_change if recording else math.inf
        self._last: Array | None = np.array(state[0]) if state else None
        self._last_change: float = state[1] if state else 0.0

    def is_cut(self, values: Array) -> bool:
        """Whether this frame (h, w) starts a scene, after the one that was given before."""
        if self._least == math.inf:
            return False
        last, self._last = self._last, thumbnail(values)
        limit = min(max(3 * self._last_change, self._least), 2 * self._least)
        self._last_change = 0.0 if last is None else change(last, self._last)
        return self._last_change > limit

    def state(self) -> list[Any] | None:
        return None if self._last is None else [self._last.tolist(), self._last_change]


type Judgement = Callable[[], Recording | None]


def find_recordings(
    source: FrameSource,
    sequences: str = "auto",
    run: Callable[[list[Judgement]], Iterable[Recording | None]] = lambda calls: map(operator.call, calls),
) -> list[Recording]:
    """`sequences` says what stacks and numbered files are: `recordings`, `stills` or `auto`.

    `run` makes the picklable calls that look at their pixels, and gives the results in order.
    """
    found, numbered, calls = [], defaultdict(list), list[Judgement]()

    def judge(recording: Recording, frames: Sequence[Entry]) -> None:
        if sequences == "recordings":
            found.append(recording)
        elif len(frames) >= _LEAST_FRAMES:
            calls.append(partial(_judged, source.part(frames), recording))

    for entry in source.entries:
        if entry.file is None or entry.number is not None:
            continue
        stem = split_suffix(entry.path)[0]
        if entry.is_video:
            found.append(Recording(entry.path, [entry]))
        elif sequences == "stills":
            continue
        elif (length := source.stack_length(entry)) > 1:
            frames = [entry.frame(number) for number in range(length)]
            judge(Recording(entry.path, [entry]), frames)
        elif parts := _LAST_NUMBER.fullmatch(stem):
            numbered[f"{parts[1]}*{parts[3]}{entry.path[len(stem) :]}"].append((int(parts[2]), entry))
    for name, members in numbered.items():
        numbers, entries = zip(*sorted(members, key=lambda member: member[0]), strict=True)
        if len(set(numbers)) == len(numbers) > 1:
            judge(Recording(name, entries), entries)
    return [*found, *filter(None, run(calls))]


def thumbnail(values: Array) -> Array:
    """What `change` compares of a frame (h, w)."""
    import cv2

    step = max(1, min(values.shape) // (4 * _THUMBNAIL_PX))
    known = np.nan_to_num(values[::step, ::step].astype(np.float32), posinf=0, neginf=0)
    return cv2.resize(known, (_THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA).astype(float)


def change(first: Array, second: Array) -> float:
    """How much two thumbnails differ where they differ most, as a share of their contrast."""
    difference = np.sort(np.abs(first - second), axis=None)
    return float(difference[-len(difference) // 20 :].mean() / max(np.ptp(first), np.ptp(second), 1e-9))


def _judged(source: FrameSource, recording: Recording) -> Recording | None:
    """In a recording, neighbours are nearly the same, or far more alike than frames that lie apart."""
    frames = source.entries
    starts = np.unique(np.linspace(0, len(frames) - 2, _SAMPLED_PAIRS).astype(int)).tolist()
    wanted, seen, sizes = sorted({*starts, *(start + 1 for start in starts)}), {}, set()
    for at, frame in zip(wanted, source.part(frames[at] for at in wanted).frames(), strict=False):
        try:
            if isinstance(frame, Frame):
                seen[at] = thumbnail(frame.thermal().values)
                sizes.add(frame.size_wh)
        except BadSample:
            continue  # Reading it in its turn gives the reason.
    near = [change(seen[at], seen[at + 1]) for at in starts if at in seen and at + 1 in seen]
    if len(sizes) != 1 or len(near) < _LEAST_FRAMES - 1:
        return None
    far = [change(*pair) for pair in combinations((seen[at] for at in starts if at in seen), 2)]
    usual = float(np.median(near))
    if usual < _STILL_CHANGE or usual < min(_CUT_CHANGE, 0.6 * np.median(far)):
        return recording._replace(cut_change=max(_CUT_CHANGE, 3 * usual))
    return None
