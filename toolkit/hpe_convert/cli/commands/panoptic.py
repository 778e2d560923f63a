import os
import re
from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared
from hpe_convert.errors import InputError

app = typer.Typer()


@app.command()
def panoptic(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A sequence's folder, or a folder of them.")
    ],
    out: shared.Out,
    sequences: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The sequences to take.  [default: all]")
    ] = None,
    cameras: Annotated[
        list[str] | None, typer.Option(metavar="0,8,20-23", help="The HD cameras to take.  [default: all]")
    ] = None,
    stride: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Take frames whose number is a multiple of N.  [default: 60, or all of a thinned sample]",
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FRAMES",
            help="Leave out frames, as in 120,300-360 or 171204_pose5/00_16/25108, or those in a file.",
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="directmhp: that benchmark's labels, filters and split."),
    ] = None,
    camera_frame: shared.CameraFrame = False,
    crop: shared.Crop = None,
    size: shared.Size = None,
    no_images: shared.NoImages = False,
    corrections: shared.Corrections = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Label full-range head poses in CMU Panoptic."""
    from hpe_convert.jobs import panoptic as job
    from hpe_datasets.io.id_lists import read_id_list

    store = job.panoptic(
        source,
        out,
        sequences=sequences and _split(sequences),
        cameras=[number for text in _split(cameras) for number in _camera_numbers(text)] if cameras else None,
        stride=stride,
        exclude=[
            rule
            for text in exclude or ()
            for rule in (read_id_list(text) if os.path.isfile(text) else _split([text]))
        ],
        protocol=protocol,
        camera_frame=camera_frame,
        crop=crop,
        size=size,
        images=not no_images,
        corrections=corrections,
        workers=workers,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    shared.print_written(store, as_json)


def _split(lists: list[str]) -> list[str]:
    return [part.strip() for text in lists for part in text.split(",") if part.strip()]


def _camera_numbers(text: str) -> range:
    match = re.fullmatch(r"(?:00_)?(\d{1,3})(?:-(\d{1,3}))?", text)
    numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not numbers:
        raise InputError(f"--cameras takes numbers and ranges, as in 0,8,20-23, not {text!r}")
    return numbers
