"""A set of images with face landmarks, in any container and scheme: the one reader of `relabel` and `thermal`."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.files import MAX_IMAGE_BYTES, File, FileTree, distinct_ids, split_suffix
from hpe_datasets.io.names import TreeIndex
from hpe_datasets.io.radiometric import THERMAL_SUFFIXES, decode_thermal
from hpe_datasets.io.video import VIDEO_SUFFIXES
from hpe_datasets.readers.landmarks.containers import (
    LABEL_SUFFIXES,
    MAX_LIST_BYTES,
    OWN_SUFFIXES,
    START_BYTES,
    may_hold_faces,
    read_faces,
)
from hpe_datasets.readers.landmarks.faces import Face, Points
from hpe_datasets.readers.landmarks.names import LabelPairing, image_stem, known_set, own_folder, subject_of
from hpe_datasets.readers.landmarks.schemes import Scheme, load_schemes
from hpe_datasets.readers.landmarks.settling import Misfit, settle
from hpe_datasets.readers.repeats import find_repeats
from hpe_datasets.records import Item, image_size

EXPECTS = (
    "images with .pts, .ljson, LabelMe or YOLO-pose files of the same name, or one file for them all: "
    "COCO keypoints, imglab XML, JSON records, or a table with columns image, x0, y0, x1, y1 and so on"
)
_FOR_VIDEOS = "Save its frames as images and name those, or give relabel a table with a column frame"
MAX_FACES = 2_000  # In one image.
_SAME_POINT_PX = 0.01
_SAME_HEAD_SPANS = 0.3  # Two labels whose middles are this near, in the smaller one's size, are of one head.
_PREVIEW = re.compile(r"\bN(\d+)\.jpg$")  # Charlotte-ThermalFace has one beside each R<id>.tiff.
_SHARD = re.compile(r"shard-\d+\.h5$")


class Annotation(NamedTuple):
    """The `label` of an item. All but the size that the labels state have an entry for each face.

    `points` (F, POINT_COUNT, 2) are iBUG's 68 and then the `PLACES`. A group is a subject, or else the frame.
    """

    points: Floats
    groups: tuple[str, ...]
    ignore: tuple[bool, ...]
    size_wh: tuple[int, int] | None


@dataclass
class LandmarkSet:
    """Items with paths under `tree`. `format` is a dataset's name, or "landmarks"."""

    tree: FileTree
    items: list[Item]
    skipped: list[Skip]
    format: str = "landmarks"
    credit: str = ""
    terms: str = ""


class _Label(NamedTuple):
    wanted: str  # The image's path, with or without its suffix.
    file: File
    face: Face

    @property
    def listed(self) -> bool:
        return self.face.image is not None


def list_landmarks(
    tree: FileTree,
    *,
    images: bool = True,
    subject: str | None = None,
    scheme: str | os.PathLike[str] | None = None,
    misfit: Misfit | None = None,
    image_tree: FileTree | None = None,
    upright: bool = True,
    as_listed: bool = False,
) -> LandmarkSet:
    """Read all labels and pair them with their images. Raises `InputError` if there are no labels.

    images: False if the images will not be needed, which saves searching for those of a single label file.
    subject: a regular expression that finds the subject in a frame's path; its first group if it has one.
    scheme: a scheme's name or file. Without it, `misfit` chooses between those that a face may be in.
    image_tree: where the images are, if not with the labels.
    upright: False if rotated photos were labelled on their stored pixels.
    as_listed: keep the order of files that list many images, instead of sorting the ids.
    """
    pattern, schemes = _compiled(subject), load_schemes(scheme)
    skipped: list[Skip] = []
    labels, files = _read_labels(tree, schemes, skipped)
    labels = _settled(labels, schemes, misfit)

    outside: dict[str, str] = {}
    if image_tree or not tree.is_one_file:
        pictures = _images(image_tree or tree)
    else:
        pictures, outside = _images_near(tree, labels, images)
    frames = _pair(labels, pictures, files, outside, skipped)
    if not frames:
        causes = "".join(f"\n  {skip.detail}" for skip in skipped[:3])
        raise InputError(f"{tree.path}: found no usable landmarks. Expected {EXPECTS}.{causes}")
    if not tree.is_one_file:
        skipped += _unlabelled(pictures, frames)
    paths = list(frames)
    ids = distinct_ids([image_stem(path) for path in paths], paths)
    by_folder = len({own_folder(path) for path in paths}) > 1
    items, sets = [], set()
    named = list(zip(ids, paths, strict=True))
    for name, path in named if as_listed and all(label.listed for label in labels) else sorted(named):
        (image, given), stem = frames[path], image_stem(path)
        faces = _on_picture([label.face for label in given], image_tree or tree, image, upright)
        if agreed := _agreed(name, faces, skipped, one_head=known_set(stem) is not None):
            group = (
                _subject(pattern, path) if pattern else subject_of(stem, given[0].file.name, tree.root.name)
            )
            group = group or (by_folder and own_folder(path)) or stem
            label = Annotation(
                np.array([xy for _, xy in agreed]),
                tuple(group if pattern else face.group or group for face, _ in agreed),
                tuple(face.ignore for face, _ in agreed),
                agreed[0][0].size_wh,
            )
            items.append(Item(name, path if image or given[0].listed else given[0].file.name, image, label))
            sets.add(known_set(stem))
    if len(sets) == 1 and (known := sets.pop()):
        return LandmarkSet(tree, items, skipped, known.format, known.credit, known.terms)
    return LandmarkSet(tree, items, skipped)


