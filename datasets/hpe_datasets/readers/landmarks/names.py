"""What the names in a set of landmarked images say: the dataset, the subject, and which image a label is for."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import File, split_suffix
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
_CHARLOTTE_TABLE = re.compile(r"\b(S\d+)\.csv$", re.IGNORECASE)
# Folders that sort files by their kind, and by their part in a split.
_KIND = re.compile(
    r"(?:(?:images?|imgs?|frames?|png|jpe?g|tiff?|labels?|landmarks?|annotations?|l?json|pts|data)[_ -]?)+",
    re.IGNORECASE,
)
_PART = re.compile(
    r"(?:train(?:ing)?|val(?:id|idation)?|test(?:ing)?)(?:[_ -]?set)?|gr[ae]y|iron", re.IGNORECASE
)


def image_stem(name: str) -> str:
    """A path without its image suffix. Any other ending stays: FaceDB's stems end in `.jpg_lfb`."""
    stem, suffix = split_suffix(name)
    return stem if suffix in THERMAL_SUFFIXES else name


def known_set(stem: str) -> KnownSet | None:
    return next((known for known in KNOWN_SETS if known.stem.fullmatch(stem.rpartition("/")[2])), None)


def subject_of(stem: str, label_name: str) -> str | None:
    """The subject that the path of a frame, or of its label, names."""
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
        part for part in name.split("/")[:-1] if not (_KIND.fullmatch(part) or _PART.fullmatch(part))
    )


def _keys(stem: str) -> tuple[str, str, str]:
    """Ever looser names for a frame: its path, that without folders such as `images`, and its stem alone."""
    *folders, last = stem.lower().split("/")
    return stem, "/".join([*(part for part in folders if not _KIND.fullmatch(part)), last]), last


class ImageIndex:
    """Finds the images that a label is for. It never guesses between frames that share a name."""

    def __init__(self, images: Iterable[File], label_files: Iterable[File]) -> None:
        self._by_key: list[dict[str, list[File]]] = [defaultdict(list) for _ in range(3)]
        self._image_folders: set[str] = set()
        self._label_folders = {file.folder for file in label_files}
        for image in images:
            self._image_folders.add(image.folder)
            for table, key in zip(self._by_key, _keys(image_stem(image.name)), strict=True):
                table[key].append(image)

    def find(self, wanted: str, label_folder: str, *, listed: bool) -> list[File]:
        """The copies of the frame `wanted`, a path with or without suffix. It is `listed` in a file of many."""
        stem = image_stem(wanted)
        path, loose, last = _keys(stem)
        found = self._by_key[0].get(path) or self._by_key[1].get(loose)
        if not found:
            found = self._by_key[2].get(last, [])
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
    sorted_by_kind = all(any(map(_KIND.fullmatch, parts)) for parts in folders)
    return sorted_by_kind and all(owns) and owns[0] != owns[1]
