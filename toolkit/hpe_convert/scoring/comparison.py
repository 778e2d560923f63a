"""Several models on the heads that all of them found, with intervals from resampling the store's groups."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hpe_convert.scoring.scores import Errors, HeadErrors, PoseScores, mean_errors
from hpe_convert.store import Store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError

RESAMPLES = 2000
_FEW_GROUPS = 10
_DRAWS_AT_ONCE = 1 << 22

type Interval = tuple[float, float]


class Standing(NamedTuple):
    """One model in a comparison. `errors` and `heads` cover the shared heads, and `scores` all that it found.

    `behind` is its MAE less the best model's. Intervals hold 95%, and are None if there is only one group.
    """

    name: str
    errors: Errors
    mae_interval: Interval | None
    geodesic_interval: Interval | None
    behind: float
    behind_interval: Interval | None
    scores: PoseScores
    heads: HeadErrors

    @property
    def is_clearly_behind(self) -> bool:
        return self.behind_interval is not None and self.behind_interval[0] > 0


def interval_text(interval: Interval | None, sign: str = "") -> str:
    return "" if interval is None else " to ".join(f"{end:{sign}z.2f}" for end in interval)


@dataclass(frozen=True)
class Comparison:
    """`models` are in order of MAE on the shared heads, which are the store's `rows` and lie in `groups` groups."""

    models: list[Standing]
    groups: int
    notes: tuple[str, ...]
    rows: Array = field(repr=False)
    store: Store = field(repr=False)

    @property
    def headline(self) -> str:
        scores, who = self.models[0].scores, "every model" if len(self.models) > 1 else "the model"
        learnt = (
            f"; {scores.learnt:,} more are left out, as a model learnt from them" if scores.learnt else ""
        )
        groups = f"{self.groups:,} group{'s' * (self.groups != 1)}"
        return f"{len(self.rows):,} of {scores.heads:,} heads, in {groups}, were found by {who}{learnt}"

    def to_json(self) -> dict[str, Any]:
        intervals = ("mae_interval", "geodesic_interval", "behind_interval")
        models = [
            {"name": model.name, **asdict(model.errors), "behind": model.behind}
            | {name: getattr(model, name) and list(getattr(model, name)) for name in intervals}
            | {"scores": model.scores.to_json()}
            for model in self.models
        ]
        first = self.models[0].scores
        counts = {
            "heads": first.heads,
            "shared": len(self.rows),
            "groups": self.groups,
            "learnt": first.learnt,
        }
        return counts | {"resamples": RESAMPLES, "models": models, "notes": list(self.notes)}

    def to_text(self) -> str:
        table = [
            ["mean error, degrees", "found", "AP", "yaw", "pitch", "roll", "geodesic", "MAE", "95%", "behind"]
        ]
        table[0].append("95%")
        for place, model in enumerate(self.models):
            own, precision = model.errors, model.scores.precision
            table.append(
                [
                    *(model.name, f"{model.scores.found:.1%}", f"{precision.ap:.3f}" if precision else ""),
                    *(f"{error:.2f}" for error in (own.yaw, own.pitch, own.roll, own.geodesic, own.mae)),
                    interval_text(model.mae_interval),
                    *(
                        [f"{model.behind:+.2f}", interval_text(model.behind_interval, "+")]
                        if place
                        else ["", ""]
                    ),
                ]
            )
        columns = [
            [
                cell.rjust(max(map(len, cells))) if number else cell.ljust(max(map(len, cells)))
                for cell in cells
            ]
            for number, cells in enumerate(zip(*table, strict=True))
            if any(cells[1:])
        ]
        lines = [self.headline, "", *("  ".join(row).rstrip() for row in zip(*columns, strict=True)), ""]
        for model in self.models:
            lines += [f"{model.name}: fault: {fault.message}" for fault in model.scores.faults]
            lines.append(f"{model.name}: box: {model.scores.box}")
            lines += [f"{model.name}: note: {note}" for note in model.scores.notes]
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])


def resampled_means(values: Floats, group: Array, seed: int) -> Floats:
    """The means (RESAMPLES, K) of values (N, K), drawing whole groups, which are numbered from 0, with replacement."""
    count, generator = group.max() + 1, np.random.default_rng(seed)
    sums = np.column_stack([np.bincount(group, column) for column in (*values.T, np.ones(len(group)))])
    totals = []
    for batch in np.array_split(range(RESAMPLES), min(RESAMPLES, 1 + RESAMPLES * count // _DRAWS_AT_ONCE)):
        draws = generator.integers(count, size=(len(batch), count))
        totals.append(np.array([np.bincount(draw, minlength=count) for draw in draws]) @ sums)
    total = np.concatenate(totals)
    return np.asarray(total[:, :-1] / total[:, -1:])


def compare_scores(
    store: Store, results: Mapping[str, tuple[PoseScores, HeadErrors]], seed: int
) -> Comparison:
    rows = reduce(np.intersect1d, (heads.rows for _, heads in results.values()))
    if not len(rows):
        counts = ", ".join(f"{name} {len(heads.rows):,}" for name, (_, heads) in results.items())
        raise InputError(f"{store.path}: no head was found by every model (found: {counts})")
    shared = [heads.of(rows) for _, heads in results.values()]
    mae = np.column_stack([heads.errors[:, :3].mean(1) for heads in shared])
    geodesic = np.column_stack([heads.geodesic_deg for heads in shared])
    names, group = np.unique(store.heads.group[rows], return_inverse=True)
    maes, geodesics = np.hsplit(resampled_means(np.hstack([mae, geodesic]), group, seed), 2)

    def interval(means: Floats) -> Interval | None:
        low, high = np.percentile(means, [2.5, 97.5]).tolist()
        return (low, high) if len(names) > 1 else None

    best = mae.mean(0).argmin()
    models = [
        Standing(
            name,
            mean_errors(shared[at].errors),
            interval(maes[:, at]),
            interval(geodesics[:, at]),
            float((mae[:, at] - mae[:, best]).mean()),
            interval(maes[:, at] - maes[:, best]),
            scores,
            shared[at],
        )
        for at, (name, (scores, _)) in enumerate(results.items())
    ]
    notes = []
    if len(names) == 1:
        notes.append("all of these heads are of one group, so there are no intervals")
    elif len(names) < _FEW_GROUPS:
        notes.append(f"with only {len(names)} groups, the intervals are too narrow")
    return Comparison(sorted(models, key=lambda model: model.behind), len(names), tuple(notes), rows, store)
