"""What the editor shows and what it saves. The page works in the pixels of a view; the file, in the source's."""

from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hpe_convert import transforms
from hpe_convert.cube import Pose
from hpe_convert.drawing.view import doubtful_view
from hpe_convert.jobs.validate import Validation
from hpe_convert.runtime.stage import write_whole
from hpe_convert.store import Store
from hpe_convert.store.anchors import anchor_of, id_key
from hpe_convert.store.corrections import (
    Corrections,
    Decision,
    corrected_pose,
    format_corrections,
    load_corrections,
)
from hpe_convert.store.moves import known_affine
from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import InputError
from hpe_datasets.rotations import is_rotation

VIEW_PX = 720
_UNCHANGED = 1e-6


class CorrectionsFile:
    """The decisions on disk. They are read anew when the file changes, so edits made elsewhere are kept."""

    def __init__(self, path: Path, store: Store) -> None:
        self.path, self._store, self.rotation_frame = path, store, store.manifest.rotation_frame
        self._decisions: dict[str, Decision] = {}
        self._stamp: tuple[int, ...] | None = None

    def _stamp_now(self) -> tuple[int, ...] | None:
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_ino, status.st_mtime_ns, status.st_size)

    def read(self) -> dict[str, Decision]:
        if (stamp := self._stamp_now()) != self._stamp:
            self._decisions = {}
            if stamp:
                corrections = load_corrections(self.path)
                corrections.check_frame(self.rotation_frame)
                if corrections.other_columns:
                    raise InputError(
                        f"{self.path}: the editor would lose the column {corrections.other_columns[0]!r}. "
                        "Remove it, or call it 'comment'."
                    )
                self._decisions = self._by_own_ids(corrections)
            self._stamp = stamp
        return self._decisions

    def _by_own_ids(self, corrections: Corrections) -> dict[str, Decision]:
        """The file may have been made on a store that numbered or prefixed the same heads in another way."""
        heads, decisions = self._store.heads, corrections.decisions
        keys = corrections.match(heads, self._store.images)
        others = decisions.keys() - keys.values()
        if clashes := others.intersection(map(id_key, heads.id)):
            raise InputError(
                f"{self.path}: its {min(clashes)} is another head than this store's. Use another file."
            )
        if len(set(keys.values())) < len(keys):
            raise InputError(
                f"{self.path}: one of its decisions fits several heads. Apply it before merging."
            )
        own = {id_key(heads.id[row]): decisions[key] for row, key in keys.items()}
        return own | {key: decisions[key] for key in others}

    def put(self, key: str, decision: Decision | None) -> None:
        """Replace or remove one head's decision. On return it is on disk; a kill before that leaves the old file."""
        decisions = {name: one for name, one in (self.read() | {key: decision}).items() if one}
        write_whole(self.path, format_corrections(decisions))
        self._decisions, self._stamp = decisions, self._stamp_now()


