"""The one runner: it gives any job all cores or a cluster, progress, and resuming."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from hpe_convert.runtime.journal import Receipt
from hpe_convert.runtime.options import ParallelOptions
from hpe_convert.runtime.output_dir import OutputDir
from hpe_convert.runtime.processes import run_calls
from hpe_convert.runtime.progress import progress_bar
from hpe_convert.runtime.stage import Stage

# A picklable call that writes its share of a result, and returns a small JSON value. Anything large goes in a draft.
type Task = Callable[[Stage], Any]


def run_tasks(
    out: OutputDir,
    tasks: Mapping[str, Task],
    options: ParallelOptions,
    title: str,
    unit: str,
    each: Callable[[Any], object] = lambda _: None,
) -> list[Any]:
    """The values of these named tasks, in order. Those that an earlier run finished are not run again.

    `each` sees every value as soon as it is known, and may raise to stop the run.
    """
    waiting = [name for name in tasks if name not in out.receipts]
    for name in tasks.keys() & out.receipts.keys():
        each(out.receipts[name].value)
    with progress_bar(title, len(tasks), unit, len(tasks) - len(waiting), options.progress) as advance:

        def accept(position: int, receipt: Receipt) -> None:
            out.accept(waiting[position], receipt)
            advance()
            each(receipt.value)

        run_calls([partial(_run_task, tasks[name], out.stage.folder) for name in waiting], options, accept)
    return [out.receipts[name].value for name in tasks]


def _run_task(task: Task, folder: Path) -> Receipt:
    stage = Stage(folder)
    value = json.loads(json.dumps(task(stage)))  # As a resumed run would read it.
    return Receipt(stage.sizes(), value)
