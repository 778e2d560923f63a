"""Run independent calls in this process, on all cores or on a Dask cluster."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import partial

from threadpoolctl import threadpool_limits

from hpe_convert.errors import JobFailed
from hpe_convert.runtime.cluster import cluster_executor, reuse_freed_memory

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def core_count() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def run_all[T](
    calls: Sequence[Callable[[], T]], workers: int | None = None, scheduler: str | None = None
) -> Generator[tuple[int, T]]:
    """Yield (position, result) of picklable calls as they finish. Closing the generator stops the workers."""
    workers = min(workers or core_count(), len(calls))
    with _single_threaded():
        if not calls or (workers == 1 and scheduler is None):
            yield from enumerate(call() for call in calls)
            return
        if scheduler:  # Forked workers inherit the limit on threads; those of a cluster set it themselves.
            calls = [partial(_call_on_cluster, call) for call in calls]
        with cluster_executor(scheduler) if scheduler else _process_pool(workers) as executor:
            futures = {executor.submit(call): position for position, call in enumerate(calls)}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()


def _call_on_cluster[T](call: Callable[[], T]) -> T:
    reuse_freed_memory()
    with _single_threaded():
        return call()


@contextmanager
def _single_threaded() -> Iterator[None]:
    """One thread a worker is fastest, makes sums the same in any process, and is safe to fork."""
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        if cv2 := sys.modules.get("cv2"):
            stack.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        yield


@contextmanager
def _process_pool(workers: int) -> Iterator[Executor]:
    # Forking saves each worker half a second of imports, and scripts need no `__main__` guard.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, context, _start_worker) as pool:
        try:
            yield pool
        except BrokenExecutor:
            raise JobFailed(
                "a worker process was killed, perhaps for lack of memory (try fewer --workers)"
            ) from None
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
            raise


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process answers Ctrl-C for all.
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def rare_collections() -> Iterator[None]:
    """Listing a million images makes millions of tuples and no cycles, and the collector would walk them often."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 50, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
