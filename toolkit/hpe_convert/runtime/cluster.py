"""A Dask cluster as an executor."""

import ctypes
import logging
import platform
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager, suppress

from hpe_convert.errors import JobFailed
from hpe_convert.runtime.extras import require_extra
from hpe_datasets.errors import InputError

_CONNECT_TIMEOUT_S = 5
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    """Give a worker the limits that glibc would reach by itself.

    Dask starts workers with a setting under which every decoded image is mapped anew, which costs a third more time.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


@contextmanager
def cluster_executor(address: str) -> Iterator[Executor]:
    """The scheduler hands a lost worker's tasks to the others; what it cannot mend is a `JobFailed`."""
    require_extra("cluster")
    from distributed import Client, KilledWorker
    from distributed.comm.addressing import get_address_host_port

    # Dask logs a traceback for each fault that is reported here in a line.
    for name in ("distributed", "distributed.client", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        get_address_host_port(address)  # A client that trips over its address hangs at exit.
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error})") from error
    try:
        if not client.nthreads():
            print(f"waiting for workers to join {address}", file=sys.stderr, flush=True)
        yield client.get_executor(pure=False)
    except KilledWorker as error:
        raise JobFailed("a shard killed every worker that tried it, perhaps for lack of memory") from error
    except CancelledError as error:
        raise JobFailed(f"lost the Dask scheduler at {address}") from error
    finally:
        with suppress(TimeoutError):
            client.close(timeout=1)
