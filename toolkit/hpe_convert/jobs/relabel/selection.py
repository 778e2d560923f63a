"""Which images and heads of a source to keep."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from hpe_convert.cube import cube2pose
from hpe_convert.jobs.relabel.placing import Faults
from hpe_convert.store import Shard
from hpe_datasets.conventions import STANDARD, matrix_to_angles
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.id_lists import MAX_LIST_BYTES, keep_listed, read_id_list
from hpe_datasets.io.tables import decode_text, find_header, read_file, read_table
from hpe_datasets.records import Listing

type IdList = str | os.PathLike[str] | Iterable[str]
QUANTITIES = (*STANDARD.columns, "edge")
_NOT_LISTED = ("not_listed", "not in the list given with --only")
_EXCLUDED = ("excluded", "in the list given with --exclude")


def read_ids(ids: IdList | None) -> list[str] | None:
    """Sorted ids. Of the table that `validate` writes, they are the flagged ones."""
    if not isinstance(ids, str | os.PathLike):
        return None if ids is None else sorted(set(ids))
    lines = decode_text(read_file(ids, MAX_LIST_BYTES), os.fspath(ids)).splitlines()
    if (header := find_header(lines, ["id"])) and "flagged" in header[2]:
        table = read_table(ids, ["id"], text=["flagged"])
        flagged = [cell.lower() in ("true", "1", "yes") for cell in table.text("flagged")]
        return sorted(set(table.text("id")[flagged]))
    return sorted(read_id_list(ids))


def checked_ranges(within: Mapping[str, tuple[float, float]] | None) -> dict[str, tuple[float, float]]:
    ranges = {name.lower(): (float(low), float(high)) for name, (low, high) in (within or {}).items()}
    for name, (low, high) in ranges.items():
        if name not in QUANTITIES or not low <= high:
            raise InputError(
                f"--within takes one of {', '.join(QUANTITIES)} and a rising range, as in yaw=-90:90, "
                f"not {name}={low:g}:{high:g}"
            )
    return ranges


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
            image, ignore, note = (shard.columns[f"heads/{name}"] for name in ("image", "ignore", "note"))
            usable = ~ignore
            usable[[*unwanted, *faults]] = False
            for row in np.array(list(unwanted))[np.isin(image[list(unwanted)], image[usable])].tolist():
                detail = unwanted.pop(row)[1]
                ignore[row], note[row] = True, note[row] if ignore[row] else detail
        return shard.without(unwanted | faults)

    def _unwanted(self, shard: Shard) -> Faults:
        found: Faults = {}
        if self.within:
            angles = matrix_to_angles(shard.columns["heads/rotation"])
            values = np.column_stack([angles, cube2pose(shard.columns["heads/cube"]).edge_px])
            for name, (low, high) in self.within.items():
                # Rounded, so that a head labelled exactly at a bound stays inside it.
                column = values[:, QUANTITIES.index(name)].round(3)
                for row in np.flatnonzero(~((low <= column) & (column <= high))).tolist():
                    found[row] = "out_of_range", f"{name} is {column[row]:.1f}, outside {low:g} to {high:g}"
        if self.only or self.exclude:
            images = shard.columns["images/id"][shard.columns["heads/image"]]
            for row, (image, head) in enumerate(zip(images, shard.columns["heads/id"], strict=True)):
                if head in self.exclude:
                    found[row] = _EXCLUDED
                elif head not in self.only.get(image, (head,)):
                    found[row] = _NOT_LISTED
        return found


def _by_level(names: Collection[str], image_ids: Collection[str]) -> tuple[set[str], dict[str, set[str]]]:
    """The names that stand for images, and by image those that stand for one of its heads."""
    whole, heads = set(), dict[str, set[str]]()
    for name in names:
        if name not in image_ids and (image := name.rpartition("#")[0]) in image_ids:
            heads.setdefault(image, set()).add(name)
        else:
            whole.add(name)
    return whole, heads


def select(
    listing: Listing, only: list[str] | None, exclude: list[str] | None, heads: HeadFilter
) -> tuple[Listing, set[str]]:
    """The listing without the unwanted images, and the names in `only` that match nothing in it.

    Wishes about single heads are added to `heads`.
    """
    unmatched = set()
    image_ids = {item.id for item in listing.items} if only is not None or exclude else set()
    if only is not None:
        whole, single = _by_level(only, image_ids)
        heads.only = {image: names for image, names in single.items() if image not in whole}
        listing = keep_listed(listing, whole | single.keys())
        unmatched = {skip.id for skip in listing.skipped if skip.reason == "not_in_source"}
        listing.skipped = [skip for skip in listing.skipped if skip.reason != "not_in_source"]
    if exclude:
        whole, single = _by_level(exclude, image_ids)
        heads.exclude = set[str]().union(*single.values())
        gone = {item.id for item in keep_listed(listing, whole).items} if whole else set()
        skipped = listing.skipped + [Skip(name, *_EXCLUDED) for name in sorted(gone)]
        listing = Listing(
            [item for item in listing.items if item.id not in gone], skipped, listing.fingerprint
        )
    return listing, unmatched
