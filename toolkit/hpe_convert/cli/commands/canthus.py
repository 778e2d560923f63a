from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.jobs.canthus.options import CanthusOptions

app = typer.Typer()


@app.command()
@with_flags(CanthusOptions)
def canthus(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="An image, folder, zip, video or store.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write canthi.csv in.")],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Locate and read the inner eye corners in thermal frames.

    Readings are skin temperatures. This is no medical device, and it gives no verdict on fever.
    """
    from hpe_convert.jobs.canthus import job

    result = job.canthus(source, out, **options)
    if as_json:
        shared.print_json({"table": str(result.table)} | result.record)
    else:
        typer.echo(result.to_text())
