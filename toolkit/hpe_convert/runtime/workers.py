"""Worker processes: fresh interpreters that never import the user's script, each lent to one job at a time.

Nothing is forked, so threads in the caller are safe. A worker takes a quarter of a second to start, so an idle one
is kept for a few seconds in case another job follows.
"""

import gc
import os
import pickle
import pkgutil
import signal
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.context import SpawnContext
from typing import Any

from loky.backend import resource_tracker
from loky.backend.process import LokyProcess

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_IDLE_S = 5
_DYING_S = 5


class _Process(LokyProcess):  # type: ignore[misc]
    def start(self) -> None:
        """The main process answers Ctrl-C for all. A child inherits the mask, so it holds while the child imports."""
        self.env = _ONE_THREAD
        if sys.platform == "win32":
            super().start()
            return
        resource_tracker.ensure_running()  # Starting it would lift the mask.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            super().start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def kill(self) -> None:
        """Loky has none. This waits, so that the process writes nothing afterwards."""
        os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        wait([self.sentinel], _DYING_S)


class _Context(SpawnContext):
    Process = _Process


def process_context() -> SpawnContext:
    """How every process of ours starts, for libraries that start their own, such as PyTorch's data loaders."""
    return _Context()


class Worker:
    """One process. Stopping it touches no other."""

    _idle: list[Worker] = []  # noqa: RUF012
    _idle_lock = threading.Lock()

    def __init__(self) -> None:
        watched, self._lifeline = process_context().Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(1, process_context(), _start, (watched,))
        self._timer: threading.Timer | None = None
        with watched:
            self._executor.submit(int)  # Starts the process while its end of the pipe is open.

    @classmethod
    def borrow(cls, preload: Iterable[str]) -> tuple[Worker, Future[None]]:
        """An idle or a new worker, and a future that ends when it has imported or called the names in `preload`."""
        while True:
            with cls._idle_lock:
                idle = cls._idle.pop() if cls._idle else None
            worker = idle or cls()
            if worker._timer:
                worker._timer.cancel()
            try:
                return worker, worker._executor.submit(
                    _prepare, os.getcwd(), dict(os.environ), sys.path, [*preload]
                )
            except RuntimeError:
                worker.stop()
                if not idle:  # Otherwise it was killed while it waited, which harms no job.
                    raise

    def call(self, pickled_call: bytes) -> Future[Any]:
        return self._executor.submit(_run, pickled_call)

    def give_back(self) -> None:
        self._timer = threading.Timer(_IDLE_S, self._stop_if_idle)
        self._timer.daemon = True
        with self._idle_lock:
            self._idle.append(self)
            self._timer.start()

    def _stop_if_idle(self) -> None:
        with self._idle_lock:
            if self not in self._idle:
                return
            self._idle.remove(self)
        self.stop()

    def stop(self) -> None:
        self._executor.kill_workers()
        self._lifeline.close()

    @classmethod
    def stop_idle(cls) -> None:
        """Python would wait at exit for those that are still importing."""
        for worker in list(cls._idle):
            worker._stop_if_idle()


if hasattr(os, "register_at_fork"):  # A forked child of the caller must not use its parent's workers.
    os.register_at_fork(after_in_child=Worker._idle.clear)


def _start(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000, 20, 20)  # Imports and tasks make many objects and few cycles.
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()


def _exit_with_parent(lifeline: Connection) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)


def _prepare(folder: str, environment: dict[str, str], import_path: list[str], preload: list[str]) -> None:
    """Make a worker what it would be if it had been started just now."""
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment | _ONE_THREAD)
    sys.path[:] = import_path
    for name in preload:
        if callable(loaded := pkgutil.resolve_name(name)):
            loaded()


def _run(pickled_call: bytes) -> Any:
    return pickle.loads(pickled_call)()
