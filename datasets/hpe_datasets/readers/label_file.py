"""Readers whose labels are all in one file, which is loaded as columns when the source is listed."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import STANDARD, Convention, Euler, Matrix
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.files import MAX_IMAGE_BYTES, File, FileTree, common_folder, distinct_ids, split_suffix
from hpe_datasets.io.named_rows import STILL_SUFFIXES, WHOLE_FILE
from hpe_datasets.io.names import FRAME_SUFFIXES, TreeIndex, without_image_suffix
from hpe_datasets.io.orientation import orientation_of
from hpe_datasets.readers.labelled_frames import LabelledFrames
from hpe_datasets.readers.repeats import find_repeats
from hpe_datasets.records import Heads, Item, Listing, Reader, ReadOptions, image_size, settle_image
from hpe_datasets.rotation_frames import RotationFrame
from hpe_datasets.rotations import is_rotation, nearest_rotation

MAX_TEXT_CHARACTERS = 4096  # A store pads all the text in a column to the longest.
_PLACE_COLUMNS = ("source_box_xyxy", "nose_xy", "landmarks", "centre_mm")
_FRAME_BYTES = 1 << 18  # About what a frame takes in a store.
_MOST_CANDIDATES = 200


class LoadedReader(Reader):
    """`list_items` fills `columns`, which have a row per head, in the order of the images:

    pose (H, *convention.shape), nose_xy (H, 2), edge_px (H,), source_box_xyxy (H, 4), landmarks (H, 68, 2),
    group, person, note, ignore, and image_wh (H, 2), the size that the labels were made at. All are optional.
    An item's `label` is its number.
    """

    suffixes: ClassVar[tuple[str, ...]]
    convention: Convention = STANDARD
    rotation_frame: RotationFrame = "unknown"  # Until the file or the user says.
    takes = frozenset({"convention", "image_root", "exif"})

    def __init__(self, tree: FileTree, options: ReadOptions) -> None:
        super().__init__(tree, options)
        self.columns: dict[str, Array] = {}
        self.files: Sequence[str] = ()  # Each image's name in the tree.
        self._frames: Array | None = None  # Each image's number in its file, if any is of a video or stack.
        self._frame_reader: LabelledFrames | None = None
        self._starts: Array = np.zeros(1, int)
        self._first = 0

    @classmethod
    @abstractmethod
    def holds_labels(cls, tree: FileTree, file: File) -> bool:
        """Whether a file with one of `suffixes` is in this format, by a quick look."""

    @classmethod
    def _label_files(cls, tree: FileTree) -> Iterator[File]:
        files = [file for file in tree.files if split_suffix(file.name)[1] in cls.suffixes]
        files.sort(key=lambda file: file.name.count("/"))
        return (file for file in files[:_MOST_CANDIDATES] if cls.holds_labels(tree, file))

    @classmethod
    def recognises(cls, tree: FileTree) -> bool:
        return tree.path.suffix.lower() in cls.suffixes if tree.is_one_file else any(cls._label_files(tree))

    @cached_property
    def label_file(self) -> File:
        """The file that was named, or the only one of this format in the folder or zip."""
        files = self.tree.files if self.tree.is_one_file else list(self._label_files(self.tree))
        if not files:
            raise InputError(f"{self.tree.path}: found no {self.name} labels. Expected {self.expects}.")
        if len(files) > 1:
            names = ", ".join(file.name for file in files[:5]) + (", ..." if len(files) > 5 else "")
            raise InputError(f"{self.tree.path} holds several label files ({names}). Name the ones to read.")
        return files[0]

    @property
    def label_path(self) -> Path:
        return self.tree.root / self.label_file.name

    @property
    def has_positions(self) -> bool:
        return any(name in self.columns for name in _PLACE_COLUMNS)

    def head_count(self, item: Item) -> int:
        return len(self.head_rows(item))

    def image_folders(self, finder: TreeIndex, beside: str) -> Iterable[str]:
        """Where relative image paths may start, best first. `beside` is the label file's folder."""
        return beside, f"{beside}images/"

    def list_paths(
        self,
        paths: Array,
        columns: dict[str, Array],
        places: Array,
        image_ids: Array | None = None,
        frames: Array | None = None,
    ) -> Listing:
        """List heads that name their image files by `paths`, or those files' `frames` where that is not negative.

        `places` number the heads in the label file.
        """
        import pandas as pd

        self._check_text(paths, image_ids, *columns.values())
        named = paths != ""
        skipped = [
            Skip(f"{self.label_file.name}:{place}", "no_image", "the label names no image", images=0)
            for place in places[~named]
        ]
        rows = np.flatnonzero(named)
        image, written = pd.factorize(paths[rows])
        recorded_as, files = self._resolved(written.tolist())
        # Two spellings of one file are one image.
        merged = pd.factorize(np.where(files != "", files, recorded_as))[0]
        first = np.unique(merged, return_index=True)[1]
        image, recorded_as, files = merged[image], recorded_as[first], files[first]
        if frames is not None and (frames >= 0).any():
            # In the order of the frames, so that each video is read once, from its start to its end.
            pairs, image = np.unique(np.column_stack([image, frames[rows]]), axis=0, return_inverse=True)
            recorded_as, files, self._frames = recorded_as[pairs[:, 0]], files[pairs[:, 0]], pairs[:, 1]
            _group_by_file(columns, rows, np.where(self._frames >= 0, recorded_as, "")[image], len(paths))
        recorded, self.files = recorded_as.tolist(), files.tolist()

        ids = [] if image_ids is None else image_ids[rows[np.unique(image, return_index=True)[1]]].tolist()
        if len(set(ids) - {""}) != len(recorded):
            numbers = repeat(WHOLE_FILE) if self._frames is None else self._frames.tolist()
            ids = list(map(picture_id, recorded, numbers, strict=False))
        if self._frames is not None:
            recorded = [
                f"{path}#{n}" if n >= 0 else path for path, n in zip(recorded, self._frames, strict=True)
            ]
        ids = distinct_ids(ids, recorded)
        if len(ids) < len(rows) or self._frames is not None:
            order = np.argsort(image, kind="stable")
            rows, image = rows[order], image[order]
            columns["person"] = _people(columns.get("person"), rows, image, len(paths))
            repeated = _repeats(columns, rows, image, places)
            emptied = set(image[list(repeated)]) - set(np.delete(image, list(repeated)))
            for at, (reason, detail) in repeated.items():
                name = f"{ids[image[at]]}#{columns['person'][rows[at]]}"
                skipped.append(Skip(name, reason, detail, images=int(image[at] in emptied)))
                emptied.discard(image[at])
            rows, image = np.delete(rows, list(repeated)), np.delete(image, list(repeated))
        while columns:  # One at a time, so that no second copy of them all is ever held.
            name, column = columns.popitem()
            self.columns[name] = column[rows]
        counts = np.bincount(image, minlength=len(ids))
        self._starts = np.r_[0, counts.cumsum()]
        # On disk, a stat for each image that is not stored would cost more than all the rest.
        look_up = self.options.images or self.image_tree.is_zip
        items = [
            Item(name, path, self.image_tree.find(file) if file and look_up else None, number)
            for number, (name, path, file) in enumerate(zip(ids, recorded, self.files, strict=True))
        ]
        for number in () if self._frames is None else np.flatnonzero(self._frames >= 0):
            if file := items[number].image:
                items[number] = items[number]._replace(image=file._replace(size=min(file.size, _FRAME_BYTES)))
        return Listing(
            items if counts.all() else [i for i in items if counts[i.label]], skipped, repr(self.label_file)
        )

    def _resolved(self, paths: list[str]) -> tuple[Array, Array]:
        """As `TreeIndex.resolve`. Under --image-root, paths may start with folders of their author's machine."""
        finder, folder = TreeIndex(self.image_tree), self.label_file.folder
        bases = [""] if self.options.image_root else list(self.image_folders(finder, folder and folder + "/"))
        recorded, files = finder.resolve(paths, bases)
        start = common_folder(recorded) if self.options.image_root and not any(files) else ""
        for cut in (at + 1 for at, letter in enumerate(start) if letter == "/"):
            if any((shorter := finder.resolve([path[cut:] for path in recorded], bases))[1]):
                recorded, files = shorter
                break
        return np.array(recorded, object), np.array(files, object)

    def list_rows(self, count: int, columns: dict[str, Array], ids: Array | None, size: int) -> Listing:
        """List a file that holds its own images, one head in each, of about `size` bytes."""
        self._check_text(ids, *columns.values())
        self.columns, self._starts = columns, np.arange(count + 1)
        name = self.label_path.name
        paths = [f"{name}#{row}" for row in range(count)]
        if ids is None or len(set(ids)) != count:
            ids = np.array([f"{self.label_path.stem}/{row:06d}" for row in range(count)], object)
            columns.pop("person", None)
        image = File(name, size, 0)
        items = [Item(ids[row], path, image, row) for row, path in enumerate(paths)]
        return Listing(items, [], repr(self.label_file))

    def _check_text(self, *columns: Array | None) -> None:
        for column in columns:
            if (
                column is not None
                and column.dtype == object
                and len(text := max(column, key=len, default="")) > MAX_TEXT_CHARACTERS
            ):
                raise InputError(
                    f"{self.label_path}: {text[:40]!r}... has {len(text):,} characters; the limit is "
                    f"{MAX_TEXT_CHARACTERS:,}. Is a closing quotation mark missing?"
                )

    def head_rows(self, item: Item) -> range:
        """An item's rows of `columns`."""
        return range(self._starts[item.label - self._first], self._starts[item.label - self._first + 1])

    def for_items(self, items: Sequence[Item]) -> Self:
        part = copy.copy(self)
        first, last = items[0].label, items[-1].label + 1
        starts = self._starts[first : last + 1]
        part.columns = {name: column[starts[0] : starts[-1]] for name, column in self.columns.items()}
        part.files, part._starts, part._first = self.files[first:last], starts - starts[0], first
        if self._frames is not None:
            part._frames = self._frames[first:last]
            wanted = [
                (self.files[at], int(self._frames[at])) for at in (i.label - self._first for i in items)
            ]
            part._frame_reader = LabelledFrames(self.image_tree, [pair for pair in wanted if pair[1] >= 0])
        return part

    def _read_frame(self, item: Item, number: int) -> tuple[bytes, tuple[int, int]]:
        name, stated = self.files[item.label - self._first], self._stated_size(item)
        frames = self._frame_reader or LabelledFrames(self.image_tree, [(name, number)])
        is_there = bool(name) and split_suffix(name)[1] not in STILL_SUFFIXES
        if not self.options.images:
            return b"", stated or (frames.size_wh(name) if is_there else (0, 0))
        if not is_there:
            raise BadSample(
                "no_image",
                f"{item.path}: no such video beside the labels. See --image-root, or store labels with --no-images",
            )
        frame = frames.read(name, number)
        if stated not in (None, frame.size_wh):
            raise BadSample("size_mismatch", f"{item.path}: {frame.size_wh} pixels, labelled at {stated}")
        return frame.encoded(), frame.size_wh

    def read_image(self, item: Item) -> tuple[bytes, tuple[int, int]]:
        if self._frames is not None and (number := self._frames[item.label - self._first]) >= 0:
            return self._read_frame(item, int(number))
        if not self.options.images:
            return b"", self._size_without_pixels(item)
        if item.image is None:
            raise BadSample(
                "no_image",
                f"{item.path}: no such image beside the labels. See --image-root, or store labels with --no-images",
            )
        return self.settled(self.image_tree.read(item.image, MAX_IMAGE_BYTES), item)

    def settled(self, data: bytes, item: Item) -> tuple[bytes, tuple[int, int]]:
        """`settle_image`, which must give the size that the labels were made at."""
        plain, size_wh = settle_image(data, item.path, upright=self.labels_upright)
        if (stated := self._stated_size(item)) not in (None, size_wh):
            hint = ". It has an EXIF rotation: see --exif" if orientation_of(data) != 1 else ""
            raise BadSample("size_mismatch", f"{item.path}: {size_wh} pixels, labelled at {stated}{hint}")
        return plain, size_wh

    def _stated_size(self, item: Item) -> tuple[int, int] | None:
        if "image_wh" not in self.columns:
            return None
        width, height = self.columns["image_wh"][self._starts[item.label - self._first]].tolist()
        return (round(width), round(height)) if 0 < width < 1e9 and 0 < height < 1e9 else None

    def _size_without_pixels(self, item: Item) -> tuple[int, int]:
        if stated := self._stated_size(item):
            return stated
        if not (name := self.files[item.label - self._first]):
            return 0, 0
        return image_size(self.image_tree, item.image or File(name, 0, 0), upright=self.labels_upright)

    def read_heads(self, items: Sequence[Item], sizes_wh: Array) -> tuple[Heads, list[Skip]]:
        numbers = np.array([item.label for item in items]) - self._first
        counts = np.diff(self._starts)[numbers]
        item = np.repeat(np.arange(len(items)), counts)
        rows = np.arange(len(item)) + (self._starts[numbers] - (counts.cumsum() - counts))[item]
        columns = {name: column[rows] for name, column in self.columns.items() if name != "pixels"}
        image_ids = np.array([item.id for item in items], object)[item]
        group = columns.get("group", image_ids)
        heads = Heads(
            item=item,
            group=np.where(group == "", image_ids, group).tolist(),
            rotation=np.full((len(item), 3, 3), np.nan),
            nose_xy=columns.get("nose_xy", np.full((len(item), 2), np.nan)),
            edge_px=columns.get("edge_px", np.full(len(item), np.nan)),
            person=columns["person"].tolist() if "person" in columns else None,
            note=columns["note"].tolist() if "note" in columns else None,
            ignore=columns.get("ignore"),
            extra={
                name: columns[name] for name in ("source_box_xyxy", "landmarks", "source") if name in columns
            },
        )
        if "pose" in columns:
            with np.errstate(all="ignore"):
                heads.rotation, heads.euler_deg = _decode(columns["pose"], self.convention)
        return heads, []


