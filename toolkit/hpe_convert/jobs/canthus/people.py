"""people.csv: one reading for each person, from their rows of canthi.csv."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hpe_convert.jobs.canthus.table import Row, rounded

LEAST_FRAMES_IN_A_ROW = 3
_NEAR_SHARE = 0.8  # Further off than this share of their largest size, people read colder.
# These say only that the person was not yet in place, so any other reason tells more.
_PASSING_REASONS = ("too_small", "turned", "tilted", "outside_frame", "uncertain")


class _Reading(NamedTuple):
    frame: int | None
    image: str
    value: float
    raw_celsius: float | None
    px_per_mm: float
    merit: float


@dataclass
class _Person:
    unit: str
    first_frame: int | None
    last_frame: int | None = None
    readings: list[_Reading] = field(default_factory=list)
    reasons: Counter[str] = field(default_factory=Counter)
    run: int = 0
    longest_run: int = 0

    def add(self, row: Row) -> None:
        self.last_frame = row["frame"]
        self.reasons[row["reason"]] += 1
        if row["reason"]:
            self.run *= row["reason"] != "glasses"
            return
        self.run += 1
        self.longest_run = max(self.longest_run, self.run)
        facing = math.cos(math.radians(row["yaw"])) * math.cos(math.radians(row["pitch"]))
        merit = row["eye_match"] * row["px_per_mm"] * facing
        self.readings.append(
            _Reading(
                row["frame"], row["image"], row[self.unit], row.get("raw_celsius"), row["px_per_mm"], merit
            )
        )

    def summary(self, least_frames: int) -> Row:
        row = {"unit": self.unit, "first_frame": self.first_frame, "last_frame": self.last_frame}
        row["frames_seen"] = self.reasons.total()
        if self.longest_run < least_frames:
            reason = self._reason() if self.reasons.total() >= least_frames else ""
            return row | {"frames_used": 0, "reason": reason or "too_few_frames"}
        near = _NEAR_SHARE * sorted(reading.px_per_mm for reading in self.readings)[-least_frames]
        used = [reading for reading in self.readings if reading.px_per_mm >= near]
        low, middle, high = np.percentile([reading.value for reading in used], [25, 50, 75]).tolist()
        best = max(used, key=lambda reading: reading.merit)
        values = {self.unit: middle, "spread": high - low if len(used) > 1 else math.nan}
        if raw := [reading.raw_celsius for reading in used if reading.raw_celsius is not None]:
            values["raw_celsius"] = statistics.median(raw)
        row |= {"frames_used": len(used), "best_frame": best.frame, "best_image": best.image, "reason": ""}
        return row | rounded(values, self.unit)

    def _reason(self) -> str:
        def weight(reason: str) -> float:
            return self.reasons[reason] / (4 if reason in _PASSING_REASONS else 1)

        return max(self.reasons, key=weight)


def people_in(rows: Iterable[Row], recording: str | None) -> Iterator[Row]:
    """A row for each person of a recording with this name, or for each face of stills."""
    people: dict[tuple[str, int], _Person] = {}
    for row in rows:
        key = recording or row["image"], row["face"]
        people.setdefault(key, _Person(row["unit"], row["frame"])).add(row)
    for (image, face), person in people.items():
        yield {"image": image, "face": face} | person.summary(LEAST_FRAMES_IN_A_ROW if recording else 1)
