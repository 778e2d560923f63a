"""Several sources in one store: what they must agree on, and how their ids are told apart."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from hpe_convert.jobs.relabel.sources import Source
from hpe_convert.store import Provenance, Shard
from hpe_datasets.errors import InputError, Skip


def agreed[T](sources: Sequence[Source], value_of: Callable[[Source], T], what: str, advice: str) -> T:
    """The value that all sources share."""
    first = value_of(sources[0])
    for source in sources[1:]:
        if (other := value_of(source)) != first:
            values = f" ({first} and {other})" if isinstance(first, str) else ""
            raise InputError(f"{sources[0].path} and {source.path} differ in {what}{values}. {advice}")
    return first


def joint_provenance(sources: Sequence[Source]) -> Provenance:
    fields = zip(*(source.provenance for source in sources), strict=True)
    return Provenance(*(" + ".join(filter(None, dict.fromkeys(values))) for values in fields))


def names(sources: Sequence[Source]) -> list[str]:
    """What each head records as its source: nothing, unless there are several."""
    return _distinct_names([source.path.resolve() for source in sources]) if len(sources) > 1 else [""]


def prefixes(sources: Sequence[Source]) -> list[str]:
    """What to put before each source's ids: nothing unless it shares one with another source."""
    if len(sources) == 1:
        return [""]
    paths = [source.path.resolve() for source in sources]
    if len(set(paths)) < len(paths):
        raise InputError(f"{Counter(paths).most_common(1)[0][0]} is given twice")
    stems = [source.head_stems() for source in sources]
    chosen = [""] * len(sources)
    while True:  # A prefixed id may in turn be one that a merged store already has.
        ids = [{prefix + stem for stem in own} for prefix, own in zip(chosen, stems, strict=True)]
        shared = {name for name, uses in Counter(name for own in ids for name in own).items() if uses > 1}
        if not shared:
            return chosen
        chosen = [
            prefix if own.isdisjoint(shared) else f"{name}/{prefix}"
            for name, prefix, own in zip(names(sources), chosen, ids, strict=True)
        ]


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    found = [path.name if path.is_dir() else path.stem for path in paths]
    for others in ([path.parent.name for path in paths], range(1, len(paths) + 1)):
        found = [
            name if found.count(name) == 1 else f"{name}-{other}"
            for name, other in zip(found, others, strict=True)
        ]
    return found


def prefixed_skips(skipped: Sequence[Skip], prefix: str) -> list[Skip]:
    return [skip._replace(id=prefix + skip.id) for skip in skipped] if prefix else list(skipped)


def prefixed(shard: Shard, prefix: str) -> Shard:
    """Groups keep their names: if two sources hold one person, a split must still see that."""
    shard.skipped = prefixed_skips(shard.skipped, prefix)
    if prefix and shard.head_count:
        shard.image_columns.id, shard.heads.id = prefix + shard.image_columns.id, prefix + shard.heads.id
    return shard
