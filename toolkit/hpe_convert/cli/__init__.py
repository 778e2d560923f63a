"""The command line."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from hpe_convert import __version__
from hpe_convert.errors import InputError, JobFailed

# In the order of `--help`: make a store, check it, use it.
COMMANDS = (
    *("demo", "relabel", "annotate", "panoptic", "thermal", "synth"),
    *("info", "validate", "report", "review"),
    *("split", "export", "train", "evaluate", "predict", "onnx"),
    *("canthus", "model"),
)


class _Commands(TyperGroup):
    """Turns a user's mistake into a message and an exit status, never a traceback."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Whole summaries, wrapped, where the default cuts them short."""
        rows = [(name, self.commands[name].get_short_help_str(limit=200)) for name in COMMANDS]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except InputError as error:
            message, status = str(error), 2
        except JobFailed as error:
            message, status = str(error), 1
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            mistakes = (
                FileNotFoundError,
                FileExistsError,
                IsADirectoryError,
                NotADirectoryError,
                PermissionError,
            )
            status = 2 if isinstance(error, mistakes) else 1
        except ValueError as error:
            from dl3dmm import ModelError  # Not at the top: it would bring NumPy into every start.

            if not isinstance(error, ModelError):
                raise
            message, status = str(error), 2
        except MemoryError:
            message, status = "out of memory", 1
        except KeyboardInterrupt:
            message, status = "interrupted. A long job goes on where it stopped when it is run again.", 130
        typer.echo(f"error: {message}", err=True)
        raise typer.Exit(status)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"hpe-convert {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn head-pose and thermal-face datasets into checked, training-ready HDF5 shards."""


for _name in COMMANDS:
    app.add_typer(import_module(f"{__name__}.commands.{_name}").app)


def _end_quickly(statuses: list[Any]) -> None:
    """Spare the process the freeing of every object, which with torch takes over a second."""
    if "torch" not in sys.modules:
        gc.freeze()
    elif statuses and isinstance(statuses[0], int):  # Its bindings would report frozen objects as leaks.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(statuses[0])


def main() -> None:
    # Work is spread over processes; starting a BLAS thread for every core would only delay each command.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What OpenCV would warn of is reported with the file's name.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    # Imports make many lasting objects: collecting them meanwhile, and again at exit, is a fifth of a short run.
    gc.set_threshold(50_000, 20, 20)
    statuses: list[Any] = []
    atexit.register(
        _end_quickly, statuses
    )  # Before the command's libraries register theirs, so it runs last.
    try:
        app(prog_name="hpe-convert")
    except SystemExit as end:
        statuses.append(end.code)
        raise
