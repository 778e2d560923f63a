"""A result against the ground truth of a thermal store, by the measures of Ferrari et al."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import orjson

from hpe_convert.metrics import (
    angle_error_deg,
    constant_offset,
    face_size_px,
    geodesic_deg,
    match_nearest,
    mean_known,
    mean_or_none,
    nme_percent,
)
from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.canthi_table import VISIBLE, read_canthi
from hpe_convert.scoring.canthus_result import ANGLES, LEARNT, RECORD, REGIONS, RINGS, SIDES
from hpe_convert.scoring.canthus_result import is_canthus_result as is_canthus_result
from hpe_convert.scoring.learnt import Learnt, unlearnt_rows
from hpe_convert.store import Store, ThermalColumns, open_store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles
from hpe_datasets.errors import InputError
from hpe_datasets.io.names import NameIndex
from hpe_datasets.io.tables import Table
from hpe_datasets.landmarks import CANTHI, MIRROR_ORDER
from hpe_datasets.records import EDGE_MM

_SAME_FACE_SIZES = 0.5
_EYES = (slice(36, 42), slice(42, 48))
_CANTHUS_NAMES = dict(zip(CANTHI, (f"{side} canthus" for side in SIDES), strict=True))
_METHODS = {"unrefined": "unrefined", "refined": "refined", "hottest_pixel": "hottest pixel of the face"}


@dataclass(frozen=True)
class CanthusScore:
    """Means over the `matched` of a store's `heads`. A measure that nothing was there for is None.

    Attributes:
        extra: faces of the result, in the store's images, that are none of its heads.
        methods: for `unrefined`, `refined` and `hottest_pixel`: `nme_manual` and `nme_generated` in percent of
            the face's size, and `iou` for k = 1 to 4, all over the canthi that are truly in sight. The hottest
            pixel is one point, and is scored against the nearer canthus only. A table may have only the first.
        landmarks: by iBUG number, for each unrefined point of the result: the same two errors, `manual_mm`, and
            the `count` of heads that they are over.
        covered: canthi of the matched heads that lie behind glasses, and count in no measure.
        occlusion_accuracy: the share of canthi rightly called hidden or visible; `always_visible` is the
            share that never saying hidden would get.
        pose_error_deg: yaw, pitch, roll and geodesic; also without the constant offset of the zero pose.
    """

    heads: int
    matched: int
    extra: int
    methods: dict[str, dict[str, Any]]
    occlusion_accuracy: float | None
    always_visible: float | None
    pose_error_deg: dict[str, float | None]
    pose_error_without_offset_deg: dict[str, float | None]
    notes: list[str]
    landmarks: dict[str, dict[str, Any]]
    covered: int

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def to_text(self) -> str:
        def cell(value: float | None, width: int) -> str:
            return ("-" if value is None else f"{value:.2f}").rjust(width)

        def angles(errors: dict[str, float | None]) -> str:
            return "  ".join(f"{name} {cell(value, 0)}" for name, value in errors.items())

        has_regions = any(value is not None for one in self.methods.values() for value in one["iou"])
        lines = [f"{self.matched:,} of {self.heads:,} heads found; {self.extra:,} other faces"]
        if self.covered:
            lines.append(f"{self.covered:,} canthi are behind glasses, and not scored")
        lines.append(
            f"{'':26}NME % manual  generated" + "".join(f"  IoU k={k}" for k in RINGS if has_regions)
        )
        for name, one in self.methods.items():
            ious = "".join(cell(value, 9) for value in one["iou"] if has_regions)
            lines.append(
                f"{_METHODS[name]:26}{cell(one['nme_manual'], 12)}{cell(one['nme_generated'], 11)}{ious}"
            )
        lines.append(f"{'landmark':26}NME % manual  generated  manual mm    heads")
        for number, one in self.landmarks.items():
            title = f"  {number} {_CANTHUS_NAMES.get(int(number), '')}"
            errors = cell(one["nme_manual"], 12) + cell(one["nme_generated"], 11) + cell(one["manual_mm"], 11)
            lines.append(f"{title:26}{errors}{one['count']:9,}")
        if self.occlusion_accuracy is not None:
            right = f"{self.occlusion_accuracy:.1%} right (always visible: {self.always_visible:.1%})"
            lines.append(f"{'occlusion':26}{right}")
        if self.pose_error_deg["geodesic"] is not None:
            lines.append(f"{'pose error, degrees':26}{angles(self.pose_error_deg)}")
            lines.append(f"{'  without the offset':26}{angles(self.pose_error_without_offset_deg)}")
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])


def require_thermal(store: Store) -> None:
    if not store.thermal:
        raise InputError(f"{store.path}: not a thermal store; `hpe-convert thermal` makes one")


def score_canthi(
    result: AnyPath,
    store: AnyPath | Store,
    *,
    split: str | None = None,
    part: str | None = None,
    columns: Mapping[str, str] | None = None,
    keep_learnt: bool = False,
) -> CanthusScore:
    """Score what `canthus` wrote, or anyone's table of canthi, for a thermal store or for that store's source.

    split, part: score one part of a saved split; by default `test`, or `val` where there is no `test`.
    columns: the table's own name for each of ours, such as `right_x`.
    keep_learnt: also score the heads that the network of `canthus --network` learnt from.
    """
    truth = open_store(store)
    require_thermal(truth)
    in_part = _in_part(truth, split, part)
    counted = in_part & ~truth.heads.ignore
    table, names, found = read_canthi(result, columns or {})
    counted, learnt_notes = _unlearnt(Path(table.name).with_name(LEARNT), truth, counted, keep_learnt)
    manual = truth.heads.landmarks
    assert manual is not None
    sizes = face_size_px(manual, truth.thermal.landmarks_fit)
    rows, heads, extra = _match(names.tolist(), found[:, CANTHI], truth, sizes, in_part)
    scored = counted[heads]
    rows, heads = rows[scored], heads[scored]
    if not len(rows):
        raise InputError(
            f"{table.name}: none of its faces is a head of {truth.path}. Was it made from those frames?"
        )

    thermal, found, manual, sizes = truth.thermal.at(heads), found[rows], manual[heads], sizes[heads]
    notes, sides = [*learnt_notes, *_notes(Path(table.name).with_name(RECORD), truth)], [0, 1]
    if _names_the_pictures_sides(found[:, CANTHI], thermal.canthus):
        found, sides = found[:, MIRROR_ORDER], [1, 0]
        notes.append("the table's left and right are the picture's, not the subject's, and were exchanged")
    in_sight, bare = thermal.canthus_in_sight, ~thermal.behind_glasses
    regions = _regions(table, rows) if all(map(table.__contains__, REGIONS)) else None
    methods = {}
    for name, points in _methods(table, rows, found[:, CANTHI], thermal).items():
        shown = np.where(in_sight[..., None], points, np.nan)
        methods[name] = {
            "nme_manual": mean_or_none(nme_percent(shown, manual[:, CANTHI], sizes)),
            "nme_generated": mean_or_none(nme_percent(shown, thermal.canthus, sizes)),
            "iou": _mean_ious(regions, shown - found[:, CANTHI], thermal.hull)
            if regions
            else [None] * len(RINGS),
        }
    right_calls = np.empty(0)
    if all(map(table.__contains__, VISIBLE)):
        said = np.column_stack([table.text(VISIBLE[side])[rows] for side in sides]).astype(str)
        right_calls = (np.isin(np.char.lower(said), ("true", "1", "1.0", "yes")) == in_sight)[bare]
    return CanthusScore(
        int((counted & np.isfinite(truth.thermal.canthus).all(axis=(1, 2))).sum()),
        len(rows),
        extra,
        methods,
        mean_or_none(right_calls),
        mean_or_none(in_sight[bare]),
        *_poses(table, rows, truth.heads.rotation[heads]),
        notes,
        _per_landmark(found, manual, thermal, sizes, truth.heads.at(heads).pose.edge_px / EDGE_MM),
        int((~bare).sum()),
    )


def _unlearnt(record: Path, truth: Store, counted: Array, keep: bool) -> tuple[Array, tuple[str, ...]]:
    """`counted` without the heads that the result's network learnt from, and what to note."""
    if not record.is_file():
        return counted, ()
    is_learnt = Learnt.read(record).among(truth)
    if not (count := int((counted & is_learnt).sum())):
        return counted, ()
    if keep:
        return counted, (f"the network learnt from {count:,} of these heads, so the errors are too low",)
    rows = unlearnt_rows(truth, np.flatnonzero(counted), is_learnt)
    return np.isin(np.arange(len(truth)), rows), (
        f"{count:,} heads that the network learnt from are left out",
    )


