"""Run independent calls on all cores or on a Dask cluster."""

import gc
import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed
from contextlib import ExitStack, contextmanager
from multiprocessing.context import SpawnContext
from typing import TYPE_CHECKING

from hpe_convert.errors import JobFailed
from hpe_convert.runtime.cluster import cluster_executor, reuse_freed_memory
from hpe_convert.runtime.options import ParallelOptions

if TYPE_CHECKING:
    from hpe_convert.runtime.workers import Worker

_MOST_STARTED_EARLY = 3  # The job may turn out to be one task.


def process_context() -> SpawnContext:
    """How every process of ours starts: as a fresh interpreter that does not import the user's script."""
    from hpe_convert.runtime import workers

    return workers.process_context()


def run_calls[T](
    calls: Sequence[Callable[[], T]], options: ParallelOptions, done: Callable[[int, T], object]
) -> None:
    """Make picklable calls, and pass each one's position and result to `done` as it ends, one at a time.

    This process is one of the workers, so `done` may be called from another thread. If it or a call raises, the
    others are stopped.
    """
    if calls and options.scheduler:
        with cluster_executor(options.scheduler) as executor:
            futures = {executor.submit(_call_on_cluster, call): at for at, call in enumerate(calls)}
            for future in as_completed(futures):
                done(futures.pop(future), future.result())
        return
    with single_threaded():
        _Share(calls, done).run(min(_other_processes(options), len(calls) - 1), options.preload)


def _other_processes(options: ParallelOptions) -> int:
    if (
        options.scheduler or multiprocessing.current_process().daemon
    ):  # As in a Pool, which allows no children.
        return 0
    return (options.workers or os.process_cpu_count() or 1) - 1


@contextmanager
def workers_started_early(options: ParallelOptions) -> Iterator[None]:
    """For a process that runs one job: its workers import while it imports and lists the source, and end with it."""
    if not (count := min(_other_processes(options), _MOST_STARTED_EARLY)):
        yield
        return
    from hpe_convert.runtime.workers import Worker

    try:
        for worker, _ in [Worker.borrow(options.preload) for _ in range(count)]:
            worker.give_back()
        yield
    finally:
        Worker.stop_idle()


class _Share[T]:
    """Calls that this process and its workers take in turn. A worker gets none until it is ready."""

    def __init__(self, calls: Sequence[Callable[[], T]], done: Callable[[int, T], object]) -> None:
        self._waiting, self._done = deque(enumerate(calls)), done
        self._unfinished = len(calls)
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def run(self, worker_count: int, preload: Sequence[str]) -> None:
        workers = []
        try:
            for _ in range(worker_count):
                workers.append(self._enlist(preload, worker_count))
            while taken := self._take():
                self._finish(taken[0], taken[1]())
            with self._changed:
                self._changed.wait_for(lambda: self._error or not self._unfinished)
                if self._error:
                    raise self._error
        except BaseException as error:
            self._fail(error)
            for worker in workers:
                worker.stop()
            if isinstance(error, BrokenExecutor):
                raise JobFailed(
                    "a worker process was killed, perhaps for lack of memory (try fewer --workers)"
                ) from None
            raise
        for worker in workers:
            worker.give_back()

    def _enlist(self, preload: Sequence[str], worker_count: int) -> Worker:
        from hpe_convert.runtime.workers import Worker

        worker, ready = Worker.borrow(preload)
        # A second feeder has the next call waiting, except near the end, when another process would be sooner.
        for leave in (0, 2 * worker_count + 1):
            threading.Thread(target=self._feed, args=(worker, ready, leave), daemon=True).start()
        return worker

    def _feed(self, worker: Worker, ready: Future[None], leave: int) -> None:
        import cloudpickle  # Unlike pickle, it carries classes that the user's script defines.

        try:
            ready.result()
            while taken := self._take(leave):
                self._finish(taken[0], worker.call(cloudpickle.dumps(taken[1])).result())
        except BaseException as error:
            self._fail(error)

    def _take(self, leave: int = 0) -> tuple[int, Callable[[], T]] | None:
        with self._changed:
            return self._waiting.popleft() if len(self._waiting) > leave else None

    def _finish(self, position: int, result: T) -> None:
        with self._changed:
            if not self._error:
                self._done(position, result)
                self._unfinished -= 1
                self._changed.notify()

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            self._error = self._error or error
            self._waiting.clear()
            self._changed.notify()


def _call_on_cluster[T](call: Callable[[], T]) -> T:
    reuse_freed_memory()
    with single_threaded():
        return call()


class _SharedSetting:
    """A setting of the whole process that jobs in several threads need: the first sets it, the last restores it."""

    def __init__(self, apply: Callable[[ExitStack], None]) -> None:
        self._apply, self._restore = apply, ExitStack()
        self._users, self._lock = 0, threading.Lock()

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._apply(self._restore)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore.close()


def _limit_threads(restore: ExitStack) -> None:
    """One thread a process is fastest, and makes sums the same in any process."""
    from threadpoolctl import threadpool_limits

    restore.enter_context(threadpool_limits(1))
    if cv2 := sys.modules.get("cv2"):
        restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)


def _collect_rarely(restore: ExitStack) -> None:
    """Listing a million images makes millions of tuples and no cycles, and the collector would walk them often."""
    restore.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(200_000, 50, 100)


single_threaded = _SharedSetting(_limit_threads).hold
rare_collections = _SharedSetting(_collect_rarely).hold
