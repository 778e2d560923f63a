"""Saved splits of a store: seeded, balanced over yaw and sources, and never through a group or an image."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpe_convert.errors import InputError
from hpe_convert.jobs.split.balance import balance, yaw_bins
from hpe_convert.jobs.split.options import SplitOptions
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.store import HeadColumns, Store, open_store
from hpe_convert.store.digests import head_units
from hpe_convert.store.groups import Groups, head_groups
from hpe_convert.store.splits import MAX_PARTS, format_split, save_splits, split_path
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import matrix_to_angles

# There is no official list for BIWI's 16 videos against 8. These keep each person on one side.
BIWI_TEST_VIDEOS = ("01", "02", "07", "11", "12", "19", "21", "22")

_NAME = re.compile(r"\w[\w.-]{0,59}")
_BIWI_FRAME = re.compile(r"(?:^|/)(\d\d)/frame_\d+")
_GIVE_GROUPS = "To set the groups yourself, give a table a `group` column, or a landmark set --subject."


@dataclass(frozen=True)
class Part:
    """`groups` counts sets of heads that share a group or an image. `yaw_deg` is the 5th, 50th and 95th percentile.

    `sources` counts the heads from each source of a merged store.
    """

    heads: int
    groups: int
    yaw_deg: list[float]
    sources: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Split:
    """`paths` are the files written; the first has `parts`, and any others are its folds' train and val."""

    name: str
    paths: list[Path]
    parts: dict[str, Part]
    notes: tuple[str, ...] = ()


@takes(SplitOptions)
def split(store: AnyPath | Store, name: str | None = None, *, options: SplitOptions) -> Split:
    """Divide a store's heads, and save the result in it as `splits/NAME.csv`. No image is copied.

    name: "default", or the protocol's name, if None.
    """
    store, name = open_store(store), name or options.protocol or "default"
    if not 2 <= (count := options.folds or len(options.shares)) <= MAX_PARTS:
        raise InputError(f"a split has from 2 to {MAX_PARTS} parts or folds, not {count}")
    shares, folder = options.shares, split_path(store.path, name).parent
    if bad := [text for text in (name, *shares) if not _NAME.fullmatch(text)]:
        raise InputError(f"{bad[0]!r} cannot name a split or part: use letters, digits, '-', '_' and '.'")
    if not os.access(folder if folder.exists() else store.path, os.W_OK):
        raise InputError(f"{folder}: cannot be written, and a store's splits are saved there")
    store.load(HeadColumns.id, HeadColumns.group, HeadColumns.image, HeadColumns.rotation, HeadColumns.ignore)
    groups = head_groups(store)
    unit, copies = head_units(store, groups.of_head)
    notes = _grouping_notes(groups, copies)
    source, source_names = _sources(store)
    yaw_deg = np.where(store.heads.ignore, np.nan, matrix_to_angles(store.heads.rotation)[:, 0])
    if options.protocol:
        part_of = _biwi_parts(store, unit)
    elif unit.max() + 1 < len(shares):
        lack = f"{len(shares)} parts need as many groups that share no image, and it has {unit.max() + 1}"
        raise InputError(" ".join([f"{store.path}: {lack}.", *notes]))
    else:
        fractions = np.array(list(shares.values())) / sum(shares.values())
        part_of = balance(unit, yaw_bins(yaw_deg), fractions, np.random.default_rng(options.seed), source)[
            unit
        ]

    labels = {name: np.array(list(shares), object)[part_of]}
    for fold in range(options.folds or 0):
        labels[f"{name}-{fold + 1}"] = np.array(["train", "val"], object)[(part_of == fold).astype(int)]
    summary = {}
    for position, part in enumerate(shares):
        own = part_of == position
        known = yaw_deg[own & np.isfinite(yaw_deg)]
        spread = np.percentile(known, [5, 50, 95]).round(1).tolist() if len(known) else []
        by_source = dict(
            zip(source_names, np.bincount(source[own], minlength=len(source_names)).tolist(), strict=False)
        )
        summary[part] = Part(int(own.sum()), int(np.count_nonzero(np.bincount(unit[own]))), spread, by_source)
    for number, title in enumerate(source_names):
        if lacking := [part for part, made in summary.items() if not made.sources[title]]:
            count = len(np.unique(unit[source == number]))
            notes.append(
                f"No head of {title} is in {' or '.join(lacking)}. Groups that hold its heads: {count:,}."
            )
    files = {title: format_split(store.heads.id, parts) for title, parts in labels.items()}
    return Split(name, save_splits(store.path, files, options.overwrite), summary, tuple(notes))


def _sources(store: Store) -> tuple[Array, list[str]]:
    """Each head's source as a number, and the sources' names if the store was merged."""
    import pandas as pd

    if store.heads.source is None:
        return np.zeros(len(store), int), []
    numbers, names = pd.factorize(store.heads.source)
    return numbers, names.tolist()


def _grouping_notes(groups: Groups, copies: int) -> list[str]:
    notes = []
    if copies:
        notes.append(f"{copies:,} images are copies of others, and stay with them.")
    if groups.by_stem:
        notes.append(
            f"{groups.by_stem:,} heads have no group, and are kept together by the {len(groups.stems):,} stems of "
            f"their images' names, such as {groups.stems[0]}."
        )
    if groups.alone:
        why = f"share one stem, {groups.idle_stem!r}" if groups.idle_stem else "do not tell people apart"
        notes.append(
            f"{groups.alone:,} heads have no group, and their images' names {why}, so each image is its own group."
        )
    return [*notes[:-1], f"{notes[-1]} {_GIVE_GROUPS}"] if groups.by_stem or groups.alone else notes


def _biwi_parts(store: Store, unit: Array) -> Array:
    frames = [_BIWI_FRAME.search(name) for name in store.heads.id]
    if not all(frames):
        raise InputError(
            f"{store.path}: --protocol biwi needs ids such as 01/frame_00003, as a BIWI store has"
        )
    test = np.array([frame is not None and frame[1] in BIWI_TEST_VIDEOS for frame in frames])
    if test.all() or not test.any():
        raise InputError(
            f"{store.path} lacks the videos of one side: the test videos are {', '.join(BIWI_TEST_VIDEOS)}"
        )
    if len(np.intersect1d(unit[test], unit[~test])):
        raise InputError(
            f"{store.path}: a group or an image is in videos of both sides, which is not so in BIWI"
        )
    return test.astype(int)
