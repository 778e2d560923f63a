"""The options of `predict`."""

from dataclasses import dataclass
from math import inf

from hpe_convert.runtime.options import AnyPath, FrameOptions, ParallelOptions, WriteOptions, option
from hpe_convert.train.configs import DEFAULT_THRESHOLD


@dataclass(frozen=True, kw_only=True)
class PredictOptions(FrameOptions, WriteOptions, ParallelOptions):
    table: AnyPath | None = option(None, "Write a row per head.", "FILE.csv", recorded=False)
    overlays: AnyPath | None = option(None, "Write the pictures with cubes drawn.", "DIR", recorded=False)
    store: AnyPath | None = option(None, "Write a store, as `review` opens.", "DIR", recorded=False)
    boxes: AnyPath | None = option(
        None, "Boxes to crop by: a store, a table or a detector's checkpoint.", "FROM", recorded=False
    )
    margin: float | None = option(
        None, "The fraction of each box to add on every side of its crop.", "X", within=(-0.4, 4)
    )
    threshold: float = option(DEFAULT_THRESHOLD, "A detection's least confidence.", "X", within=(0, 1))
    size: int | None = option(None, "A detector's input size; larger finds smaller heads.", "N")
    stride: int = option(1, "Take every Nth frame of a video or stack.", "N", within=(1, inf))
    device: str = option(
        "auto", "auto, cpu or cuda.", "KIND", choices=("auto", "cpu", "cuda"), recorded=False
    )
    workers: int | None = option(
        None,
        "Processes of one core each.  [default: one, on all cores]",
        "N",
        within=(1, inf),
        recorded=False,
    )
