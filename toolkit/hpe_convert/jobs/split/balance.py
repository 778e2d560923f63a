"""Deal sets of heads out to parts, so that each part has its share of every yaw and every source."""

import numpy as np

from hpe_datasets.arrays import Array, Floats

_BIN_DEG = 15
_BINS = 360 // _BIN_DEG + 1  # The last is for heads that are ignored.
_SIZE_WEIGHT = 10.0  # How much more a part's size counts than its spread over yaw.
_SEARCH_UNITS = 400
_SEARCH_STEPS = 400


def yaw_bins(yaw_deg: Floats) -> Array:
    return np.where(np.isnan(yaw_deg), _BINS - 1, (yaw_deg + 180) % 360 // _BIN_DEG).astype(int)


def balance(
    unit: Array, yaw_bin: Array, fractions: Floats, rng: np.random.Generator, source: Array | None = None
) -> Array:
    """A part for each unit, so that every part has about its fraction of every bin of every source. None is left empty.

    Units are dealt out at random within each bin, which is exact for small ones. What large ones upset is then
    mended by exchanging units, for as long as that lowers the chi-squared distance from the ideal.
    """
    size = np.bincount(unit)
    source = np.zeros_like(unit) if source is None else source
    sources = int(source.max()) + 1
    own_source = np.zeros(len(size), int)
    own_source[unit] = source
    usual_bin = own_source * _BINS + np.rint(np.bincount(unit, yaw_bin) / size).astype(int)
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
    cell, cells = source * _BINS + yaw_bin, sources * _BINS
    totals = np.bincount(cell, minlength=cells)
    weights = np.sqrt(np.r_[1 / np.maximum(totals, 1), _SIZE_WEIGHT / np.bincount(source)])

    def features(owner: Array, count: int) -> Floats:
        counts = np.bincount(owner * cells + cell, minlength=count * cells).reshape(count, cells)
        return np.asarray(np.hstack([counts, counts.reshape(count, sources, _BINS).sum(axis=2)]) * weights)

    own = features(slot[unit], len(movable) + 1)[:-1]

    def improve(free: Array) -> None:
        held = features(part[unit], len(fractions))
        excess = held - fractions[:, None] * held.sum(axis=0)
        part[movable[free]] = _exchange(own[free], part[movable[free]], excess, fractions, np.bincount(part))

    improve(np.ones(len(movable), bool))
    if sources > 1:
        holds = np.zeros((len(size), sources), bool)
        holds[unit, source] = True
        if needed := _spread_sources(part, holds, size, fractions):
            improve(np.isin(movable, needed, invert=True))
    return part


def _spread_sources(part: Array, holds: Array, size: Array, fractions: Floats) -> list[int]:
    """Move small units to the parts that lack a source, the largest part first, if no other then lacks one.

    `holds` is (units, sources). If any moved, returns units that must stay for each part to keep its sources.
    """
    counts = np.array([holds[part == number].sum(axis=0) for number in range(len(fractions))])
    moved = False
    for target in np.argsort(-fractions, kind="stable"):
        for source in np.flatnonzero(counts[target] == 0):
            spare = np.flatnonzero(holds[:, source])
            spare = spare[((counts[part[spare]] > 1) | ~holds[spare]).all(axis=1)]
            if len(spare) and not counts[target, source]:
                chosen = spare[size[spare].argmin()]
                counts[part[chosen]] -= holds[chosen]
                counts[target] += holds[chosen]
                part[chosen], moved = target, True
    pairs = np.argwhere(counts > 0) if moved else ()
    return [int(np.argmax((part == number) & holds[:, source])) for number, source in pairs]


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
