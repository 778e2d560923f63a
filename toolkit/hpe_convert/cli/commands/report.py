from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.commands.validate import Against, LabelsOnly

app = typer.Typer()


@app.command()
def report(
    store: shared.StorePath,
    out: Annotated[
        Path | None, typer.Argument(metavar="[FILE.html]", help="The report.  [default: STORE.report.html]")
    ] = None,
    no_images: Annotated[
        bool, typer.Option("--no-images", help="Draw the overlays without the dataset's pictures.")
    ] = False,
    against: Against = None,
    labels_only: LabelsOnly = False,
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Validate a store and write the result as one self-contained HTML file."""
    from hpe_convert.jobs.validate import validate
    from hpe_convert.report.page import report_path, write_report
    from hpe_convert.store import open_store

    opened = open_store(store)
    path = report_path(opened, out, overwrite)
    result = validate(opened, against=against or (), labels_only=labels_only, workers=workers)
    write_report(result, path, images=not no_images, overwrite=overwrite)
    if as_json:
        shared.print_json({"report": str(path)} | result.to_json())
    else:
        typer.echo(f"{result.verdict.upper()}: {result.headline}", err=True)
        typer.echo(path)
