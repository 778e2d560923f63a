"""Predict head poses in images, folders and videos, and write them as a table, overlays or a store."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hpe_convert.finders.heads import FoundHeads
from hpe_convert.jobs.predict import writers
from hpe_convert.jobs.predict.networks import load_checkpoint
from hpe_convert.jobs.predict.options import PredictOptions
from hpe_convert.jobs.predict.pipeline import Run, written
from hpe_convert.runtime.extras import require_extra
from hpe_convert.runtime.options import AnyPath, ParallelOptions, StoreOptions, takes
from hpe_convert.store.frames import open_frames
from hpe_datasets.errors import Skip


@dataclass(frozen=True)
class Prediction:
    """`found` has the pictures with heads, and `skipped` every other one with the reason."""

    found: list[FoundHeads]
    skipped: list[Skip]

    @property
    def head_count(self) -> int:
        return sum(len(heads.person) for heads in self.found)

    def to_csv(self) -> bytes:
        return b"".join(writers.table_lines([*self.found, *self.skipped]))


@takes(PredictOptions)
def predict(checkpoint: AnyPath, source: AnyPath, options: PredictOptions) -> Prediction:
    """Find the poses in `source`: an image, a video, a stack, a folder or zip of them, or a store."""
    results = list(predictions(checkpoint, source, options))
    found = [result for result in results if isinstance(result, FoundHeads)]
    return Prediction(found, [result for result in results if isinstance(result, Skip)])


def predictions(checkpoint: AnyPath, source: AnyPath, options: PredictOptions) -> Iterator[FoundHeads | Skip]:
    """Write the outputs. Then give each picture with heads, and then each of the others, one at a time."""
    require_extra("train")
    frames = open_frames(source, options.rotate)
    absolute = replace(options, boxes=options.boxes and Path(options.boxes).absolute())
    shared = {name: getattr(options, name) for name in ("overwrite", *ParallelOptions.specs())}
    run = Run(
        job="predict",
        frames=frames,
        recipe=partial(load_checkpoint, Path(checkpoint).absolute(), Path(source).absolute(), absolute),
        inputs=[checkpoint, options.boxes],
        choices=options.entry(),
        recorded={
            "checkpoint": Path(checkpoint).name,
            "threshold": options.threshold,
            "stride": options.stride,
        },
        options=StoreOptions(**shared),
        stride=options.stride,
        boxes=options.boxes,
        table=options.table,
        overlays=options.overlays,
        store=options.store,
    )
    with written(run) as results:
        yield from results
