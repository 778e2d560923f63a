"""Which heads belong together where the source names no groups: those whose images are a stem and a counter.

It is worked out from the heads' names when it is needed, so it holds for every reader and for stores of any age.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpe_convert.store.reader import Store
from hpe_convert.store.schema import HeadColumns, ImageColumns, split_head_id
from hpe_datasets.arrays import Array
from hpe_datasets.readers.landmarks.names import known_set, own_folder, subject_of

_ALL_BUT_STRAYS = 0.9
_SEPARATORS = " _-.(#"
_ROBOFLOW_COPY = re.compile(r"_(?:jpe?g|png)\.rf\.[0-9a-f]{32}$")
_COUNTER = re.compile(r"(.*\D|)\d+\D*", re.DOTALL)
_HASH = re.compile(r"[0-9a-f]{16}|[0-9a-f]{4}-[0-9a-f]{12}")
# What cameras, programs and public collections put before a number, whoever is in the picture.
_SAYS_NOTHING = re.compile(
    r"""(?:_?img|_mg|im|image|pic|picture|photo|frame|frm|face|head|sample|screenshot|_?dsc[fn]?|imgp|cimg|pict
        |pxl|dji|gopr|flir|ir|indoor|outdoor|(?:coco_|ilsvrc\d+_)?(?:train|val|test)\d*)?
    (?:[ _-]?(?:19|20)\d\d(?:-?[01]\d-?[0-3]\d)?)?  # A year or a day""",
    re.VERBOSE,
)


class Groups(NamedTuple):
    """`of_head` names each head's group. The rest counts heads that the source gave none."""

    of_head: Array
    by_stem: int
    stems: list[str]  # Those that became groups.
    alone: int  # Their images are their own groups.
    idle_stem: str | None  # The one that those share, if there is one.


def head_groups(store: Store) -> Groups:
    """The groups that the source gave, and for the other heads the stem of their image's name."""
    store.load(HeadColumns.id, HeadColumns.group, HeadColumns.image, ImageColumns.path)
    heads = store.heads
    images = [split_head_id(name)[0] for name in heads.id]
    sources = None if heads.source is None else heads.source.tolist()
    return group_by_name(heads.group.tolist(), images, store.images.path[heads.image].tolist(), sources)


def group_by_name(
    names: Sequence[str], image_ids: Sequence[str], paths: Sequence[str], sources: Sequence[str] | None = None
) -> Groups:
    """`head_groups` for heads with these groups, images and sources."""
    given = {
        name for name, *image in zip(names, image_ids, paths, strict=True) if not _is_image(name, *image)
    }
    pairs = zip(names, sources or [""] * len(names), strict=True)
    source_of = {name: source for name, source in pairs if name not in given}
    parsed = {name: _folder_and_stem(name) for name in source_of}
    stem_of = _telling_stems(parsed, source_of)
    by_stem = sum(name in stem_of for name in names)
    idle = {stem for name, (_, stem) in parsed.items() if name not in stem_of}
    return Groups(
        np.array([stem_of.get(name) or _original(name, given) for name in names], object),
        by_stem,
        sorted(set(stem_of.values())),
        sum(name in source_of for name in names) - by_stem,
        idle.pop() if len(idle) == 1 else None,
    )


def _is_image(group: str, image_id: str, path: str) -> bool:
    """Whether a group is only its image's name, to which merging and exporting may have added folders."""
    ending = f"/{group}"
    return f"/{image_id}".endswith(ending) or (
        group in path and f"/{posixpath.splitext(path)[0]}".endswith(ending)
    )


def _original(name: str, given: set[str]) -> str:
    return name if name in given else _ROBOFLOW_COPY.sub("", name)


def _folder_and_stem(name: str) -> tuple[str, str]:
    """The folders that may stand for a subject, and what comes before the name's counter, if it has one."""
    file = _ROBOFLOW_COPY.sub("", name.rpartition("/")[2].lower())
    counted = None if _HASH.search(file) else _COUNTER.fullmatch(file)
    return own_folder(name), counted[1].rstrip(_SEPARATORS) if counted else ""


def _telling_stems(parsed: dict[str, tuple[str, str]], source_of: dict[str, str]) -> dict[str, str]:
    """The group of each name whose stem is shared, and tells it from other names."""
    folders = defaultdict(set)
    for name, (folder, _) in parsed.items():
        folders[source_of[name]].add(folder)
    empty = {stem for stem in {stem for _, stem in parsed.values()} if _SAYS_NOTHING.fullmatch(stem)}
    stem_of = {}
    for name, (folder, stem) in parsed.items():
        by_folder = folder and len(folders[source_of[name]]) > 1
        if subject := subject_of(name if known_set(name) else posixpath.join(folder, stem)):
            stem_of[name] = subject
        elif by_folder and (stem in empty or stem.isdecimal()):
            stem_of[name] = folder
        elif stem not in empty:
            stem_of[name] = posixpath.join(folder, stem)
    shared = {stem: count for stem, count in Counter(stem_of.values()).items() if count > 1}
    if len(shared) == 1 and sum(shared.values()) >= _ALL_BUT_STRAYS * len(source_of):
        return {}
    return {name: stem for name, stem in stem_of.items() if stem in shared}
