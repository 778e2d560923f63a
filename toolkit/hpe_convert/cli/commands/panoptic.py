from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.jobs.panoptic.options import PanopticOptions

app = typer.Typer()


@app.command()
@with_flags(PanopticOptions)
def panoptic(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A sequence's folder, or a folder of them.")
    ],
    out: shared.Out,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Label full-range head poses in CMU Panoptic."""
    from hpe_convert.jobs.panoptic import job

    shared.print_written(job.panoptic(source, out, **options), as_json)
