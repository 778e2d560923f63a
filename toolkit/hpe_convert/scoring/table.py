"""Anyone's predictions, as a table, tied to the heads and images of a store."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hpe_convert.boxes import bounding_box
from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.faults import Written
from hpe_convert.scoring.heads import first_heads
from hpe_convert.scoring.learnt import marked_learnt
from hpe_convert.scoring.matching import Predictions
from hpe_convert.scoring.predicted import Predicted
from hpe_convert.store import Store
from hpe_convert.store.export_record import EXPORT_RECORD, ExportRecord
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import Convention, standard_angles
from hpe_datasets.errors import InputError
from hpe_datasets.io.names import NameIndex
from hpe_datasets.io.tables import Table, read_file
from hpe_datasets.readers.table import columns as pose_columns
from hpe_datasets.readers.table.rows import Rows, read_rows
from hpe_datasets.rotation_frames import RotationFrame, parse_frame, settled_frame
from hpe_datasets.rotations import is_rotation

_CONFIDENCE_COLUMNS = ("score", "confidence", "conf", "facescore")


def read_named_rows(path: AnyPath, columns: Mapping[str, str] | None = None) -> tuple[Rows, Array, Array]:
    """A table's rows, with each one's id and the name of its picture. Either stands in for the other."""
    rows = read_rows(read_file(path), str(path), columns or {}, Path(path).stem, by_id=True)
    names = rows.pictures.names
    return rows, rows.table.text("id") if "id" in rows.table else names, names


def read_boxes(rows: Rows) -> Floats | None:
    """Each row's box; NaN where the row says that it has no head."""
    box = pose_columns.read_box(pose_columns.read_landmarks(rows.table)[1])
    return None if box is None else _with_heads(box, rows)


def _with_heads(values: Floats, rows: Rows) -> Floats:
    values = np.where(np.isfinite(values), values, np.nan)
    values[list(rows.headless)] = np.nan
    return values


def _angles(rows: Rows, given: str | None, record: ExportRecord | None) -> tuple[Convention, Floats]:
    convention, values = rows.read_pose(given, record.convention if record else None, default="300w-lp")
    table, values = rows.table, _with_heads(values, rows)
    rotation = convention.to_matrix(values)
    if (wrong := np.isfinite(rotation).all(axis=(1, 2)) & ~is_rotation(rotation)).any():
        raise InputError(f"{table.name}, line {table.lines[wrong.argmax()]}: the matrix is not a rotation")
    return convention, standard_angles(values, convention)


def _rotation_frame(rows: Rows, given: str | None, record: ExportRecord | None) -> RotationFrame:
    frame, name = rows.rotation_frame, rows.table.name
    if record:
        frame = settled_frame(frame, record.rotation_frame, name, EXPORT_RECORD)
    return settled_frame(frame, parse_frame(given or "", "--frame"), name, "--frame")


def _confidences(table: Table) -> Floats | None:
    for name in pose_columns.first_present(table, zip(_CONFIDENCE_COLUMNS)):
        if np.isfinite(score := table.numbers(name)[:, 0]).any():
            return np.where(np.isfinite(score), score, np.nan)
    return None


def read_predictions(
    path: AnyPath, store: Store, convention: str | None, columns: Mapping[str, str] | None, frame: str | None
) -> Predicted:
    """A row is tied to a head by the head's id; else by its image and its box; else by an image with one head."""
    labels, ids, names = read_named_rows(path, columns)
    table, record, notes = labels.table, ExportRecord.read(Path(path)), []
    written, euler_deg = _angles(labels, convention, record)
    frame, score = _rotation_frame(labels, frame, record), _confidences(table)

    by_id = {name: row for row, name in enumerate(store.heads.id)}
    head_row = np.array([by_id.get(name, -1) for name in ids], int)
    image_row, loose = store.heads.image[head_row], head_row < 0
    box = np.full((len(table), 4), np.nan)
    posed = np.isfinite(euler_deg).all(1)
    if loose.any():
        index = NameIndex(store.images.id.tolist(), store.images.path.tolist())
        image_row[loose] = [-1 if row is None else row for row in map(index.find, names[loose])]
        given = read_boxes(labels)
        box = box if given is None else given
        if given is None and (landmarks := pose_columns.read_landmarks(table)[0]) is not None:
            is_crowded = np.diff(first_heads(store))[image_row] > 1
            box[is_crowded] = bounding_box(landmarks.xy)[is_crowded]
        if 0 < np.fmax.reduce(np.abs(box), axis=None, initial=0) < 2:
            raise InputError(f"{table.name}: the boxes are fractions of the image. Give them in pixels.")
        bare = loose & posed & (image_row >= 0) & ~np.isfinite(box).all(1)
        head_row[bare] = _lone_heads(store, image_row[bare], table, bare)
    if not (known := image_row >= 0).any():
        example = f"it has {ids[0]!r}" if len(table) else "it has no rows"
        raise InputError(
            f"{table.name}: no row names a head or an image of {store.path}; "
            f"{example}, and the store has {store.heads.id[0]!r}"
        )
    head_row[_outdone(store, np.where(posed, head_row, -1), score, table)] = -1
    if not known.all():
        notes.append(
            f"{(~known).sum():,} rows name nothing in the store, or several images, such as {ids[~known][0]!r}"
        )
    if (known & ~posed).any():
        notes.append(
            f"{(known & ~posed).sum():,} rows have no pose, such as line {table.lines[known & ~posed][0]}"
        )

    used = known & (posed | np.isfinite(box).all(1))  # A box with no pose still counts for AP.
    predictions = Predictions(head_row, image_row, box, euler_deg, score=score).take(used)
    how = "by box" if (predictions.head_row < 0).any() else "by id"
    learnt = np.isin(store.heads.image, image_row[marked_learnt(table)])
    phrase = f"the table's own; rows matched {how}"
    return Predicted(predictions, phrase, frame, tuple(notes), Written(written), learnt, from_file=True)


def _outdone(store: Store, head_row: Array, score: Floats | None, table: Table) -> Array:
    """The rows that are about the same head as a more confident one. Two that are as confident are refused."""
    rank = np.zeros(len(head_row)) if score is None else -np.nan_to_num(score)
    order = np.lexsort((rank, head_row))
    order = order[head_row[order] >= 0]
    is_later = np.diff(head_row[order], prepend=-1) == 0
    for at in np.flatnonzero(is_later[1:] & ~is_later[:-1] & (np.diff(rank[order]) == 0))[:1]:
        first, second = table.lines[order[at : at + 2]]
        name = store.heads.id[head_row[order[at]]]
        raise InputError(f"{table.name}, lines {first} and {second}: two predictions for {name}")
    return np.asarray(order[is_later])


def _lone_heads(store: Store, image_rows: Array, table: Table, bare: Array) -> Array:
    """The one head that counts in each of these images; an image's first head if all are ignored."""
    counted = np.flatnonzero(~store.heads.ignore)
    counts = np.bincount(store.heads.image[counted], minlength=store.image_count)[image_rows]
    if (counts > 1).any():
        raise InputError(
            f"{table.name}, line {table.lines[bare][counts.argmax()]}: this image has {counts.max()} heads. "
            "Give each row a head's id, or a box (x1, y1, x2, y2)."
        )
    heads = first_heads(store)[:-1]
    heads[store.heads.image[counted]] = counted
    return np.asarray(heads[image_rows])
