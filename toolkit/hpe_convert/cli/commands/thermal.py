from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.errors import InputError
from hpe_convert.jobs.thermal.options import ThermalOptions

app = typer.Typer()


@app.command()
@with_flags(ThermalOptions)
def thermal(
    source: Annotated[
        Path,
        typer.Argument(metavar="SOURCE", help="A folder or zip of images and landmarks, or a landmark file."),
    ],
    out: shared.Out,
    no_calibration: Annotated[
        bool, typer.Option("--no-calibration", help="Do not adapt the model to the annotators' habits.")
    ] = False,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Make thermal ground truth from landmarks: mesh, pose, canthus regions and visibility."""
    from hpe_convert.jobs.thermal import thermal
    from hpe_convert.store.thermal_fit import describe_fit, fit_summary

    if no_calibration and options.setdefault("calibration", False):
        raise InputError("give either --calibration or --no-calibration")
    store = thermal(source, out, **options)
    fit = fit_summary(store)
    if as_json:
        counts = {key: store.manifest[key] for key in ("counts", "skipped_by_reason")}
        shared.print_json({"store": str(store.path), **counts, "thermal": fit})
    else:
        shared.print_written(store)
        typer.echo(describe_fit(fit))
