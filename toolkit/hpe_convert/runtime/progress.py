"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_INTERVAL_S = 10


@contextmanager
def progress_bar(
    title: str, total: int | None, unit: str, done: int = 0, show: bool = True
) -> Iterator[Callable[[], object]]:
    """Give a function to call after each step. `done` steps are from an earlier run."""
    if not show:
        yield lambda: None
        return
    if done:
        print(f"{title}: keeping {done} of {total} {unit}s from an earlier run", file=sys.stderr)
    if sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(desc=title, total=total, unit=unit, initial=done, leave=False) as bar:
            yield bar.update
        return
    logged = time.monotonic()

    def advance() -> None:
        nonlocal done, logged
        done += 1
        if time.monotonic() - logged > _LOG_INTERVAL_S:
            print(f"{title}: {done}{f' of {total}' if total else ''} {unit}s", file=sys.stderr, flush=True)
            logged = time.monotonic()

    yield advance
