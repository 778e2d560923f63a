from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.commands.train import is_first_process
from hpe_convert.cli.flags import with_flags
from hpe_convert.errors import InputError
from hpe_convert.finders.model_options import model_spec
from hpe_convert.jobs.evaluate.options import EvaluateOptions
from hpe_convert.report.options import PageOptions

app = typer.Typer()
_RESULTS = (
    "A checkpoint, a run's folder, an ONNX file, FILE.py:FUNCTION or a settings file; or a table of poses, a COCO "
    "result file, a store or a canthus result. Several are compared."
)


@app.command()
@with_flags(EvaluateOptions)
def evaluate(
    results: Annotated[list[Path], typer.Argument(metavar="RESULT", help=_RESULTS)],
    store: shared.StorePath,
    average: Annotated[
        bool, typer.Option("--average", help="Score the ONNX files' mean as one model.")
    ] = False,
    page: Annotated[
        Path | None,
        typer.Option(
            "--page", metavar="FILE.html", help="Also write a page, with error by pose and the worst cases."
        ),
    ] = None,
    no_images: Annotated[bool, typer.Option("--no-images", help=PageOptions.specs()["images"].help)] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the page of an earlier run.")
    ] = False,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Score or compare models, stored predictions or found canthi against a store."""
    writing = PageOptions(images=not no_images, overwrite=overwrite)
    if not page:
        writing.refuse("a run without --page", PageOptions.specs())
    if average and len(results) == 1:
        raise InputError("--average needs two models or more")
    from hpe_convert.jobs.evaluate import job

    models: list[Any] = [results] if average else results
    is_first = is_first_process(options.get("devices", 1))
    compare = partial(job.compare, models, store, **options)
    if page and is_first:
        from hpe_convert.report.comparison import compare_and_write
        from hpe_convert.store import open_store

        inputs = [*open_store(store).files, *(file for model in models for file in model_spec(model).files)]
        comparison = compare_and_write(
            compare, page, [*inputs, *filter(None, [options.get("annotations")])], writing
        )
        scores: Any = comparison if len(models) > 1 else comparison.models[0].scores
        typer.echo(f"wrote {page}", err=True)
    else:
        scores = compare() if len(models) > 1 else job.evaluate(models[0], store, **options)
    if not is_first:
        return
    if as_json:
        shared.print_json(scores.to_json())
    else:
        typer.echo(scores.to_text())
