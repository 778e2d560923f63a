"""The heads that a network learnt from, as salted hashes by which they are known again in any store.

A head has two marks. Its picture's digest survives cropping, merging, renaming and new labels. Its group with its
rotation survives an export that encodes the picture anew, and a store without images.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np

from hpe_convert.runtime.output_dir import fingerprint
from hpe_convert.store import HeadColumns, Store
from hpe_convert.store.digests import image_digests
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.tables import Table
from hpe_datasets.io.text import parse_json

# Checkpoints hold what follows from these, so they never change.
# A rotation is three sums of its entries, in cells of about 0.01 degrees. No round angle lies on a cell's edge.
_SUMS = np.sin(np.arange(1, 28) ** 2).reshape(9, 3) * 2048
_CELL_OFFSET = 0.37
_ROUND_DEG = 0.5
_SLACK_CELLS = 0.1  # Far more than an export's rounding moves a rotation.


@dataclass(frozen=True, eq=False)
class Learnt:
    """`marks` are sorted uint64. Not `whole` if the network began as a checkpoint that had no such record."""

    salt: bytes
    marks: Array
    whole: bool = True

    @classmethod
    def nothing(cls, stores: Sequence[Store]) -> Self:
        """An empty record. Its salt follows from the stores, so a run that is repeated gives the same file."""
        salt = fingerprint(shard.checksum for store in stores for shard in store.manifest.shards)
        return cls(bytes.fromhex(salt)[:16], np.zeros(0, np.uint64))

    def with_heads(self, stores: Sequence[Store], head_rows: Sequence[Array]) -> Self:
        marks = [self.marks]
        for store, rows in zip(stores, head_rows, strict=True):
            digests = image_digests(store)[store.heads.image[rows]]
            posed, names, place = self._labels(store, rows)
            marks += [self._picture_marks(digests[digests != 0]), _in_cells(names, place)[posed]]
        return replace(self, marks=np.unique(np.concatenate(marks)))

    def among(self, store: Store) -> Array:
        """For each head of a store, whether it or another in its picture was learnt from."""
        posed, names, place = self._labels(store, np.arange(len(store)))
        known = np.zeros(len(store), bool)
        for shift in product((-_SLACK_CELLS, _SLACK_CELLS), repeat=3):
            known |= posed & self._has(_in_cells(names, place + shift))
        images = self.has_pictures(image_digests(store))
        images[store.heads.image[known]] = True
        return np.asarray(images[store.heads.image])

    def has_pictures(self, digests: Array) -> Array:
        return np.asarray((digests != 0) & self._has(self._picture_marks(digests)))

    def to_state(self) -> dict[str, Any]:
        return {"salt": self.salt.hex(), "marks": self.marks.view(np.int64), "whole": self.whole}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        marks, salt = np.asarray(state["marks"]), bytes.fromhex(state["salt"])
        if marks.dtype != np.int64 or marks.ndim != 1 or len(salt) != 16:
            raise ValueError("the record of the heads that it learnt from")
        return cls(salt, np.sort(marks.view(np.uint64)), bool(state["whole"]))

    def to_bytes(self) -> bytes:
        """For a result that the network made, as JSON."""
        return json.dumps(self.to_state(), default=np.ndarray.tolist).encode()

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.from_state(parse_json(path.read_bytes()))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: not the record of what a network learnt from") from error

    def _has(self, marks: Array) -> Array:
        if not len(self.marks):
            return np.zeros(len(marks), bool)
        return np.asarray(self.marks.take(self.marks.searchsorted(marks), mode="clip") == marks)

    def _hashes(self, texts: Iterable[bytes]) -> Array:
        hashes = (hashlib.blake2b(text, digest_size=8, salt=self.salt).digest() for text in texts)
        return np.frombuffer(b"".join(hashes), "<u8")

    def _picture_marks(self, digests: Array) -> Array:
        return self._hashes(digest.to_bytes(8) for digest in digests.tolist())

    def _labels(self, store: Store, rows: Array) -> tuple[Array, Array, Floats]:
        """Which heads have a rotation, the hashes of their names, and their rotations in cells."""
        store.load(HeadColumns.id, HeadColumns.group, HeadColumns.rotation, HeadColumns.euler_deg)
        heads = store.heads
        place = heads.rotation[rows].reshape(-1, 9).astype(float) @ _SUMS + _CELL_OFFSET
        # Many heads of one group can share round angles, so there the file's name has to agree as well.
        steps = np.nan_to_num(heads.euler_deg[rows], posinf=0, neginf=0) / _ROUND_DEG
        is_round = (np.abs(steps - steps.round()) < 0.002).all(1)
        names = (
            f"{group}\n{head.rpartition('/')[2] if plain else ''}".encode(errors="replace")
            for group, head, plain in zip(heads.group[rows], heads.id[rows], is_round, strict=True)
        )
        posed = np.isfinite(place).all(1)
        return posed, self._hashes(names), np.where(posed[:, None], place, 0)


def _in_cells(names: Array, place: Floats) -> Array:
    """Each name's hash, changed by the cell that its rotation is in."""
    cells = np.floor(place).astype(np.int64) @ np.array([1, 1 << 20, 1 << 40])
    return np.asarray(names ^ cells.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15))


def kept_notes(is_learnt: Array) -> tuple[str, ...]:
    """What to note if some of the heads that are scored were learnt from."""
    count = int(is_learnt.sum())
    return (f"the network learnt from {count:,} of these heads, so the errors are too low",) * bool(count)


def unlearnt_rows(store: Store, rows: Array, is_learnt: Array) -> Array:
    """Those of `rows` to score. `is_learnt` has an entry for each head of the store."""
    if is_learnt[rows].all():
        raise InputError(
            f"{store.path}: the network learnt from all {len(rows):,} heads that were to be scored, so nothing is "
            "left. Score other heads, or pass --keep-learnt for the error on its own training data."
        )
    return np.asarray(rows[~is_learnt[rows]])


def marked_learnt(table: Table) -> Array:
    """Which rows of a table of predictions have a 1 in the column `learnt`, as `predict` writes it."""
    return np.asarray(table.numbers("learnt")[:, 0] == 1) if "learnt" in table else np.zeros(len(table), bool)
