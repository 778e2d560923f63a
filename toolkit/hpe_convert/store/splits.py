"""Split files: `splits/NAME.csv` in a store, with an `id` of a head or an image and its `part` in each row."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from hpe_convert.runtime.journal import note_files
from hpe_convert.runtime.output_dir import OutputFiles
from hpe_convert.store.format import SPLITS
from hpe_convert.store.schema import HeadColumns, split_head_id
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError
from hpe_datasets.io.tables import format_csv, read_table

MAX_PARTS = 100
_USUAL_PARTS = ("train", "val", "test")


def split_path(folder: Path, name: str) -> Path:
    return folder / SPLITS / f"{name}.csv"


def split_files(folder: Path) -> dict[str, Path]:
    """The saved splits of the store in this folder, by name."""
    return {path.stem: path for path in sorted((folder / SPLITS).glob("*.csv"))}


def format_split(ids: Iterable[str], parts: Iterable[str]) -> bytes:
    """The bytes of a split file."""
    return format_csv(["id", "part"], zip(ids, parts, strict=True))


def save_splits(folder: Path, splits: Mapping[str, bytes], overwrite: bool) -> list[Path]:
    """Add split files to the store in this folder. One that is there as it is counts as saved."""
    paths = {split_path(folder, name): data for name, data in splits.items()}
    new = {path: data for path, data in paths.items() if not (path.is_file() and path.read_bytes() == data)}
    if not overwrite and (others := [path for path in new if path.exists()]):
        raise InputError(f"{others[0]} holds another split. Choose another --name, or pass --overwrite.")
    if changed := list(paths if overwrite else new):
        beside = [path.name for path in changed[1:]]
        with OutputFiles(changed[0], beside=beside, inputs=(), overwrite=overwrite).claim() as out:
            for path in changed:
                out.stage.write(path.name, paths[path], sync=True)
            note_files(folder, (f"{SPLITS}/{path.name}" for path in changed))
            out.publish()
    return list(paths)


class SavedSplit:
    """A split file, read once. `parts` are its parts' names: train, val and test first, and then the others."""

    def __init__(self, folder: Path, name: str, heads: HeadColumns) -> None:
        saved = split_files(folder)
        if name not in saved:
            raise InputError(f"{folder} has no split {name!r}; it has: {', '.join(saved) or 'none'}")
        self.path, self._heads = saved[name], heads
        table = read_table(self.path, ["id"], text=["part"])
        self._ids, self._part_of = table.text("id"), table.text("part")
        found = set(self._part_of) - {""}
        self.parts = [part for part in _USUAL_PARTS if part in found] + sorted(found.difference(_USUAL_PARTS))

    def rows(self, part: str) -> Array:
        """The head rows in one part."""
        if part not in self.parts:
            raise InputError(f"{self.path} has no part {part!r}; it has: {', '.join(sorted(self.parts))}")
        ids = set(self._ids[self._part_of == part])
        return np.flatnonzero([head in ids or split_head_id(head)[0] in ids for head in self._heads.id])

    def rows_by_part(self) -> dict[str, Array]:
        if len(self.parts) > MAX_PARTS:
            raise InputError(f"{self.path} has {len(self.parts):,} parts; the limit is {MAX_PARTS}")
        return {part: self.rows(part) for part in self.parts}
