from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared

app = typer.Typer()


@app.command()
def info(
    store: shared.StorePath,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the labels on a sample of the images.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", min=1, max=400, help="Images on the sheet.")] = 24,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Summarise a store: counts, skips, angle ranges and provenance."""
    from hpe_convert.jobs.info.job import describe, store_info

    summary = store_info(store)
    if sheet:
        from hpe_convert.drawing.sheet import write_sheet

        write_sheet(store, sheet, count=count, overwrite=overwrite)
        typer.echo(f"wrote {sheet}", err=True)
    if as_json:
        shared.print_json(summary)
    else:
        typer.echo(describe(summary))
