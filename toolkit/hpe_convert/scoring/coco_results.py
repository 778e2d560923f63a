"""COCO's result files, a list of detections in JSON, with or without DirectMHP's angles."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hpe_convert.boxes import bounding_box
from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.faults import Written
from hpe_convert.scoring.matching import Predictions
from hpe_convert.scoring.predicted import Predicted
from hpe_convert.store import Store, split_head_id
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import STANDARD, Euler, get_convention, require_likely_unit, standard_angles
from hpe_datasets.errors import InputError
from hpe_datasets.io.names import NameIndex
from hpe_datasets.io.tables import read_file
from hpe_datasets.io.text import parse_json
from hpe_datasets.readers.directmhp import MAX_JSON_BYTES
from hpe_datasets.rotation_frames import parse_frame

_PEEK_BYTES = 1 << 14
_HEAD_CATEGORY = 1

type Json = dict[str, Any]


def is_coco_file(path: Path) -> bool:
    """Whether a file is a list of COCO's results, or a whole COCO document."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(_PEEK_BYTES)
    is_list = b'"image_id"' in start and (b'"bbox"' in start or b'"keypoints"' in start)
    return is_list or (b'"images"' in start and b'"file_name"' in start) or start.strip() == b"[]"


def _document(path: AnyPath) -> Any:
    data = read_file(path, MAX_JSON_BYTES)
    try:
        return parse_json(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from error


def _image_names(document: Json, path: AnyPath) -> dict[str, str]:
    """The name of each image id. An export of ours may have numbered its files, but keeps the heads' ids."""
    try:
        names = {str(image["id"]): str(image["file_name"]) for image in document["images"]}
        for head in document.get("annotations", ()):
            if "head_id" in head and (picture := split_head_id(str(head["head_id"]))[0]):
                names[str(head["image_id"])] = picture
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path}: not COCO's annotations, whose images have an id and a file_name"
        ) from error
    return names


def _image_rows(
    store: Store, ids: Sequence[str], names: dict[str, str] | None, path: Path
) -> tuple[Array, str]:
    """The store's image for each id, or -1, and how that was settled."""
    index = NameIndex(store.images.id.tolist(), store.images.path.tolist())

    def rows_of(wanted: Sequence[str]) -> Array:
        return np.array([-1 if row is None else row for row in map(index.find, wanted)], int)

    if names is not None:
        return rows_of([names.get(name, "") for name in ids]), "by the annotations' file names"
    if not all(name.isdecimal() for name in ids):
        return rows_of(ids), "by name"
    stems = [Path(name).stem for name in store.images.path]
    padded = {stem.lstrip("0"): stem for stem in stems if stem.isdecimal()}
    named = rows_of([padded.get(name.lstrip("0"), name) for name in ids])
    if not all(len(name) < 10 and 1 <= int(name) <= store.image_count for name in ids):
        return named, "by name"
    numbered = np.array(ids, int) - 1
    if ((named >= 0) & (named != numbered)).any():
        raise InputError(
            f"{path}: its image ids may be the names of files, or the numbers that `export` gives them. "
            "Give --annotations, the COCO file that the results answer."
        )
    return numbered, "as `export` numbers them"


def _values(results: Sequence[Json], keys: Sequence[str], width: int, path: Path) -> Floats:
    """(N, width), from one key with a list or from a key for each. NaN where a result lacks them."""
    table = np.full((len(results), width), np.nan)
    for number, result in enumerate(results):
        if result.get(keys[0]) is not None:
            try:
                values = [result[key] for key in keys] if len(keys) == width else result[keys[0]]
                if len(values) != width:
                    raise ValueError
                table[number] = values
            except (KeyError, TypeError, ValueError, OverflowError) as error:
                what = "a number" if width == 1 else f"{width} numbers"
                raise InputError(f"{path}, result {number + 1}: {', '.join(keys)} must be {what}") from error
    return np.where(np.isfinite(table), table, np.nan)


def _boxes(results: Sequence[Json], path: Path) -> Floats:
    box = _values(results, ["bbox"], 4, path)
    box[:, 2:] += box[:, :2]
    first = results[0].get("keypoints") if results else None
    if np.isnan(box).all() and isinstance(first, list) and first and not len(first) % 3:
        points = _values(results, ["keypoints"], len(first), path).reshape(len(results), -1, 3)
        box = bounding_box(points[..., :2])
    if (wrong := ~(box[:, 2:] >= box[:, :2]).all(1)).any():
        raise InputError(f"{path}, result {wrong.argmax() + 1}: bbox must be x, y, width and height")
    return box


def read_coco_results(
    path: Path, store: Store, annotations: AnyPath | None, convention_name: str | None, frame: str | None
) -> Predicted:
    results, names, notes = _document(path), None, []
    if isinstance(results, dict):
        names, results = _image_names(results, path), results.get("annotations")
    if annotations:
        names = _image_names(_document(annotations), annotations)
    if not isinstance(results, list) or not all(
        isinstance(one, dict) and "image_id" in one for one in results
    ):
        raise InputError(
            f"{path}: expected a list of COCO's results, each with an image_id, a bbox and a score"
        )
    box, score = _boxes(results, path), _values(results, ["score"], 1, path)[:, 0]
    angles = _values(results, STANDARD.columns, 3, path)
    angles = np.where(np.isnan(angles), _values(results, ["euler_angles"], 3, path)[:, [1, 0, 2]], angles)
    convention = get_convention(convention_name or "300w-lp")
    if not isinstance(convention, Euler):
        raise InputError(
            f"{path}: its rotations are three angles, which --convention {convention_name} is not"
        )
    require_likely_unit(angles, convention_name or "300w-lp", path)
    euler_deg = standard_angles(angles[:, [*map(STANDARD.columns.index, convention.columns)]], convention)

    ids, places = np.unique([str(one["image_id"]) for one in results], return_inverse=True)
    found, how = _image_rows(store, ids.tolist(), names, path)
    used = (image_row := found[places]) >= 0
    if results and not used.any():
        raise InputError(
            f"{path}: no image_id, such as {ids[0]}, names an image of {store.path}. "
            "Give --annotations, the COCO file that the results answer."
        )
    if not used.all():
        notes.append(f"{(~used).sum():,} results are for no image of the store, such as {ids[found < 0][0]}")
    categories = np.array([str(one.get("category_id", _HEAD_CATEGORY)) for one in results])
    if len(set(categories)) > 1:
        used &= (heads := categories == str(_HEAD_CATEGORY))
        notes.append(f"{(~heads).sum():,} results are not of category {_HEAD_CATEGORY}, and are left out")
    if unposed := (used & np.isnan(euler_deg).any(1)).sum():
        notes.append(
            f"{unposed:,} results have no yaw, pitch and roll or euler_angles, and count only for AP"
        )
    has_scores = not results or np.isfinite(score).any()
    unknown = np.full(len(results), -1)
    predictions = Predictions(unknown, image_row, box, euler_deg, score=score if has_scores else None)
    return Predicted(
        predictions.take(used),
        f"the file's own; images found {how}",
        parse_frame(frame or "", "--frame"),
        tuple(notes),
        Written(convention),
        from_file=True,
    )
