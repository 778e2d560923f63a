"""The pictures to predict on: image files, video frames or a store's images."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hpe_convert.store import is_store, open_store
from hpe_convert.train.data.datasets import open_stores
from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.exif import turn_upright
from hpe_datasets.io import video
from hpe_datasets.io.files import MAX_IMAGE_BYTES, File, FileTree, distinct_ids, split_suffix
from hpe_datasets.io.images import IMAGE_SUFFIXES, check_image
from hpe_datasets.records import Item

# Tried, so that each is either read (some are JPEGs by another name) or listed with the reason.
_OTHER_PICTURES = (".jfif", ".jpe", ".heic", ".heif", ".avif", ".gif", ".jxl", ".jp2", ".dng")


class Frame(NamedTuple):
    """A picture, as an encoded file or as a video's pixels.

    `item.label` is its number in a video or its row in a store, and None for an image file.
    """

    item: Item
    data: bytes | Array
    size_wh: tuple[int, int]


def is_video(file: File | None) -> bool:
    return file is not None and split_suffix(file.name)[1] in video.VIDEO_SUFFIXES


class Frames:
    """Lists a source's pictures, streams them once, and reads any of them again. Cheap to pickle."""

    def __init__(self, source: str | os.PathLike[str], stride: int = 1) -> None:
        self.tree, self.stride, self.from_store = FileTree(source), stride, is_store(Path(source))

    def listing(self) -> list[Item]:
        """The images and whole videos. An id is the path under the source without its extension."""
        if self.from_store:
            images = open_stores(self.tree.path)[0].images
            return [
                Item(*names, None, row)
                for row, names in enumerate(zip(images["id"], images["path"], strict=True))
            ]
        suffixes = {*IMAGE_SUFFIXES, *_OTHER_PICTURES, *video.VIDEO_SUFFIXES}
        files = [file for file in self.tree.files if split_suffix(file.name)[1] in suffixes]
        if not files:
            raise InputError(f"{self.tree.path}: found no images or videos")
        paths = [file.name for file in files]
        ids = distinct_ids([split_suffix(path)[0] for path in paths], paths)
        return [Item(*entry) for entry in zip(ids, paths, files, strict=True)]

    def stream(self, listing: Sequence[Item]) -> Iterator[Frame | Skip]:
        """Every picture in order, or why it cannot be read."""
        for whole_videos, items in groupby(listing, lambda item: is_video(item.image)):
            if not whole_videos:
                yield from self.read(list(items))
                continue
            for item in items:
                number = -1
                try:
                    if self.tree.is_zip:
                        raise InputError(f"{item.path}: a video is not read from a zip. Unpack it.")
                    for number, pixels in enumerate(video.iter_frames(self.tree.root / item.path)):
                        if number % self.stride == 0:
                            frame = Item(
                                f"{item.id}/{number:06d}", f"{item.path}#{number}", item.image, number
                            )
                            yield Frame(frame, pixels, (pixels.shape[1], pixels.shape[0]))
                except InputError as error:
                    yield Skip(item.id, "unreadable_video", f"from frame {number + 1}: {error}", heads=0)

    def read(self, items: Sequence[Item]) -> Iterator[Frame | Skip]:
        """These images and single frames."""
        store = open_store(self.tree.path) if self.from_store else None
        for file, group in groupby(items, lambda item: item.image):
            if file and is_video(file):
                wanted = {item.label: item for item in group}
                for number, pixels in video.read_frames(self.tree.root / file.name, wanted):
                    if isinstance(pixels, BadSample):
                        yield Skip(wanted[number].id, pixels.reason, pixels.detail, heads=0)
                    else:
                        yield Frame(wanted[number], pixels, (pixels.shape[1], pixels.shape[0]))
                continue
            for item in group:
                try:
                    data = store.image_bytes(item.label) if store else self._file(item)
                    yield Frame(item, data, check_image(data, item.path).size_wh)
                except BadSample as bad:
                    yield Skip(item.id, bad.reason, bad.detail, heads=0)

    def _file(self, item: Item) -> bytes:
        assert item.image
        return turn_upright(self.tree.read(item.image, MAX_IMAGE_BYTES), item.path)
