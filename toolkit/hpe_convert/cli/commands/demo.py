from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write in.")] = Path("demo-output"),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Allow a folder of other files, which stay.")
    ] = False,
) -> None:
    """Run the main jobs on generated heads, with nothing to download."""
    from hpe_convert.demo import run_demo

    typer.echo("Rendering heads. The first run also compiles a few kernels.", err=True)
    for step, paths in run_demo(out, overwrite=overwrite):
        for path in paths:
            typer.echo(f"{step:<9} {path}")
