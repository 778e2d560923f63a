"""A set of images with face landmarks: FaceDB, SF-TL54, Charlotte-ThermalFace, or any folder like them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.files import File, FileTree, distinct_ids, split_suffix
from hpe_datasets.io.radiometric import THERMAL_SUFFIXES
from hpe_datasets.readers.landmarks.files import (
    LANDMARK_SUFFIXES,
    is_name_map,
    json_landmarks,
    label_json,
    read_landmarks,
)
from hpe_datasets.readers.landmarks.names import LabelPairing, image_stem, known_set, own_folder, subject_of
from hpe_datasets.readers.landmarks.tables import TABLE_SUFFIXES, is_landmark_table, read_landmark_table
from hpe_datasets.readers.repeats import find_repeats
from hpe_datasets.records import Item

EXPECTS = (
    "images with .ljson, .pts or .json landmark files of the same name, a JSON object of image names "
    "to [x, y] points, or a table with columns ID, x0, y0, x1, y1 and so on"
)
MAX_LIST_BYTES = 256 << 20  # A file that lists many faces; 200,000 take about this much.
_SAME_POINT_PX = 0.01
_TABLE_START_BYTES = 1 << 16
_PREVIEW = re.compile(r"\bN(\d+)\.jpg$")  # Charlotte-ThermalFace has one beside each R<id>.tiff.
_SHARD = re.compile(r"shard-\d+\.h5$")


class Annotation(NamedTuple):
    """The `label` of an item: iBUG landmarks (68, 2), and the subject or else the frame's own id."""

    landmarks: Floats
    group: str


@dataclass
class LandmarkSet:
    """Items in the order of their ids, with paths under `tree`. `format` is a dataset's name, or "landmarks"."""

    tree: FileTree
    items: list[Item]
    skipped: list[Skip]
    format: str = "landmarks"
    credit: str = ""
    terms: str = ""


class _Label(NamedTuple):
    wanted: str  # The image's path, with or without its suffix.
    place: str  # The file, and the line or key in it.
    file: File
    landmarks: Floats | BadSample
    listed: bool = False


def list_landmarks(tree: FileTree, *, images: bool = True, subject: str | None = None) -> LandmarkSet:
    """Read all labels and pair them with their images. Raises `InputError` if there are no labels.

    images: False if the images will not be needed, which saves searching for those of a single label file.
    subject: a regular expression that finds the subject in a frame's path; its first group if it has one.
    """
    pattern = _compiled(subject)
    alone = not (tree.is_folder or tree.is_zip)
    files = _label_files(tree, alone)
    labels: list[_Label] = []
    skipped = []
    for file in files:
        try:
            labels += _read_labels(tree, file, alone)
        except InputError as error:
            if alone:
                raise
            skipped.append(Skip(file.name, getattr(error, "reason", "unreadable_label"), str(error), 0, 0))

    pictures = _images_near(tree, labels, images) if alone else _images(tree)
    frames = _pair(labels, pictures, files, skipped)
    if not frames:
        causes = "".join(f"\n  {skip.detail}" for skip in skipped[:3])
        raise InputError(f"{tree.path}: found no usable landmarks. Expected {EXPECTS}.{causes}")
    if not alone:
        skipped += _unlabelled(pictures, frames)
    paths = sorted(frames)
    ids = distinct_ids([image_stem(path) for path in paths], paths)
    by_folder = len({own_folder(path) for path in paths}) > 1
    items, sets = [], set()
    for name, path in sorted(zip(ids, paths, strict=True)):
        image, given = frames[path]
        if label := _agreed(name, given, skipped):
            group = _subject(pattern, path) if pattern else subject_of(image_stem(path), label[0].file.name)
            group = group or (by_folder and own_folder(path)) or image_stem(path)
            shown = path if image or label[0].listed else label[0].file.name
            items.append(Item(name, shown, image, Annotation(label[1], group)))
            sets.add(known_set(image_stem(path)))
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


def _label_files(tree: FileTree, alone: bool) -> list[File]:
    stem, suffix = split_suffix(tree.path.name)
    if alone and suffix in THERMAL_SUFFIXES:
        return [file for ending in sorted(LANDMARK_SUFFIXES) if (file := tree.find(stem + ending))]
    # A store that was written inside the source is no part of it.
    stores = {file.folder for file in tree.files if _SHARD.search(file.name)}
    suffixes = LANDMARK_SUFFIXES | TABLE_SUFFIXES
    return [
        file for file in tree.files if split_suffix(file.name)[1] in suffixes and file.folder not in stores
    ]


