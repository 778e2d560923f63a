from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared
from hpe_convert.errors import DamagedStore, JobFailed

app = typer.Typer()

Against = Annotated[
    list[Path] | None,
    typer.Option(metavar="OTHER", help="A store that must share no group or image. May be repeated."),
]
LabelsOnly = Annotated[bool, typer.Option("--labels-only", help="Do not check checksums and images.")]


@app.command()
def validate(
    store: shared.StorePath,
    table: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Write id, nme, flagged and reason for every head."),
    ] = None,
    against: Against = None,
    max_nme: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Fail if the mean NME is above this.")
    ] = None,
    points: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use only the 'landmarks' or only the 'manual' points.")
    ] = None,
    labels_only: LabelsOnly = False,
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Check a store's files, its labels against its landmarks, and its convention.

    Exits with 1 for damage, a dataset-wide fault, a leak or a failed gate. A few flagged heads exit with 0.
    """
    from hpe_convert.jobs.validate import integrity, job
    from hpe_convert.jobs.validate.result import output_path
    from hpe_convert.store import open_store

    try:
        opened = open_store(store)
        integrity.check_manifest(opened)
    except DamagedStore as error:
        raise JobFailed(str(error)) from error
    if table:
        output_path(table, opened, overwrite)
    result = job.validate(
        opened,
        against=against or (),
        max_nme=max_nme,
        points=points,
        labels_only=labels_only,
        workers=workers,
    )
    if table:
        typer.echo(f"wrote {result.write_table(table, overwrite=overwrite)}", err=True)
    if as_json:
        shared.print_json(result.to_json())
    else:
        typer.echo(result.to_text())
    raise typer.Exit(0 if result.ok else 1)
