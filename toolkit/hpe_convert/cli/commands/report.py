from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.report.options import ReportOptions

app = typer.Typer()


@app.command()
@with_flags(ReportOptions)
def report(
    store: shared.StorePath,
    out: Annotated[
        Path | None, typer.Argument(metavar="FILE.html", help="The report.  [default: STORE.report.html]")
    ] = None,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Validate a store and write the result as one self-contained HTML file."""
    from hpe_convert.report.page import validate_and_report

    result, path = validate_and_report(store, out, ReportOptions(**options))
    if as_json:
        shared.print_json({"report": str(path)} | result.to_json())
    else:
        typer.echo(f"{result.verdict.upper()}: {result.headline}", err=True)
        typer.echo(path)
