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
from hpe_convert.scoring.heads import first_heads
from hpe_convert.store import (
    Origin,
    Placement,
    Plan,
    Provenance,
    Shard,
    Store,
    is_store,
    make_shard,
    open_store,
)
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.errors import Skip
from hpe_datasets.io.frames import Entry, Frame, FrameSource, Unread
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.tables import format_csv
from hpe_datasets.io.video import write_video
from hpe_datasets.records import Heads, Item

COLUMNS = (
    *("id", "image", "score", "yaw", "pitch", "roll", "x1", "y1", "x2", "y2"),
    *("nose_x", "nose_y", "edge", "ignore", "rotation_frame", "convention", "learnt", "note"),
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
        yield [
            f"{entry.id}#{person}",
            entry.path,
            *values,
            int(ignore),
            frame,
            "300w-lp",
            1 if heads.learnt else None,
            "",
        ]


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
        columns = (pose2cube(*heads.pose), heads.box_xyxy, heads.edge_px, heads.euler_deg, heads.ignore)
        for cube, box, edge, angles, ignore in zip(*columns, strict=True):
            draw.draw_box(canvas, box)
            if ignore and heads.expected_error_deg is not None:  # A doubtful find has no pose worth showing.
                continue
            draw.draw_cube(canvas, cube, thickness=int(np.clip(edge / 100, 1, 8) + 0.5))
            x, y = np.clip(np.add(box[:2], (4, 13)), (2, 13), frame.size_wh).astype(int).tolist()
            draw.draw_text(canvas, "{:z.0f} {:z.0f} {:z.0f}".format(*angles), (x, y), draw.BOX)
    return canvas


def store_plan(job: str, frames: FrameSource, parts: list[Part], options: Mapping[str, object]) -> Plan:
    source = Provenance(frames.path.resolve().name, "predictions", "Poses are model-labelled.")
    if is_store(frames.path):  # The pictures stay under their own terms.
        earlier = open_store(frames.path).manifest.source
        source = source._replace(credit=f"{earlier.credit} {source.credit}".strip(), terms=earlier.terms)
    tasks = [partial(_shard, part.source, drafts) for part in parts for drafts in part.shard_drafts()]
    return Plan(job, tasks, source, frames.stamp(), options)


def _shard(source: FrameSource, drafts: list[Path]) -> Iterator[Shard]:
    results = list(read_drafts(drafts))
    yield Shard(skipped=[result.as_skip() for result in results if isinstance(result, Unread)])
    found = [result for result in results if isinstance(result, FoundHeads)]
    kept, images, sizes_wh = [], [], []
    for heads, frame in zip(found, source.part(heads.entry for heads in found).frames(), strict=True):
        if isinstance(frame, Unread):
            yield Shard(skipped=[frame.as_skip()._replace(heads=len(heads.person))])
            continue
        kept.append(heads)
        images.append(frame.encoded())
        sizes_wh.append(frame.size_wh)
    if not kept:
        return
    entries = [heads.entry for heads in kept]
    earlier = open_store(source.path) if entries[0].row is not None else None
    items = [Item(entry.id, entry.path, entry.file) for entry in entries]
    shard = make_shard(items, images, sizes_wh, _labels(kept, _groups(entries, earlier)))
    if kept[0].track:
        shard.image_columns.time_s = np.array([heads.time_s for heads in kept])
    if earlier is not None and (digest := earlier.images.digest) is not None:
        shard.image_columns.digest = digest[np.array([entry.row for entry in entries])]
    yield shard


def _groups(entries: list[Entry], earlier: Store | None) -> list[str]:
    """Each picture's group, unless its heads have tracks. The images of a store stay in theirs."""
    if earlier is not None:
        return list(earlier.heads.group[first_heads(earlier)[np.array([entry.row for entry in entries])]])
    return [entry.file.name if entry.file and entry.number is not None else entry.id for entry in entries]


def _labels(found: list[FoundHeads], groups: list[str]) -> Heads:
    def joined(name: str) -> Array:
        return np.concatenate([getattr(heads, name) for heads in found])

    item = np.repeat(np.arange(len(found)), [len(heads.person) for heads in found])
    score, ignore, extra = joined("score"), joined("ignore"), {"source_box_xyxy": joined("box_xyxy")}
    notes = [_FROM_BOX if np.isnan(each) else f"model-labelled, score {each:.2f}" for each in score]
    if found[0].landmarks is not None:
        extra["landmarks"] = joined("landmarks")
    if found[0].expected_error_deg is not None:
        extra["expected_error_deg"] = joined("expected_error_deg")
        notes = [
            f"{note}, too doubtful to learn from"
            if doubtful
            else f"{note}, likely within {error:.0f} degrees"
            for note, doubtful, error in zip(notes, ignore, extra["expected_error_deg"], strict=True)
        ]
    if found[0].track:
        extra["track"] = joined("track").astype(object)
    return Heads(
        item,
        list(extra["track"]) if found[0].track else [groups[at] for at in item],
        angles_to_matrix(joined("euler_deg")),
        joined("nose_xy"),
        joined("edge_px"),
        person=joined("person").tolist(),
        ignore=ignore,
        note=notes,
        # Not FROM_BOX, which `relabel` may place anew: these boxes are framed as the network's crops are.
        placement=np.where(np.isnan(score), Placement.ROUGH, Placement.MEASURED),
        origin=np.full(len(item), Origin.NETWORK),
        extra=extra,
    )
