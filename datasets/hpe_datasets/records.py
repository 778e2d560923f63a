"""What every reader yields, and the class that a reader fills in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample, Skip
from hpe_datasets.io.files import MAX_IMAGE_BYTES, File, FileTree
from hpe_datasets.io.images import check_image

EDGE_MM = 200.0
_HEADER_BYTES = 1 << 17  # Past the largest EXIF block.

RotationFrame = Literal["viewing_ray", "camera", "depth_camera"]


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


class Reader(ABC):
    """One format. The main process lists a source once; workers then read slices of that list.

    A reader is pickled for every shard, so it keeps no open files and nothing large (see `for_items`).
    """

    name: ClassVar[str]
    expects: ClassVar[str]  # The layout in a phrase, for error messages.
    applies_convention: ClassVar[bool] = False  # Otherwise the job reads `euler_deg` anew under one.
    credit: str = ""
    terms: str = ""
    rotation_frame: RotationFrame = "viewing_ray"

    def __init__(self, tree: FileTree, options: ReadOptions) -> None:
        self.tree, self.options = tree, options

    @classmethod
    @abstractmethod
    def recognises(cls, tree: FileTree) -> bool:
        """Whether the source holds this format."""

    @abstractmethod
    def list_items(self) -> Listing:
        """Find the images and their labels. Raises `InputError` if the source cannot be used at all."""

    @abstractmethod
    def read_heads(self, items: Sequence[Item], sizes_wh: Array) -> tuple[Heads, list[Skip]]:
        """The heads in these images, whose sizes are (I, 2), and why any image or head is left out."""

    def read_image(self, item: Item) -> tuple[bytes, tuple[int, int]]:
        """An item's encoded image and its size. Raises `BadSample`."""
        return load_image(self.tree, item, self.options.images)

    def for_items(self, items: Sequence[Item]) -> Self:
        """The reader to send to a worker with these items. One that holds a large table sends a part of it."""
        return self


def load_image(tree: FileTree, item: Item, wanted: bool) -> tuple[bytes, tuple[int, int]]:
    """An item's checked image and its size. If the image is not `wanted`: no bytes, and size 0 if unknown."""
    if wanted:
        if item.image is None:
            raise BadSample("no_image", f"{item.path}: the label has no image")
        data = tree.read(item.image, MAX_IMAGE_BYTES)
        return data, check_image(data, item.path).size_wh
    try:
        if item.image is not None:
            return b"", check_image(tree.read_start(item.image, _HEADER_BYTES), whole=False).size_wh
    except BadSample:
        pass  # The label is sound whatever the state of an image that is not stored.
    return b"", (0, 0)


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
