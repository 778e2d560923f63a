"""What a job hands to the runner, and the options that all jobs share."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from hpe_convert.store.manifest import Provenance
from hpe_convert.store.shard import Shard
from hpe_datasets.errors import InputError, Skip
from hpe_datasets.records import RotationFrame

MAX_CROP_MARGIN = 4.0
MAX_CROP_SIZE_PX = 4096
SHARD_BYTES = 64 << 20

# A picklable call that computes one shard. It may yield it in parts: each is cropped and encoded
# before the next is asked for, so decoded frames never pile up.
type Task = Callable[[], Iterable[Shard]]


@dataclass(frozen=True)
class StoreOptions:
    """How any job writes its store.

    workers: processes to use; all cores by default.
    images: False stores labels only.
    crop: write one square crop per head, with this margin on each side as a fraction of the head box.
    size: scale the crops to this many pixels; alone, it crops with no margin.
    corrections: a file made by `review`, applied to the labels.
    scheduler: the address of a Dask scheduler whose workers share this file system.
    overwrite: replace the store that is in the folder.
    progress: show a progress bar on stderr, if that is a terminal.
    """

    workers: int | None = None
    images: bool = True
    crop: float | None = None
    size: int | None = None
    corrections: str | os.PathLike[str] | None = None
    scheduler: str | None = None
    overwrite: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers must be 1 or more, not {self.workers}")
        if self.crop is not None and not 0 <= self.crop <= MAX_CROP_MARGIN:
            raise InputError(
                f"--crop is a fraction of the head box from 0 to {MAX_CROP_MARGIN:g}, such as 0.2, not {self.crop:g}"
            )
        if self.size is not None and not 1 <= self.size <= MAX_CROP_SIZE_PX:
            raise InputError(f"--size must be from 1 to {MAX_CROP_SIZE_PX} pixels, not {self.size}")

    @property
    def crops(self) -> bool:
        return self.crop is not None or self.size is not None


class StoreKeywords(TypedDict, total=False):
    """The fields of `StoreOptions`, which every job takes as keywords."""

    workers: int | None
    images: bool
    crop: float | None
    size: int | None
    corrections: str | os.PathLike[str] | None
    scheduler: str | None
    overwrite: bool
    progress: bool


@dataclass
class Plan:
    """A run, fixed before any shard is computed. It must not depend on the number of workers.

    fingerprint: changes whenever the source does; see `fingerprint`.
    options: the job's own choices, as JSON values. They go in the manifest, and resuming needs the same ones.
    skipped: what was left out while planning.
    files: further files of the store by name, such as `model.npz`.
    manifest: further entries of the manifest.
    source_formats: the format of each source, where several were merged.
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
    manifest: Mapping[str, Any] = field(default_factory=dict)
    inputs: Sequence[Path] = ()
    source_formats: Sequence[str] = ()


def fingerprint(parts: Iterable[object]) -> str:
    """A digest of bytes, and of the `repr` of anything else, such as files with their sizes and stamps."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.hexdigest()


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
