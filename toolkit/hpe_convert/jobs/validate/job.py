"""Put the checks together."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from dl3dmm.reproject import MIN_POINTS
from hpe_convert.jobs.validate import integrity
from hpe_convert.jobs.validate.diagnose import Subject, diagnose
from hpe_convert.jobs.validate.findings import PICTURES, Evidence, Finding, Flag
from hpe_convert.jobs.validate.heads import POINT_SETS, Measures, flag_heads, usual_size_ratio
from hpe_convert.jobs.validate.identities import ScannedHeads, duplicates, overlap
from hpe_convert.jobs.validate.options import CheckOptions, ValidateOptions
from hpe_convert.jobs.validate.pictures import Looked, flag_sights, look_at_pictures, picture_evidence
from hpe_convert.jobs.validate.result import Validation
from hpe_convert.jobs.validate.scan import Checks, scan_store
from hpe_convert.jobs.validate.thermal import check_ground_truth
from hpe_convert.metrics import mean_known
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import output_file
from hpe_convert.scoring.diagnosis import MAX_TURN_DEG, MIN_HEADS
from hpe_convert.store import Origin, Store, open_store
from hpe_convert.store.migration import are_300w_originals
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError

# Landmarks show a head as seen along its ray, which at the edge of a wide lens is this far from the camera's axis.
OFF_AXIS_DEG = 35.0
# A thermal store's rotations come from its own model and camera, and in profile two such fits differ this much more.
OTHER_MODEL_DEG = 10.0


@takes(ValidateOptions)
def validate(store: AnyPath | Store, options: ValidateOptions) -> Validation:
    """Check a store's files, each head against its landmarks or its picture, and the dataset as a whole.

    Damage is a finding, not an error. Raises `InputError` if there is no readable manifest, or for a bad argument.
    """
    store, others = open_store(store), open_others(options)
    if options.table is None:
        return check_store(store, others, options, options.points, options.max_nme)
    inputs = (file for one in (store, *others) for file in one.files)
    with output_file(options.table, inputs=inputs, overwrite=options.overwrite) as draft:
        result = check_store(store, others, options, options.points, options.max_nme)
        draft.write_bytes(result.to_csv())
    return result


def open_others(options: CheckOptions) -> list[Store]:
    against = options.against
    return list(map(open_store, [against] if isinstance(against, str | os.PathLike | Store) else against))


def check_store(
    store: Store,
    others: Sequence[Store],
    options: CheckOptions,
    points: str | None = None,
    max_nme: float | None = None,
) -> Validation:
    present = [name for name, column in POINT_SETS.items() if column in store.column_names]
    if points and points not in present:
        raise InputError(
            f"{store.path} has no points called {points!r}; it has: {', '.join(present) or 'none'}"
        )
    labels_only = options.labels_only
    scan = scan_store(store, Checks([points] if points else present, files=not labels_only), options)
    findings = [*integrity.missing_files(store), *integrity.check_counts(store), *scan.findings]
    if not scan.heads:
        return Validation(store, findings, [], ["the labels: no shard can be read"], [], _unknown(len(store)))

    flags = scan.flags + duplicates(scan.heads)
    findings += _from_flags(store, flags, scan.heads.id)
    heads = _unknown(len(store)) | {
        name: scan.heads[name] for name in ("id", "ignore", "rotation", "euler_deg")
    }
    evidence = []
    with np.errstate(all="ignore"):
        raised = {}
        for name, measures in scan.sets.items():
            score, check, raised[name] = flag_heads(
                name, measures.columns, scan.heads.rotation, scan.heads.placement, _max_turn_deg(store)
            )
            _add_columns(heads, name, measures.columns, scan.heads.edge_px, score, check)
            evidence.append(_evidence(store, name, measures, raised[name], scan.heads))
            flags += raised[name]
        sets: dict[str, Mapping[str, Array]] = {name: one.columns for name, one in scan.sets.items()}
        has_points, pictures = np.isfinite(heads["turn_deg"]), None
        is_sound = not any(finding.level == "damage" for finding in findings)
        looked = look_at_pictures(store, scan.heads, has_points, evidence, options) if is_sound else Looked()
        if looked.columns:
            sets[PICTURES] = looked.columns
            score, check, raised[PICTURES] = flag_sights(
                looked.columns, scan.heads.placement, _off_axis_deg(store)
            )
            _add_columns(heads, PICTURES, looked.columns, scan.heads.edge_px, score, check)
            pictures = picture_evidence(looked, raised[PICTURES])
            flags += raised[PICTURES]
        angles = np.where(scan.heads.ignore[:, None], np.nan, scan.heads.euler_deg).astype(float)
        subject = Subject(str(store.path), store.manifest, scan.heads.rotation.astype(float), angles)
        findings += diagnose(subject, sets, raised)

        faults, unjudged = check_ground_truth(store, labels_only) if store.thermal and is_sound else ([], [])
        findings += faults

    for other in others:
        theirs = scan_store(other, Checks(digests=not labels_only), options)
        if theirs.findings:
            raise InputError(f"{other.path} cannot be compared with: {theirs.findings[0].message}")
        shared = overlap(scan.heads, theirs.heads, other.path.name)
        findings += _leaks(shared, scan.heads, other.path.name)
        flags += shared
    if max_nme is not None and not (nme := float(mean_known(heads["nme"]))) <= max_nme:
        text = f"the mean NME is {nme:.2f}%" if nme == nme else "there is no NME without landmarks"
        findings.append(Finding("gate", "max_nme", f"{text}, and the limit is {max_nme:g}%"))
    not_run = [*_not_run(store, scan.heads, has_points, sets, labels_only), *looked.not_run, *unjudged]
    return Validation(
        store, findings, evidence, not_run, flags, heads, labels_only=labels_only, pictures=pictures
    )


def _off_axis_deg(store: Store) -> float:
    return OFF_AXIS_DEG if store.manifest.in_camera_frame else 0.0


def _max_turn_deg(store: Store) -> float:
    return MAX_TURN_DEG + _off_axis_deg(store) + (OTHER_MODEL_DEG if store.thermal else 0.0)


def _unknown(count: int) -> dict[str, Array]:
    shapes = {"rotation": (3, 3), "euler_deg": (3,), "implied_rotation": (3, 3), "implied_nose_xy": (2,)}
    names = ("nme", "nme_rigid", "turn_deg", "score", "implied_edge_px", *shapes)
    heads = {name: np.full((count, *shapes.get(name, ())), np.nan) for name in names}
    texts = {name: np.full(count, "", object) for name in ("id", "score_check")}
    return heads | texts | {"ignore": np.zeros(count, bool)}


def _add_columns(
    heads: dict[str, Array], name: str, found: Mapping[str, Array], edge_px: Array, score: Array, check: Array
) -> None:
    """A head's measures come from its first set of points, and its suggestion from one that flags it."""
    first = np.isnan(heads["turn_deg"])
    for key, column in found.items():
        if key.startswith(("nme_", "turn_deg")):
            merged = heads.setdefault(key.removesuffix("_deformed"), np.full(len(first), np.nan))
            merged[first] = column[first]
    rows, ratio = first | ((score > 1) & (heads["score"] <= 1)), found["size_ratio"]
    heads["implied_rotation"][rows] = found["implied"][rows]
    heads["implied_nose_xy"][rows] = found["nose_xy"][rows]
    heads["implied_edge_px"][rows] = (edge_px * ratio / usual_size_ratio(ratio))[rows]
    heads["score_check"] = np.where(score > np.nan_to_num(heads["score"]), check, heads["score_check"])
    heads["score"] = np.fmax(heads["score"], score)
    if name == "manual":
        heads["nme_manual"], heads["turn_deg_manual"] = found["nme_deformed"], found["turn_deg"]
    if name == PICTURES:
        heads["turn_deg_pictures"] = found["turn_deg"]


