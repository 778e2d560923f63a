from dataclasses import asdict
from typing import Annotated

import typer

from hpe_convert.cli import options as shared
from hpe_convert.errors import InputError

app = typer.Typer()


def _shares(text: str) -> dict[str, float]:
    pairs = [pair.partition("=") for pair in text.split(",")]
    try:
        shares = {name.strip(): float(share.strip(" %")) for name, _, share in pairs}
    except ValueError:
        shares = {}
    if len(shares) < len(pairs):
        raise InputError(
            f"--parts takes distinct names with shares, as in train=80,val=10,test=10, not {text!r}"
        )
    return shares


@app.command()
def split(
    store: shared.StorePath,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="What to call the split.  [default: default]")
    ] = None,
    parts: Annotated[
        str | None,
        typer.Option(metavar="SHARES", help="The parts' shares.  [default: train=80,val=10,test=10]"),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="K", help="Cross-validation: also write the splits NAME-1 to NAME-K."),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="biwi: 16 videos against 8, with no person on both sides."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same split.")] = 0,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Save a split of a store that is balanced over yaw and cuts through no group."""
    from hpe_convert.jobs.split.job import split

    shares = None if parts is None else _shares(parts)
    result = split(store, name, parts=shares, folds=folds, protocol=protocol, seed=seed, overwrite=overwrite)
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
