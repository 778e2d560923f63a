from typing import Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.errors import DamagedStore, JobFailed
from hpe_convert.jobs.validate.options import ValidateOptions

app = typer.Typer()


@app.command()
@with_flags(ValidateOptions)
def validate(store: shared.StorePath, as_json: shared.AsJson = False, **options: Any) -> None:
    """Check a store's files, its labels against its landmarks or pictures, and its convention.

    Exits with 1 for damage, a dataset-wide fault, a leak or a failed gate. A few flagged heads exit with 0.
    """
    from hpe_convert.jobs.validate import job
    from hpe_convert.store import open_store

    try:
        opened = open_store(store)
    except DamagedStore as error:  # Here that is a failed check, and not a mistake of usage.
        raise JobFailed(str(error)) from error
    result = job.validate(opened, **options)
    if table := options.get("table"):
        typer.echo(f"wrote {table}", err=True)
    if as_json:
        shared.print_json(result.to_json())
    else:
        typer.echo(result.to_text())
    raise typer.Exit(0 if result.ok else 1)
