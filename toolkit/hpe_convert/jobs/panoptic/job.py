"""CMU Panoptic sequences to a store of cube labels."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from hpe_convert.jobs.panoptic import directmhp
from hpe_convert.jobs.panoptic.exclusions import parse_exclusions
from hpe_convert.jobs.panoptic.options import DIRECTMHP, PanopticOptions
from hpe_convert.jobs.panoptic.planning import plan_sequence
from hpe_convert.jobs.panoptic.task import ShardTask
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.store import Plan, Provenance, Store, fingerprint, run
from hpe_convert.store.splits import format_split
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.readers.panoptic import find_sequences, open_recording
from hpe_datasets.readers.panoptic.sequence import CREDIT, TERMS


@takes(PanopticOptions)
def panoptic(source: AnyPath, out: AnyPath, options: PanopticOptions) -> Store:
    """Write the heads in `source`, a sequence or a folder of them, as a store in `out`, and open it.

    `exclude` is a list of `[SEQUENCE/][00_CC/]FRAME[-FRAME]`, or a file with one a line.
    Raises `InputError` or `JobFailed`.
    """
    exclusions = parse_exclusions(options.exclusion_rules)
    root = Path(os.path.abspath(source))
    found = {folder.name: folder for folder in find_sequences(root)}
    if unknown := [name for name in options.sequences or () if name not in found]:
        raise InputError(f"{root} has no sequence {unknown[0]!r}; it has: {', '.join(found)}")
    if absent := {rule.sequence for rule in exclusions if rule.sequence} - found.keys():
        # A file may serve several folders, as long as some of it is for this one.
        inline = parse_exclusions(rule for rule in options.exclusion_rules if isinstance(rule, str))
        typed = absent & {rule.sequence for rule in inline}
        message = f"--exclude names {min(typed or absent)!r}, which is not in {root}"
        if typed or all(rule.sequence in absent for rule in exclusions):
            raise InputError(message)
        logging.getLogger(__name__).warning(f"warning: {message}")
    folders = [found[name] for name in options.sequences or found]
    plans, refused = {}, {}
    for folder in folders:
        try:
            is_named = folder == root or options.sequences
            if options.protocol and not is_named and folder.name not in directmhp.PARTS:
                detail = f"{folder.name} is not one of the benchmark's 17 sequences; --sequences can add it"
                raise BadSample("not_in_protocol", detail)
            prefix = "" if folder == root else f"{folder.name}/"
            plans[folder.name] = plan_sequence(open_recording(folder), options, exclusions, prefix)
        except BadSample as bad:
            refused[folder] = bad
    if not plans:
        raise InputError("\n".join(bad.detail for bad in refused.values()))

    tasks = [task for part in plans.values() for task in part.tasks]
    skipped = [
        Skip(folder.name, bad.reason, bad.detail.replace(str(folder), folder.name), images=0, heads=0)
        for folder, bad in refused.items()
    ]
    summaries = {name: {"cameras_by_stride": part.cameras_by_stride} for name, part in plans.items()}
    plan = Plan(
        job="panoptic",
        tasks=tasks,
        source=Provenance(root.name, "panoptic", CREDIT, TERMS),
        fingerprint=fingerprint(part.fingerprint for part in plans.values()),
        options=options.entry() | {"exclude": [rule._asdict() for rule in exclusions]},
        protocol=options.protocol,
        rotation_frame="camera" if options.camera_frame else "viewing_ray",
        skipped=skipped + [skip for part in plans.values() for skip in part.skipped],
        splits=_benchmark_split(tasks) if options.protocol else {},
        manifest={"sequences": summaries},
        inputs=[root, *folders, *(rule for rule in options.exclusion_rules if isinstance(rule, os.PathLike))],
    )
    return run(plan, out, options)


def _benchmark_split(tasks: Iterable[ShardTask]) -> dict[str, bytes]:
    """The part of every image that is planned, in those sequences that the benchmark has."""
    parts = {
        item.id: part
        for task in tasks
        if (part := directmhp.PARTS.get(task.recording.name))
        for item in task.items()
    }
    return {DIRECTMHP: format_split(parts, parts.values())} if parts else {}
