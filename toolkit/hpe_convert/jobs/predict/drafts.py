"""Find the heads of a source in tasks. What they find waits in draft files, so a run resumes and holds little."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import batched, groupby, islice
from pathlib import Path
from typing import NamedTuple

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

_DRAFT_FRAMES = 256  # A draft becomes a shard, which is held in memory.
_STORED_IMAGE_BYTES = 1 << 18  # Roughly; it only sets the size of tasks.
_SEEKABLE = (".mp4", ".mov", ".m4v")


class Part(NamedTuple):
    """Some images or one video, the drafts of their results in order, and how many pictures had a head."""

    source: FrameSource
    drafts: list[Path]
    found: int


def find_heads(
    source: FrameSource, finder: HeadFinder, stride: int, out: OutputDir, options: ParallelOptions
) -> list[Part]:
    """The drafts are kept with the unfinished work of `out`."""
    parts = list(_parts(source))
    spans = {
        f"heads-{at}-{span[0]}": (at, span) for at, part in enumerate(parts) for span in _spans(part, stride)
    }
    tasks = {
        name: partial(_find, name, parts[at], finder, stride, *span) for name, (at, span) in spans.items()
    }
    drafts, found, ended = [list[Path]() for _ in parts], [0] * len(parts), set()
    for (at, _), done in zip(spans.values(), run_tasks(out, tasks, options, "predict", "part"), strict=True):
        if at not in ended:  # A video counts up to its first damage, however it was cut into tasks.
            drafts[at] += [out.stage.folder / name for name in done["drafts"]]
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


def _spans(part: FrameSource, stride: int) -> list[tuple[int, int | None]]:
    """Each task's first frame and number of frames. The last reads to the end, whatever the header says."""
    length, first = 1, part.entries[0]
    if first.is_video and first.path.lower().endswith(_SEEKABLE):
        with suppress(InputError):  # Reading its frames gives the reason.
            length = max(probe_video(next(part.inputs())).frame_count, 1)
    count = _DRAFT_FRAMES * (1 + length // (1000 * _DRAFT_FRAMES * stride))
    *starts, last = range(0, length, count * stride)
    return [*((start, count) for start in starts), (last, None)]


def _find(
    name: str, part: FrameSource, finder: HeadFinder, stride: int, start: int, count: int | None, stage: Stage
) -> dict[str, object]:
    results = finder(islice(part.frames(start=start, stride=stride), count))
    drafts, found, damaged = list[str](), 0, False
    for batch in batched(results, max(_DRAFT_FRAMES, len(part.entries)), strict=False):
        drafts.append(f"{DRAFTS}/{name}-{len(drafts)}.json")
        stage.write(drafts[-1], json.dumps(batch, default=np.ndarray.tolist).encode())
        found += sum(isinstance(result, FoundHeads) for result in batch)
        damaged = isinstance(batch[-1], Unread) and batch[-1].reason in ("damaged_frame", "unreadable_video")
    return {"drafts": drafts, "found": found, "damaged": damaged}


def read_drafts(drafts: Iterable[Path]) -> Iterator[FoundHeads | Unread]:
    for draft in drafts:
        for (name, path, file, row, number), *fields in json.loads(draft.read_bytes()):
            file = file and File._make([*file[:-1], file[-1] and tuple(file[-1])])
            entry = Entry(name, path, file, row, number)
            if len(fields) == 2:
                yield Unread(entry, *fields)
            else:
                yield FoundHeads(entry, fields[0], fields[1], *map(np.array, fields[2:]))
