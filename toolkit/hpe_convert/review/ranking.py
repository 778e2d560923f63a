"""What `validate` says of the heads, in the form that the editor needs."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from hpe_convert.jobs.validate.options import SAMPLED_PICTURES
from hpe_convert.review.options import ReviewOptions
from hpe_convert.store import Store
from hpe_convert.store.decision import POINT_COLUMNS
from hpe_datasets.arrays import Floats


@dataclass(frozen=True)
class Ranking:
    """Empty until the store has been checked.

    score: of each head; higher is worse.
    flags: by row, each reason with its words.
    implied_rotation, implied_edge_px: what each head's points suggest, the edge by the store's own rule.
    faults, damage: what is wrong with the store as a whole.
    """

    score: Floats | None = None
    flags: dict[int, dict[str, str]] = field(default_factory=dict)
    implied_rotation: Floats | None = None
    implied_edge_px: Floats | None = None
    faults: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)


def pictures_to_see(store: Store, options: ReviewOptions) -> int | str:
    """Without points, only the pictures can tell which labels are wrong."""
    if options.pictures is not None:
        return options.pictures
    if not store.has_images or any(name in store.column_names for name in POINT_COLUMNS.values()):
        return 0
    return SAMPLED_PICTURES


def rank(store: Store, options: ReviewOptions) -> Ranking:
    from hpe_convert.finders.at_hand import models_at_hand
    from hpe_convert.jobs.validate import validate

    pictures = pictures_to_see(store, options)
    result = validate(
        store.path,
        labels_only=True,
        pictures=pictures if pictures and (options.pictures or models_at_hand()) else 0,
        workers=options.workers,
        scheduler=options.scheduler,
        progress=options.progress,
    )
    flags: dict[int, dict[str, str]] = defaultdict(dict)
    for flag in result.flags:
        flags[flag.row].setdefault(flag.reason, flag.detail)
    faults, damage = (
        [finding.message for finding in result.findings if finding.level == level]
        for level in ("fault", "damage")
    )
    heads = result.heads
    return Ranking(
        np.nan_to_num(heads["score"]),
        dict(flags),
        heads["implied_rotation"],
        heads["implied_edge_px"],
        faults,
        damage,
    )
