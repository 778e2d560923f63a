from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.jobs.predict.options import AnnotateOptions

app = typer.Typer()


@app.command()
@with_flags(AnnotateOptions)
def annotate(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="An image, video, folder, zip, store or table of boxes.")
    ],
    out: shared.Out,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Find and pose the heads in unlabelled pictures or video, from any side."""
    from hpe_convert.jobs.predict.annotate import annotate, describe_sureness, sureness

    store = annotate(source, out, **options)
    if as_json:
        counts = {key: store.manifest[key] for key in ("counts", "skipped_by_reason")}
        shared.print_json({"store": str(store.path), **counts, "labels": sureness(store)})
    else:
        shared.print_written(store)
        typer.echo(describe_sureness(sureness(store)))
