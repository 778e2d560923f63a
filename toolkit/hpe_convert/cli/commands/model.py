from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.fetch import fetch
from hpe_convert.cli.flags import with_flags
from hpe_convert.jobs.model.options import ExportHeadOptions, HeadOptions, LearnOptions

app = typer.Typer(
    name="model", help="Inspect, learn and fetch models; export or view a fitted head.", no_args_is_help=True
)

Fitted = Annotated[
    Path, typer.Argument(metavar="SOURCE", help="A thermal store, or one landmark file to fit.")
]


def _print(result: dict[str, Any], as_json: bool) -> None:
    from hpe_convert.jobs.model.info import describe_model

    if as_json:
        shared.print_json(result)
    else:
        typer.echo(describe_model(result))


@app.command()
def info(
    model: Annotated[
        Path | None,
        typer.Argument(
            metavar="MODEL",
            help="An .npz, a thermal store, an ICT-FaceKit folder or DL-3DMM .mat files.  [default: the built-in head]",
        ),
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Describe a face model."""
    from hpe_convert.jobs.model.info import model_info

    _print(model_info(model), as_json)


@app.command()
@with_flags(LearnOptions)
def learn(
    meshes: Annotated[
        Path,
        typer.Argument(
            metavar="MESHES", help="A folder of OBJ, PLY or OFF meshes, or an .npz of vertices and triangles."
        ),
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The .npz model file to write.")],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Learn a sparse dictionary model from registered meshes."""
    from hpe_convert.jobs.model.learn import learn_model

    result = learn_model(meshes, out, **options)
    typer.echo(f"wrote {out}", err=True)
    _print(result, as_json)


@app.command()
@with_flags(ExportHeadOptions)
def export(
    source: Fitted,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The .ply or .obj file to write.")],
    **options: Any,
) -> None:
    """Write a fitted head as a mesh, coloured by visibility and canthus region."""
    from hpe_convert.jobs.model.mesh import export_head

    export_head(source, out, **options)
    typer.echo(out)


@app.command()
@with_flags(HeadOptions)
def view(source: Fitted, **options: Any) -> None:
    """Show a fitted head in a window. Needs the open3d extra."""
    from hpe_convert.jobs.model.mesh import view_head

    view_head(source, **options)


app.command()(fetch)
