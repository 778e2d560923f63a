from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.commands.train import Device, Devices, LoaderWorkers, Threshold, is_first_process, pairs
from hpe_convert.train.configs import DEFAULT_THRESHOLD

if TYPE_CHECKING:
    from hpe_convert.scoring.canthi import CanthusScore

app = typer.Typer()


def _canthus_score(result: Path, store: Path) -> CanthusScore | None:
    if not (result.is_dir() or result.stem == "canthi"):  # Spares a table of poses the import.
        return None
    from hpe_convert.scoring import canthi

    return canthi.score_canthi(result, store) if canthi.is_canthus_result(result) else None


@app.command()
def evaluate(
    result: Annotated[
        Path,
        typer.Argument(
            metavar="RESULT", help="A checkpoint, a run's folder, a table of poses or a canthus result."
        ),
    ],
    store: shared.StorePath,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Score one part of this split.")] = None,
    part: Annotated[
        str | None, typer.Option(metavar="NAME", help="That part.  [default: test, else val]")
    ] = None,
    box: Annotated[
        str, typer.Option(metavar="RULE", help="What crops are cut by: auto, protocol, source or jitter.")
    ] = "auto",
    seed: Annotated[int, typer.Option(metavar="N", help="The jitter's seed.")] = 0,
    threshold: Threshold = DEFAULT_THRESHOLD,
    iou: Annotated[
        float, typer.Option(metavar="X", help="The least overlap of a detection with its head.")
    ] = 0.5,
    convention: Annotated[
        str, typer.Option(metavar="NAME", help="How a table writes rotations.")
    ] = "300w-lp",
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="Name a table's column, as in yaw=Heading. May be repeated."),
    ] = None,
    device: Device = "auto",
    devices: Devices = 1,
    workers: LoaderWorkers = None,
    as_json: shared.AsJson = False,
) -> None:
    """Score a network, a table of predicted poses or found canthi against a store."""
    from hpe_convert.jobs.evaluate import evaluate as evaluate_poses

    scores = _canthus_score(result, store) or evaluate_poses(
        result,
        store,
        split=split,
        part=part,
        box=box,
        seed=seed,
        threshold=threshold,
        min_iou=iou,
        convention=convention,
        columns=pairs(column, "--column", "yaw=Heading"),
        device=device,
        devices=devices,
        workers=workers,
    )
    if not is_first_process(devices):
        return
    if as_json:
        shared.print_json(scores.to_json())
    else:
        typer.echo(scores.to_text())
