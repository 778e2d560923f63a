"""State that labels without its columns hold only as text. Nothing else reads a note or a name for its meaning."""

from collections.abc import Iterable

import numpy as np

from hpe_convert.store.schema import HeadColumns, Origin, Placement, split_head_id
from hpe_datasets.arrays import Array

CORRECTED_NOTE, REJECTED_NOTE = "corrected in review", "rejected in review"
STATE_COLUMNS = (HeadColumns.placement.name, HeadColumns.origin.name, HeadColumns.corrected.name)

# How the remarks that this tool writes begin.
_PLACEMENTS = (
    ("approximate: placed from the box", Placement.FROM_BOX),
    ("approximate: size guessed from the image", Placement.SIZE_GUESSED),
    ("approximate: placed from a stretched crop", Placement.ROUGH),
    ("approximate: model-labelled", Placement.ROUGH),
    ("approximate: placed through", Placement.ROUGH),
    ("approximate: a pixel is", Placement.ROUGH),
)
_ORIGINS = (
    ("fitted to the landmarks", Origin.LANDMARKS),
    ("model-labelled", Origin.NETWORK),
    ("approximate: model-labelled", Origin.NETWORK),
)


def state_from_notes(notes: Array) -> dict[str, Array]:
    """The `STATE_COLUMNS` of heads with these notes."""
    cells = notes.tolist()
    numbers = {note: number for number, note in enumerate(dict.fromkeys(cells))}
    states = np.array([_state(note) for note in numbers], np.uint8).reshape(-1, 3)
    placement, origin, corrected = states.T[:, np.fromiter(map(numbers.__getitem__, cells), int, len(cells))]
    return dict(zip(STATE_COLUMNS, (placement, origin, corrected.astype(bool)), strict=True))


def _state(note: str) -> tuple[Placement, Origin, bool]:
    remarks, corrected = [], False
    for remark in note.split("; "):
        if remark.startswith((CORRECTED_NOTE, REJECTED_NOTE)):
            corrected = remark.startswith(CORRECTED_NOTE)
            break  # The rest is a user's comment.
        remarks.append(remark)
    placements = (value for remark in remarks for start, value in _PLACEMENTS if remark.startswith(start))
    origins = (value for remark in remarks for start, value in _ORIGINS if remark.startswith(start))
    return next(placements, Placement.MEASURED), next(origins, Origin.JOB), corrected


def formats_from_text(source_format: str) -> list[str]:
    """The formats of a store's sources, where the manifest has them only joined into one name."""
    return source_format.split(" + ")


def are_300w_originals(head_ids: Iterable[str]) -> bool:
    """Whether heads of 300W-LP are all unwarped photographs, which that dataset marks only in their names."""
    return all(split_head_id(head_id)[0].endswith("_0") for head_id in head_ids)
