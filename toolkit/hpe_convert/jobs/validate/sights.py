"""What the models of `annotate` see where each label says that a head is."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hpe_convert.boxes import box_side, head_box
from hpe_convert.cube import Pose
from hpe_convert.finders.at_hand import Models, ask
from hpe_convert.finders.labeller import guess_in_box, head_at
from hpe_convert.finders.picture import Head, Picture
from hpe_convert.metrics import geodesic_deg
from hpe_convert.runtime.options import ParallelOptions
from hpe_convert.runtime.processes import run_calls
from hpe_convert.runtime.progress import progress_bar
from hpe_convert.store import Store
from hpe_convert.store.frames import open_frames
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.frames import Frame, FrameSource

_AGREES_DEG = 12.0  # A label this near to the mesh needs no second opinion.
_TASK_HEADS = 16


class Sight(NamedTuple):
    """What is at one label. Without a `head`: whether the models are sure of none, and of a face elsewhere."""

    head: Head | None = None
    is_empty: bool = False
    face_elsewhere: bool = False


def look(store: Store, rows: Array, models: Models, options: ParallelOptions) -> dict[int, Sight]:
    """The sight of each of these heads, by its row. Empty if the models see nobody in such pictures."""
    frames, heads = open_frames(store), store.heads.at(rows)
    images, pose = heads.image, heads.pose
    count = -(-len(rows) // _TASK_HEADS)
    # The first task is a trial, so it takes its heads from all over the store.
    trial = np.arange(0, len(rows), count)
    rest = np.delete(np.arange(len(rows)), trial)
    tasks = [trial, *(rest[start : start + _TASK_HEADS] for start in range(0, len(rest), _TASK_HEADS))]
    calls = [
        partial(
            _look,
            frames.part(frames.entries[image] for image in np.unique(images[task])),
            images[task],
            Pose(*(column[task] for column in pose)),
            models,
        )
        for task in tasks
    ]
    sights: dict[int, Sight] = {}
    with progress_bar("pictures", len(tasks), "part", show=options.progress) as advance:

        def done(first: int, number: int, seen: list[Sight]) -> None:
            sights.update(zip(rows[tasks[first + number]].tolist(), seen, strict=True))
            advance()

        run_calls(calls[:1], options, partial(done, 0))
        if not any(sight.head or sight.face_elsewhere for sight in sights.values()):
            return {}
        run_calls(calls[1:], options, partial(done, 1))
    return sights


def _look(frames: FrameSource, images: Array, labels: Pose, models: Models) -> list[Sight]:
    sights, boxes = [Sight()] * len(images), head_box(*labels)
    for frame in frames.frames():
        if not isinstance(frame, Frame):
            continue
        try:
            picture = Picture.of(frame)
        except BadSample:  # The check of the files reports it.
            continue
        for at in np.flatnonzero(images == frame.entry.row).tolist():
            sights[at] = _sight(picture, boxes[at], labels.rotation[at], models)
    return sights


def _sight(picture: Picture, box_xyxy: Floats, rotation: Floats, models: Models) -> Sight:
    """The cheapest look that settles it."""
    guess = partial(guess_in_box, picture=picture, box_xyxy=box_xyxy)
    head = ask(Models.FACES, guess)
    if not head.doubtful and geodesic_deg(head.rotation, rotation) < _AGREES_DEG:
        return Sight(head)
    if models is Models.ANY_SIDE:
        head = ask(models, guess)
    found = ask(models, partial(head_at, picture=picture, box_xyxy=box_xyxy)) if head.doubtful else head
    if found or models is Models.FACES:  # The mesh cannot tell an empty place from the back of a head.
        return Sight(found if found and not found.doubtful else None)
    least_px = float(box_side(box_xyxy)) / picture.step / 2
    faces = ask(Models.FACES, lambda search: search(picture, least_px))
    return Sight(None, True, any(not face.doubtful for face in faces))
