from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.review.options import ReviewOptions

app = typer.Typer()


@app.command()
@with_flags(ReviewOptions)
def review(
    store: shared.StorePath,
    corrections: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where decisions are kept.  [default: STORE.corrections.csv]"),
    ] = None,
    **options: Any,
) -> None:
    """Correct labels in a local page, worst heads first. The store itself is never changed."""
    import shlex

    from hpe_convert.review import server

    def announce(url: str, path: Path) -> None:
        typer.echo(url)
        typer.echo(f"Each decision is saved at once in {path}. Stop with Ctrl-C.", err=True)

    path = server.review(store, corrections, on_ready=announce, **options)
    if path.exists():
        command = shlex.join(["hpe-convert", "relabel", str(store), "OUT", "--corrections", str(path)])
        typer.echo(f"\nTo write a corrected store: {command}", err=True)
