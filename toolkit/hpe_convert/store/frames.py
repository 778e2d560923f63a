"""A store as a source of frames, and the one way to open any source of them."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from hpe_convert.store import Store, is_store, open_store
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.frames import Entry, FileFrames, Frame, FrameSource, Unread
from hpe_datasets.io.orientation import drop_orientation


def open_frames(source: str | os.PathLike[str] | Store, rotate_deg: int = 0) -> FrameSource:
    """The frames of an image, a video, a stack, a folder or zip of those, or a store, turned clockwise."""
    if isinstance(source, Store) or is_store(Path(source)):
        return StoreFrames(open_store(source)).turned(rotate_deg)
    return FileFrames(source).turned(rotate_deg)


class StoreFrames(FrameSource):
    """A store's images under their own ids and paths, with the pixels that `Store.image` gives."""

    def __init__(self, store: Store) -> None:
        if not store.has_images:
            raise InputError(f"{store.path} holds labels only: it was written with --no-images")
        names = zip(store.images["id"].tolist(), store.images["path"].tolist(), strict=True)
        super().__init__(store.path, [Entry(name, path, row=row) for row, (name, path) in enumerate(names)])
        self._manifest_digest = hashlib.sha256(ascii(store.manifest).encode()).hexdigest()

    def stamp(self) -> str:
        return hashlib.sha256((self._manifest_digest + super().stamp()).encode()).hexdigest()

    def _frames(self, start: int, stride: int) -> Iterator[Frame | Unread]:
        self.path.stat()  # A store that has gone since it was listed is a passing fault, not a wrong path.
        store = open_store(self.path)
        for entry in self.entries:
            assert entry.row is not None
            try:
                # Version 0.1.0 left tags in some stores, whose sizes are those of the stored pixels.
                yield Frame.of(entry, drop_orientation(store.image_bytes(entry.row), entry.id))
            except BadSample as bad:
                yield Unread(entry, bad.reason, bad.detail)
