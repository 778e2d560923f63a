"""`hpe-convert model fetch`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Fetchable(StrEnum):
    DETECTOR = "detector"
    ANY_SIDE = "any-side"


def fetch(
    name: Annotated[
        Fetchable,
        typer.Argument(
            metavar="NAME",
            help="detector: the face networks of `canthus` and `annotate`. any-side: those and DINOv2.",
        ),
    ],
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="PATH",
            help="A mediapipe 0.10.21 wheel, or a folder with it or its models, and DINOv2's file.",
        ),
    ] = None,
) -> None:
    """Download a model from its makers' package, check its hashes and cache it. Prints the folder."""
    from hpe_convert.finders.weights import fetch_any_side, fetch_detector

    typer.echo(fetch_detector(source) if name is Fetchable.DETECTOR else fetch_any_side(source))