def picture_id(path: str, frame: int) -> str:
    """The id of an image, or of one frame of a file, as a frame source gives it."""
    if frame < 0:
        return without_image_suffix(path)
    stem, suffix = split_suffix(path)
    return f"{stem if suffix in FRAME_SUFFIXES else path}/{frame:06d}"


def _group_by_file(columns: dict[str, Array], rows: Array, files: Array, count: int) -> None:
    """Frames of one video are near copies, so they are one group unless the labels give another."""
    group = columns.setdefault("group", np.full(count, "", object))
    group[rows] = np.where(group[rows] == "", files, group[rows])


def _decode(values: Floats, convention: Convention) -> tuple[Floats, Floats]:
    """Rotations, and the source's own standard angles, or NaN where it has another kind."""
    rotation, own_deg = convention.to_matrix(values), np.full((len(values), 3), np.nan)
    if isinstance(convention, Matrix):
        # Printed digits are not quite a rotation; a matrix that is far from one is left to be refused.
        rotation = np.where(is_rotation(rotation)[:, None, None], nearest_rotation(rotation), rotation)
    elif isinstance(convention, Euler) and str(convention).startswith(str(STANDARD)):
        own = values[:, [convention.columns.index(angle) for angle in STANDARD.columns]]
        own_deg = np.degrees(own) if convention.radians else own
    return rotation, own_deg


