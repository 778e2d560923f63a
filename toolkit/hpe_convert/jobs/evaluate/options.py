"""The options of `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

from hpe_convert.errors import InputError
from hpe_convert.finders.model_options import ModelOptions
from hpe_convert.runtime.options import AnyPath, name_value_pairs, option
from hpe_convert.scoring import MIN_IOU
from hpe_convert.train.configs import DEFAULT_THRESHOLD

_BOX_RULES = ("auto", "protocol", "source", "jitter")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(ModelOptions):
    split: str | None = option(None, "Score one part of this split.", "NAME")
    part: str | None = option(None, "That part.  [default: test, else val]", "NAME")
    keep_learnt: bool = option(False, "Also score the heads that the network learnt from.")
    box: str = option("auto", f"What crops are cut by: {', '.join(_BOX_RULES)}.", "RULE", choices=_BOX_RULES)
    seed: int = option(0, "The seed of the jitter and the intervals.", "N", within=(0, inf))
    threshold: float | None = option(
        None,
        f"A detection's least confidence.  [default: {DEFAULT_THRESHOLD}, or none for a file]",
        "X",
        within=(0, 1),
    )
    min_iou: float = option(MIN_IOU, "The least overlap of a detection with its head.", "X", flag="--iou")
    ap_box: str | None = option(
        None,
        "The boxes that AP is against: stored, source or head.  [default: those that fit]",
        "KIND",
        choices=("stored", "source", "head"),
    )
    annotations: AnyPath | None = option(
        None, "The COCO file that a result file's image ids are from.", "FILE"
    )
    columns: Mapping[str, str] | None = option(
        None,
        "Name a table's column, as in yaw=Heading. May be repeated.",
        "OURS=YOURS",
        flag="--column",
        parse=name_value_pairs,
        repeated=True,
    )
    settings: Mapping[str, Any] | None = option(
        None,
        "How a cube checkpoint's outputs are read, as in angles=slopes. May be repeated.",
        "KEY=VALUE",
        flag="--set",
        parse=name_value_pairs,
        repeated=True,
    )
    device: str = option("auto", "auto, cpu or cuda.", "KIND", choices=("auto", "cpu", "cuda"))
    devices: int = option(1, "GPUs, or CPU processes.", "N", within=(1, inf))
    workers: int | None = option(
        None, "Loader processes per device.  [default: up to 16 for a GPU, else 0]", "N", within=(0, inf)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.part and not self.split:
            raise InputError("--part needs --split")
        if not 0 < self.min_iou <= 1:
            raise InputError(f"--iou must be above 0 and at most 1, not {self.min_iou:g}")
