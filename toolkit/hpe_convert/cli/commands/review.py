from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared

app = typer.Typer()


@app.command()
def review(
    store: shared.StorePath,
    corrections: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where decisions are kept.  [default: STORE.corrections.csv]"),
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, show_default=False, help="[default: any free port]")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    workers: shared.Workers = None,
) -> None:
    """Correct labels in a local page, worst heads first. The store itself is never changed."""
    import shlex

    from hpe_convert.review import server

    def announce(url: str, path: Path) -> None:
        typer.echo(url)
        typer.echo(f"Each decision is saved at once in {path}. Stop with Ctrl-C.", err=True)

    path = server.review(
        store, corrections, port=port, browser=not no_browser, workers=workers, on_ready=announce
    )
    if path.exists():
        command = shlex.join(["hpe-convert", "relabel", str(store), "OUT", "--corrections", str(path)])
        typer.echo(f"\nTo write a corrected store: {command}", err=True)
