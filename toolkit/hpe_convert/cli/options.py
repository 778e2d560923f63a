"""Arguments and options that several commands share, so that each has one name and one meaning."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from hpe_convert.store import Store

StorePath = Annotated[Path, typer.Argument(metavar="STORE", help="A store's folder.")]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write the store in.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def print_json(result: Any) -> None:
    typer.echo(json.dumps(result, indent=1))


def print_written(store: Store, as_json: bool = False) -> None:
    """What a job that writes a store says at its end."""
    from hpe_convert.jobs.info.job import describe_counts

    if as_json:
        print_json(
            {"store": str(store.path)} | {key: store.manifest[key] for key in ("counts", "skipped_by_reason")}
        )
    else:
        typer.echo(f"{store.path}\n{describe_counts(store.manifest)}")
