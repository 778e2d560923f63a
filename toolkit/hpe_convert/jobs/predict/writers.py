"""Found heads as the lines of a table, as overlays and as shards."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from hpe_convert.cube import pose2cube
from hpe_convert.drawing import draw
from hpe_convert.finders.heads import FoundHeads
from hpe_convert.jobs.predict.drafts import Part, read_drafts
from hpe_convert.runtime.runner import Task
from hpe_convert.runtime.stage import Stage
from hpe_convert.store import Origin, Placement, Plan, Provenance, Shard, is_store, make_shard, open_store
from hpe_datasets.arrays import Array
from hpe_datasets.errors import Skip
from hpe_datasets.io.frames import Entry, Frame, FrameSource, Unread
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.tables import format_csv
from hpe_datasets.io.video import write_video
from hpe_datasets.records import Heads, Item

COLUMNS = (
    *("id", "image", "score", "yaw", "pitch", "roll", "x1", "y1", "x2", "y2"),
    *("nose_x", "nose_y", "edge", "ignore", "rotation_frame", "convention", "note"),
)
_FROM_BOX = "approximate: model-labelled, placed from the box"


def table_rows(result: FoundHeads | Skip, header: bool) -> bytes:
    """A row per head, or one with only an id and a note for a picture that gave none."""
    if isinstance(result, Skip):
        blank, note = [None] * (len(COLUMNS) - 3), f"{result.reason}: {result.detail}"
        text = format_csv(COLUMNS, [[result.id, result.id, *blank, note]])
    else:
        text = format_csv(COLUMNS, _rows(result))
    return text if header else text.partition(b"\n")[2]


def table_lines(results: Iterable[FoundHeads | Skip]) -> Iterator[bytes]:
    return (table_rows(result, header=not at) for at, result in enumerate(results))


def _rows(heads: FoundHeads) -> Iterator[list[object]]:
    numbers = np.column_stack([heads.score, heads.euler_deg, heads.box_xyxy, heads.nose_xy, heads.edge_px])
    entry, frame = heads.entry, heads.rotation_frame
    for person, ignore, values in zip(heads.person, heads.ignore, numbers.round(4).tolist(), strict=True):
        yield [f"{entry.id}#{person}", entry.path, *values, int(ignore), frame, "300w-lp", ""]


def overlay_tasks(parts: list[Part], names: Mapping[Entry, str], stride: int) -> dict[str, Task]:
    """`names` are the entries' files, with no extension."""
    return {
        f"overlays-{at}": partial(_draw, part, {entry: names[entry] for entry in part.source.entries}, stride)
        for at, part in enumerate(parts)
        if part.found
    }


def _draw(part: Part, names: Mapping[Entry, str], stride: int, stage: Stage) -> None:
    """An MP4 for a video, or a JPEG for each picture with a head."""
    both = zip(part.source.frames(stride=stride), read_drafts(part.drafts), strict=False)
    sound = ((frame, result) for frame, result in both if isinstance(frame, Frame))
    if (first := part.source.entries[0]).is_video:
        fps = (part.source.fps(first) or 25) / stride
        drawn = (_overlay(*pair) for pair in sound)
        write_video(stage.path(f"{names[first]}.mp4"), drawn, fps, crf="20", preset="veryfast")
        return
    stacks = {entry.file: name for entry, name in names.items()}
    for frame, result in sound:
        if isinstance(result, FoundHeads):
            name = names.get(frame.entry) or f"{stacks[frame.entry.file]}/{frame.entry.number:06d}"
            stage.write(f"{name}.jpg", encode_image(_overlay(frame, result)))


def _overlay(frame: Frame, heads: FoundHeads | Unread) -> Array:
    canvas = draw.to_canvas(frame.pixels())
    if isinstance(heads, FoundHeads):
        each = zip(pose2cube(*heads.pose), heads.box_xyxy, heads.edge_px, heads.euler_deg, strict=True)
        for cube, box, edge, angles in each:
            draw.draw_box(canvas, box)
            draw.draw_cube(canvas, cube, thickness=int(np.clip(edge / 100, 1, 8) + 0.5))
            x, y = np.clip(np.add(box[:2], (4, 13)), (2, 13), frame.size_wh).astype(int).tolist()
            draw.draw_text(canvas, "{:.0f} {:.0f} {:.0f}".format(*angles), (x, y), draw.BOX)
    return canvas


def store_plan(frames: FrameSource, parts: list[Part], options: Mapping[str, object]) -> Plan:
    source = Provenance(frames.path.name, "predictions", "Poses are model-labelled.")
    if is_store(frames.path):  # The pictures stay under their own terms.
        earlier = open_store(frames.path).manifest.source
        source = source._replace(credit=f"{earlier.credit} {source.credit}".strip(), terms=earlier.terms)
    tasks = [partial(_shard, part.source, draft) for part in parts for draft in part.drafts]
    return Plan("predict", tasks, source, frames.stamp(), options)


def _shard(source: FrameSource, draft: Path) -> Iterator[Shard]:
    results = list(read_drafts([draft]))
    yield Shard(skipped=[result.as_skip() for result in results if isinstance(result, Unread)])
    found = [result for result in results if isinstance(result, FoundHeads)]
    for heads, frame in zip(found, source.part(heads.entry for heads in found).frames(), strict=True):
        count, entry = len(heads.person), heads.entry
        if isinstance(frame, Unread):
            yield Shard(skipped=[frame.as_skip()._replace(heads=count)])
            continue
        is_given = np.isnan(heads.score)
        labels = Heads(
            np.zeros(count, int),
            [entry.file.name if entry.file and entry.number is not None else entry.id] * count,
            *heads.pose,
            person=heads.person,
            ignore=heads.ignore,
            note=[_FROM_BOX if np.isnan(s) else f"model-labelled, score {s:.2f}" for s in heads.score],
            # Not FROM_BOX, which `relabel` may place anew: these boxes are framed as the network's crops are.
            placement=np.where(is_given, Placement.ROUGH, Placement.MEASURED),
            origin=np.full(count, Origin.NETWORK),
            extra={"source_box_xyxy": heads.box_xyxy},
        )
        item = Item(entry.id, entry.path, entry.file)
        yield make_shard([item], [frame.encoded()], [frame.size_wh], labels)
