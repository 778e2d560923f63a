from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared
from hpe_convert.errors import InputError

app = typer.Typer()


@app.command()
def thermal(
    source: Annotated[
        Path,
        typer.Argument(metavar="SOURCE", help="A folder or zip of images and landmarks, or a landmark file."),
    ],
    out: shared.Out,
    model: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The face model to fit.  [default: the built-in head]")
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Reuse an earlier store's calibration.json.  [default: estimated from the source]",
        ),
    ] = None,
    no_calibration: Annotated[
        bool, typer.Option("--no-calibration", help="Do not adapt the model to the annotators' habits.")
    ] = False,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="paper: affine camera, ridge, hidden point removal, rings of edges."
        ),
    ] = None,
    ring_mm: Annotated[
        float | None,
        typer.Option(
            metavar="MM", help="A ring's step along the surface.  [default: 2.8; edges on the paper's mesh]"
        ),
    ] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Finds the subject in a frame's path, as in '^[^_]+'.")
    ] = None,
    swap_axes: Annotated[bool, typer.Option("--swap-axes", help="Read x as y and y as x.")] = False,
    crop: shared.Crop = None,
    size: shared.Size = None,
    no_images: shared.NoImages = False,
    corrections: shared.Corrections = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Make thermal ground truth from landmarks: mesh, pose, canthus regions and visibility."""
    from hpe_convert.jobs.thermal import job, summary

    if calibration and no_calibration:
        raise InputError("give either --calibration or --no-calibration")
    store = job.thermal(
        source,
        out,
        model=model,
        calibration=calibration or not no_calibration,
        protocol=protocol,
        ring_mm=ring_mm,
        subject=subject,
        swap_axes=swap_axes,
        crop=crop,
        size=size,
        images=not no_images,
        corrections=corrections,
        workers=workers,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    fit = summary.fit_summary(store)
    if as_json:
        counts = {key: store.manifest[key] for key in ("counts", "skipped_by_reason")}
        shared.print_json({"store": str(store.path), **counts, "thermal": fit})
    else:
        shared.print_written(store)
        typer.echo(summary.describe_fit(fit))
