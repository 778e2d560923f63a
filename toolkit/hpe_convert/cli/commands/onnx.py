from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli.flags import with_flags
from hpe_convert.runtime.options import WriteOptions

app = typer.Typer()


@app.command()
@with_flags(WriteOptions)
def onnx(
    checkpoint: Annotated[
        Path, typer.Argument(metavar="CHECKPOINT", help="A checkpoint, or a run's folder.")
    ],
    out: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="The file to write.")],
    **options: Any,
) -> None:
    """Export a trained network to ONNX."""
    from hpe_convert.train import export_onnx

    typer.echo(export_onnx(checkpoint, out, **options))
