from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.commands.train import Checkpoint

app = typer.Typer()


@app.command()
def onnx(
    checkpoint: Checkpoint,
    out: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="The file to write.")],
    overwrite: shared.Overwrite = False,
) -> None:
    """Export a trained network to ONNX."""
    from hpe_convert.train import export_onnx

    typer.echo(export_onnx(checkpoint, out, overwrite=overwrite))
