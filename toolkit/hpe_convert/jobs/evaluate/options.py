"""The options of `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from hpe_convert.errors import InputError
from hpe_convert.runtime.options import Options, name_value_pairs, option
from hpe_convert.scoring import MIN_IOU
from hpe_convert.train.configs import DEFAULT_THRESHOLD

_BOX_RULES = ("auto", "protocol", "source", "jitter")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(Options):
    split: str | None = option(None, "Score one part of this split.", "NAME")
    part: str | None = option(None, "That part.  [default: test, else val]", "NAME")
    keep_learnt: bool = option(False, "Also score the heads that the network learnt from.")
    box: str = option("auto", f"What crops are cut by: {', '.join(_BOX_RULES)}.", "RULE", choices=_BOX_RULES)
    seed: int = option(0, "The jitter's seed.", "N", within=(0, inf))
    threshold: float = option(DEFAULT_THRESHOLD, "A detection's least confidence.", "X", within=(0, 1))
    min_iou: float = option(MIN_IOU, "The least overlap of a detection with its head.", "X", flag="--iou")
    convention: str | None = option(
        None, "How a table writes rotations.  [default: as it says, else 300w-lp]", "NAME"
    )
    frame: str | None = option(
        None,
        "The frame of a table's rotations, if it does not say: viewing-ray, camera or depth-camera.",
        "NAME",
        choices=("viewing-ray", "camera", "depth-camera"),
    )
    columns: Mapping[str, str] | None = option(
        None,
        "Name a table's column, as in yaw=Heading. May be repeated.",
        "OURS=YOURS",
        flag="--column",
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
