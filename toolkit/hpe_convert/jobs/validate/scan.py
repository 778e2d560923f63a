"""Go through a store's shards on all cores, and gather what each head and image shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

import dl3dmm
from hpe_convert.errors import DamagedStore
from hpe_convert.jobs.validate import integrity
from hpe_convert.jobs.validate.findings import Finding, Flag
from hpe_convert.jobs.validate.heads import POINT_SETS, Measures, ThermalTruth, measure
from hpe_convert.jobs.validate.identities import ScannedHeads
from hpe_convert.runtime.options import ParallelOptions
from hpe_convert.runtime.processes import run_calls
from hpe_convert.runtime.progress import progress_bar
from hpe_convert.store import Shard, Store
from hpe_convert.store.format import MODEL_FILE
from hpe_convert.store.schema import join_columns

# A store below both is checked in about the time that a worker takes to start.
_SMALL_HEADS, _SMALL_BYTES = 5_000, 50 << 20


@dataclass(frozen=True)
class Checks:
    """Which work to do. `files` is checksums and decoding; `digests` alone only tells images apart."""

    point_sets: Sequence[str] = ()
    files: bool = False
    digests: bool = False


@dataclass
class Scan:
    """`heads` has a row for every head of the store, unknown where its shard could not be read."""

    heads: ScannedHeads = field(default_factory=lambda: ScannedHeads({}))
    sets: dict[str, Measures] = field(default_factory=dict)
    flags: list[Flag] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class _Workers(ParallelOptions):
    """Not among a command's own options, which would start workers even for a small store."""

    preload = (__name__,)


def scan_store(store: Store, checks: Checks, options: ParallelOptions) -> Scan:
    calls = [partial(_scan_shard, store.path, number, checks) for number in range(len(store.shard_paths))]
    size = sum(path.stat().st_size for path in store.shard_paths if path.is_file())
    workers = options.workers or (1 if len(store) < _SMALL_HEADS and size < _SMALL_BYTES else None)
    parts: dict[int, Scan] = {}
    with progress_bar("validate", len(calls), "shard", show=options.progress) as advance:

        def done(number: int, part: Scan) -> None:
            parts[number] = part
            advance()

        run_calls(calls, _Workers(workers=workers, scheduler=options.scheduler), done)
    ordered, counts = [parts[number] for number in range(len(calls))], np.diff(store.head_starts)
    whole = Scan(ScannedHeads(join_columns([part.heads.columns for part in ordered], counts)))
    for name in checks.point_sets:
        measures = [part.sets.get(name, Measures({}, {})) for part in ordered]
        sums = {
            key: np.sum([one.sums[key] for one in measures if key in one.sums], axis=0)
            for key in dict.fromkeys(key for one in measures for key in one.sums)
        }
        if sums and sums["rigid"][1].any():
            whole.sets[name] = Measures(join_columns([one.columns for one in measures], counts), sums)
    for part, start in zip(ordered, store.head_starts.tolist(), strict=False):
        whole.flags += [flag._replace(row=flag.row + start) for flag in part.flags]
        whole.findings += [finding for finding in part.findings if finding not in whole.findings]
    return whole


def _fitted_model(store: Store, shard: Shard) -> dl3dmm.FaceModel:
    """The model of a thermal shard. Raises `DamagedStore`."""
    try:
        model = dl3dmm.load_model(store.path / MODEL_FILE)
    except (dl3dmm.ModelError, OSError) as error:
        raise DamagedStore(str(error)) from error
    if shard.thermal.coefficients.shape[1] != model.n_components:
        raise DamagedStore(f"{MODEL_FILE} is not the model that the heads were fitted with")
    return model


@np.errstate(all="ignore")  # Missing and broken values go through the arithmetic as NaN.
def _scan_shard(path: Path, number: int, checks: Checks) -> Scan:
    store, scan, model = Store(path), Scan(), None
    if checks.files:
        scan.findings += integrity.check_checksum(store, number)
    try:
        shard = integrity.read_sound_shard(
            store, number, checks.files or checks.digests, even_if_changed=bool(scan.findings)
        )
    except DamagedStore as error:
        scan.findings.append(Finding("damage", "unreadable_shard", _without_folder(error, path)))
        return scan
    if checks.point_sets and shard.thermal:
        try:
            model = _fitted_model(store, shard)
        except DamagedStore as error:
            scan.findings.append(Finding("damage", "unreadable_model", _without_folder(error, path)))

    heads, pose = shard.heads, shard.heads.pose
    scan.flags += integrity.check_columns(shard, pose, model)
    if checks.files and store.has_images:
        scan.flags += integrity.check_images(shard)
    scan.heads = ScannedHeads.of(shard, store.image_starts[number], pose.edge_px, integrity.digests(shard))
    for name in checks.point_sets:
        if POINT_SETS[name] in shard.columns:
            left_out = heads.ignore | (scan.heads.by_annotate & (name == "landmarks"))
            points = np.where(left_out[:, None, None], np.nan, shard.columns[POINT_SETS[name]])
            thermal = None
            if model and name == "landmarks":
                protocol = store.manifest.protocol or "default"
                thermal = ThermalTruth(
                    model, protocol, heads.id, shard.thermal.landmarks_fit, shard.thermal.canthus
                )
            scan.sets[name] = measure(points, pose, thermal)
    return scan


def _without_folder(error: Exception, store: Path) -> str:
    """Findings go into reports that get shared, so they name files and no folders."""
    return str(error).replace(str(store / "x")[:-1], "")
