from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.commands.train import is_first_process
from hpe_convert.cli.flags import with_flags
from hpe_convert.jobs.evaluate.options import EvaluateOptions

app = typer.Typer()


@app.command()
@with_flags(EvaluateOptions)
def evaluate(
    result: Annotated[
        Path,
        typer.Argument(
            metavar="RESULT", help="A checkpoint, a run's folder, a table of poses or a canthus result."
        ),
    ],
    store: shared.StorePath,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Score a network, a table of predicted poses or found canthi against a store."""
    from hpe_convert.jobs.evaluate import job

    scores = job.evaluate(result, store, **options)
    if not is_first_process(options.get("devices", 1)):
        return
    if as_json:
        shared.print_json(scores.to_json())
    else:
        typer.echo(scores.to_text())
