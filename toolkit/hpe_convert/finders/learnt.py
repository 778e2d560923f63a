"""Mark what a network finds in pictures that it learnt from, so that a table of its poses is scored fairly."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from hpe_convert.finders.heads import FoundHeads, HeadFinder
from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.learnt import Learnt
from hpe_convert.store import is_store, open_store
from hpe_convert.store.format import image_digest
from hpe_datasets.errors import BadSample
from hpe_datasets.io.frames import Entry, Frame, Unread


class MarkingFinder:
    """A `HeadFinder` around another. It knows a store's images and image files, but no frame of a video or stack."""

    def __init__(self, finder: HeadFinder, learnt: Learnt | None, source: AnyPath) -> None:
        self._finder, self._learnt, self._image_rows = finder, learnt, set[int]()
        if learnt and is_store(Path(source)):
            store = open_store(source)
            self._image_rows = set(store.heads.image[learnt.among(store)].tolist())

    def __call__(self, frames: Iterable[Frame | Unread]) -> Iterator[FoundHeads | Unread]:
        known: set[Entry] = set()

        def watched() -> Iterator[Frame | Unread]:
            for frame in frames:
                if isinstance(frame, Frame) and self._knows(frame):
                    known.add(frame.entry)
                yield frame

        for result in self._finder(watched()):
            yield result._replace(learnt=result.entry in known) if isinstance(result, FoundHeads) else result

    def _knows(self, frame: Frame) -> bool:
        if frame.entry.row is not None:
            return frame.entry.row in self._image_rows
        with suppress(BadSample):  # The finder reports it.
            if self._learnt and frame.entry.number is None:
                return bool(
                    self._learnt.has_pictures(np.array([image_digest(frame.encoded())], np.uint64))[0]
                )
        return False
