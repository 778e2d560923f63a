"""What every reader yields, and the class that a reader fills in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample, Skip
from hpe_datasets.io.files import MAX_IMAGE_BYTES, File, FileTree
from hpe_datasets.io.images import check_image
from hpe_datasets.io.orientation import drop_orientation, orientation_of, turn_upright, upright_size
from hpe_datasets.rotation_frames import RotationFrame as RotationFrame
from hpe_datasets.rotation_frames import settled_frame

EDGE_MM = 200.0
MAX_COORDINATE_PX = 1e6
_HEADER_READS_BYTES = (1 << 12, 1 << 17, MAX_IMAGE_BYTES)  # Most headers; the largest EXIF block; any.


class Item(NamedTuple):
    """One image of a source, before anything is read.

    `label` is the reader's own handle on its labels, such as a `File`. Its `repr` must change when they do,
    unless `Listing.fingerprint` covers that.
    """

    id: str
    path: str
    image: File | None
    label: Any = None


@dataclass
class Listing:
    """A source's images in their final order, and what was left out while listing it."""

    items: list[Item]
    skipped: list[Skip] = field(default_factory=list)
    fingerprint: str = ""


@dataclass
class Heads:
    """The labels of H heads as columns, in zero-based pixels. An unknown value is NaN.

    A head with no `nose_xy` or `edge_px` is placed from its landmarks, or else from its box.
    """

    item: Array  # (H,) position in the items that were read, never decreasing
    group: Sequence[str]
    rotation: Floats  # (H, 3, 3)
    nose_xy: Floats  # (H, 2)
    edge_px: Floats  # (H,) the length of EDGE_MM at the head's image scale
    person: Sequence[str] | None = None  # "0" by default
    euler_deg: Floats | None = None  # (H, 3) where the source has standard angles of its own
    box_xyxy: Floats | None = None  # (H, 4) only to replace the usual head box, as a protocol may
    note: Sequence[str] | None = None
    ignore: Array | None = None
    placement: Array | None = None  # (H,) of `hpe_convert.store.Placement`; measured by default
    origin: Array | None = None  # (H,) of `hpe_convert.store.Origin`; the source's own label by default
    # Stored as they are, under /heads: landmarks, landmarks_manual, source_box_xyxy, rotation_camera.
    extra: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class ReadOptions:
    """The user's choices that change what a reader makes of a source."""

    protocol: str | None = None
    camera_frame: bool = False
    images: bool = True
    convention: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    image_root: Path | None = None
    boxes: Path | None = None  # A published list of frames, with a box for each.
    exif: str | None = None  # Labels were made on the "upright" picture, or on the "stored" pixels.
    exported_convention: str | None = None  # What the record beside an exported table says.
    scheme: str | None = None  # Of landmarks: a name or a file.
    misfit: Callable[[Floats], Floats] | None = None  # Chooses between schemes, as `dl3dmm.misfit_mm` does.