def _names_the_pictures_sides(found: Floats, true: Floats) -> bool:
    along = (np.diff(found, axis=1) * np.diff(true, axis=1)).sum(axis=(1, 2))
    return bool((along < 0).sum() > 9 * (along > 0).sum())


def _methods(table: Table, rows: Array, found: Floats, truth: ThermalColumns) -> dict[str, Floats]:
    """The canthi (N, 2, 2) by each of the `_METHODS` that the table has."""
    methods = {"unrefined": found}
    if "right_refined_x" in table:
        methods["refined"] = _pairs(table, "refined_x", "refined_y")[rows]
    if "face_max_x" in table:
        hottest = np.repeat(table.numbers("face_max_x", "face_max_y")[rows, None], 2, axis=1)
        distances = np.where(truth.canthus_in_sight, np.linalg.norm(hottest - truth.canthus, axis=2), np.inf)
        hottest[np.arange(len(rows)), 1 - distances.argmin(axis=1)] = np.nan
        methods["hottest_pixel"] = hottest
    return methods


def _per_landmark(
    found: Floats, manual: Floats, truth: ThermalColumns, sizes_px: Floats, px_per_mm: Floats
) -> dict[str, dict[str, Any]]:
    """Without the hidden canthi, and without any point of an eye behind glasses."""
    shown, generated = found.copy(), truth.landmarks_fit.copy()
    generated[:, CANTHI] = truth.canthus
    shown[:, CANTHI] = np.where(truth.canthus_visible[..., None], found[:, CANTHI], np.nan)
    for eye, covered in zip(_EYES, truth.behind_glasses.T, strict=True):
        shown[covered, eye] = np.nan
    manual_px, generated_px = (np.linalg.norm(shown - true, axis=2).T for true in (manual, generated))
    return {
        str(point): {
            "nme_manual": mean_or_none(100 * manual_px[point] / sizes_px),
            "nme_generated": mean_or_none(100 * generated_px[point] / sizes_px),
            "manual_mm": mean_or_none(manual_px[point] / px_per_mm),
            "count": int(np.isfinite(generated_px[point]).sum()),
        }
        for point in np.flatnonzero(np.isfinite(found[..., 0]).any(axis=0)).tolist()
    }


