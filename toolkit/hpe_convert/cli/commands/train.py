import os
from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.errors import InputError
from hpe_convert.train.networks.table import get_recipe, presets

app = typer.Typer()

Device = Annotated[str, typer.Option(metavar="KIND", help="auto, cpu or cuda.")]
Devices = Annotated[int, typer.Option(metavar="N", min=1, help="GPUs, or CPU processes, on each node.")]
LoaderWorkers = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=0, help="Loader processes per device.  [default: up to 16 for a GPU, else 0]"
    ),
]
Threshold = Annotated[float, typer.Option(metavar="X", help="The least confidence of a detected head.")]
Checkpoint = Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="A checkpoint, or a run's folder.")]


def pairs(values: list[str] | None, option: str, example: str) -> dict[str, str]:
    if wrong := [pair for pair in values or () if "=" not in pair]:
        raise InputError(f"{option} takes a name and a value, as in {example}, not {wrong[0]!r}")
    return dict(pair.split("=", 1) for pair in values or ())


def is_first_process(world: int) -> bool:
    """With several devices this command runs once for each, and only the first prints."""
    return world == 1 or not any(
        int(os.environ.get(name, 0)) for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    )


@app.command()
def train(
    stores: Annotated[list[Path], typer.Argument(metavar="STORE", help="The stores to learn from.")],
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="The run's folder. The same command resumes it.")
    ],
    preset: Annotated[
        str, typer.Option(metavar="NAME", help=f"A network and its recipe: {', '.join(presets())}.")
    ],
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Learn from this split's train part; validate on its val."),
    ] = None,
    val: Annotated[Path | None, typer.Option(metavar="STORE", help="Validate on this store.")] = None,
    mix: Annotated[str | None, typer.Option(metavar="W,W", help="Each store's share of an epoch.")] = None,
    weights: Annotated[
        str, typer.Option(metavar="SOURCE", help="imagenet, none, a timm hub name or file, or a checkpoint.")
    ] = "imagenet",
    epochs: Annotated[int | None, typer.Option(metavar="N")] = None,
    batch_size: Annotated[int | None, typer.Option(metavar="N", help="The total over all devices.")] = None,
    lr: Annotated[float | None, typer.Option(metavar="RATE")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N")] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change any setting, as in gru=false. May be repeated."
        ),
    ] = None,
    device: Device = "auto",
    devices: Devices = 1,
    nodes: Annotated[int, typer.Option(metavar="N", min=1, help="Machines, under torchrun or srun.")] = 1,
    precision: Annotated[str, typer.Option(metavar="KIND", help="auto, 32, bf16 or fp16.")] = "auto",
    workers: LoaderWorkers = None,
    stop_after: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop after N more epochs, to resume later.")
    ] = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Train a head-pose network."""
    from hpe_convert.runtime.extras import require_extra

    named = {"epochs": epochs, "batch_size": batch_size, "lr": lr, "seed": seed}
    changes: dict[str, Any] = {key: value for key, value in named.items() if value is not None}
    recipe = get_recipe(preset).changed(pairs(setting, "--set", "gru=false") | changes)
    try:
        shares = [float(share) for share in mix.split(",")] if mix else None
    except ValueError:
        raise InputError(f"--mix takes a number for each store, as in 3,1, not {mix!r}") from None
    require_extra("train")
    from hpe_convert.train.devices import Hardware
    from hpe_convert.train.fitting import fit

    run = fit.train(
        stores,
        out,
        recipe,
        split=split,
        val=val,
        mix=shares,
        weights=weights,
        hardware=Hardware(device, devices, nodes, precision, workers),  # type: ignore[arg-type]
        stop_after=stop_after,
        overwrite=overwrite,
    )
    if not is_first_process(devices * nodes):
        return
    if as_json:
        last = {name: value if value == value else None for name, value in run.history[-1].items()}
        shared.print_json({"checkpoint": str(run.checkpoint), "finished": run.finished, **last})
    else:
        state = "" if run.finished else "; the same command goes on"
        typer.echo(f"{run.checkpoint}\n  {len(run.history)} of {run.epochs} epochs{state}")
