"""`hpe-convert model fetch`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Fetchable(StrEnum):
    DETECTOR = "detector"


def fetch(
    name: Annotated[Fetchable, typer.Argument(help="detector: the face detector that `canthus` uses.")],
    source: Annotated[
        Path | None,
        typer.Option("--from", help="A mediapipe 0.10.21 wheel, or a folder with it or its model files."),
    ] = None,
) -> None:
    """Download a model from its makers' package, check its hashes and cache it. Prints the folder."""
    from hpe_convert.finders.weights import fetch_detector

    typer.echo(fetch_detector(source))