def _evidence(
    store: Store, name: str, measures: Measures, flags: Sequence[Flag], heads: ScannedHeads
) -> Evidence:
    checked = np.isfinite(measures.columns["turn_deg"])
    median, p95 = np.percentile(measures.columns["turn_deg"][checked], [50, 95]).tolist()
    means = {
        key[4:]: float(mean_known(column))
        for key, column in measures.columns.items()
        if key.startswith("nme_")
    }
    return Evidence(
        name,
        *_origin(store, name, heads.at(np.flatnonzero(checked))),
        heads=int(checked.sum()),
        flagged=len({flag.row for flag in flags}),
        nme={key: mean for key, mean in means.items() if mean == mean},
        rotation_deg={"median": median, "p95": p95},
        per_landmark={key: errors / counts for key, (errors, counts) in measures.sums.items()},
    )


def _origin(store: Store, name: str, heads: ScannedHeads) -> tuple[bool | None, str]:
    """Whether a set of points is independent of the poses, and why."""
    formats = store.manifest.source_formats
    source = formats[0] if len(formats) == 1 else None
    if name == "manual" or (source == "300w-lp" and are_300w_originals(heads.id)):
        return True, "independent: placed by people, and not computed from the poses"
    # Manual points are kept apart only where the others are derived, but a merged store may have some of each.
    if (source and POINT_SETS["manual"] in store.column_names) or source in (
        "aflw2000",
        "300w-lp",
        "opentrack",
    ):
        return False, "not independent: computed from the poses, so they show faults of conversion only"
    if (heads.origin == Origin.NETWORK).any():
        return False, "not independent: the model that gave the first poses placed them"
    if store.thermal or source == "panoptic" or (heads.origin == Origin.LANDMARKS).any():
        return False, "not independent: the poses were fitted to them, so they show how well that went"
    return None, "the source does not say whether they are independent of the poses"


