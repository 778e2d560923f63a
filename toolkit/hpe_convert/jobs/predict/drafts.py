"""Find the heads of a source in tasks. What they find waits in draft files, so a run resumes and holds little."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import batched, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpe_convert.finders.heads import FoundHeads, HeadFinder
from hpe_convert.runtime.options import ParallelOptions
from hpe_convert.runtime.output_dir import OutputDir
from hpe_convert.runtime.runner import run_tasks
from hpe_convert.runtime.stage import DRAFTS, Stage
from hpe_convert.store import split_evenly
from hpe_datasets.errors import InputError
from hpe_datasets.io.files import File
from hpe_datasets.io.frames import Entry, FrameSource, Unread
from hpe_datasets.io.video import probe_video

_DRAFT_FRAMES = 256  # In a shard of a video, which is held in memory.
_STORED_IMAGE_BYTES = 1 << 18  # Roughly; it only sets the size of tasks.
_MOST_TASKS = 1000
_SEEKABLE = (".mp4", ".mov", ".m4v")


class Part(NamedTuple):
    """Some images or one video, its drafts in order with their numbers of results, and how many had a head."""

    source: FrameSource
    drafts: dict[Path, int]
    found: int

    def shard_drafts(self) -> Iterator[list[Path]]:
        """The drafts in runs that each make a shard."""
        run, total = list[Path](), 0
        for draft, count in self.drafts.items():
            if run and total + count > max(_DRAFT_FRAMES, len(self.source.entries)):
                yield run
                run, total = [], 0
            run.append(draft)
            total += count
        if run:
            yield run


class _Span(NamedTuple):
    """A task's entries, first frame and number of frames. None reads to the end, whatever a header says."""

    source: FrameSource
    start: int = 0
    length: int | None = None


def find_heads(
    source: FrameSource,
    finder: HeadFinder,
    stride: int,
    task_frames: int | None,
    out: OutputDir,
    options: ParallelOptions,
    title: str,
) -> list[Part]:
    """The drafts are kept with the unfinished work of `out`. Without `task_frames`, a task makes a whole shard."""
    parts = list(_parts(source))
    if task_frames:
        task_frames = max(task_frames, len(source.entries) // _MOST_TASKS)
    spans = {
        f"heads-{at}-{number}": (at, span)
        for at, part in enumerate(parts)
        for number, span in enumerate(_spans(part, stride, task_frames))
    }
    tasks = {name: partial(_find, name, finder, stride, span) for name, (_, span) in spans.items()}
    drafts, found, ended = [dict[Path, int]() for _ in parts], [0] * len(parts), set()
    for (at, _), done in zip(spans.values(), run_tasks(out, tasks, options, title, "part"), strict=True):
        if at not in ended:  # A video counts up to its first damage, however it was cut into tasks.
            drafts[at] |= {out.stage.folder / name: count for name, count in done["drafts"].items()}
            found[at] += done["found"]
        if done["damaged"]:
            ended.add(at)
    return [*map(Part, parts, drafts, found, strict=True)]


def _parts(source: FrameSource) -> Iterator[FrameSource]:
    for is_video, run in groupby(source.entries, lambda entry: entry.is_video):
        entries = list(run)
        if is_video:
            yield from source.part(entries).parts(1)
        else:
            sizes = [entry.file.size if entry.file else _STORED_IMAGE_BYTES for entry in entries]
            yield from (source.part(entries[rows]) for rows in split_evenly(sizes))


def _spans(part: FrameSource, stride: int, task_frames: int | None) -> list[_Span]:
    if not (first := part.entries[0]).is_video:
        return [*map(_Span, part.parts(task_frames or len(part.entries)))]
    length = 1
    if first.path.lower().endswith(_SEEKABLE):
        with suppress(InputError):  # Reading its frames gives the reason.
            length = max(probe_video(next(part.inputs())).frame_count, 1)
    # A task first decodes its way from a key frame, so a short one would spend most of its time on that.
    least = min(4 * task_frames, _DRAFT_FRAMES) if task_frames else _DRAFT_FRAMES
    count = least * (1 + length // (_MOST_TASKS * least * stride))
    *starts, last = range(0, length, count * stride)
    return [*(_Span(part, start, count) for start in starts), _Span(part, last)]


def _find(name: str, finder: HeadFinder, stride: int, span: _Span, stage: Stage) -> dict[str, object]:
    found, damaged = 0, False

    def counted() -> Iterator[FoundHeads | Unread]:
        nonlocal found, damaged
        for result in finder(islice(span.source.frames(start=span.start, stride=stride), span.length)):
            found += isinstance(result, FoundHeads)
            damaged = isinstance(result, Unread) and result.reason in ("damaged_frame", "unreadable_video")
            yield result

    drafts = write_drafts(counted(), name, stage, len(span.source.entries))
    return {"drafts": drafts, "found": found, "damaged": damaged}


def write_drafts(
    results: Iterable[FoundHeads | Unread], name: str, stage: Stage, entry_count: int = 1
) -> dict[str, int]:
    """The names of the files, with the number of results in each."""
    drafts: dict[str, int] = {}
    for batch in batched(results, max(_DRAFT_FRAMES, entry_count), strict=False):
        drafts[draft := f"{DRAFTS}/{name}-{len(drafts)}.json"] = len(batch)
        stage.write(draft, json.dumps(batch, default=np.ndarray.tolist).encode())
    return drafts


def read_drafts(drafts: Iterable[Path]) -> Iterator[FoundHeads | Unread]:
    for draft in drafts:
        for (name, path, file, row, number), *fields in json.loads(draft.read_bytes()):
            file = file and File._make([*file[:-1], file[-1] and tuple(file[-1])])
            entry = Entry(name, path, file, row, number)
            if len(fields) == 2:
                yield Unread(entry, *fields)
            else:
                frame, person, *columns, track, time_s, learnt = fields
                arrays: list[Any] = [column and np.array(column) for column in columns]
                yield FoundHeads(entry, frame, person, *arrays)._replace(
                    track=track, time_s=time_s, learnt=learnt
                )
