"""Predict head poses in images, folders and videos, and write them as a table, overlays or a store."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

from hpe_convert.finders.heads import FoundHeads
from hpe_convert.finders.model_options import ModelLike, model_spec
from hpe_convert.jobs.predict import writers
from hpe_convert.jobs.predict.networks import load_networks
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
def predict(checkpoint: ModelLike, source: AnyPath, options: PredictOptions) -> Prediction:
    """Find the poses in `source`: an image, a video, a stack, a folder or zip of them, or a store.

    `checkpoint` may also be a run's folder, an ONNX file, a function, a list of those last two to average, or a
    settings file.
    """
    results = list(predictions(checkpoint, source, options))
    found = [result for result in results if isinstance(result, FoundHeads)]
    return Prediction(found, [result for result in results if isinstance(result, Skip)])


def predictions(
    checkpoint: ModelLike, source: AnyPath, options: PredictOptions
) -> Iterator[FoundHeads | Skip]:
    """Write the outputs. Then give each picture with heads, and then each of the others, one at a time."""
    spec = model_spec(checkpoint)
    if not spec.is_outside:
        require_extra("train")
    # Nothing tells whether a function is the one that an earlier run had, so that run's work is not kept.
    is_code = not all(isinstance(member, Path) for member in spec.members)
    frames = open_frames(source, options.rotate)
    absolute = replace(options, boxes=options.boxes and Path(options.boxes).absolute())
    shared = {name: getattr(options, name) for name in ("overwrite", *ParallelOptions.specs())}
    run = Run(
        job="predict",
        frames=frames,
        recipe=partial(load_networks, spec.absolute(), Path(source).absolute(), absolute),
        inputs=[*spec.files, options.boxes],
        choices=options.entry() | ({"run": uuid4().hex} if is_code else {}),
        recorded={
            "checkpoint": spec.name(),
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
