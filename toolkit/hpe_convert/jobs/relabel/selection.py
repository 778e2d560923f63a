"""Which images and heads of a source to keep."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from hpe_convert.jobs.relabel.options import QUANTITIES, IdList
from hpe_convert.jobs.relabel.placing import Faults
from hpe_convert.store import Shard, split_head_id
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.id_lists import MAX_LIST_BYTES, read_id_list
from hpe_datasets.io.names import NameIndex
from hpe_datasets.io.tables import read_file, read_header, read_table
from hpe_datasets.records import Listing

_NOT_LISTED = ("not_listed", "not in the list given with --only")
_EXCLUDED = ("excluded", "in the list given with --exclude")


def read_ids(ids: IdList | None) -> list[str] | None:
    """Sorted ids. Of the table that `validate` writes, they are the flagged ones."""
    if not isinstance(ids, str | os.PathLike):
        return None if ids is None else sorted(set(ids))
    if "flagged" in read_header(read_file(ids, MAX_LIST_BYTES), ["id"]):
        table = read_table(ids, ["id"], text=["flagged"])
        flagged = [cell.lower() in ("true", "1", "yes") for cell in table.text("flagged")]
        return sorted(set(table.text("id")[flagged]))
    return sorted(read_id_list(ids))


@dataclass
class HeadFilter:
    """The choices that can be applied only to single heads, once they are read."""

    within: Mapping[str, tuple[float, float]]
    crops: bool
    only: dict[str, set[str]] = field(default_factory=dict)  # By image, where not all its heads are wanted.
    exclude: set[str] = field(default_factory=set)

    def for_images(self, image_ids: Iterable[str]) -> HeadFilter:
        only = {name: self.only[name] for name in image_ids if name in self.only} if self.only else {}
        return HeadFilter(self.within, self.crops, only, self.exclude)

    def apply(self, shard: Shard, faults: Faults) -> Shard:
        """The shard without broken and unwanted heads.

        An unwanted head beside a usable one stays as one to ignore, or a detector would learn it as background.
        """
        unwanted = {row: why for row, why in self._unwanted(shard).items() if row not in faults}
        if unwanted and not self.crops:
            image, ignore, note = shard.heads.image, shard.heads.ignore, shard.heads.note
            usable = ~ignore
            usable[[*unwanted, *faults]] = False
            for row in np.array(list(unwanted))[np.isin(image[list(unwanted)], image[usable])].tolist():
                detail = unwanted.pop(row)[1]
                ignore[row], note[row] = True, note[row] if ignore[row] else detail
        return shard.without(unwanted | faults)

    def _unwanted(self, shard: Shard) -> Faults:
        found: Faults = {}
        if self.within:
            pose = shard.heads.pose
            values = np.column_stack([matrix_to_angles(pose.rotation), pose.edge_px])
            for name, (low, high) in self.within.items():
                # Rounded, so that a head labelled exactly at a bound stays inside it.
                column = values[:, QUANTITIES.index(name)].round(3)
                for row in np.flatnonzero(~((low <= column) & (column <= high))).tolist():
                    found[row] = "out_of_range", f"{name} is {column[row]:.1f}, outside {low:g} to {high:g}"
        if self.only or self.exclude:
            images = shard.image_columns.id[shard.heads.image]
            for row, (image, head) in enumerate(zip(images, shard.heads.id, strict=True)):
                if head in self.exclude:
                    found[row] = _EXCLUDED
                elif head not in self.only.get(image, (head,)):
                    found[row] = _NOT_LISTED
        return found


def _matched(names: Iterable[str], listing: Listing) -> tuple[set[str], dict[str, set[str]], set[str]]:
    """The ids of the images that are named whole; by image, the ids of its heads that are; and the other names.

    A name that fits several images is refused, as neither keeping nor dropping them all would be safe.
    """
    ids = [entry.id for entries in (listing.items, listing.skipped) for entry in entries]
    index = NameIndex(ids, [item.path for item in listing.items] + [skip.id for skip in listing.skipped])
    whole, heads, unmatched = set(), dict[str, set[str]](), set()
    for name in names:
        image, person = split_head_id(name)
        # Before any other spelling is tried, a head's id is its image's, exactly.
        of_head = index.exact(image) if image and not index.exact(name) else []
        rows = of_head or index.candidates(name) or (of_head := index.candidates(image) if image else [])
        usable = [row for row in rows if row < len(listing.items)]
        found = sorted({ids[row] for row in usable or rows[:1]})
        if len(found) > 1:
            raise InputError(
                f"the list names {name}, which may be {found[0]} or {found[1]}. Give its whole id."
            )
        if not found:
            unmatched.add(name)
        elif of_head:
            heads.setdefault(found[0], set()).add(f"{found[0]}#{person}")
        else:
            whole.add(found[0])
    return whole, heads, unmatched


def select(
    listing: Listing, only: list[str] | None, exclude: list[str] | None, heads: HeadFilter
) -> tuple[Listing, set[str]]:
    """The listing without the unwanted images, and the names in `only` that match nothing in it.

    Wishes about single heads are added to `heads`.
    """
    items, skipped, unmatched = listing.items, list(listing.skipped), set[str]()
    if only is not None:
        whole, single, unmatched = _matched(only, listing)
        heads.only = {image: names for image, names in single.items() if image not in whole}
        wanted = whole | single.keys()
        skipped += [Skip(item.id, *_NOT_LISTED) for item in items if item.id not in wanted]
        items = [item for item in items if item.id in wanted]
    if exclude:
        whole, single, _ = _matched(exclude, listing)
        heads.exclude = set[str]().union(*single.values())
        skipped += sorted(Skip(item.id, *_EXCLUDED) for item in items if item.id in whole)
        items = [item for item in items if item.id not in whole]
    return Listing(items, skipped, listing.fingerprint), unmatched
