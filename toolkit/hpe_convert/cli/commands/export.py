from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared

app = typer.Typer()


@app.command()
def export(
    store: shared.StorePath,
    out: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="A folder, or one .csv, .tsv, .jsonl, .json, .npz or .h5 file."),
    ],
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="csv, tsv, jsonl, coco, yolo, directmhp, fsanet, opentrack, webdataset or thermal.  "
            "[default: by the extension of OUT]",
        ),
    ] = None,
    convention: Annotated[
        str | None, typer.Option(metavar="NAME", help="How a table writes rotations.  [default: 300w-lp]")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write each part of this split by itself.")
    ] = None,
    part: Annotated[str | None, typer.Option(metavar="NAME", help="Write only this part of --split.")] = None,
    no_images: Annotated[bool, typer.Option("--no-images", help="Write labels only.")] = False,
    size: Annotated[
        int | None, typer.Option(metavar="N", help="The side of FSA-Net's crops.  [default: 64]")
    ] = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Write a store as a table, COCO, YOLO, WebDataset or another trainer's files."""
    from hpe_convert.jobs.export import export

    result = export(
        store,
        out,
        format,
        convention=convention,
        split=split,
        part=part,
        images=not no_images,
        size=size,
        workers=workers,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    if as_json:
        shared.print_json(asdict(result) | {"path": str(result.path)})
        return
    typer.echo(result.path)
    for title, count in result.heads.items():
        typer.echo(f"  {title:<9} {count:,} heads as {result.format}")
    if reasons := ", ".join(f"{count:,} {reason}" for reason, count in result.skipped.items()):
        listed = f"{out.name}.skipped.csv" if result.path.is_file() else "skipped.csv"
        typer.echo(f"  {'skipped':<9} {reasons} (listed in {listed})")
