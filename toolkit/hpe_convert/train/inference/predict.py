"""Predict head poses in images, folders and videos, and write them as a table, overlays or a store."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from hpe_convert.cube import pose2cube
from hpe_convert.drawing import draw
from hpe_convert.runtime.file_names import safe_names
from hpe_convert.runtime.outputs import free_path, write_whole
from hpe_convert.runtime.progress import progress_bar
from hpe_convert.store import (
    Plan,
    Provenance,
    Shard,
    StoreOptions,
    fingerprint,
    make_shard,
    open_store,
    run,
    split_evenly,
)
from hpe_convert.train.checkpoints import load_model
from hpe_convert.train.configs import DEFAULT_THRESHOLD
from hpe_convert.train.devices import Hardware
from hpe_convert.train.inference.find_heads import FoundHeads, Predictor
from hpe_convert.train.inference.frames import Frame, Frames, is_video
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io import video
from hpe_datasets.io.images import decode_image, encode_image
from hpe_datasets.io.tables import format_csv
from hpe_datasets.records import Heads, Item, RotationFrame

COLUMNS = (
    *("id", "image", "score", "yaw", "pitch", "roll", "x1", "y1", "x2", "y2"),
    *("nose_x", "nose_y", "edge", "ignore", "rotation_frame", "note"),
)
_VIDEO_FRAME_BYTES = 1 << 18  # Roughly, once encoded; it only sets the size of shards.
_NOTHING_FOUND = ("no_head", "no_box")


@dataclass(frozen=True)
class Prediction:
    """`found` has the pictures with heads, and `skipped` every other one with the reason."""

    found: list[FoundHeads]
    skipped: list[Skip]
    rotation_frame: str

    @property
    def head_count(self) -> int:
        return sum(len(heads.person) for heads in self.found)

    def to_csv(self) -> bytes:
        """A row per head, then a row with only an id and a note for each picture that gave none."""
        rows: list[list[object]] = [
            [f"{heads.item.id}#{person}", heads.item.path, *values, int(ignore), self.rotation_frame, ""]
            for heads in self.found
            for person, ignore, values in zip(
                heads.person,
                heads.ignore,
                np.column_stack([heads.score, heads.euler_deg, heads.box_xyxy, heads.nose_xy, heads.edge_px])
                .round(4)
                .tolist(),
                strict=True,
            )
        ]
        blank = [None] * (len(COLUMNS) - 3)
        rows += [[skip.id, skip.id, *blank, f"{skip.reason}: {skip.detail}"] for skip in self.skipped]
        return format_csv(COLUMNS, rows)


def predict(
    checkpoint: str | os.PathLike[str],
    source: str | os.PathLike[str],
    *,
    boxes: str | os.PathLike[str] | None = None,
    table: str | os.PathLike[str] | None = None,
    overlays: str | os.PathLike[str] | None = None,
    store: str | os.PathLike[str] | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    size: int | None = None,
    margin: float | None = None,
    stride: int = 1,
    device: str = "auto",
    overwrite: bool = False,
    progress: bool = True,
) -> Prediction:
    """Find the poses in `source`: an image, a video, a folder or zip of them, or a store.

    boxes: for a network that takes crops: a store, a table (image, x1, y1, x2, y2) or a checkpoint that finds heads.
    table, overlays, store: a CSV file, a folder of pictures and a store to write, each if given.
    threshold, size: the least confidence of a found head, and the input size in place of the trained one.
    margin: the fraction of each box to add on every side of its crop, in place of the trained one.
    stride: take every this-many-th frame of a video.
    """
    if not (0 <= threshold <= 1 and stride >= 1 and -0.4 <= (margin or 0) <= 4):
        raise InputError("--threshold must be from 0 to 1, --margin from -0.4 to 4, and --stride at least 1")
    frames = Frames(source, stride)
    listing = frames.listing()
    _check_outputs(frames, table, overlays, store, [checkpoint, boxes], overwrite)
    model = load_model(checkpoint)
    model.margin = model.margin if margin is None else margin
    on_gpu = Hardware(device).on_gpu  # type: ignore[arg-type]
    predictor = Predictor(model, boxes, threshold, size, "cuda" if on_gpu else "cpu")

    found, skipped = [], []
    total = None if any(is_video(item.image) for item in listing) else len(listing)
    with progress_bar("predict", total, "picture", show=progress) as advance:
        for result in predictor.run(frames.stream(listing)):
            if isinstance(result, Skip):
                skipped.append(result)
            else:
                found.append(result)
            advance()
    if not found and not any(skip.reason in _NOTHING_FOUND for skip in skipped):
        raise InputError(
            f"{source}: no picture could be read" + (f"; {skipped[0].detail}" if skipped else "")
        )
    if predictor.given and not found:
        raise InputError(
            f"{boxes}: none of its boxes is for a picture in {source}, such as {listing[0].path}"
        )
    prediction = Prediction(
        found, skipped + (predictor.given.unused() if predictor.given else []), model.rotation_frame
    )

    if table is not None:
        write_whole(Path(table), prediction.to_csv())
    if overlays is not None:
        _write_overlays(frames, listing, found, Path(overlays))
    if store is not None:
        options = {"checkpoint": Path(checkpoint).name, "threshold": threshold, "stride": stride}
        plan = _store_plan(frames, prediction, options)
        run(plan, store, StoreOptions(workers=1, overwrite=overwrite, progress=progress))
    return prediction


def _check_outputs(
    frames: Frames,
    table: str | os.PathLike[str] | None,
    overlays: str | os.PathLike[str] | None,
    store: str | os.PathLike[str] | None,
    inputs: Sequence[str | os.PathLike[str] | None],
    overwrite: bool,
) -> None:
    """Refuse, before any work, outputs that would replace an input or, unasked, anything else."""
    source = frames.tree.path.resolve()
    read = [source, *(Path(path).resolve() for path in inputs if path is not None)]
    outputs = [Path(path).resolve() for path in (table, overlays, store) if path is not None]
    for number, path in enumerate(outputs):
        if path in read:
            raise InputError(f"{path} is an input of this run. Write to another place.")
        if store is not None and number < len(outputs) - 1 and path.is_relative_to(outputs[-1]):
            raise InputError(f"{path} is in the store's folder. Write it beside the store.")
    for path in (Path(path) for path in (overlays, store) if path is not None):
        if path.is_file():
            raise InputError(f"{path} is a file. Give a folder's name.")
        if not overwrite and path.exists() and any(path.iterdir()):
            raise InputError(f"{path} exists. Pass --overwrite to replace it, or write to another place.")
    if overlays is not None and (
        source.is_relative_to(folder := Path(overlays).resolve()) or folder.is_relative_to(source)
    ):
        raise InputError(
            f"{overlays}: overlays could replace, or be taken for, the source's pictures. Use a folder apart."
        )
    if table is not None:
        free_path(table, overwrite)


def _overlay(frame: Frame, heads: FoundHeads | None) -> Array:
    canvas = draw.to_canvas(decode_image(frame.data) if isinstance(frame.data, bytes) else frame.data)
    if heads:
        for cube, box, edge, angles in zip(
            pose2cube(*heads.pose), heads.box_xyxy, heads.edge_px, heads.euler_deg, strict=True
        ):
            draw.draw_box(canvas, box)
            draw.draw_cube(canvas, cube, thickness=int(np.clip(edge / 100, 1, 8) + 0.5))
            corner = np.clip(box[:2] + (4, 13), (2, 13), frame.size_wh).astype(int)  # noqa: RUF005
            draw.draw_text(
                canvas, "{:.0f} {:.0f} {:.0f}".format(*angles), (int(corner[0]), int(corner[1])), draw.BOX
            )
    return canvas


def _write_overlays(
    frames: Frames, listing: Sequence[Item], found: Sequence[FoundHeads], folder: Path
) -> None:
    """A JPEG for each image with a head and an MP4 for each video with one, named by their ids."""
    by_id = {heads.item.id: heads for heads in found}
    videos = {heads.item.image for heads in found}

    names = dict(zip(listing, safe_names(item.id for item in listing), strict=True))

    def target(item: Item, suffix: str) -> Path:
        path = folder / (names[item] + suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    for frame in frames.read([item for item in listing if item.id in by_id and not is_video(item.image)]):
        if isinstance(frame, Frame):
            target(frame.item, ".jpg").write_bytes(encode_image(_overlay(frame, by_id[frame.item.id])))
    for item in listing:
        if is_video(item.image) and item.image in videos:
            drawn = (_overlay(f, by_id.get(f.item.id)) for f in frames.stream([item]) if isinstance(f, Frame))
            fps = (video.probe_video(frames.tree.root / item.path).fps or 25) / frames.stride
            video.write_video(target(item, ".mp4"), drawn, fps, crf="20", preset="veryfast")


def _store_plan(frames: Frames, prediction: Prediction, options: dict[str, object]) -> Plan:
    found = prediction.found
    files = [heads.item.image for heads in found]
    sizes = [file.size if file and not is_video(file) else _VIDEO_FRAME_BYTES for file in files]
    source = Provenance(frames.tree.path.name, "predictions", "Poses are model-labelled.")
    if frames.from_store:  # The pictures stay under their own terms.
        earlier = open_store(frames.tree.path).manifest["source"]
        source = source._replace(
            credit=f"{earlier['credit']} {source.credit}".strip(), terms=earlier["terms"]
        )
    return Plan(
        job="predict",
        tasks=[partial(_shard, frames, found[rows]) for rows in split_evenly(sizes)],
        source=source,
        fingerprint=fingerprint([prediction.to_csv(), files]),
        options=options,
        rotation_frame=cast(RotationFrame, prediction.rotation_frame),
        skipped=prediction.skipped,
        inputs=[frames.tree.path],
    )


def _shard(frames: Frames, found: Sequence[FoundHeads]) -> Iterator[Shard]:
    for heads, frame in zip(found, frames.read([heads.item for heads in found]), strict=True):
        count, item = len(heads.person), heads.item
        if isinstance(frame, Skip):
            yield Shard(skipped=[frame._replace(heads=count)])
            continue
        labels = Heads(
            np.zeros(count, int),
            [item.image.name if item.image and is_video(item.image) else item.id] * count,
            *heads.pose,
            person=heads.person,
            ignore=heads.ignore,
            note=[
                "approximate: model-labelled, placed from the box"
                if np.isnan(score)
                else f"model-labelled, score {score:.2f}"
                for score in heads.score
            ],
            extra={"source_box_xyxy": heads.box_xyxy},
        )
        yield make_shard([item], [frame.data], [frame.size_wh], labels)
