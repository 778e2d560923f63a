"""One writer at a time for an output."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpe_convert.errors import JobFailed

_LOCK_WAIT_S = 2  # Long enough for the workers of a killed run to notice and exit.


@contextmanager
def sole_scratch(scratch: Path, out: Path) -> Iterator[None]:
    """Make and hold the scratch folder of a run that writes `out`, and remove it afterwards.

    The folder around it goes too, if it was made for this run and stayed empty.
    """
    from filelock import FileLock, Timeout

    fresh = not scratch.parent.exists()
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(scratch / "lock").acquire(timeout=_LOCK_WAIT_S)
    except Timeout:
        raise JobFailed(f"{out}: another run is writing there. Wait for it, or write elsewhere.") from None
    with lock:
        try:
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            if fresh:
                with suppress(OSError):
                    scratch.parent.rmdir()