def _read_labels(tree: FileTree, file: File, alone: bool) -> Iterator[_Label]:
    stem, suffix = split_suffix(file.name)
    if suffix in TABLE_SUFFIXES:
        if alone or is_landmark_table(tree.read_start(file, min(file.size, _TABLE_START_BYTES))):
            for image, place, face in read_landmark_table(tree.read(file, MAX_LIST_BYTES), file.name):
                yield _Label(_beside(file, image), place, file, face, listed=True)
        return
    try:
        if suffix != ".json":
            yield _Label(stem, file.name, file, read_landmarks(tree.read(file), file.name))
            return
        content = label_json(tree.read(file, MAX_LIST_BYTES), file.name)
        if not is_name_map(content):
            yield _Label(stem, file.name, file, json_landmarks(content, file.name))
            return
    except BadSample as bad:
        yield _Label(stem, file.name, file, bad)
        return
    for image, points in content.items():
        place = f"{file.name}, {image}"
        try:
            face = json_landmarks(points, place)
        except BadSample as bad:
            face = bad
        yield _Label(_beside(file, image), place, file, face, listed=True)


def _beside(file: File, image: str) -> str:
    """The path of an image that a file lists. Nothing outside the source is ever looked up."""
    parts = [part for part in image.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return "/".join([file.folder, *parts] if file.folder and parts else parts)


def _images(tree: FileTree) -> list[File]:
    return [file for file in tree.files if split_suffix(file.name)[1] in THERMAL_SUFFIXES]


def _images_near(tree: FileTree, labels: Sequence[_Label], search: bool) -> list[File]:
    """The images of a source that is one file: those at the paths it gives, or else any under its folder."""
    if image_stem(tree.path.name) != tree.path.name:
        return tree.files
    found = set()
    for label in labels:
        bare = image_stem(label.wanted) == label.wanted
        endings = (
            [*THERMAL_SUFFIXES, *map(str.upper, THERMAL_SUFFIXES)] if bare and not label.listed else [""]
        )
        found |= {file for ending in endings if (file := tree.find(label.wanted + ending))}
    complete = len(found) >= len({label.wanted for label in labels})
    return (
        sorted(found)
        if complete or not (search and labels and labels[0].listed)
        else _images(FileTree(tree.root))
    )


def _pair(
    labels: Sequence[_Label], images: Sequence[File], files: Sequence[File], skipped: list[Skip]
) -> dict[str, tuple[File | None, list[_Label]]]:
    """By path, each frame's image if it has one, and its labels."""
    index = LabelPairing(images, files)
    frames: dict[str, tuple[File | None, list[_Label]]] = {}
    for label in labels:
        try:
            if not label.wanted:
                raise BadSample("incomplete_label", f"{label.place}: no image is named")
            found = index.find(label.wanted, label.file.folder, listed=label.listed)
        except BadSample as bad:
            skipped.append(Skip(image_stem(label.wanted) or label.place, bad.reason, bad.detail, images=0))
            continue
        if not found and isinstance(label.landmarks, BadSample) and label.landmarks.reason == "not_landmarks":
            skipped.append(Skip(label.place, "not_landmarks", label.landmarks.detail, images=0, heads=0))
            continue
        targets: dict[str, File | None] = {image.name: image for image in found} or {label.wanted: None}
        for path, image in targets.items():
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


def _agreed(name: str, labels: Sequence[_Label], skipped: list[Skip]) -> tuple[_Label, Floats] | None:
    """A frame's one label and its points. Repeats of it are listed, and labels that disagree are all left out."""
    sound = [(label, label.landmarks) for label in labels if not isinstance(label.landmarks, BadSample)]
    faults = [(bad.reason, bad.detail) for label in labels if isinstance(bad := label.landmarks, BadSample)]
    repeats = {}
    if len(sound) > 1:
        repeats = find_repeats(
            np.zeros(len(sound)), np.array([points for _, points in sound]), _SAME_POINT_PX
        )
    faults += [(reason, f"{sound[row][0].place} {phrase}") for row, (reason, phrase) in repeats.items()]
    first = sound[0] if sound and 0 not in repeats else None
    skipped += [Skip(name, *fault, images=int(not first and not row)) for row, fault in enumerate(faults)]
    return first