class Reader(ABC):
    """One format. The main process lists a source once; workers then read slices of that list.

    A reader is pickled for every shard, so it keeps no open files and nothing large (see `for_items`).
    """

    name: ClassVar[str]
    expects: ClassVar[str]  # The layout in a phrase, for error messages.
    applies_convention: ClassVar[bool] = False  # Otherwise the job reads `euler_deg` anew under one.
    # Of these, "image_root", "boxes" and "scheme", the options that have an effect. The others are refused.
    takes: ClassVar[frozenset[str]] = frozenset({"protocol", "convention", "columns", "exif"})
    box: ClassVar[str] = "head"  # What the source's boxes surround, unless the user says: "head" or "face".
    exif: ClassVar[str] = "upright"  # As `ReadOptions.exif`, unless the user says.
    credit: str = ""
    terms: str = ""
    rotation_frame: RotationFrame = "viewing_ray"

    def __init__(self, tree: FileTree, options: ReadOptions) -> None:
        self.tree, self.options = tree, options

    @classmethod
    @abstractmethod
    def recognises(cls, tree: FileTree) -> bool:
        """Whether the source holds this format."""

    @classmethod
    def passes_on(cls, tree: FileTree, options: ReadOptions) -> bool:
        """Whether a source that it recognises is better left to a more general reader."""
        return False

    @abstractmethod
    def list_items(self) -> Listing:
        """Find the images and their labels. Raises `InputError` if the source cannot be used at all."""

    @abstractmethod
    def read_heads(self, items: Sequence[Item], sizes_wh: Array) -> tuple[Heads, list[Skip]]:
        """The heads in these images, whose sizes are (I, 2), and why any image or head is left out."""

    @cached_property
    def image_tree(self) -> FileTree:
        """The tree that each `Item.image` is a file of."""
        return self.tree if self.options.image_root is None else FileTree(self.options.image_root)

    @cached_property
    def labels_upright(self) -> bool:
        return (self.options.exif or self.exif) == "upright"

    @property
    def has_positions(self) -> bool:
        """Whether the labels that were listed say where the heads are."""
        return True

    def state_frame(self, frame: RotationFrame, by: str) -> None:
        """Take in what `by`, such as a column or an option, says of the rotations. A contradiction is refused."""
        self.rotation_frame = settled_frame(self.rotation_frame, frame, self.tree.path, by)

    def head_count(self, item: Item) -> int:
        """How many heads are lost if this image is left out."""
        return 1

    def read_image(self, item: Item) -> tuple[bytes, tuple[int, int]]:
        """An item's encoded image and its size. Raises `BadSample`."""
        return load_image(self.image_tree, item, self.options.images, upright=self.labels_upright)

    def image_to_store(self, item: Item) -> tuple[bytes, tuple[int, int]]:
        """`read_image`, without the orientation tag that a reader's own version of it may have left."""
        data, size_wh = self.read_image(item)
        if not data or type(self).read_image is Reader.read_image or orientation_of(data) == 1:
            return data, size_wh
        return settle_image(data, item.path, upright=self.labels_upright)

    def for_items(self, items: Sequence[Item]) -> Self:
        """The reader to send to a worker with these items. One that holds a large table sends a part of it."""
        return self


def load_image(
    tree: FileTree, item: Item, wanted: bool, *, upright: bool = True, lossless: bool = False
) -> tuple[bytes, tuple[int, int]]:
    """An item's image as `settle_image` gives it. If it is not `wanted`: no bytes, and size 0 if unknown."""
    if not wanted:
        return b"", image_size(tree, item.image, upright=upright) if item.image else (0, 0)
    if item.image is None:
        raise BadSample("no_image", f"{item.path}: the label has no image")
    return settle_image(tree.read(item.image, MAX_IMAGE_BYTES), item.path, upright=upright, lossless=lossless)


def settle_image(
    data: bytes, name: str, *, upright: bool = True, lossless: bool = False
) -> tuple[bytes, tuple[int, int]]:
    """A checked image that every decoder shows as it was labelled, `upright` or as stored, and its size."""
    size_wh = check_image(data, name).size_wh
    plain = turn_upright(data, name, lossless=lossless) if upright else drop_orientation(data, name)
    return plain, size_wh if plain is data else check_image(plain, name, whole=False).size_wh


def image_size(tree: FileTree, file: File, *, upright: bool = True) -> tuple[int, int]:
    """The size that `settle_image` would give, from as little of the file as will do; 0 if it is unknown."""
    for count_bytes in _HEADER_READS_BYTES:
        try:
            start = tree.read_start(file, min(count_bytes, file.size) if file.stamp else count_bytes)
            kind, size_wh = check_image(start, whole=False)
        except BadSample:
            continue  # The label is sound whatever the state of an image that is not stored.
        if kind != "png" or b"IDAT" in start:  # Its tag comes anywhere before its pixels.
            return upright_size(start, size_wh) if upright else size_wh
    return 0, 0


def read_each[T](items: Sequence[Item], read: Callable[[Item], T]) -> tuple[Array, list[T], list[Skip]]:
    """Call `read` on each item: the positions that gave a result, those results, and the others' skips."""
    rows, results, skipped = [], [], []
    for row, item in enumerate(items):
        try:
            results.append(read(item))
            rows.append(row)
        except BadSample as bad:
            skipped.append(Skip(item.id, bad.reason, bad.detail))
    return np.array(rows, int), results, skipped
