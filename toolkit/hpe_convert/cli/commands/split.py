from dataclasses import asdict
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.jobs.split.options import SplitOptions

app = typer.Typer()


@app.command()
@with_flags(SplitOptions)
def split(
    store: shared.StorePath,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="What to call the split.  [default: default]")
    ] = None,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Save a split of a store that is balanced over yaw and sources, and cuts through no group."""
    from hpe_convert.jobs.split.job import split

    result = split(store, name, **options)
    if as_json:
        shared.print_json(asdict(result) | {"paths": list(map(str, result.paths))})
        return
    typer.echo("\n".join(map(str, result.paths)))
    total = sum(part.heads for part in result.parts.values())
    for title, part in result.parts.items():
        yaw = (
            "; yaw median {1:.0f}, 90% within {0:.0f} to {2:.0f}".format(*part.yaw_deg)
            if part.yaw_deg
            else ""
        )
        typer.echo(
            f"  {title:<9} {part.heads:,} heads ({part.heads / total:.1%}) in {part.groups:,} groups{yaw}"
        )
        if part.sources:
            typer.echo(" " * 12 + ", ".join(f"{count:,} of {name}" for name, count in part.sources.items()))
    for note in result.notes:
        typer.echo(f"note: {note}")
