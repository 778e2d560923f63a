from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared

app = typer.Typer()


@app.command()
def canthus(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="An image, folder, zip, video or thermal store.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write canthi.csv in.")],
    keypoints: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="OpenPose JSON (file or folder), a table, 'detector', or 'labels' for a store's own landmarks.  "
            "[default: the source's *_keypoints.json, else the detector]",
        ),
    ] = None,
    unit: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="What the values are: celsius, fahrenheit, kelvin, centikelvin, decikelvin, millikelvin, "
            "centicelsius, decicelsius, kelvin/25 or kelvin/64.  [default: intensities]",
        ),
    ] = None,
    overlays: Annotated[
        bool, typer.Option("--overlays", help="Draw every frame under OUT/overlays.")
    ] = False,
    protocol: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="paper: affine camera, rings of edges, hidden point removal."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A face model.  [default: the built-in head]")
    ] = None,
    ring: Annotated[
        int, typer.Option(metavar="K", min=1, max=4, help="The region searched for the hottest point.")
    ] = 4,
    ring_mm: Annotated[
        float | None, typer.Option(metavar="MM", help="The width of a ring.  [default: 2.8]")
    ] = None,
    max_turn: Annotated[
        float, typer.Option(metavar="DEGREES", help="A head turned further gives no reading.")
    ] = 30,
    window: Annotated[
        float, typer.Option(metavar="SECONDS", help="The span of a video's window reading.")
    ] = 1,
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Locate and read the inner eye corners in thermal frames.

    Readings are skin temperatures. This is no medical device, and it gives no verdict on fever.
    """
    from hpe_convert.jobs import canthus as job

    result = job.canthus(
        source,
        out,
        keypoints=keypoints,
        unit=unit,
        model=model,
        protocol=protocol,
        ring=ring,
        ring_mm=ring_mm,
        max_turn_deg=max_turn,
        window_s=window,
        overlays=overlays,
        workers=workers,
        overwrite=overwrite,
    )
    if as_json:
        shared.print_json({"table": str(result.table)} | result.record)
    else:
        typer.echo(result.to_text())
