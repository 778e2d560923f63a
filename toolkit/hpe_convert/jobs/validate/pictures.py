"""The pictures as evidence: which heads to look at, and what the sight of them says of their labels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hpe_convert.boxes import box_centre, head_box
from hpe_convert.cube import Pose
from hpe_convert.finders.at_hand import Models, how_to_get, models_at_hand
from hpe_convert.jobs.validate.findings import PICTURES, Evidence, Flag
from hpe_convert.jobs.validate.heads import MAX_SIZE_RATIO, usual_size_ratio
from hpe_convert.jobs.validate.identities import ScannedHeads
from hpe_convert.jobs.validate.options import SAMPLED_PICTURES, CheckOptions
from hpe_convert.jobs.validate.sights import Sight, look
from hpe_convert.metrics import geodesic_deg
from hpe_convert.runtime.options import ParallelOptions
from hpe_convert.store import Placement, Store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.records import EDGE_MM

_GLANCED_HEADS = 32  # Where landmarks have checked every head, and only a fault of them all is left to find.
_BARE_SHARE = 0.05  # Fewer heads without landmarks are not worth loading the models for.
# A label may be this far from what is seen: a floor, and a share of the models' expected error.
_LEAST_TURN_DEG, _TURN_OF_EXPECTED = 12.0, 0.5
_MOST_EXPECTED_DEG = 45.0  # A less sure pose says nothing.
_MAX_OFFSET_MM = 80.0


class Looked(NamedTuple):
    """`columns` are empty if no picture gave evidence. `not_run` says what the pictures did not check, and why."""

    columns: Mapping[str, Array] = {}
    origin: str = ""
    not_run: Sequence[str] = ()


def look_at_pictures(
    store: Store, heads: ScannedHeads, has_points: Array, points: Sequence[Evidence], options: CheckOptions
) -> Looked:
    """`has_points` (H,) tells the heads that landmarks have checked, and `points` what those are worth."""
    usable = ~heads.ignore & ~heads.by_annotate & np.isfinite(heads.edge_px)
    usable &= np.isfinite(heads.rotation).all(axis=(1, 2))
    bare, models = usable & ~has_points, Models.ANY_SIDE
    if options.pictures:
        wanted, count = usable, len(store) if options.pictures == "all" else int(options.pictures)
    elif options.pictures == 0 or options.labels_only or not store.has_images or store.thermal:
        return Looked()
    elif bare.sum() > _BARE_SHARE * usable.sum():
        wanted, count = bare, SAMPLED_PICTURES
    elif any(one.independent for one in points):
        return Looked()
    else:
        wanted, count, models = usable, _GLANCED_HEADS, Models.FACES
    if not len(rows := np.flatnonzero(wanted)):
        return Looked()

    used, notes = min(models, models_at_hand()), []
    if not used:
        if options.pictures:
            raise InputError(f"--pictures needs the models of `annotate`: {how_to_get(models)}")
        return Looked(not_run=[f"the labels against the pictures, for want of models: {how_to_get(models)}"])
    sample = np.sort(np.random.default_rng(0).permutation(rows)[:count])
    workers = options.workers or (1 if used is Models.FACES and count <= SAMPLED_PICTURES else None)
    running = ParallelOptions(workers=workers, scheduler=options.scheduler, progress=options.progress)
    columns = _measure(look(store, sample, used, running), store)
    unseen = len(sample) - int((np.isfinite(columns["turn_deg"]) | columns["is_empty"]).sum())
    if used < models:
        notes.append(f"heads that show no face, and cubes that are on no head: {how_to_get(models)}")
    if unseen == len(sample):
        return Looked(not_run=["the labels against the pictures: the models see no head in them", *notes])
    if unseen and models is Models.ANY_SIDE:
        notes.insert(
            0, f"the pictures of {unseen:,} of {len(sample):,} heads: the models are not sure of them"
        )
    if len(sample) < len(rows):
        notes.append(
            f"the pictures beyond a sample of {len(sample):,} heads: --pictures all looks at every one"
        )
    seers = "the face mesh and the any-side network see" if used is Models.ANY_SIDE else "the face mesh sees"
    return Looked(columns, f"independent: what {seers} in them", notes)


def _measure(sights: Mapping[int, Sight], store: Store) -> dict[str, Array]:
    """Columns like those of `measure`, with a row per head of the store; NaN where nothing sure was seen."""
    shapes = {"implied": (3, 3), "nose_xy": (2,)}
    names = ("turn_deg", "expected_deg", "offset_mm", "swapped_nose_mm", "size_ratio", *shapes)
    columns: dict[str, Array] = {name: np.full((len(store), *shapes.get(name, ())), np.nan) for name in names}
    columns["is_empty"] = np.isin(np.arange(len(store)), [row for row in sights if sights[row].is_empty])
    seen = {row: head for row, (head, *_) in sights.items() if head}
    if not (rows := [row for row, head in seen.items() if head.expected_error_deg <= _MOST_EXPECTED_DEG]):
        return columns
    label = store.heads.at(rows).pose
    pose = Pose(*map(np.array, zip(*(seen[row].pose for row in rows), strict=True)))
    mm_per_px = EDGE_MM / pose.edge_px
    # A wrong rotation moves a cube's box about its nose, or its nose about its box, but never both.
    apart_xy = (pose.nose_xy - label.nose_xy, box_centre(head_box(*pose) - head_box(*label)))
    values = {
        "implied": pose.rotation,
        "nose_xy": pose.nose_xy,
        "turn_deg": geodesic_deg(pose.rotation, label.rotation),
        "expected_deg": [seen[row].expected_error_deg for row in rows],
        "offset_mm": np.linalg.norm(apart_xy, axis=2).min(axis=0) * mm_per_px,
        "swapped_nose_mm": np.linalg.norm(pose.nose_xy - label.nose_xy[:, ::-1], axis=1) * mm_per_px,
        "size_ratio": pose.edge_px / label.edge_px,
    }
    for name, known in values.items():
        columns[name][rows] = known
    return columns


def flag_sights(
    found: Mapping[str, Array], placement: Array, off_axis_deg: float
) -> tuple[Floats, Array, list[Flag]]:
    """As `flag_heads`."""
    size = found["size_ratio"] / usual_size_ratio(found["size_ratio"])
    limit_deg = _LEAST_TURN_DEG + _TURN_OF_EXPECTED * found["expected_deg"] + off_axis_deg
    checks = {
        "no_head": (np.where(found["is_empty"], 2.0, np.nan), "the picture shows no head at the cube", size),
        "rotation": (
            found["turn_deg"] / limit_deg,
            "{:.0f} degrees from what the picture shows",
            found["turn_deg"],
        ),
        "position": (
            (placement <= Placement.SIZE_GUESSED) * found["offset_mm"] / _MAX_OFFSET_MM,
            "the cube is {:.0f} mm from the head in the picture",
            found["offset_mm"],
        ),
        "size": (
            (placement == Placement.MEASURED) * np.abs(np.log(size)) / np.log(MAX_SIZE_RATIO),
            "the cube is {:.1f} times the size of the head in the picture",
            1 / size,
        ),
    }
    flags = [
        Flag(row, reason, text.format(values[row]))
        for reason, (score, text, values) in checks.items()
        for row in np.flatnonzero(score > 1).tolist()
    ]
    table = np.array([score for score, *_ in checks.values()])
    return np.fmax.reduce(table), np.array(list(checks), object)[np.nan_to_num(table).argmax(axis=0)], flags


def picture_evidence(looked: Looked, flags: Sequence[Flag]) -> Evidence:
    turn_deg = looked.columns["turn_deg"]
    posed = np.isfinite(turn_deg)
    median, p95 = np.percentile(turn_deg[posed], [50, 95]).tolist() if posed.any() else (np.nan, np.nan)
    counts = int((posed | looked.columns["is_empty"]).sum()), len({flag.row for flag in flags})
    return Evidence(PICTURES, True, looked.origin, *counts, {}, {"median": median, "p95": p95}, {})
