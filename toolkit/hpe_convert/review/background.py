"""Long work that the page waits for without standing still."""

import threading
from collections.abc import Callable

from dl3dmm import ModelError
from hpe_convert.errors import InputError, JobFailed


class Background[T]:
    """One call. Once it is no longer `running`, there is its `result` or a `problem`."""

    def __init__(self, call: Callable[[], T]) -> None:
        self.result: T | None = None
        self.problem, self.running = "", True
        self._call, self._thread = call, threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        """In a thread, unless it has run or is running."""
        if self.running and self._thread.ident is None:
            self._thread.start()

    def run_here(self) -> T:
        self.result = result = self._call()
        self.running = False
        return result

    def _run(self) -> None:
        try:
            self.result = self._call()
        except (InputError, JobFailed, ModelError, OSError, MemoryError) as error:
            self.problem = str(error) or "out of memory"
        finally:
            if self.result is None and not self.problem:
                self.problem = "it failed; the terminal says why"
            self.running = False
