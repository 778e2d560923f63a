from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.jobs.relabel.options import RelabelOptions

app = typer.Typer()


@app.command()
@with_flags(RelabelOptions)
def relabel(
    source: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE", help="A dataset's folder, zip or label file, or a store. Several are merged."
        ),
    ],
    out: shared.Out,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Turn a labelled dataset into a store of cube labels; crop, filter or merge stores."""
    from hpe_convert.jobs.relabel.job import relabel

    shared.print_written(relabel(source, out, **options), as_json)
