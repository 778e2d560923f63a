"""The corrections file of a review, in step with the disk."""

from collections.abc import Mapping
from pathlib import Path

from hpe_convert.runtime.stage import write_whole
from hpe_convert.store import Store
from hpe_convert.store.anchors import id_key
from hpe_convert.store.corrections import Corrections, format_corrections, id_beside, load_corrections
from hpe_convert.store.decision import Decision
from hpe_datasets.errors import InputError


class CorrectionsFile:
    """Decisions by head. They are read anew when the file changes, so edits made elsewhere are kept.

    A head is known by a number: its row in the store, or for an added head one past those, which is never reused.
    `version` goes up with every change, whoever made it.
    """

    def __init__(self, path: Path, store: Store) -> None:
        self.path, self.version, self._store = path, 0, store
        self.added: list[tuple[str, int]] = []  # Each one's id, and the row of a stored head in its picture.
        self._decisions: dict[int, Decision] = {}
        self._about_others: dict[str, Decision] = {}
        self._stamp: tuple[int, ...] | None = None

    def id_of(self, head: int) -> str:
        count = len(self._store)
        return self._store.heads.id[head] if head < count else self.added[head - count][0]

    def row_of(self, head: int) -> int:
        """The head's own row, or for an added one that of a stored head in its picture."""
        count = len(self._store)
        return head if head < count else self.added[head - count][1]

    def added_head(self, head_id: str, beside: int) -> int:
        if (head_id, beside) not in self.added:
            self.added.append((head_id, beside))
        return len(self._store) + self.added.index((head_id, beside))

    @property
    def is_open_elsewhere(self) -> bool:
        """LibreOffice marks a file that it has open, and would save over what was decided since."""
        return self.path.with_name(f".~lock.{self.path.name}#").exists()

    def read(self) -> Mapping[int, Decision]:
        if (stamp := self._stamp_now()) != self._stamp:
            corrections = load_corrections(self.path) if stamp else Corrections(self.path.name, {})
            corrections.check_frame(self._store.manifest.rotation_frame)
            if corrections.other_columns:
                raise InputError(
                    f"{self.path}: the editor would lose the column {corrections.other_columns[0]!r}. "
                    "Remove it, or call it 'comment'."
                )
            self._decisions, self._about_others = self._by_head(corrections)
            self._stamp, self.version = stamp, self.version + 1
        return self._decisions

    def put(self, changes: Mapping[int, Decision | None]) -> None:
        """Replace or remove decisions. On return they are on disk; a kill before that leaves the old file."""
        decisions = {head: one for head, one in {**self._decisions, **changes}.items() if one}
        ids, count = self._store.heads.id, len(self._store)
        own = {
            id_key(ids[head] if head < count else self.id_of(head)): one for head, one in decisions.items()
        }
        write_whole(self.path, format_corrections(own | self._about_others))
        self._decisions, self._stamp, self.version = decisions, self._stamp_now(), self.version + 1

    def _stamp_now(self) -> tuple[int, ...] | None:
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size)

    def _by_head(self, corrections: Corrections) -> tuple[dict[int, Decision], dict[str, Decision]]:
        """The file may have been made on a store that numbered or prefixed the same heads in another way."""
        heads, decisions = self._store.heads, corrections.decisions
        keys, additions = corrections.match(heads, self._store.images)
        keys |= {self.added_head(id_beside(heads.id[row], key), row): key for row, key in additions}
        others = decisions.keys() - keys.values()
        if others and (clashes := others.intersection(map(id_key, heads.id))):
            raise InputError(
                f"{self.path}: its {min(clashes)} is another head than this store's. Use another file."
            )
        if len(set(keys.values())) < len(keys):
            raise InputError(
                f"{self.path}: one of its decisions fits several heads. Apply it before merging."
            )
        return {head: decisions[key] for head, key in keys.items()}, {key: decisions[key] for key in others}