def _poses(
    table: Table, rows: Array, true: Floats
) -> tuple[dict[str, float | None], dict[str, float | None]]:
    """The errors as they are, and without the constant offset."""
    if not all(map(table.__contains__, ANGLES)):
        return dict.fromkeys((*ANGLES, "geodesic")), dict.fromkeys((*ANGLES, "geodesic"))
    rotation = angles_to_matrix(table.numbers(*ANGLES)[rows])
    return _pose_errors(rotation, true), _pose_errors(rotation @ constant_offset(rotation, true), true)


def _in_part(truth: Store, split: str | None, part: str | None) -> Array:
    """For each head, whether it is in the part."""
    if split is None:
        if part:
            raise InputError("--part needs --split")
        return np.ones(len(truth), bool)
    saved = truth.saved_split(split)
    part = part or ("val" if "val" in saved.parts and "test" not in saved.parts else "test")
    return np.isin(np.arange(len(truth)), saved.rows(part))


def _pairs(table: Table, x: str, y: str) -> Floats:
    return table.numbers(*(f"{side}_{name}" for side in SIDES for name in (x, y))).reshape(-1, 2, 2)


def _match(
    names: list[str], found: Floats, truth: Store, sizes_px: Floats, in_part: Array
) -> tuple[Array, Array, int]:
    """Rows of the table and the heads they show, nearest first; and how many rows show no head."""
    # A crop's pixels are not those of the file that it was cut from.
    index = NameIndex(truth.images.id.tolist(), *([] if truth.is_cropped else [truth.images.path.tolist()]))
    heads_of = defaultdict(list)
    for head, image in enumerate(truth.heads.image.tolist()):
        heads_of[image].append(head)
    others = set(truth.heads.image[~in_part].tolist()) - set(truth.heads.image[in_part].tolist())
    of_head = dict(zip(truth.heads.id.tolist(), truth.heads.image.tolist(), strict=True))
    # Another file may fit a name too, but only where the result lacks the image's own.
    image_of = {name: same[0] for name in names if len(same := index.same(name)) == 1}
    image_of |= {name: of_head[name] for name in names if name in of_head and name not in image_of}
    taken = set(image_of.values())
    for name in set(names) - image_of.keys():
        if (image := index.find(name)) is not None and image not in taken:
            image_of[name] = image
    rows = [
        (row, image_of[name])
        for row, name in enumerate(names)
        if name in image_of and image_of[name] not in others
    ]
    pairs = np.array([(row, head) for row, image in rows for head in heads_of[image]], int).reshape(-1, 2)
    offsets = mean_known(found[pairs[:, 0]] - truth.thermal.canthus[pairs[:, 1]], axis=1)
    distances = np.linalg.norm(offsets, axis=1) / sizes_px[pairs[:, 1]]
    head_of = match_nearest(pairs, distances, _SAME_FACE_SIZES)
    return np.array([*head_of], int), np.array([*head_of.values()], int), len(rows) - len(head_of)