def _compiled(subject: str | None) -> re.Pattern[str] | None:
    try:
        return None if subject is None else re.compile(subject)
    except re.error as error:
        raise InputError(f"--subject {subject!r} is not a regular expression: {error}") from error


def _subject(pattern: re.Pattern[str], path: str) -> str:
    found = pattern.search(path)
    if not found or not (name := found[min(pattern.groups, 1)]):
        raise InputError(f"--subject {pattern.pattern!r} finds no subject in {path}")
    return name


def _label_files(tree: FileTree) -> list[File]:
    stem, suffix = split_suffix(tree.path.name)
    if tree.is_one_file and suffix in THERMAL_SUFFIXES:
        return [file for ending in sorted(OWN_SUFFIXES) if (file := tree.find(stem + ending))]
    # A store that was written inside the source is no part of it.
    stores = {file.folder for file in tree.files if _SHARD.search(file.name)}
    return [
        file
        for file in tree.files
        if split_suffix(file.name)[1] in LABEL_SUFFIXES and file.folder not in stores
    ]


def _read_labels(
    tree: FileTree, schemes: Sequence[Scheme], skipped: list[Skip]
) -> tuple[list[_Label], list[File]]:
    """Every face in the source, and the files that they are from."""
    labels, files = [], []
    for file in _label_files(tree):
        (stem, suffix), named = split_suffix(file.name), tree.is_one_file and file.name == tree.path.name
        try:
            data = tree.read_start(file, min(file.size, START_BYTES))
            if not (named or may_hold_faces(data, file.name, schemes)):
                continue
            faces = read_faces(
                data if len(data) == file.size else tree.read(file, MAX_LIST_BYTES), file.name, schemes
            )
        except InputError as error:
            if named:
                raise
            bad = error if isinstance(error, BadSample) else BadSample("unreadable_label", str(error))
            if suffix not in OWN_SUFFIXES:
                skipped.append(Skip(file.name, bad.reason, bad.detail, 0, 0))
                continue
            faces = [Face(file.name, bad)]
        files.append(file)
        labels += [_Label(stem if f.image is None else _beside(file, f.image), file, f) for f in faces]
    return labels, files


def _settled(labels: list[_Label], schemes: Sequence[Scheme], misfit: Misfit | None) -> list[_Label]:
    sound = {
        row: points for row, label in enumerate(labels) if isinstance(points := label.face.points, Points)
    }
    settled = settle(list(sound.values()), [labels[row].face.place for row in sound], schemes, misfit)
    for row, points in zip(sound, settled, strict=True):
        labels[row] = labels[row]._replace(face=labels[row].face._replace(points=points))
    return labels


