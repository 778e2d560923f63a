"""Label unlabelled pictures and video, and write a store."""

from copy import replace
from functools import partial
from pathlib import Path

from hpe_convert.finders.at_hand import Models, load_search
from hpe_convert.finders.given_boxes import GivenBoxes
from hpe_convert.finders.labeller import ROTATION_FRAME, Labeller
from hpe_convert.jobs.predict.networks import Loaded
from hpe_convert.jobs.predict.options import AnnotateOptions
from hpe_convert.jobs.predict.pipeline import Run, written
from hpe_convert.runtime.extras import require_extra
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.scoring.heads import Framing
from hpe_convert.store import Store
from hpe_convert.store.frames import open_frames
from hpe_datasets.errors import InputError

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")


@takes(AnnotateOptions)
def annotate(source: AnyPath | Store, out: AnyPath, options: AnnotateOptions) -> Store:
    """Find and pose the heads in `source`, and write them as a store of model-labelled heads.

    `source` is an image, a video, a stack, a folder or zip of them, a store, or a table of boxes, whose pictures
    lie in its folder or below.
    """
    if not options.faces_only:
        require_extra("train", "Or pass --faces-only, which finds no head from behind.")
    path = source.path if isinstance(source, Store) else Path(source)
    if path.suffix.lower() in _TABLE_SUFFIXES and path.is_file():
        if options.boxes:
            raise InputError(
                f"{path} is a table of boxes already. With --boxes, give the pictures as SOURCE."
            )
        path, options = path.absolute().parent, replace(options, boxes=path)
    frames = open_frames(path, options.rotate)
    absolute = replace(options, boxes=options.boxes and Path(options.boxes).absolute())
    own = {name: getattr(options, name) for name in ("faces_only", "min_head", "smooth", "stride", "rotate")}
    run = Run(
        job="annotate",
        frames=frames,
        recipe=partial(_load, path.absolute(), absolute),
        inputs=[options.boxes],
        choices=options.entry(),
        recorded=own | {"boxes": options.boxes and Path(options.boxes).name},
        options=options,
        stride=options.stride,
        boxes=options.boxes,
        smooth=options.smooth,
        overlays=options.overlays,
        store=out,
    )
    with written(run, results_wanted=False):
        return Store(out)


def _load(source: Path, options: AnnotateOptions) -> Loaded:
    given = GivenBoxes(options.boxes, Framing(), open_frames(source)) if options.boxes else None
    labeller = Labeller(
        load_search(Models.FACES if options.faces_only else Models.ANY_SIDE), given, options.min_head
    )
    return Loaded(labeller, ROTATION_FRAME, given, task_frames=64 if options.faces_only else 8)


def sureness(store: Store) -> dict[str, int]:
    """How many heads of a store that `annotate` wrote are labels, sure ones, and doubtful; and its tracks."""
    heads = store.heads
    assert heads.expected_error_deg is not None
    return {
        "labelled": int((~heads.ignore).sum()),
        "within_10_deg": int((~heads.ignore & (heads.expected_error_deg <= 10)).sum()),
        "ignored": int(heads.ignore.sum()),
        "tracks": 0 if heads.track is None else len({*heads.track} - {""}),
    }


def describe_sureness(counts: dict[str, int]) -> str:
    text = (
        "  labels    {labelled:,} model-labelled, of which {within_10_deg:,} should be within 10 degrees; "
        "{ignored:,} doubtful, marked to be ignored"
    )
    return (text + "\n  tracks    {tracks:,}" * bool(counts["tracks"])).format(**counts)
