"""The same job on the local pool and on a Dask cluster with as many workers, on loopback.

Usage: python benchmarks/cluster.py [PAIRS]
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from distributed import LocalCluster
from harness import CLI, print_table, run_process
from relabel import make_source


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 40_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_source(folder / "source", count)

        def relabel(out, *options):
            seconds, _ = run_process(
                CLI, "relabel", folder / "source", folder / out, "--size", 1024, *options
            )
            return seconds, json.loads((folder / out / "manifest.json").read_text())

        local_s, local = relabel("local")
        with LocalCluster(
            n_workers=os.process_cpu_count(), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as dask:
            cluster_s, cluster = relabel("cluster", "--scheduler", dask.scheduler_address)
    row = f"{count:,}", local_s, cluster_s, f"{cluster_s / local_s - 1:+.0%}", local == cluster
    print_table(["1024 px crops", "local pool, s", "Dask, s", "difference", "same checksums"], [row])


if __name__ == "__main__":
    main()
