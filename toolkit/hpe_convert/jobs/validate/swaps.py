"""The repairs for points written the wrong way round, which `validate` names and `relabel` applies."""

from dataclasses import dataclass, replace

from hpe_datasets.errors import InputError
from hpe_datasets.landmarks import MIRROR_ORDER
from hpe_datasets.records import Heads

POINT_SETS = {"landmarks": "landmarks", "manual": "landmarks_manual"}  # A set's name, and its column.
POSITION = "position"


@dataclass(frozen=True)
class Swaps:
    """The parts of a label whose x and y change places, and the point sets whose left and right do."""

    xy: tuple[str, ...] = ()
    sides: tuple[str, ...] = ()

    @classmethod
    def parse(cls, swap_xy: str | None, swap_sides: str | None) -> "Swaps":
        """From the options' lists, such as `landmarks,position`."""
        return cls(
            _parts("--swap-xy", swap_xy, (*POINT_SETS, POSITION)),
            _parts("--swap-sides", swap_sides, tuple(POINT_SETS)),
        )

    def apply(self, heads: Heads) -> Heads:
        extra = dict(heads.extra)
        for name, column in POINT_SETS.items():
            if column in extra and name in self.xy:
                extra[column] = extra[column][..., ::-1]
            if column in extra and name in self.sides:
                extra[column] = extra[column][:, MIRROR_ORDER]
        if POSITION not in self.xy:
            return replace(heads, extra=extra)
        if "source_box_xyxy" in extra:
            extra["source_box_xyxy"] = extra["source_box_xyxy"][:, [1, 0, 3, 2]]
        return replace(heads, nose_xy=heads.nose_xy[:, ::-1], box_xyxy=None, extra=extra)


def _parts(option: str, text: str | None, choices: tuple[str, ...]) -> tuple[str, ...]:
    parts = set((text or "").lower().replace(",", " ").split())
    if unknown := parts - set(choices):
        raise InputError(f"{option} takes one or more of {', '.join(choices)}, not {min(unknown)!r}")
    return tuple(choice for choice in choices if choice in parts)
