"""Landmarks in JSON: COCO keypoints, LabelMe, LJSON, lists of records, objects by image name, and bare points."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from hpe_datasets.errors import BadSample
from hpe_datasets.io.named_rows import GROUP_COLUMNS, SIZE_COLUMNS, is_set
from hpe_datasets.io.names import IMAGE_COLUMNS
from hpe_datasets.io.tables import column_key
from hpe_datasets.io.text import parse_json
from hpe_datasets.readers.landmarks.faces import Face, Points, attempt, by_label, in_order, stated_size
from hpe_datasets.readers.landmarks.files import label_text
from hpe_datasets.readers.landmarks.ljson import ljson_faces

NAME_KEYS = (*IMAGE_COLUMNS, "imgpath", "imagepath", "imgname", "imagename", "image_id", "name", "id")
POINT_KEYS = ("face_kpts", "landmarks", "landmark", "face_landmarks", "points", "keypoints", "pts", "kps")
_LAYOUTS = "COCO keypoints, LabelMe shapes, LJSON, a list of records or a list of [x, y] points"


def label_json(data: bytes, name: str) -> Any:
    """The content of a JSON label file. Raises `BadSample`."""
    try:
        return parse_json(data)
    except ValueError as error:
        if not label_text(data, name).strip():  # That it is not text at all would be the truer cause.
            raise BadSample("unreadable_label", f"{name}: the file is empty") from error
        raise BadSample("unreadable_label", f"{name}: not valid JSON ({error})") from error


def json_lines_faces(data: bytes, name: str, counts: Collection[int]) -> list[Face]:
    """A record a line. Raises `BadSample`."""
    lines = {
        f"{name}, line {number}": line for number, line in enumerate(data.splitlines(), 1) if line.strip()
    }
    records = {place: label_json(line, place) for place, line in lines.items()}
    if not any(map(_is_record, records.values())):
        raise BadSample("not_landmarks", f"{name}: no line is an object with a list called landmarks")
    return [face for place, record in records.items() for face in _record(record, place, counts)]


def json_faces(content: Any, name: str, counts: Collection[int]) -> list[Face]:
    """The faces in parsed JSON. `counts` are the numbers of points that a face may have. Raises `BadSample`."""
    try:
        return _faces(content, name, counts)
    except KeyError as error:
        raise BadSample("unreadable_label", f"{name}: a part of it has no {error}") from error
    except (TypeError, AttributeError, IndexError) as error:
        raise BadSample(
            "unreadable_label", f"{name}: a list, an object or a number stands where another kind belongs"
        ) from error


def _faces(content: Any, name: str, counts: Collection[int]) -> list[Face]:
    match content:
        case {"images": list(images), "annotations": list(annotations)}:
            return _coco(images, annotations, content.get("categories") or (), name, counts)
        case {"landmarks": {"points": _}} | {"groups": list() | dict()}:
            return ljson_faces(content, name, counts)
        case {"shapes": list(shapes)}:
            return _labelme(shapes, stated_size(content.get("imageWidth"), content.get("imageHeight")), name)
        case [dict(), *_] if _is_record(content[0]):
            return _records(content, name, counts)
        case dict() if _is_record(content):
            return [face._replace(image=None) for face in _record(content, name, counts)]
        case list():
            return _bare(content, name, counts)
        case dict():
            for value in content.values():
                if isinstance(value, list) and value and _is_record(value[0]) and _image_of(value[0]):
                    return _records(value, name, counts)
            if any(_holds_face(value, counts) for value in content.values()):
                return [
                    face._replace(image=image)
                    for image, value in content.items()
                    for face in _entry(value, f"{name}, {image}", counts)
                ]
    raise BadSample("not_landmarks", f"{name}: not {_LAYOUTS}")


def _holds_face(value: Any, counts: Collection[int]) -> bool:
    if isinstance(value, list) and value:
        first = value[0]
        is_point = isinstance(first, dict) and "x" in first
        return isinstance(first, list) or is_point or _is_record(first) or len(value) / 2 in counts
    return _is_record(value)


def _entry(value: Any, place: str, counts: Collection[int]) -> list[Face]:
    """What an object of image names holds for one."""
    records = [value] if _is_record(value) else value
    if isinstance(records, list) and records and all(map(_is_record, records)):
        return [face for record in records for face in _record(record, place, counts)]
    return _bare(value, place, counts)


def _bare(value: Any, place: str, counts: Collection[int]) -> list[Face]:
    """One face's points, a list of such faces, or points by their numbers or names."""
    match value:
        case dict():
            return [Face(place, attempt(by_label, list(value), list(value.values()), place))]
        case [[list() | dict(), *_], *_]:
            places = [f"{place}, face {number}" for number in range(len(value))]
            return [
                Face(at, attempt(in_order, one, at, counts)) for at, one in zip(places, value, strict=True)
            ]
    return [Face(place, attempt(in_order, value, place, counts))]


def _keyed(record: Mapping[str, Any]) -> dict[str, Any]:
    return {column_key(key): value for key, value in record.items()}