def _beside(file: File, image: str) -> str:
    """The path of an image that a file lists."""
    parts = [part for part in image.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return "/".join([file.folder, *parts] if file.folder and parts else parts)


def _images(tree: FileTree) -> list[File]:
    return [file for file in tree.files if split_suffix(file.name)[1] in THERMAL_SUFFIXES]


def _images_near(tree: FileTree, labels: Sequence[_Label], search: bool) -> tuple[list[File], dict[str, str]]:
    """The images of a source that is one file: those at the paths it gives, or else any under its folder.

    Also the path to record for each that lies outside that folder, as stores get shared.
    """
    if image_stem(tree.path.name) != tree.path.name:
        return tree.files, {}
    if not labels or not labels[0].listed:
        endings = [*THERMAL_SUFFIXES, *map(str.upper, THERMAL_SUFFIXES)]
        stem = split_suffix(tree.path.name)[0]
        return sorted({file for ending in endings if (file := tree.find(stem + ending))}), {}
    written = sorted({label.face.image for label in labels if label.face.image})
    recorded, names = TreeIndex(tree).resolve(written, ["", "images/", "../images/"])
    found = {file for name in names if image_stem(name) != name and (file := tree.find(name))}
    outside = {
        name: path for name, path in zip(names, recorded, strict=True) if name.startswith(("../", "/"))
    }
    if search and len(found) < len(written):
        found |= set(_images(FileTree(tree.root)))
    return sorted(found), outside


def _pair(
    labels: Sequence[_Label],
    images: Sequence[File],
    files: Sequence[File],
    outside: dict[str, str],
    skipped: list[Skip],
) -> dict[str, tuple[File | None, list[_Label]]]:
    """By path, each frame's image if it has one, and its labels."""
    index = LabelPairing(images, files)
    frames: dict[str, tuple[File | None, list[_Label]]] = {}
    for label in labels:
        place, points = label.face.place, label.face.points
        try:
            if not label.wanted:
                raise BadSample("incomplete_label", f"{place}: no image is named")
            if split_suffix(label.wanted)[1] in VIDEO_SUFFIXES:
                raise BadSample("unsupported_format", f"{place}: {label.wanted} is a video. {_FOR_VIDEOS}")
            found = index.find(label.wanted, label.file.folder, listed=label.listed)
        except BadSample as bad:
            skipped.append(Skip(image_stem(label.wanted) or place, bad.reason, bad.detail, images=0))
            continue
        if not found and isinstance(points, BadSample) and points.reason == "not_landmarks":
            skipped.append(Skip(place, "not_landmarks", points.detail, images=0, heads=0))
            continue
        targets: dict[str, File | None] = {outside.get(image.name, image.name): image for image in found}
        for path, image in (targets or {label.wanted: None}).items():
            frames.setdefault(path, (image, []))[1].append(label)
    return frames


def _unlabelled(images: Sequence[File], frames: dict[str, tuple[File | None, list[_Label]]]) -> list[Skip]:
    by_stem = defaultdict(list)
    for path in frames:
        by_stem[image_stem(path)].append(path)
    skipped = []
    for name in (image.name for image in images if image.name not in frames):
        if copies := by_stem.get(image_stem(name)) or by_stem.get(_PREVIEW.sub(r"R\1", name)):
            skipped.append(Skip(name, "other_copy", f"{name}: the frame is taken from {copies[0]}", heads=0))
        else:
            skipped.append(Skip(image_stem(name), "no_label", f"{name}: the image has no landmarks"))
    return skipped


def _on_picture(faces: list[Face], tree: FileTree, image: File | None, upright: bool) -> list[Face]:
    """The faces in pixels, or with a fault where they were labelled on a picture of another size."""
    if not any(face.size_wh or (isinstance(face.points, Points) and face.points.fractions) for face in faces):
        return faces
    size_wh = _size(tree, image, upright) if image else None
    return [face._replace(points=_in_pixels(face, image, size_wh)) for face in faces]


def _size(tree: FileTree, image: File, upright: bool) -> tuple[int, int] | None:
    if all(size_wh := image_size(tree, image, upright=upright)):
        return size_wh
    try:
        height, width = decode_thermal(tree.read(image, MAX_IMAGE_BYTES), image.name).values.shape[:2]
    except InputError:
        return None
    return width, height


def _in_pixels(face: Face, image: File | None, size_wh: tuple[int, int] | None) -> Points | BadSample:
    points, stated = face.points, face.size_wh
    if isinstance(points, BadSample):
        return points
    if points.fractions:
        if known := size_wh or stated:
            return Points(points.xy * known)
        cause = f"{image.name} cannot be read" if image else "the image is not there"
        reason = "unreadable_image" if image else "no_image"
        return BadSample(reason, f"{face.place}: its points are fractions of the image's size, and {cause}")
    if image and size_wh and stated and size_wh != stated:
        hint = ". It may have an EXIF rotation: see --exif of relabel" if size_wh == stated[::-1] else ""
        return BadSample("size_mismatch", f"{image.name}: {size_wh} pixels, labelled at {stated}{hint}")
    return points


def _agreed(
    name: str, faces: Sequence[Face], skipped: list[Skip], one_head: bool
) -> list[tuple[Face, Floats]]:
    """A label for each head of a frame. Repeats are listed, and labels of one head that disagree are all left out."""
    sound = [(face, face.points.xy) for face in faces if isinstance(face.points, Points)]
    faults = [(bad.reason, bad.detail) for face in faces if isinstance(bad := face.points, BadSample)]
    if len(sound) > MAX_FACES:
        faults += [("too_large", f"{name}: {len(sound):,} faces; the limit is {MAX_FACES:,}")] * len(sound)
        sound = []
    if len(sound) > 1:
        points = np.array([xy for _, xy in sound])
        repeats = find_repeats(np.zeros(len(sound)) if one_head else _heads(points), points, _SAME_POINT_PX)
        faults += [(reason, f"{sound[row][0].place} {phrase}") for row, (reason, phrase) in repeats.items()]
        sound = [label for row, label in enumerate(sound) if row not in repeats]
    skipped += [Skip(name, *fault, images=int(not sound and not row)) for row, fault in enumerate(faults)]
    return sound


def _heads(points: Floats) -> Floats:
    """For each of an image's labels (F, N, 2), the first one that lies on the same head."""
    low, high = np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)
    middle, span = (low + high) / 2, (high - low).max(axis=1)
    near = np.linalg.norm(middle[:, None] - middle, axis=2) <= _SAME_HEAD_SPANS * np.minimum.outer(span, span)
    return np.asarray((near | np.eye(len(points), dtype=bool)).argmax(axis=1))
