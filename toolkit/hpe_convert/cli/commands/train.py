import os
from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.runtime.extras import require_extra
from hpe_convert.train.networks.table import presets
from hpe_convert.train.options import TrainOptions

app = typer.Typer()


def is_first_process(world: int) -> bool:
    """With several devices this command runs once for each, and only the first prints."""
    return world == 1 or not any(
        int(os.environ.get(name, 0)) for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    )


@app.command()
@with_flags(TrainOptions)
def train(
    stores: Annotated[list[Path], typer.Argument(metavar="STORE", help="The stores to learn from.")],
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="The run's folder. The same command resumes it.")
    ],
    preset: Annotated[str, typer.Option(metavar="NAME", help=f"The recipe: {', '.join(presets())}.")],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Train a network for head poses or landmarks."""
    chosen = TrainOptions(**options)
    chosen.applied_to(preset)  # Refuses a wrong setting before torch is imported.
    require_extra("train")
    from hpe_convert.train.fitting import fit

    run = fit.train(stores, out, preset, **options)
    if not is_first_process(chosen.devices * chosen.nodes):
        return
    if as_json:
        last = {name: value if value == value else None for name, value in run.history[-1].items()}
        shared.print_json({"checkpoint": str(run.checkpoint), "finished": run.finished, **last})
    else:
        state = "" if run.finished else "; the same command goes on"
        typer.echo(f"{run.checkpoint}\n  {len(run.history)} of {run.epochs} epochs{state}")