def _first(record: Mapping[str, Any], keys: Iterable[str]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(_first(_keyed(value), POINT_KEYS), list | dict)


def _image_of(record: Mapping[str, Any]) -> str:
    image = _first(_keyed(record), NAME_KEYS)
    return str(image).strip() if isinstance(image, str | int) else ""


def _records(records: Sequence[Any], name: str, counts: Collection[int]) -> list[Face]:
    faces = [
        face
        for number, record in enumerate(records, 1)
        for face in _record(record, f"{name}, record {number}", counts)
    ]
    # Records that name no image are the faces of the file's own.
    return faces if any(face.image for face in faces) else [face._replace(image=None) for face in faces]


def _record(record: Any, place: str, counts: Collection[int]) -> list[Face]:
    fields = _keyed(record) if isinstance(record, dict) else {}
    sizes = (stated_size(fields.get(width), fields.get(height)) for width, height in SIZE_COLUMNS)
    image, size_wh = _image_of(fields), next(filter(None, sizes), None)
    group, ignore = _first(fields, GROUP_COLUMNS), is_set(fields.get("ignore"))
    return [
        Face(face.place, face.points, image, size_wh, "" if group is None else str(group), ignore)
        for face in _bare(_first(fields, POINT_KEYS) or [], place, counts)
    ]


def _coco(
    images: Sequence[Any],
    annotations: Sequence[Any],
    categories: Iterable[Any],
    name: str,
    counts: Collection[int],
) -> list[Face]:
    by_id = {image["id"]: image for image in images}
    if len(by_id) < len(images):
        raise BadSample("unreadable_label", f"{name}: two images have the same id")
    if not any("keypoints" in entry or "face_kpts" in entry for entry in annotations):
        raise BadSample(
            "not_landmarks", f"{name}: COCO JSON in which no annotation has keypoints or euler_angles"
        )
    labels = {kind.get("id"): [*map(str, kind.get("keypoints") or ())] for kind in categories}
    faces = []
    for number, entry in enumerate(annotations, 1):
        image, place = by_id.get(entry.get("image_id"), {}), f"{name}, annotation {entry.get('id', number)}"
        points = attempt(_coco_points, entry, labels.get(entry.get("category_id"), []), place, counts)
        size_wh = stated_size(image.get("width"), image.get("height"))
        faces.append(
            Face(place, points, str(image.get("file_name", "")), size_wh, "", bool(entry.get("iscrowd")))
        )
    return faces


def _coco_points(
    entry: Mapping[str, Any], labels: Sequence[str], place: str, counts: Collection[int]
) -> Points:
    """COCO-WholeBody keeps the face apart from the body, and says whether it was labelled."""
    values = entry.get("face_kpts", entry.get("keypoints"))
    if not isinstance(values, list) or not any(values) or entry.get("face_valid") is False:
        raise BadSample("too_few_points", f"{place}: no point of the face is labelled")
    if len(values) % 3 == 0 and not isinstance(values[0], list):
        values = [values[at : at + 3] for at in range(0, len(values), 3)]
    if "face_kpts" not in entry and len(labels) == len(values):
        return by_label(labels, values, place)
    return in_order(values, place, counts)


def _labelme(shapes: Sequence[Any], size_wh: tuple[int, int] | None, name: str) -> list[Face]:
    """A face for each group. A box, or any shape called `face` that is more than a point, is no landmark."""
    groups, boxes = defaultdict[Any, list[Any]](list), defaultdict[Any, int](int)
    for shape in shapes:
        is_face = str(shape.get("label")).strip().lower() == "face" and len(shape["points"]) in (2, 4)
        if is_face or shape.get("shape_type") == "rectangle":
            boxes[shape.get("group_id")] += 1
        else:
            groups[shape.get("group_id")].append(shape)
    # Some number the points of one face through their groups, and a point drawn anew has no group yet.
    if len(groups) > 1 and all(len(marks) == len(marks[0]["points"]) == 1 for marks in groups.values()):
        groups = defaultdict(list, {None: [marks[0] | {"label": key} for key, marks in groups.items()]})
    elif len(groups) == 2 and None in groups:
        marks = [shape for group in groups.values() for shape in group]
        if len({str(shape.get("label")) for shape in marks}) == len(marks):
            groups = defaultdict(list, {None: marks})
    faces = []
    for key, marks in (groups or {None: []}).items():
        place = name if key is None else f"{name}, group {key}"
        faces.append(Face(place, attempt(_labelme_points, marks, boxes[key], place), None, size_wh))
    return faces


def _labelme_points(marks: Sequence[Any], boxes: int, place: str) -> Points:
    if boxes > 1:
        raise BadSample("several_faces", f"{place}: {boxes} face boxes. Give each face a group of its own")
    labels = [str(shape.get("label")) for shape in marks]
    if all(len(shape["points"]) == 1 for shape in marks):
        return by_label(labels, [shape["points"][0] for shape in marks], place)
    if all(label.isdecimal() for label in labels):
        marks = sorted(marks, key=lambda shape: float(shape["label"]))
    return in_order([point for shape in marks for point in shape["points"]], place)