def split_head_ids(head_ids: Iterable[str]) -> tuple[Array, Array] | tuple[None, None]:
    """The image ids and people in ids that an export wrote, such as `a/b#0`. Others' ids give None."""
    images, people, known = [], [], dict[str, str]()
    for head_id in head_ids:
        image, _, person = head_id.rpartition("#")
        if not (image and person):
            return None, None
        images.append(image)
        people.append(known.setdefault(person, person))
    return np.array(images, object), np.array(people, object)


def _people(given: Array | None, rows: Array, image: Array, count: int) -> Array:
    """Names that tell the heads of an image apart: the given ones if they do, else 0, 1, ..."""
    import pandas as pd

    if given is not None and not pd.DataFrame({"image": image, "person": given[rows]}).duplicated().any():
        return given
    rank = np.arange(len(image)) - np.searchsorted(image, image)
    people = np.full(count, "0", object)
    people[rows] = np.array([*map(str, range(rank.max() + 1))], object)[rank]
    return people


def _repeats(
    columns: dict[str, Array], rows: Array, image: Array, places: Array
) -> dict[int, tuple[str, str]]:
    """Labels at one spot of one image, by position in `rows`: copies of an earlier one, and those that disagree."""
    import pandas as pd

    values = [columns[name].reshape(len(places), -1)[rows] for name in _PLACE_COLUMNS if name in columns]
    spots = pd.util.hash_pandas_object(pd.DataFrame(np.column_stack([image, *values])), index=False)
    if not len(shared := np.flatnonzero(spots.duplicated(keep=False))):
        return {}
    poses = columns["pose"][rows[shared]] if "pose" in columns else np.zeros(len(shared))
    return {
        int(shared[at]): (reason, f"label {places[rows[shared[at]]]} {phrase}")
        for at, (reason, phrase) in find_repeats(spots.to_numpy()[shared], poses, tolerance=0).items()
    }