class Session:
    """A store's heads by rank, worst first."""

    def __init__(self, result: Validation, file: CorrectionsFile) -> None:
        self.result, self.store, self.file = result, result.store, file
        self.rows: list[int] = result.worst_first.tolist()
        self.keys = [id_key(name) for name in result.heads["id"][self.rows]]
        self._known = set(self.keys)
        self._history: list[tuple[int, Decision | None]] = []
        self.view = lru_cache(maxsize=16)(self._view)

    def progress(self) -> dict[str, Any]:
        kinds = Counter(one.kind for key, one in self.file.read().items() if key in self._known)
        return {"decided": kinds, "can_undo": bool(self._history)}

    def first_undecided(self) -> int:
        decisions = self.file.read()
        return next((rank for rank, key in enumerate(self.keys) if key not in decisions), 0)

    def entry(self, rank: int) -> dict[str, Any]:
        """A head as the list shows it."""
        row, decision = self.rows[rank], self.file.read().get(self.keys[rank])
        return {
            "rank": rank,
            "id": self.result.heads["id"][row],
            "reason": self.result.reasons.get(row, ""),
            "nme": self.result.heads["nme"][row],
            "decision": decision and decision.kind,
        }

    def head(self, rank: int) -> dict[str, Any]:
        """A head with its pose as decided so far, the suggested pose and its points, all in the view."""
        row, affine = self.rows[rank], self.view(rank)[1]
        pose = self.store.heads.at(row).pose
        if decision := self.file.read().get(self.keys[rank]):
            pose = corrected_pose(pose, np.array(decision.values), self._to_source(row))
        implied = self.result.implied_pose(row)
        return self.entry(rank) | {
            "note": self.store.heads.at(row).note,
            "pose": _as_json(_moved(pose, affine)),
            "suggestion": _as_json(_moved(implied, affine)) if np.isfinite(implied.edge_px) else None,
            "points": self.result.points(row, affine),
        }

    def decide(self, rank: int, action: str, pose: Pose | None) -> None:
        """`reject` the head, `clear` its decision, or `accept` it at a pose in the view."""
        key = self.keys[rank]
        earlier = self.file.read().get(key)
        decision = (earlier or Decision("reject"))._replace(
            kind="reject", anchor=anchor_of(self.store.heads, self.store.images, self.rows[rank])
        )
        if action == "accept" and pose:
            values = self._values(rank, pose, np.array(decision.values))
            decision = decision._replace(
                kind="accept" if np.isnan(values).all() else "correct",
                values=tuple(values.tolist()),
                frame="" if np.isnan(values[0]) else self.file.rotation_frame,
            )
        elif action not in ("reject", "clear"):
            raise InputError("expected reject, clear, or accept with a pose")
        if problem := decision.problem():
            raise InputError(problem)
        wanted = None if action == "clear" else decision
        if repr(wanted) != repr(earlier):
            self.file.put(key, wanted)
            self._history.append((rank, earlier))

    def undo(self) -> int:
        """Take back the last change, and return its head's rank."""
        if not self._history:
            raise InputError("there is nothing to undo")
        rank, earlier = self._history[-1]
        self.file.put(self.keys[rank], earlier)
        return self._history.pop()[0]

    def _values(self, rank: int, seen: Pose, earlier: Floats) -> Floats:
        """The numbers for the file: those parts of the pose that differ from the store's, or that it has already."""
        if not (is_rotation(seen.rotation) and np.isfinite([*seen.nose_xy, seen.edge_px]).all()):
            raise InputError("that is not a pose")
        row = self.rows[rank]
        pose, own = _moved(seen, transforms.invert(self.view(rank)[1])), self.store.heads.at(row).pose
        same = [np.abs(new - old).max() < _UNCHANGED for new, old in zip(pose, own, strict=True)]
        source = _moved(pose, known_affine(self._to_source(row)))
        values = np.r_[matrix_to_angles(source.rotation), source.nose_xy, source.edge_px].round(4)
        return np.where(np.repeat(same, (3, 2, 1)) & np.isnan(earlier), np.nan, values)

    def _to_source(self, row: int) -> Floats | None:
        to_source = self.store.images.at(self.store.heads.image[row]).to_source
        return None if to_source is None else to_source.astype(float)

    def _view(self, rank: int) -> tuple[bytes, Floats]:
        row = self.rows[rank]
        canvas, affine = doubtful_view(self.store, row, self.result.implied_pose(row), VIEW_PX)
        return cv2.imencode(".jpg", canvas)[1].tobytes(), affine


def _moved(pose: Pose, affine: Floats) -> Pose:
    return Pose(
        transforms.transform_rotation(pose.rotation, affine),
        transforms.transform_points(pose.nose_xy[None], affine)[0],
        pose.edge_px * transforms.scale_of(affine),
    )


def _as_json(pose: Pose) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in pose._asdict().items()}
