"""What a job hands over to have a store written."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpe_convert.runtime.options import AnyPath
from hpe_convert.store.manifest import Provenance
from hpe_convert.store.shard import Shard
from hpe_datasets.errors import Skip
from hpe_datasets.records import RotationFrame

SHARD_BYTES = 64 << 20

# A picklable call that computes one shard. It may yield it in parts: each is cropped and encoded
# before the next is asked for, so decoded frames never pile up.
type Task = Callable[[], Iterable[Shard]]


@dataclass
class Plan:
    """A run, fixed before any shard is computed. It must not depend on the number of workers.

    fingerprint: changes whenever the source does; see `fingerprint`.
    options: the job's own choices, as JSON values. They go in the manifest, and resuming needs the same ones.
    skipped: what was left out while planning.
    files: further files of the store by name, such as `model.npz`.
    splits: split files by the split's name.
    manifest: further entries of the manifest.
    source_formats: the format of each source, where several were merged.
    gone: ids that earlier runs left out, so that a correction may name them.
    ids_follow_rows: whether the heads of an image are numbered in the order of a file that people may sort.
    inputs: paths that the run reads, which it must never overwrite.
    """

    job: str
    tasks: Sequence[Task]
    source: Provenance
    fingerprint: str
    options: Mapping[str, Any] = field(default_factory=dict)
    protocol: str | None = None
    rotation_frame: RotationFrame = "viewing_ray"
    skipped: Sequence[Skip] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    splits: Mapping[str, bytes] = field(default_factory=dict)
    manifest: Mapping[str, Any] = field(default_factory=dict)
    inputs: Sequence[AnyPath | None] = ()
    source_formats: Sequence[str] = ()
    gone: Sequence[str] = ()
    ids_follow_rows: bool = False


def split_evenly(
    sizes_bytes: Sequence[int], *, least_rows: int = 256, most_rows: int = 16384
) -> Iterator[slice]:
    """Cut images of these sizes into shards: enough to keep many cores busy, none much over `SHARD_BYTES`."""
    rows = min(max(-(-len(sizes_bytes) // 32), least_rows), most_rows)
    start = total = 0
    for end, size in enumerate(sizes_bytes, 1):
        total += size
        if end - start == rows or total >= SHARD_BYTES or end == len(sizes_bytes):
            yield slice(start, end)
            start, total = end, 0
