from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.jobs.export.options import ExportOptions

app = typer.Typer()


@app.command()
@with_flags(ExportOptions)
def export(
    store: shared.StorePath,
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="A folder, or one file such as heads.csv or heads.npz.")
    ],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Write a store as a table, COCO, YOLO, WebDataset or another trainer's files."""
    from hpe_convert.jobs.export import job

    result = job.export(store, out, **options)
    for note in result.notes:
        typer.echo(note, err=True)
    if as_json:
        shared.print_json(asdict(result) | {"path": str(result.path)})
        return
    typer.echo(result.path)
    for title, count in result.heads.items():
        typer.echo(f"  {title:<9} {count:,} heads as {result.format}")
    if reasons := ", ".join(f"{count:,} {reason}" for reason, count in result.skipped.items()):
        listed = f"{out.name}.skipped.csv" if result.path.is_file() else "skipped.csv"
        typer.echo(f"  {'skipped':<9} {reasons} (listed in {listed})")
