"""A review's decisions. Each write says what its author saw, and is refused if that is no longer so."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import count

import numpy as np

from hpe_convert.review import edits
from hpe_convert.review.edits import Edit
from hpe_convert.review.file import CorrectionsFile
from hpe_convert.store import (
    HeadColumns,
    ImageColumns,
    Shard,
    Store,
    ThermalColumns,
    fingerprint,
    split_head_id,
)
from hpe_convert.store.anchors import ADDED, Anchor, anchor_of
from hpe_convert.store.changes import changed, with_new_heads
from hpe_convert.store.corrections import is_crop
from hpe_convert.store.decision import POINT_COLUMNS, UNDECIDED, Decision
from hpe_convert.store.moves import known_affine
from hpe_convert.store.thermal_refit import Refitter
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError

NO_DECISION = Decision(UNDECIDED)
# Small enough to hold for every head. Points and meshes are read a head at a time.
_POSE_COLUMNS = tuple(
    column.name
    for column in (
        *(HeadColumns.id, HeadColumns.image, HeadColumns.cube, HeadColumns.rotation, HeadColumns.euler_deg),
        *(HeadColumns.box_xyxy, HeadColumns.ignore, HeadColumns.placement, HeadColumns.corrected),
        HeadColumns.expected_error_deg,
    )
)
_ACTIONS = {"accept": edits.accepted, "reject": edits.rejected, "reset": edits.reset}


class Stale(InputError):
    """The file says something else than the page did."""


class Session:
    """Heads go by the numbers that `CorrectionsFile` gives them. `decisions` are those of the last `refresh`."""

    def __init__(self, store: Store, file: CorrectionsFile) -> None:
        self.store, self.file = store, file
        self._names = [name for name in _POSE_COLUMNS if name in store.column_names]
        store.load(*self._names)
        self.decisions = file.read()
        self._steps: list[dict[int, tuple[Decision, Decision]]] = []
        self._stored_points = lru_cache(maxsize=32)(self._read_points)
        self._whole = lru_cache(maxsize=64)(self._labels_with_points)

    def refresh(self) -> None:
        """Take in what another program has written. Raises `InputError` while the file is faulty."""
        self.decisions = self.file.read()

    def decision(self, head: int) -> Decision:
        return self.decisions.get(head, NO_DECISION)

    def exists(self, head: int) -> bool:
        return 0 <= head < len(self.store) or head in self.decisions

    def revision(self, head: int) -> str:
        """What a page holds to show which decision it saw."""
        return fingerprint([self.decision(head)])[:16]

    def image_of(self, head: int) -> int:
        return int(self.store.heads.image[self.file.row_of(head)])

    def heads_in(self, image_row: int) -> list[int]:
        stored = range(*self.store.heads.image.searchsorted([image_row, image_row + 1]))
        added = enumerate(self.file.added, len(self.store))
        return [*stored, *(head for head, (_, row) in added if row in stored and head in self.decisions)]

    @cached_property
    def refitter(self) -> Refitter | None:
        manifest = self.store.manifest
        return Refitter.of(manifest, {name: (self.store.path / name).read_bytes() for name in manifest.files})

    def labels(self, head: int, *, points: bool = False, draft: Edit | None = None) -> Shard:
        """One head as a corrected store would hold it, with its `points` and mesh if asked. A `draft` is not saved."""
        decision = self._edited(head, draft) if draft else self.decision(head)
        if points or (decision.moves and self.store.thermal):
            return self._whole(head, decision)
        return self._labels(head, decision, {})

    def decide(self, seen: Mapping[int, str], action: str, edit: Edit | None = None) -> int | None:
        """`accept`, `reject`, `reset` or `edit` heads, given with the revisions that were seen: all, or none.

        Gives the number of the step, for `undo`, or None if nothing changed.
        """
        if action not in (*_ACTIONS, "edit"):
            raise InputError("expected accept, reject, reset or edit")
        for head, revision in seen.items():
            if revision != self.revision(head) or not self.exists(head):
                raise Stale(
                    f"{self.file.id_of(head)} was changed elsewhere. This is what the file says of it."
                )
        return self._write({head: self._after(head, action, edit or Edit()) for head in seen})

    def add(self, beside: int, values: Floats) -> tuple[int, int | None]:
        """A new head in the picture of another, with the six numbers of a pose. Gives it and the step."""
        image_row = self.image_of(beside)
        if is_crop(self.store.images, image_row):
            raise InputError("A crop holds one head. Add heads in a store of whole pictures.")
        others = self.heads_in(image_row)
        # Named by its place, so that two files' heads do not take each other's name.
        name = "{}#{}{:.0f}x{:.0f}".format(split_head_id(self.file.id_of(others[0]))[0], ADDED, *values[3:5])
        taken = set(map(self.file.id_of, others))
        name = next(one for n in count(1) if (one := name if n == 1 else f"{name}-{n}") not in taken)
        head = self.file.added_head(name, others[0])
        blank = Decision("add", ignore=True)
        return head, self._write({head: self._edited(head, Edit(values), blank)})

    def undo(self, step: int) -> list[int]:
        """Take back a step, unless one of its heads has been decided on since. Gives its heads."""
        if not 0 <= step < len(self._steps):
            raise InputError("there is nothing to undo")
        for head, (_, after) in self._steps[step].items():
            if repr(self.decision(head)) != repr(after):
                raise Stale(f"{self.file.id_of(head)} was changed elsewhere since, so that was not undone.")
        self._put({head: before for head, (before, _) in self._steps[step].items()})
        return list(self._steps[step])

    def _after(self, head: int, action: str, edit: Edit) -> Decision:
        if head >= len(self.store) and action in ("reject", "reset"):
            return NO_DECISION  # The store has no such head to reject.
        decision = self._edited(head, edit) if action == "edit" else _ACTIONS[action](self.decision(head))
        if decision.changes and decision.kind != "reject" and not decision.problem():
            # What could not be applied is not saved.
            labels = (
                self._whole(head, decision) if self.store.thermal else self._labels(head, decision, {})
            ).heads
            if np.isnan(labels.cube).any() and (not labels.ignore[0] or np.isfinite(decision.values).any()):
                raise InputError("This head has no pose yet. Turn it to fit the picture first.")
        return decision

    def _edited(self, head: int, edit: Edit, earlier: Decision | None = None) -> Decision:
        to_source = known_affine(self._to_source(head)[0])
        is_ignored = head < len(self.store) and bool(self.store.heads.ignore[head])
        frame = self.store.manifest.rotation_frame
        decision = edits.edited(earlier or self.decision(head), edit, to_source, frame, is_ignored)
        if problem := decision.problem():
            raise InputError(problem)
        return decision

    def _write(self, wanted: Mapping[int, Decision]) -> int | None:
        step = {}
        for head, decision in wanted.items():
            is_empty = decision.kind == UNDECIDED and not decision.comment
            after = NO_DECISION if is_empty else decision._replace(anchor=self._anchor(head, decision))
            if repr(after) != repr(before := self.decision(head)):
                step[head] = before, after
        if not step:
            return None
        self._put({head: after for head, (_, after) in step.items()})
        self._steps.append(step)
        return len(self._steps) - 1

    def _put(self, decisions: Mapping[int, Decision]) -> None:
        self.file.put({head: None if one is NO_DECISION else one for head, one in decisions.items()})
        self.refresh()

    def _anchor(self, head: int, decision: Decision) -> Anchor:
        x, y, digest = anchor_of(self.store.heads, self.store.images, self.file.row_of(head))
        if head >= len(self.store):
            x, y = (round(value, 1) for value in decision.values[3:5])
        return Anchor(x + 0.0, y + 0.0, digest)

    def _to_source(self, head: int) -> Floats:
        """(1, 2, 3), NaN for a whole picture."""
        to_source = self.store.images.to_source
        return (
            np.full((1, 2, 3), np.nan)
            if to_source is None
            else to_source[[self.image_of(head)]].astype(float)
        )

    def _labels(self, head: int, decision: Decision, more: Mapping[str, Array]) -> Shard:
        row, first = self.file.row_of(head), np.zeros(1, int)
        columns = {name: self.store.column(name)[row : row + 1] for name in self._names} | dict(more)
        columns |= {HeadColumns.image.name: first, ImageColumns.to_source.name: self._to_source(head)}
        is_refitted = decision.moves and ThermalColumns.canthus_covered.name in columns
        shard = Shard(columns, [self.store.image_bytes(self.image_of(head)) if is_refitted else b""])
        if head != row:
            shard = with_new_heads(shard, [0], [self.file.id_of(head)])[0].take(first, first + 1, first)
        if not decision.changes:
            return shard
        return changed(shard, {0: decision}, self.refitter if shard.thermal else None)

    def _labels_with_points(self, head: int, decision: Decision) -> Shard:
        return self._labels(head, decision, self._stored_points(self.file.row_of(head)))

    def _read_points(self, row: int) -> dict[str, Array]:
        names = (
            name
            for name in self.store.column_names
            if name in POINT_COLUMNS.values() or name.startswith(ThermalColumns.prefix)
        )
        return {name: self.store.take(name, [row]) for name in names}
