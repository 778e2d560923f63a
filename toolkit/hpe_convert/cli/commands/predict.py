from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.errors import InputError
from hpe_convert.jobs.predict.options import PredictOptions

app = typer.Typer()
_MODELS = (
    "A checkpoint, a run's folder, an ONNX file, FILE.py:FUNCTION or a settings file. Several are averaged."
)


@app.command()
@with_flags(PredictOptions)
def predict(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL", help=_MODELS)],
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="An image, video, folder, zip or store.")],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Find head poses in images or video. With no output named, the table goes to stdout."""
    to_stdout = not any(map(options.get, ("table", "overlays", "store")))
    if as_json and to_stdout:
        raise InputError("--json prints a summary, so name an output too: --table, --overlays or --store")
    from hpe_convert.jobs.predict import job, writers
    from hpe_datasets.errors import Skip

    heads, pictures, reasons, examples = 0, 0, Counter[str](), dict[str, Skip]()
    for result in job.predictions(models, source, PredictOptions(**options)):
        if to_stdout:
            typer.echo(writers.table_rows(result, header=not (pictures or reasons)), nl=False)
        if isinstance(result, Skip):
            reasons[result.reason] += 1
            examples.setdefault(result.reason, result)
        else:
            heads, pictures = heads + len(result.person), pictures + 1
    if as_json:
        shared.print_json({"heads": heads, "pictures": pictures, "skipped_by_reason": reasons})
        return
    typer.echo(f"{heads:,} heads in {pictures:,} pictures", err=to_stdout)
    for reason, count in reasons.most_common():
        typer.echo(
            f"  {count:,} {reason}, such as {examples[reason].id}: {examples[reason].detail}", err=to_stdout
        )
