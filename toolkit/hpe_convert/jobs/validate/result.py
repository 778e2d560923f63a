"""The result of a validation, as JSON, text and a table."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hpe_convert.cube import Pose
from hpe_convert.jobs.validate.findings import Evidence, Finding, Flag
from hpe_convert.jobs.validate.heads import POINT_SETS, point_words
from hpe_convert.metrics import mean_known
from hpe_convert.scoring.diagnosis import MIN_HEADS
from hpe_convert.store import Store
from hpe_convert.transforms import transform_points
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.tables import format_csv

RESULT_VERSION = 1
NME_WORDS = {
    "rigid": "rigid",
    "deformed": "deformed",
    "held_out": "a fifth left out",
    "held_out_canthi": "canthi left out",
    "canthi": "canthi",
    "jaw": "jaw (never fitted)",
}
_LISTED_HEADS = 10


@dataclass(frozen=True)
class Validation:
    """What `validate` found.

    heads: arrays with a row per head of the store, NaN where a head was not checked: `nme`, `nme_rigid`,
        `turn_deg`, a `score` that passes 1 where it is flagged, the `score_check` that gave it, and the pose that
        its points suggest (`implied_rotation`, `implied_nose_xy`, `implied_edge_px`). `id`, `ignore`, `rotation`
        and `euler_deg` are the store's own.
    evidence: what each set of points says, and `pictures` what the pictures do, if they were used.
    not_run: the checks that could not run, each with its reason.
    labels_only: whether checksums and images were left out.
    """

    store: Store
    findings: list[Finding]
    evidence: list[Evidence]
    not_run: list[str]
    flags: list[Flag] = field(repr=False)
    heads: dict[str, Array] = field(repr=False)
    labels_only: bool = field(default=False, kw_only=True)
    pictures: Evidence | None = field(default=None, kw_only=True)

    @property
    def all_evidence(self) -> list[Evidence]:
        return [*self.evidence, *filter(None, [self.pictures])]

    @property
    def ok(self) -> bool:
        """False for damage, a dataset-wide fault, a leak or a failed gate. A few flagged heads leave it True."""
        return all(finding.level == "warning" for finding in self.findings)

    @property
    def verdict(self) -> str:
        """`failed`, `unchecked` (nothing to check the labels with), `flagged` (a few heads) or `passed`."""
        if not self.ok:
            return "failed"
        return "unchecked" if not self.all_evidence else "flagged" if self.flags else "passed"

    @cached_property
    def reasons(self) -> dict[int, str]:
        """Why each flagged row is flagged."""
        texts: dict[int, list[str]] = {}
        for flag in self.flags:
            texts.setdefault(flag.row, []).append(f"{flag.reason}: {flag.detail}")
        return {row: "; ".join(parts) for row, parts in texts.items()}

    @property
    def flagged(self) -> Array:
        """(H,) True for the heads that deserve a look."""
        return np.isin(np.arange(len(self.store)), list(self.reasons))

    @cached_property
    def worst_first(self) -> Array:
        """The rows of the heads that are not to be ignored: flagged ones first, then by score."""
        order = np.lexsort((-np.nan_to_num(self.heads["score"]), ~self.flagged))
        rows: Array = order[~self.heads["ignore"][order] & (self.heads["id"][order] != "")]
        return rows

    @property
    def counts(self) -> dict[str, int]:
        return {
            "heads": len(self.store),
            "ignored": int(self.heads["ignore"].sum()),
            "checked": int(np.isfinite(self.heads["score"]).sum()),
            "flagged": len(self.reasons),
        }

    @property
    def mean_nme(self) -> float:
        """In percent; NaN if no head was checked."""
        return float(mean_known(self.heads["nme"]))

    @property
    def flagged_by_reason(self) -> dict[str, int]:
        return dict(Counter(reason for _, reason in sorted({flag[:2] for flag in self.flags})).most_common())

    @property
    def checked_against(self) -> str:
        """The kinds of evidence that were used, in words."""
        if not self.pictures:
            return "landmarks"
        return "landmarks or their pictures" if self.evidence else "their pictures"

    @property
    def headline(self) -> str:
        """The verdict in a sentence or two, which claim no more than the evidence allows."""
        counts = self.counts
        if not self.ok:
            words = {
                "damage": "the store is damaged",
                "fault": "the dataset as a whole has a fault",
                "leak": "the stores overlap",
                "gate": "the NME gate failed",
            }
            levels = {finding.level for finding in self.findings}
            text = "; ".join(text for level, text in words.items() if level in levels)
            return f"T{text[1:]}."
        searched = counts["checked"] >= MIN_HEADS
        if self.labels_only:
            text = "No dataset-wide fault. " * searched + "The files were not checked for damage."
        else:
            text = "No damage and no dataset-wide fault." if searched else "No damage found."
        if not self.all_evidence:
            return f"{text} The labels could not be checked: no landmarks or pictures gave evidence."
        text += " {checked:,} of {heads:,} heads were checked against {}, and {flagged:,} flagged.".format(
            self.checked_against, **counts
        )
        if not any(one.independent for one in self.all_evidence):
            text += " No points are known to be independent of the poses, so this shows consistency, not accuracy."
        return text

    def implied_pose(self, row: int) -> Pose:
        """The pose that a head's points suggest; NaN if they suggest none."""
        return Pose(*(self.heads[f"implied_{name}"][row] for name in Pose._fields))

    def points(self, row: int, affine: Floats) -> dict[str, Floats]:
        """Each set of a head's points (68, 2) that was used, in the view that `affine` gives."""
        given = self.store.heads.at(row).columns
        return {one.name: transform_points(given[POINT_SETS[one.name]], affine) for one in self.evidence}

    def to_json(self) -> dict[str, Any]:
        """Plain values, with None for what is unknown. The heads themselves are in `to_csv`."""
        return {
            "version": RESULT_VERSION,
            "store": str(self.store.path),
            "ok": self.ok,
            "verdict": self.verdict,
            "summary": self.headline,
            "counts": self.counts,
            "nme": _plain(self.mean_nme),
            "flagged_by_reason": self.flagged_by_reason,
            "findings": [_plain(asdict(finding)) for finding in self.findings],
            "evidence": [_plain(asdict(one)) for one in self.all_evidence],
            "not_run": self.not_run,
        }

    def to_text(self) -> str:
        lines = [str(self.store.path), f"{self.verdict.upper()}: {self.headline}"]
        for finding in self.findings:
            lines += ["", f"{finding.level} ({finding.kind}): {finding.message}."]
            lines += [f"  {'or' if n else 'repair'}: {command}" for n, command in enumerate(finding.commands)]
        for one in self.all_evidence:
            nme = ", ".join(f"{NME_WORDS[name]} {value:.2f}%" for name, value in one.nme.items())
            turn = "median {median:.1f}, 95% within {p95:.1f} degrees of the label".format(**one.rotation_deg)
            lines += ["", f"{point_words(one.name)}: {one.heads:,} heads, {one.flagged:,} flagged"]
            lines += [f"  evidence  {one.origin}", *[f"  NME       {nme}"] * bool(nme)]
            lines += [f"  rotation  {turn}"] * bool(np.isfinite(one.rotation_deg["median"]))
        if self.flags:
            lines += [
                "",
                "flagged: " + ", ".join(f"{n:,} {name}" for name, n in self.flagged_by_reason.items()),
            ]
            worst = [row for row in self.worst_first[:_LISTED_HEADS].tolist() if row in self.reasons]
            lines += [f"  {self.heads['id'][row]}  {self.reasons[row]}" for row in worst]
            if more := len(self.reasons) - len(worst):
                lines.append(f"  and {more:,} more; --table lists them all")
        if self.not_run:
            lines += ["", "not checked:", *(f"  {text}" for text in self.not_run)]
        # An id is a file's name, which may hold a terminal's control codes.
        return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)

    def to_csv(self) -> bytes:
        """A table with a row per head: `id, nme, flagged, reason`, then the other measures."""
        others = [name for name in self.heads if name.startswith(("nme_", "turn_deg"))]
        numbers = np.column_stack([self.heads[name] for name in ("nme", *others)]).round(3).tolist()
        rows = (
            (name, nme, str(row in self.reasons).lower(), self.reasons.get(row, ""), *rest)
            for row, (name, (nme, *rest)) in enumerate(zip(self.heads["id"], numbers, strict=True))
            if name
        )
        return format_csv(["id", "nme", "flagged", "reason", *others], rows)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return round(float(value), 4) if np.isfinite(value) else None
    return value