def _from_flags(store: Store, flags: Sequence[Flag], ids: Array) -> list[Finding]:
    findings = []
    for reason, text in [
        *integrity.DAMAGE.items(),
        ("duplicate_image", "an image that repeats an earlier one"),
    ]:
        if rows := {flag.row for flag in flags if flag.reason == reason}:
            message = f"{_counted(len(rows), 'head')} with {text}, such as {ids[min(rows)]}"
            finding = Finding("damage" if reason in integrity.DAMAGE else "warning", reason, message)
            findings.append(
                integrity.with_remedy(finding, store) if reason == "exif_orientation" else finding
            )
    return findings


def _leaks(shared: Sequence[Flag], heads: ScannedHeads, other: str) -> list[Finding]:
    findings = []
    for what, column in (("image", heads.image_id), ("group", heads.group)):
        if names := {column[flag.row] for flag in shared if flag.reason == f"shared_{what}"}:
            message = f"{_counted(len(names), what)} in common with {other}, such as {min(names)}"
            findings.append(Finding("leak", f"shared_{what}s", message))
    return findings


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _not_run(
    store: Store,
    heads: ScannedHeads,
    has_points: Array,
    sets: Mapping[str, Mapping[str, Array]],
    labels_only: bool,
) -> list[str]:
    checked, unread, ignored = int(has_points.sum()), int((heads.id == "").sum()), int(heads.ignore.sum())
    unturned = int((~np.isfinite(heads.rotation).all(axis=(1, 2)) & ~heads.ignore).sum()) - unread
    own = int((heads.by_annotate & ~heads.ignore & ~has_points).sum())
    unchecked = len(store) - ignored - checked - unread - unturned - own
    notes = []
    if unread:
        notes.append(f"{_counted(unread, 'head')} whose shard cannot be read")
    if unturned:
        notes.append(f"reprojection of {_counted(unturned, 'head')} without a rotation")
    if own:
        notes.append(
            f"the labels of {_counted(own, 'head')} from `annotate`, which its own models cannot confirm: "
            "`review` shows the least sure first"
        )
    if not (checked or unread or unturned or own):
        notes.append("reprojection, and rotations against landmarks: the store has no usable landmarks")
    elif unchecked:
        notes.append(
            f"reprojection of {_counted(unchecked, 'head')} with fewer than {MIN_POINTS} usable landmarks"
        )
    if all(np.isfinite(found["turn_deg"]).sum() < MIN_HEADS for found in sets.values()):
        notes.append(f"signs, columns, Euler order and the like: that takes {MIN_HEADS} checked heads")
    if sets and store.manifest.in_camera_frame:
        notes.append(
            f"turns of less than {_max_turn_deg(store):g} degrees: the rotations are in the camera's frame, and "
            "pictures and landmarks show a head as seen along its ray"
        )
    if ignored:
        notes.append(f"the labels of {_counted(ignored, 'head')} marked to be ignored")
    if labels_only:
        notes.append("checksums, images and duplicate images: only the labels were asked for")
    elif not store.has_images:
        notes.append("images and duplicate images: the store holds labels only")
    return notes
