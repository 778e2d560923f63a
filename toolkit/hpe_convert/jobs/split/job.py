"""Saved splits of a store: seeded, balanced over yaw, and never through a group or an image."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpe_convert.errors import InputError
from hpe_convert.jobs.split.options import SplitOptions
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.store import HeadColumns, Store, open_store
from hpe_convert.store.splits import MAX_PARTS, format_split, save_splits, split_path
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles

# There is no official list for BIWI's 16 videos against 8. These keep each person on one side.
BIWI_TEST_VIDEOS = ("01", "02", "07", "11", "12", "19", "21", "22")

_NAME = re.compile(r"\w[\w.-]{0,59}")
_BIWI_FRAME = re.compile(r"(?:^|/)(\d\d)/frame_\d+")
_BIN_DEG = 15
_BINS = 360 // _BIN_DEG + 1  # The last is for heads that are ignored.
_SIZE_WEIGHT = 10.0  # How much more a part's size counts than its spread over yaw.
_SEARCH_UNITS = 400
_SEARCH_STEPS = 400


@dataclass(frozen=True)
class Part:
    """`groups` counts sets of heads that share a group or an image. `yaw_deg` is the 5th, 50th and 95th percentile."""

    heads: int
    groups: int
    yaw_deg: list[float]


@dataclass(frozen=True)
class Split:
    """`paths` are the files written; the first has `parts`, and any others are its folds' train and val."""

    name: str
    paths: list[Path]
    parts: dict[str, Part]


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
    unit = _units(store)
    yaw_deg = np.where(store.heads.ignore, np.nan, matrix_to_angles(store.heads.rotation)[:, 0])
    if options.protocol:
        part_of = _biwi_parts(store, unit)
    elif unit.max() + 1 < len(shares):
        raise InputError(
            f"{store.path}: {len(shares)} parts need as many groups that share no image, and it has {unit.max() + 1}"
        )
    else:
        yaw_bin = np.where(np.isnan(yaw_deg), _BINS - 1, (yaw_deg + 180) % 360 // _BIN_DEG).astype(int)
        fractions = np.array(list(shares.values())) / sum(shares.values())
        part_of = balance(unit, yaw_bin, fractions, np.random.default_rng(options.seed))[unit]

    labels = {name: np.array(list(shares), object)[part_of]}
    for fold in range(options.folds or 0):
        labels[f"{name}-{fold + 1}"] = np.array(["train", "val"], object)[(part_of == fold).astype(int)]
    summary = {}
    for position, part in enumerate(shares):
        own = part_of == position
        known = yaw_deg[own & np.isfinite(yaw_deg)]
        spread = np.percentile(known, [5, 50, 95]).round(1).tolist() if len(known) else []
        summary[part] = Part(int(own.sum()), int(np.count_nonzero(np.bincount(unit[own]))), spread)
    files = {title: format_split(store.heads.id, parts) for title, parts in labels.items()}
    return Split(name, save_splits(store.path, files, options.overwrite), summary)


def _units(store: Store) -> Array:
    """For each head, the number of the smallest set of heads that cannot be cut: groups, joined by shared images."""
    import pandas as pd
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    group, image = pd.factorize(store.heads.group)[0], store.heads.image
    if store.is_cropped:  # Crops of one picture overlap.
        image = pd.factorize(store.images.path)[0][image]
    nodes = group.max() + image.max() + 2
    links = coo_array((np.ones(len(group), bool), (group, image + group.max() + 1)), shape=(nodes, nodes))
    return pd.factorize(connected_components(links, directed=False)[1][group])[0]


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
            f"{store.path}: a group has videos on both sides, so its groups are not BIWI's people"
        )
    return test.astype(int)


def balance(unit: Array, yaw_bin: Array, fractions: Floats, rng: np.random.Generator) -> Array:
    """A part for each unit, so that every part has about its fraction of every bin. None is left empty.

    Units are dealt out at random within each bin, which is exact for small ones. What large ones upset is then
    mended by exchanging units, for as long as that lowers the chi-squared distance from the ideal.
    """
    size = np.bincount(unit)
    usual_bin = np.rint(np.bincount(unit, yaw_bin) / size).astype(int)
    order = rng.permutation(len(size))
    order = order[np.argsort(usual_bin[order], kind="stable")]
    bin_size = np.bincount(usual_bin, size)
    # A unit's place among the heads of its bin, turned by a random amount so that rounding favours no part.
    place = (
        size[order].cumsum() - size[order] / 2 - (bin_size.cumsum() - bin_size)[usual_bin[order]]
    ) / bin_size[usual_bin[order]] + rng.random(len(bin_size))[usual_bin[order]]
    part = np.empty(len(size), int)
    part[order] = np.searchsorted(fractions.cumsum()[:-1], place % 1)
    for empty in np.setdiff1d(np.arange(len(fractions)), part):
        part[rng.choice(np.flatnonzero(part == np.bincount(part).argmax()))] = empty

    shuffled = rng.permutation(len(size))
    largest = shuffled[np.argsort(-size[shuffled], kind="stable")[: _SEARCH_UNITS // 2]]
    movable = np.union1d(largest, shuffled[-_SEARCH_UNITS:])
    slot = np.full(len(size), len(movable))
    slot[movable] = np.arange(len(movable))
    totals = np.bincount(yaw_bin, minlength=_BINS)
    weights = np.sqrt(np.r_[1 / np.maximum(totals, 1), _SIZE_WEIGHT / len(unit)])

    def features(owner: Array, count: int) -> Floats:
        counts = np.bincount(owner * _BINS + yaw_bin, minlength=count * _BINS).reshape(count, _BINS)
        return np.asarray(np.column_stack([counts, counts.sum(axis=1)]) * weights)

    held = features(part[unit], len(fractions))
    excess = held - fractions[:, None] * held.sum(axis=0)
    own = features(slot[unit], len(movable) + 1)[:-1]
    part[movable] = _exchange(own, part[movable], excess, fractions, np.bincount(part))
    return part


def _exchange(features: Floats, part: Array, excess: Floats, fractions: Floats, members: Array) -> Array:
    """Lower the sum of `excess` squared over `fractions`, by the best exchange of two units at each step."""
    count = len(part)
    # Each part also gets an empty unit: exchanging with that is a plain move.
    x = np.vstack([features, np.zeros_like(excess)])
    part, real = np.r_[part, np.arange(len(fractions))], np.arange(len(x)) < count
    square = (x**2).sum(axis=1)
    distance = square[:, None] + square - 2 * x @ x.T
    for _ in range(_SEARCH_STEPS):
        # What the first unit's part gains or loses by taking the second in its place.
        pull = (excess @ x.T)[part]
        half = (distance + 2 * (pull - pull.diagonal()[:, None])) / fractions[part, None]
        half[np.ix_(real & (members[part] == 1), ~real)] = np.inf
        change = np.where(part[:, None] == part, 0, half + half.T)
        first, second = np.unravel_index(change.argmin(), change.shape)
        if change[first, second] > -1e-9:
            break
        for row, target in ((first, part[second]), (second, part[first])):
            if real[row]:
                excess[[part[row], target]] += np.outer([-1, 1], x[row])
                members[[part[row], target]] += [-1, 1]
                part[row] = target
    return np.asarray(part[:count])
