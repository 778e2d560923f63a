"""Which images and heads of a source to keep."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hpe_convert.jobs.relabel.options import QUANTITIES, IdList, Range
from hpe_convert.jobs.relabel.placing import Faults
from hpe_convert.jobs.relabel.sources import Source
from hpe_convert.store import Shard, split_head_id
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.io.id_lists import MAX_LIST_BYTES, read_id_list
from hpe_datasets.io.named_rows import is_set
from hpe_datasets.io.names import NameIndex, without_kind_folders
from hpe_datasets.io.tables import read_file, read_header, read_table
from hpe_datasets.records import Item

_NOT_LISTED = ("not_listed", "not in the list given with --only")
_EXCLUDED = ("excluded", "in the list given with --exclude")


def read_ids(ids: IdList | None) -> list[str] | None:
    """Sorted ids. Of the table that `validate` writes, they are the flagged ones."""
    if not isinstance(ids, str | os.PathLike):
        return None if ids is None else sorted(set(ids))
    if "flagged" in read_header(read_file(ids, MAX_LIST_BYTES), ["id"]):
        table = read_table(ids, ["id"], text=["flagged"])
        return sorted(set(table.text("id")[[*map(is_set, table.text("flagged"))]]))
    return sorted(read_id_list(ids))


@dataclass
class HeadFilter:
    """The choices that can be applied only to single heads, once they are read."""

    within: Mapping[str, Sequence[Range]]
    crops: bool
    only: dict[str, set[str]] = field(default_factory=dict)  # By picture, where not all its heads are wanted.
    exclude: set[str] = field(default_factory=set)

    def for_pictures(self, picture_ids: Iterable[str]) -> HeadFilter:
        only = {name: self.only[name] for name in picture_ids if name in self.only} if self.only else {}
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
            for name, ranges in self.within.items():
                # Rounded, so that a head labelled exactly at a bound stays inside it.
                column = values[:, QUANTITIES.index(name)].round(3)
                inside = np.any([(low <= column) & (column <= high) for low, high in ranges], axis=0)
                bounds = " and ".join(f"{low:g} to {high:g}" for low, high in ranges)
                for row in np.flatnonzero(~inside).tolist():
                    found[row] = "out_of_range", f"{name} is {column[row]:.1f}, outside {bounds}"
        if self.only or self.exclude:
            for row, head in enumerate(shard.heads.id):
                if head in self.exclude:
                    found[row] = _EXCLUDED
                elif head not in self.only.get(split_head_id(head)[0], (head,)):
                    found[row] = _NOT_LISTED
        return found


class _Named:
    """What a list names in all the sources, by the ids that the new store will have.

    A picture is a source's whole image, so its name also stands for every crop of it. A name that fits several is
    refused, as neither keeping nor dropping them all would be safe.
    """

    def __init__(self, names: Sequence[str], sources: Sequence[Source], prefixes: Sequence[str]) -> None:
        self.whole, self.heads, self.unmatched = set[str](), dict[str, set[str]](), list[str]()
        pairs = list(zip(sources, prefixes, strict=True))
        ids = [prefix + own.picture_id(item) for own, prefix in pairs for item in own.listing.items]
        paths = [prefix + item.path for own, prefix in pairs for item in own.listing.items]
        usable = len(ids)
        skipped = [prefix + skip.id for own, prefix in pairs for skip in own.listing.skipped]
        index = NameIndex(ids := ids + skipped, paths + skipped)
        own_folders = {path.name for own in sources for path in (own.path, own.path.with_suffix(""))}
        foreign = _in_other_folders(names, index, ids, own_folders)
        for name in names:
            picture, person = split_head_id(name)
            # Before any other spelling is tried, a head's id is its picture's, exactly.
            of_head = index.exact(picture) if picture and not index.exact(name) else []
            rows = (
                of_head or index.candidates(name) or (of_head := index.candidates(picture) if picture else [])
            )
            found = sorted({ids[row] for row in [row for row in rows if row < usable] or rows[:1]})
            if len(found) > 1:
                raise InputError(
                    f"the list names {name}, which may be {found[0]} or {found[1]}. Give its whole id."
                )
            if not found or name in foreign:
                self.unmatched.append(name)
            elif of_head:
                self.heads.setdefault(found[0], set()).add(f"{found[0]}#{person}")
            else:
                self.whole.add(found[0])


def _in_other_folders(names: Sequence[str], index: NameIndex, ids: Sequence[str], own: set[str]) -> set[str]:
    """Names with more folders than the ids have, where those say that another dataset's pictures are meant."""
    extra: dict[str, str] = {}
    for name in names:
        picture = split_head_id(name)[0] or name
        if not (index.same(picture) or index.deeper(picture)) and (rows := index.candidates(picture)):
            folders = without_kind_folders(picture.replace("\\", "/")).split("/")
            depth = without_kind_folders(ids[rows[0]]).count("/")
            extra[name] = "".join(folders[: -1 - depth][-1:])
    if len(distinct := set(extra.values()) - {""}) > 1 and not distinct & own:
        first, second, *_ = sorted(distinct)
        raise InputError(
            f"the list names pictures under both {first}/ and {second}/, and the source has neither folder. "
            "Keep the names that are meant for it."
        )
    return (
        {name for name, folder in extra.items() if folder and folder not in own} if distinct & own else set()
    )


class Selection:
    """The images that `only` and `exclude` leave, and the filter for their heads."""

    def __init__(
        self,
        sources: Sequence[Source],
        prefixes: Sequence[str],
        only: list[str] | None,
        exclude: list[str] | None,
        heads: HeadFilter,
    ) -> None:
        self.heads, self.skipped = heads, list[Skip]()
        self._wanted: set[str] | None = None
        self._excluded: set[str] = set()
        if only is not None:
            named = _Named(only, sources, prefixes)
            heads.only = {picture: ids for picture, ids in named.heads.items() if picture not in named.whole}
            self._wanted = named.whole | named.heads.keys()
            detail = "listed with --only, but the source has no such sample"
            self.skipped = [Skip(name, "not_in_source", detail) for name in named.unmatched]
        if exclude:
            named = _Named(exclude, sources, prefixes)
            heads.exclude, self._excluded = set[str]().union(*named.heads.values()), named.whole
            if len(named.unmatched) == len(exclude):
                raise InputError(
                    f"no name given with --exclude, such as {exclude[0]}, is in {sources[0].path}"
                )
            if named.unmatched:
                logging.getLogger(__name__).warning(
                    f"note: {len(named.unmatched):,} of the {len(exclude):,} names given with --exclude are not in "
                    f"the source, such as {named.unmatched[0]}"
                )

    def items(self, source: Source, prefix: str) -> list[Item]:
        """A source's wanted images. The others are added to `skipped`."""
        if self._wanted is None and not self._excluded:
            return source.listing.items
        kept = []
        for item in source.listing.items:
            picture = prefix + source.picture_id(item)
            is_unlisted = self._wanted is not None and picture not in self._wanted
            if is_unlisted or picture in self._excluded:
                why = _NOT_LISTED if is_unlisted else _EXCLUDED
                self.skipped.append(Skip(prefix + item.id, *why, heads=source.head_count(item)))
            else:
                kept.append(item)
        return kept
