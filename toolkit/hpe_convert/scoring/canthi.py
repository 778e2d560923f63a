"""A result against the ground truth of a thermal store, by the measures of Ferrari et al."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import orjson

import dl3dmm
from hpe_convert.metrics import (
    angle_error_deg,
    constant_offset,
    face_size_px,
    geodesic_deg,
    match_nearest,
    mean_or_none,
    nme_percent,
)
from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.canthus_result import ANGLES, RECORD, REGIONS, RINGS, SIDES, TABLE
from hpe_convert.scoring.canthus_result import is_canthus_result as is_canthus_result
from hpe_convert.store import Store, open_store
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles
from hpe_datasets.errors import InputError
from hpe_datasets.io.names import NameIndex
from hpe_datasets.io.tables import Table, read_table

_SAME_FACE_SIZES = 0.5
_METHODS = {"unrefined": "unrefined", "refined": "refined", "hottest_pixel": "hottest pixel of the face"}


@dataclass(frozen=True)
class CanthusScore:
    """Means over the `matched` of a store's `heads`. A measure that nothing was there for is None.

    Attributes:
        extra: faces of the result, in the store's images, that are none of its heads.
        methods: for `unrefined`, `refined` and `hottest_pixel`: `nme_manual` and `nme_generated` in percent of
            the face's size, and `iou` for k = 1 to 4, all over the canthi that are truly visible. The hottest
            pixel is one point, and is scored against the nearer canthus only.
        occlusion_accuracy: the share of canthi rightly called hidden or visible; `always_visible` is the
            share that never saying hidden would get.
        pose_error_deg: yaw, pitch, roll and geodesic; also without the constant offset of the zero pose.
    """

    heads: int
    matched: int
    extra: int
    methods: dict[str, dict[str, Any]]
    occlusion_accuracy: float
    always_visible: float
    pose_error_deg: dict[str, float | None]
    pose_error_without_offset_deg: dict[str, float | None]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def to_text(self) -> str:
        def cell(value: float | None, width: int) -> str:
            return ("-" if value is None else f"{value:.2f}").rjust(width)

        def angles(errors: dict[str, float | None]) -> str:
            return "  ".join(f"{name} {cell(value, 0)}" for name, value in errors.items())

        return "\n".join([
            f"{self.matched:,} of {self.heads:,} heads found; {self.extra:,} other faces",
            f"{'':26}NME % manual  generated" + "".join(f"  IoU k={k}" for k in RINGS),
            *(
                f"{_METHODS[name]:26}{cell(one['nme_manual'], 12)}{cell(one['nme_generated'], 11)}"
                + "".join(cell(value, 9) for value in one["iou"])
                for name, one in self.methods.items()
            ),
            f"{'occlusion':26}{self.occlusion_accuracy:.1%} right (always visible: {self.always_visible:.1%})",
            f"{'pose error, degrees':26}{angles(self.pose_error_deg)}",
            f"{'  without the offset':26}{angles(self.pose_error_without_offset_deg)}",
            *(f"note: {note}" for note in self.notes),
        ])  # fmt: skip


def require_thermal(store: Store) -> None:
    if not store.thermal:
        raise InputError(f"{store.path}: not a thermal store; `hpe-convert thermal` makes one")


def score_canthi(
    result: AnyPath, store: AnyPath | Store, *, split: str | None = None, part: str | None = None
) -> CanthusScore:
    """Score what `canthus` wrote (its folder or table) for a thermal store, or for that store's source.

    split, part: score one part of a saved split; by default `test`, or `val` where there is no `test`.
    """
    truth = open_store(store)
    require_thermal(truth)
    in_part = _in_part(truth, split, part)
    counted = in_part & ~truth.heads.ignore
    path = Path(result) / TABLE if Path(result).is_dir() else Path(result)
    table = read_table(path, ["image"], text=[*REGIONS, *(f"{side}_visible" for side in SIDES)])
    found = _pairs(table, "x", "y")
    landmarks = truth.heads.landmarks
    assert landmarks is not None
    sizes = face_size_px(landmarks, truth.thermal.landmarks_fit)
    rows, heads, extra = _match(table, found, truth, sizes, in_part)
    scored = counted[heads]
    rows, heads = rows[scored], heads[scored]
    if not len(rows):
        raise InputError(
            f"{path}: none of its faces is a head of {truth.path}. Was it made from those frames?"
        )

    generated, visible = truth.thermal.canthus[heads], truth.thermal.canthus_visible[heads]
    manual = landmarks[heads][:, list(dl3dmm.CANTHI)]
    hottest = np.repeat(table.numbers("face_max_x", "face_max_y")[rows, None], 2, axis=1)
    nearer = np.where(visible, np.linalg.norm(hottest - generated, axis=2), np.inf).argmin(axis=1)
    hottest[np.arange(len(rows)), 1 - nearer] = np.nan
    regions, hulls = _regions(table, rows), truth.thermal.at(heads).hull
    methods = {}
    for name, points in zip(
        _METHODS, (found[rows], _pairs(table, "refined_x", "refined_y")[rows], hottest), strict=True
    ):
        shown = np.where(visible[..., None], points, np.nan)
        methods[name] = {
            "nme_manual": mean_or_none(nme_percent(shown, manual, sizes[heads])),
            "nme_generated": mean_or_none(nme_percent(shown, generated, sizes[heads])),
            "iou": _mean_ious(regions, shown - found[rows], hulls),
        }
    said = np.column_stack([table.text(f"{side}_visible")[rows] for side in SIDES]).astype(str)
    rotation, true_rotation = angles_to_matrix(table.numbers(*ANGLES)[rows]), truth.heads.rotation[heads]
    return CanthusScore(
        int((counted & np.isfinite(truth.thermal.canthus).all(axis=(1, 2))).sum()),
        len(rows),
        extra,
        methods,
        float(np.mean(np.isin(np.char.lower(said), ("true", "1")) == visible)),
        float(visible.mean()),
        _pose_errors(rotation, true_rotation),
        _pose_errors(rotation @ constant_offset(rotation, true_rotation), true_rotation),
        _notes(path.with_name(RECORD), truth),
    )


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
    table: Table, found: Floats, truth: Store, sizes_px: Floats, in_part: Array
) -> tuple[Array, Array, int]:
    """Rows of the table and the heads they show, nearest first; and how many rows show no head."""
    # A crop's pixels are not those of the file that it was cut from.
    index = NameIndex(truth.images.id.tolist(), *([] if truth.is_cropped else [truth.images.path.tolist()]))
    heads_of = defaultdict(list)
    for head, image in enumerate(truth.heads.image.tolist()):
        heads_of[image].append(head)
    others = set(truth.heads.image[~in_part].tolist()) - set(truth.heads.image[in_part].tolist())
    names = table.text("image").tolist()
    # Another file may fit a name too, but only where the result lacks the image's own.
    image_of = {name: same[0] for name in names if len(same := index.same(name)) == 1}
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
    offsets = (found[pairs[:, 0]] - truth.thermal.canthus[pairs[:, 1]]).mean(axis=1)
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