def _regions(table: Table, rows: Array) -> list[list[Floats]]:
    """For each of `REGIONS`, the polygon (P, 2) of each row."""
    try:
        return [
            [np.array(orjson.loads(text), np.float32).reshape(-1, 2) for text in table.text(column)[rows]]
            for column in REGIONS
        ]
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{table.name}: a region is not a list of points like [[1,2],[3,4]] ({error})"
        ) from error


def _mean_ious(regions: list[list[Floats]], shifts: Floats, hulls: Floats) -> list[float | None]:
    """The mean IoU for each k, with each region moved along with its canthus."""
    known = np.argwhere(np.isfinite(shifts).all(axis=2)).tolist()
    return [
        mean_or_none(
            [
                _iou(regions[side * len(RINGS) + k][row] + shifts[row, side], hulls[row, side, k])
                for row, side in known
            ]
        )
        for k in range(len(RINGS))
    ]


def _iou(first: Floats, second: Floats) -> float:
    polygons = [p[np.isfinite(p[:, 0])] for p in (first, second)]
    if min(map(len, polygons)) < 3:
        return 0.0
    # Near the origin, float32 keeps the digits that a ring of a few pixels needs.
    a, b = (cv2.convexHull((p - polygons[1][0]).astype(np.float32)) for p in polygons)
    areas = cv2.contourArea(a), cv2.contourArea(b)
    shared = min(max(cv2.intersectConvexConvex(a, b)[0], 0), *areas)
    return shared / max(sum(areas) - shared, 1e-12)


def _pose_errors(rotation: Floats, true_rotation: Floats) -> dict[str, float | None]:
    errors = angle_error_deg(matrix_to_angles(rotation), matrix_to_angles(true_rotation))
    by_angle = {name: mean_or_none(column) for name, column in zip(ANGLES, errors.T, strict=True)}
    return by_angle | {"geodesic": mean_or_none(geodesic_deg(rotation, true_rotation))}


def _notes(record_path: Path, truth: Store) -> list[str]:
    try:
        used = dict(json.loads(record_path.read_bytes())["options"])
    except OSError, ValueError, KeyError, TypeError:
        return []
    notes, stored = [], truth.manifest.options
    if used.get("keypoints") == "labels":
        notes.append("the keypoints came from the store's own labels, so these figures flatter the method")
    if any(used.get(key) != stored.get(key) for key in ("model", "ring_mm")):
        notes.append("the store has another model or ring width than the result, which lowers IoU")
    return notes
