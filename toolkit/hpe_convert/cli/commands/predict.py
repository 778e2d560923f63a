from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.commands.train import Checkpoint, Device, Threshold
from hpe_convert.errors import InputError
from hpe_convert.train.configs import DEFAULT_THRESHOLD

app = typer.Typer()


@app.command()
def predict(
    checkpoint: Checkpoint,
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="An image, video, folder, zip or store.")],
    table: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write a row per head.")] = None,
    overlays: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the pictures with cubes drawn.")
    ] = None,
    store: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a store, as `review` opens.")
    ] = None,
    boxes: Annotated[
        Path | None,
        typer.Option(metavar="FROM", help="Boxes to crop by: a store, a table or a detector's checkpoint."),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(metavar="X", help="The fraction of each box to add on every side of its crop."),
    ] = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    size: Annotated[
        int | None,
        typer.Option(metavar="N", help="A detector's input size; larger finds smaller heads."),
    ] = None,
    stride: Annotated[int, typer.Option(metavar="N", min=1, help="Take every Nth frame of a video.")] = 1,
    device: Device = "auto",
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Find head poses in images or video. With no output named, the table goes to stdout."""
    if as_json and not (table or overlays or store):
        raise InputError("--json prints a summary, so name an output too: --table, --overlays or --store")
    import hpe_convert.train

    result = hpe_convert.train.predict(
        checkpoint,
        source,
        boxes=boxes,
        table=table,
        overlays=overlays,
        store=store,
        threshold=threshold,
        size=size,
        margin=margin,
        stride=stride,
        device=device,
        overwrite=overwrite,
    )
    reasons = Counter(skip.reason for skip in result.skipped)
    if as_json:
        shared.print_json(
            {"heads": result.head_count, "pictures": len(result.found), "skipped_by_reason": reasons}
        )
        return
    to_stdout = not (table or overlays or store)
    if to_stdout:
        typer.echo(result.to_csv(), nl=False)
    typer.echo(f"{result.head_count:,} heads in {len(result.found):,} pictures", err=to_stdout)
    examples = {skip.reason: skip for skip in reversed(result.skipped)}
    for reason, count in reasons.most_common():
        typer.echo(
            f"  {count:,} {reason}, such as {examples[reason].id}: {examples[reason].detail}", err=to_stdout
        )
