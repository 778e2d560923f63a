"""CMU Panoptic sequences to a store of cube labels."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from hpe_convert.jobs.panoptic import directmhp
from hpe_convert.jobs.panoptic.exclusions import parse_exclusions
from hpe_convert.jobs.panoptic.planning import plan_sequence
from hpe_convert.jobs.panoptic.scene import ReferenceHead
from hpe_convert.jobs.panoptic.task import Recipe
from hpe_convert.runtime.outputs import write_whole
from hpe_convert.store import Plan, Provenance, Store, StoreKeywords, StoreOptions, fingerprint, run
from hpe_convert.store.format import SPLITS
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.id_lists import read_id_list
from hpe_datasets.io.tables import format_csv
from hpe_datasets.readers.panoptic import find_sequences, open_recording
from hpe_datasets.readers.panoptic.sequence import CREDIT, TERMS

DIRECTMHP = "directmhp"
MAX_STRIDE = 10**8  # Frame numbers have eight digits.


def panoptic(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    sequences: Iterable[str] | None = None,
    cameras: Iterable[int] | None = None,
    stride: int | None = None,
    exclude: Iterable[str | int] | str | os.PathLike[str] = (),
    protocol: str | None = None,
    camera_frame: bool = False,
    **store_options: Unpack[StoreKeywords],
) -> Store:
    """Write the heads in `source`, a sequence or a folder of them, as a store in `out`, and open it.

    sequences: the names of those to take; all by default.
    cameras: HD camera numbers, 0 to 30; all by default.
    stride: take the frames whose number is a multiple of this. By default 60, or 1 for a sequence
        whose labels are already thinned out.
    exclude: frames to leave out, each as `[SEQUENCE/][00_CC/]FRAME[-FRAME]`, or a file that lists them.
    protocol: "directmhp" gives that benchmark's labels, filters, strides, sequences and split.
    camera_frame: keep rotations in the camera's frame, not turned to the viewing ray.

    The other keywords are those of `StoreOptions`. Raises `InputError` or `JobFailed`.
    """
    options = StoreOptions(**store_options)
    protocol = protocol.lower() if protocol else None
    if protocol not in (None, DIRECTMHP):
        raise InputError(f"unknown protocol {protocol!r} for panoptic. The only one is {DIRECTMHP}.")
    if stride is not None and not 1 <= stride <= MAX_STRIDE:
        raise InputError(f"--stride must be from 1 to {MAX_STRIDE:,}, not {stride}")
    nodes = None if cameras is None else sorted({int(camera) for camera in cameras})
    names = (
        None if sequences is None else sorted({sequences} if isinstance(sequences, str) else set(sequences))
    )
    if nodes == [] or names == []:
        raise InputError(f"the list of {'cameras' if nodes == [] else 'sequences'} is empty")
    exclusions = parse_exclusions(
        read_id_list(exclude) if isinstance(exclude, str | os.PathLike) else exclude
    )
    camera_frame = camera_frame or bool(protocol)
    recipe = Recipe(
        None if protocol else ReferenceHead.builtin(), camera_frame, options.images, options.crops
    )

    root = Path(os.path.abspath(source))
    found = {folder.name: folder for folder in find_sequences(root)}
    if unknown := [name for name in names or () if name not in found]:
        raise InputError(f"{root} has no sequence {unknown[0]!r}; it has: {', '.join(found)}")
    # One list may serve several folders, so this is no error.
    if absent := {rule.sequence for rule in exclusions if rule.sequence} - found.keys():
        logging.getLogger(__name__).warning(
            f"warning: --exclude names {min(absent)!r}, which is not in {root}"
        )
    folders = [found[name] for name in names or found]
    plans, refused = {}, {}
    for folder in folders:
        try:
            if protocol and folder != root and names is None and folder.name not in directmhp.PARTS:
                detail = f"{folder.name} is not one of the benchmark's 17 sequences; --sequences can add it"
                raise BadSample("not_in_protocol", detail)
            prefix = "" if folder == root else f"{folder.name}/"
            plans[folder.name] = plan_sequence(
                open_recording(folder), recipe, nodes, stride, exclusions, prefix
            )
        except BadSample as bad:
            refused[folder] = bad
    if not plans:
        raise InputError("\n".join(bad.detail for bad in refused.values()))

    skipped = [
        Skip(folder.name, bad.reason, bad.detail.replace(str(folder), folder.name), images=0, heads=0)
        for folder, bad in refused.items()
    ]
    plan = Plan(
        job="panoptic",
        tasks=[task for part in plans.values() for task in part.tasks],
        source=Provenance(root.name, "panoptic", CREDIT, TERMS),
        fingerprint=fingerprint(part.fingerprint for part in plans.values()),
        options={
            "sequences": names,
            "cameras": nodes,
            "stride": stride,
            "exclude": [rule._asdict() for rule in exclusions],
            "camera_frame": camera_frame,
        },
        protocol=protocol,
        rotation_frame="camera" if camera_frame else "viewing_ray",
        skipped=skipped + [skip for part in plans.values() for skip in part.skipped],
        manifest={"sequences": {name: part.summary for name, part in plans.items()}},
        inputs=[root, *folders],
    )
    store = run(plan, out, options)
    if protocol:
        _save_benchmark_split(store)
    return store


def _save_benchmark_split(store: Store) -> None:
    """Write splits/directmhp.csv, for the heads of those sequences that the benchmark has."""
    path = store.path / SPLITS / f"{DIRECTMHP}.csv"
    if path.exists() or directmhp.PARTS.keys().isdisjoint(store.manifest["sequences"]):
        return
    parts = ((head, directmhp.PARTS.get(head.partition("/")[0])) for head in store.heads["id"])
    path.parent.mkdir(exist_ok=True)
    write_whole(path, format_csv(["id", "part"], (row for row in parts if row[1])))
