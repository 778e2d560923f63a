from typing import Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.cli.flags import with_flags
from hpe_convert.jobs.synth.options import SynthOptions

app = typer.Typer()


@app.command()
@with_flags(SynthOptions)
def synth(out: shared.Out, as_json: shared.AsJson = False, **options: Any) -> None:
    """Generate people from every side, with exact labels: portraits or scenes, in colour or thermal."""
    from hpe_convert.jobs.synth.job import synthesise

    shared.print_written(synthesise(out, **options), as_json)
