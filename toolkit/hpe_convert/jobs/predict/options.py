"""The options of `predict`."""

from dataclasses import dataclass
from math import inf

from hpe_convert.finders.model_options import ModelOptions
from hpe_convert.runtime.extras import has_extra
from hpe_convert.runtime.options import (
    AnyPath,
    FrameOptions,
    ParallelOptions,
    StoreOptions,
    WriteOptions,
    option,
)
from hpe_convert.train.configs import DEFAULT_THRESHOLD


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ModelOptions, FrameOptions, WriteOptions, ParallelOptions):
    table: AnyPath | None = option(None, "Write a row per head.", "FILE.csv", recorded=False)
    overlays: AnyPath | None = option(None, "Write the pictures with cubes drawn.", "DIR", recorded=False)
    store: AnyPath | None = option(None, "Write a store, as `review` opens.", "DIR", recorded=False)
    boxes: AnyPath | None = option(
        None,
        "Boxes to crop by: a store, a table or a detector.  [default: those that annotate finds]",
        "FROM",
        recorded=False,
    )
    threshold: float = option(DEFAULT_THRESHOLD, "A detection's least confidence.", "X", within=(0, 1))
    size: int | None = option(
        None, "The input size of a model with no fixed one. For a detector, larger finds smaller heads.", "N"
    )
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


@dataclass(frozen=True, kw_only=True)
class AnnotateOptions(FrameOptions, StoreOptions):
    faces_only: bool = option(False, "Find faces by the mesh alone: far quicker, and needs no PyTorch.")
    boxes: AnyPath | None = option(
        None, "Label only the heads in these boxes: a table or a store.", "FROM", recorded=False
    )
    min_head: int | None = option(
        None,
        "The smallest head to search for; larger is quicker.  [default: 24, or an 80th of a large picture]",
        "PIXELS",
        within=(16, inf),
    )
    smooth: bool = option(True, "Keep each frame's own pose in a video.")
    stride: int = option(1, "Take every Nth frame of a video or stack.", "N", within=(1, inf))
    overlays: AnyPath | None = option(
        None, "Also write the pictures with cubes drawn.", "DIR", recorded=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.boxes:
            self.refuse("boxes that are given", ["min_head"])

    @property
    def preload(self) -> tuple[str, ...]:  # type: ignore[override]
        search = "faces" if self.faces_only or not has_extra("train") else "combined"
        return ("hpe_convert.jobs.predict.annotate", f"hpe_convert.finders.{search}")
