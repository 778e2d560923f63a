"""One store's labels as predictions for another, such as a model's labels against a dataset's."""

import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import box_iou
from hpe_convert.scoring.faults import Written
from hpe_convert.scoring.heads import first_heads, label_boxes, usable_rows
from hpe_convert.scoring.matching import Predictions
from hpe_convert.scoring.predicted import Predicted
from hpe_convert.store import Store, split_head_id
from hpe_datasets.arrays import Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.names import NameIndex


def _to_source(store: Store) -> Floats:
    """For each image, the transform to the pixels of the picture that it was cut from."""
    own = store.images.to_source
    return np.broadcast_to(np.eye(2, 3), (store.image_count, 2, 3)) if own is None else own.astype(float)


def read_other_store(other: Store, store: Store) -> Predicted:
    """An id ties only a picture's one head, as two sources may number several differently. Boxes tie the rest."""
    rows = usable_rows(other, np.arange(len(other)))
    ids, own_image = other.heads.id[rows], other.heads.image[rows]
    by_id = {name: row for row, name in enumerate(store.heads.id)}
    head_row = np.array([by_id.get(name, -1) for name in ids], int)
    index = NameIndex(store.images.id.tolist(), store.images.path.tolist())
    image_row = store.heads.image[head_row]
    for at in np.flatnonzero(head_row < 0).tolist():
        names = (other.images.id[own_image[at]], split_head_id(ids[at])[0], other.images.path[own_image[at]])
        image_row[at] = next((row for row in map(index.find, names) if row is not None), -1)
    if not (known := image_row >= 0).any():
        raise InputError(f"{other.path} has no head with a pose in any picture of {store.path}")

    across = transforms.compose(_to_source(other)[own_image], transforms.invert(_to_source(store)[image_row]))
    box = transforms.transform_box(label_boxes(other)[rows], across)
    is_crowded = (np.diff(first_heads(store))[image_row] > 1) | (np.diff(first_heads(other))[own_image] > 1)
    head_row[is_crowded | (box_iou(box, label_boxes(store)[head_row]) == 0)] = -1
    notes = []
    if not known.all():
        notes.append(
            f"{(~known).sum():,} of its heads are in no picture of the store, such as {ids[~known][0]!r}"
        )
    if len(rows) < len(other):
        notes.append(f"{len(other) - len(rows):,} of its heads are ignored or have no pose, and are left out")
    predictions = Predictions(head_row, image_row, box, other.heads.euler_deg[rows].astype(float)).take(known)
    phrase = "the other store's; heads matched by picture and box"
    return Predicted(
        predictions, phrase, other.manifest.rotation_frame, tuple(notes), Written(adjustable=False)
    )
