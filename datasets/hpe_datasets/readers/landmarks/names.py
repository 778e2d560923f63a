"""What the names in a set of landmarked images say: the dataset, the subject, and which image a label is for."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import File, split_suffix
from hpe_datasets.io.names import KIND_FOLDER, NameIndex, without_kind_folders
from hpe_datasets.io.radiometric import THERMAL_SUFFIXES


class KnownSet(NamedTuple):
    """`stem` matches the name of a frame without its suffix, and captures the subject."""

    format: str
    stem: re.Pattern[str]
    credit: str
    terms: str


SFTL54 = KnownSet(
    "sf-tl54",
    re.compile(r"(\d+)_[12]_[12]_[1-9](?:_\d+){2,3}"),
    "SF-TL54: Kuzdeuov, Koishigarina, Aubakirova, Abushakimova, Varol (ISSAI), SII 2022",
    "MIT; its parent set, SpeakingFaces, is reported as CC BY 4.0",
)
KNOWN_SETS = (
    KnownSet(
        "facedb",
        re.compile(r"irface_(sub\d+)_seq\d+_frm\d+.*", re.IGNORECASE),
        "FaceDB: Kopaczka, Kolk, Schock, Burkhard, Merhof (RWTH Aachen), IEEE TIM 2018",
        "Given out on registration; reported to be for non-commercial use",
    ),
    SFTL54,
    KnownSet(
        "charlotte",
        re.compile(r"R(10|[1-9])[1-4]\d{3,4}"),
        "Charlotte-ThermalFace: Ashrafi, Azarbayjani, Tabkhi (UNC Charlotte), 2022",
        "Offered for research; no licence is stated",
    ),
)

_SUBJECT = re.compile(r"(?<![a-z])(?:sub|subj|subject|person)[_-]?\d+", re.IGNORECASE)
_KNAPIK_CLIP = re.compile(r"\b(\d+_(?:Man|Woman))_(?:No)?Glasses")  # The first two fields are the driver.
_RUN_FOLDER = re.compile(r"(?<=/)[^/]+/labels/(?=[^/]+$)")  # YOLO saves as <the run's name>/labels/.
_CHARLOTTE_TABLE = re.compile(r"\b(S\d+)\.csv$", re.IGNORECASE)
# Folders that sort files by their part in a split, or by their palette.
_PART = re.compile(
    r"(?:train(?:ing)?|val(?:id|idation)?|test(?:ing)?)(?:[_ -]?set)?|gr[ae]y|iron", re.IGNORECASE
)


def image_stem(name: str) -> str:
    """A path without its image suffix. Any other ending stays: FaceDB's stems end in `.jpg_lfb`."""
    stem, suffix = split_suffix(name)
    return stem if suffix in THERMAL_SUFFIXES else name


def known_set(stem: str) -> KnownSet | None:
    return next((known for known in KNOWN_SETS if known.stem.fullmatch(stem.rpartition("/")[2])), None)


def subject_of(stem: str, label_name: str = "", source_name: str = "") -> str | None:
    """The subject that the path of a frame, of its label or of the whole source names."""
    if clip := _KNAPIK_CLIP.search(f"{source_name}/{stem}"):
        return clip[1]
    # Charlotte's ids run subject, session, distance and frame together, so a table's own name is surer.
    if table := _CHARLOTTE_TABLE.search(label_name):
        return table[1].upper()
    if known := known_set(stem):
        subject = known.stem.sub(r"\1", stem.rpartition("/")[2]).lower()
        return f"S{subject}" if known.format == "charlotte" else subject
    found = _SUBJECT.search(stem)
    return found[0].lower() if found else None


def own_folder(name: str) -> str:
    """The folders of a path that may stand for a subject or a recording, unlike `images` or `train`."""
    return "/".join(
        part for part in name.split("/")[:-1] if not (KIND_FOLDER.fullmatch(part) or _PART.fullmatch(part))
    )


class LabelPairing:
    """Finds the images that a label file is for, which may have been moved to quite another folder."""

    def __init__(self, images: Sequence[File], label_files: Iterable[File]) -> None:
        self._images, self._stems = images, [image_stem(image.name) for image in images]
        self._by_path = NameIndex(self._stems)
        self._image_folders = {image.folder for image in images}
        self._label_folders = {file.folder for file in label_files}

    @cached_property
    def _by_own_folders(self) -> NameIndex:
        return NameIndex([without_kind_folders(stem) for stem in self._stems])

    @cached_property
    def _by_file_name(self) -> NameIndex:
        return NameIndex([stem.rpartition("/")[2].casefold() for stem in self._stems])

    def find(self, wanted: str, label_folder: str, *, listed: bool) -> list[File]:
        """The copies of the frame `wanted`, a path with or without suffix. It is `listed` in a file of many."""
        stem = image_stem(wanted)
        rows = self._by_path.same(stem) or self._by_own_folders.same(without_kind_folders(stem))
        if not rows and not listed and _RUN_FOLDER.search(stem):
            rows = self._by_own_folders.same(without_kind_folders(_RUN_FOLDER.sub("", stem)))
        if not rows and listed and "/" in (written := stem.removeprefix(f"{label_folder}/")):
            rows = self._by_path.deeper(written)
            rows = rows if len({self._stems[row] for row in rows}) == 1 else []
        found = [self._images[row] for row in rows]
        if not found:
            found = [self._images[row] for row in self._by_file_name.same(stem.rpartition("/")[2].casefold())]
            # SF-TL54 has each frame in grey and in colour.
            if len({image.folder for image in found[:3] + found[-1:]}) > 1 and known_set(stem) is not SFTL54:
                raise BadSample(
                    "ambiguous_image",
                    f"{wanted}: {len(found)} images have this name, such as {found[0].name} and "
                    f"{found[-1].name}. Put each label beside its image, or give the image's path",
                )
            # Folders that each hold their own images and labels do not lend to one another.
            if not listed and label_folder in self._image_folders:
                found = [image for image in found if image.folder not in self._label_folders]
            # Nor does the folder of one subject to that of another.
            if found and not known_set(stem) and _are_siblings(stem, found[0].name):
                found = []
        exact = [image for image in found if wanted != stem and image.name.endswith(wanted[len(stem) :])]
        pictures = [image for image in found if split_suffix(image.name)[1] != ".npy"]
        return exact or pictures or found


def _are_siblings(first: str, second: str) -> bool:
    """Whether two paths' own folders are different ones of a kind, such as `s01` and `s02`, or `ann` and `bob`."""
    folders = [name.lower().split("/")[:-1] for name in (first, second)]
    owns = [own_folder(name.lower()).rpartition("/")[2] for name in (first, second)]
    numbers = [re.findall(r"\d+", own) for own in owns]
    if all(numbers):
        return numbers[0] != numbers[1]
    sorted_by_kind = all(any(map(KIND_FOLDER.fullmatch, parts)) for parts in folders)
    return sorted_by_kind and all(owns) and owns[0] != owns[1]
