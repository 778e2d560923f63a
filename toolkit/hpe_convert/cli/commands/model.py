from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.fetch import fetch

app = typer.Typer(
    name="model", help="Inspect, learn and fetch models; export or view a fitted head.", no_args_is_help=True
)

Fitted = Annotated[
    Path, typer.Argument(metavar="SOURCE", help="A thermal store, or one landmark file to fit.")
]
HeadId = Annotated[
    str | None, typer.Option("--id", metavar="ID", help="A head or image of the store.  [default: the first]")
]
ModelToFit = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The model to fit to a landmark file.  [default: the built-in head]"),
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
            metavar="[MODEL]",
            help="An .npz, a thermal store, an ICT-FaceKit folder or DL-3DMM .mat files.  [default: the built-in head]",
        ),
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Describe a face model."""
    from hpe_convert.jobs.model.info import model_info

    _print(model_info(model), as_json)


@app.command()
def learn(
    meshes: Annotated[
        Path,
        typer.Argument(
            metavar="MESHES", help="A folder of OBJ, PLY or OFF meshes, or an .npz of vertices and triangles."
        ),
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The .npz model file to write.")],
    landmarks: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="The 68 iBUG vertices: a list, ICT-FaceKit's vertex_indices.json, or a model on this mesh.",
        ),
    ] = None,
    atoms: Annotated[int, typer.Option(metavar="K", min=1, help="The most components to learn.")] = 300,
    sparsity: Annotated[
        float, typer.Option(metavar="L1", help="From 0 to below 1; more means fewer atoms per mesh.")
    ] = 0.02,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Chooses the starting atoms.")] = 0,
    check: Annotated[
        Path | None, typer.Option(metavar="MESHES", help="Report how well these other meshes are rebuilt.")
    ] = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Learn a sparse dictionary model from registered meshes."""
    from hpe_convert.jobs.model.learn import learn_model

    result = learn_model(
        meshes,
        out,
        landmarks=landmarks,
        atoms=atoms,
        sparsity=sparsity,
        seed=seed,
        check=check,
        overwrite=overwrite,
    )
    typer.echo(f"wrote {out}", err=True)
    _print(result, as_json)


@app.command()
def export(
    source: Fitted,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The .ply or .obj file to write.")],
    head: HeadId = None,
    model: ModelToFit = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Write a fitted head as a mesh, coloured by visibility and canthus region."""
    from hpe_convert.jobs.model.mesh import export_head

    export_head(source, out, head, model=model, overwrite=overwrite)
    typer.echo(out)


@app.command()
def view(source: Fitted, head: HeadId = None, model: ModelToFit = None) -> None:
    """Show a fitted head in a window. Needs the open3d extra."""
    from hpe_convert.jobs.model.mesh import view_head

    view_head(source, head, model=model)


app.command()(fetch)
