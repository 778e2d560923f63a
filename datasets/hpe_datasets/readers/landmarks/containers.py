"""From a label file of any container to its faces."""

from collections.abc import Sequence

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import split_suffix
from hpe_datasets.landmarks import LANDMARK_COUNT
from hpe_datasets.readers.landmarks.faces import Face, Points
from hpe_datasets.readers.landmarks.files import parse_pts
from hpe_datasets.readers.landmarks.imglab import imglab_faces, is_imglab
from hpe_datasets.readers.landmarks.json_files import json_faces, json_lines_faces, label_json
from hpe_datasets.readers.landmarks.rows import holds_rows, row_faces
from hpe_datasets.readers.landmarks.schemes import Scheme, known_schemes
from hpe_datasets.readers.landmarks.settling import Misfit, settle
from hpe_datasets.readers.landmarks.tables import TABLE_SUFFIXES, landmark_header, table_faces

OWN_SUFFIXES = frozenset({".pts", ".ljson", ".json", ".txt"})  # Of files that may be one image's own.
LABEL_SUFFIXES = OWN_SUFFIXES | TABLE_SUFFIXES | {".xml", ".jsonl", ".ndjson"}
START_BYTES = 1 << 16
MAX_LIST_BYTES = 256 << 20  # A file that lists many faces; 200,000 take about this much.


def may_hold_faces(start: bytes, name: str, schemes: Sequence[Scheme]) -> bool:
    """False for the notes, tables and XML of other things that lie about in a dataset."""
    suffix = split_suffix(name)[1]
    if suffix == ".xml":
        return is_imglab(start)
    if suffix == ".txt" and holds_rows(start):
        return True
    return suffix not in (".txt", *TABLE_SUFFIXES) or bool(landmark_header(start, schemes))


def read_faces(data: bytes, name: str, schemes: Sequence[Scheme]) -> list[Face]:
    """The faces in a file, by the suffix of `name`. Raises `InputError` if it cannot be read at all."""
    suffix, counts = split_suffix(name)[1], {scheme.count for scheme in schemes} - {0}
    if suffix == ".pts":
        return [Face(name, Points(parse_pts(data, name)))]
    if suffix == ".xml":
        return imglab_faces(data, name)
    if suffix == ".txt" and (holds_rows(data[:START_BYTES]) or not landmark_header(data, schemes)):
        return row_faces(data, name, counts)
    if suffix in (".txt", *TABLE_SUFFIXES):
        return list(table_faces(data, name, schemes))
    if suffix in (".jsonl", ".ndjson"):
        return json_lines_faces(data, name, counts)
    return json_faces(label_json(data, name), name, counts)


def read_landmarks(data: bytes, name: str, misfit: Misfit | None = None) -> Floats:
    """The iBUG landmarks (68, 2) of the one face in a file. Raises `InputError`."""
    faces = read_faces(data, name, known_schemes())
    if len(faces) != 1:
        raise BadSample("several_faces", f"{name}: {len(faces)} faces; expected one")
    points = faces[0].points
    if isinstance(points, Points):
        points = settle([points], [name], known_schemes(), misfit)[0]
    if isinstance(points, BadSample):
        raise points
    return points.xy[:LANDMARK_COUNT]
