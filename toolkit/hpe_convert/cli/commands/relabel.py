from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared
from hpe_convert.errors import InputError

app = typer.Typer()


@app.command()
def relabel(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A dataset's folder, zip or label file.")],
    out: shared.Out,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="The source's format.  [default: recognised by itself]")
    ] = None,
    protocol: Annotated[
        str | None, typer.Option(metavar="NAME", help="fsanet: the published labels, filter and crop box.")
    ] = None,
    convention: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="How the source writes rotations: a name such as 300w-lp, or a formula."
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="Name a table's column, as in yaw=Heading. May be repeated."),
    ] = None,
    only: Annotated[Path | None, typer.Option(metavar="LIST", help="Keep only the ids in this file.")] = None,
    edge: Annotated[
        str,
        typer.Option(
            metavar="RULE", help="metric: 200 mm at the head's scale. box: the mean side of its box."
        ),
    ] = "metric",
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
    """Turn a pose-labelled dataset into a store of cube labels."""
    import hpe_convert

    if wrong := [pair for pair in column or () if "=" not in pair]:
        raise InputError(f"--column takes OURS=YOURS, as in yaw=Heading, not {wrong[0]!r}")
    store = hpe_convert.relabel(
        source,
        out,
        format=format,
        protocol=protocol,
        convention=convention,
        columns=dict(pair.split("=", 1) for pair in column or ()),
        only=only,
        edge=edge,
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
