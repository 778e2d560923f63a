from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.drawing.options import SheetOptions

app = typer.Typer()


@app.command()
@with_flags(SheetOptions)
def info(
    store: shared.StorePath,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the labels on a sample of the heads.")
    ] = None,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Summarise a store: counts, skips, angle ranges and provenance."""
    from hpe_convert.jobs.info.job import describe, store_info
    from hpe_convert.store import open_store

    opened = open_store(store)
    if sheet:
        from hpe_convert.drawing.sheet import write_sheet

        write_sheet(opened, sheet, **options)
        typer.echo(f"wrote {sheet}", err=True)
    else:
        SheetOptions(**options).refuse("a summary without --sheet", options)
    summary = store_info(opened)
    if as_json:
        shared.print_json(summary)
    else:
        typer.echo(describe(summary))
