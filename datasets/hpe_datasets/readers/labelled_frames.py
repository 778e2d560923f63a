"""The frames of videos and stacks that labels name, each file decoded in one pass."""

from collections.abc import Iterator, Sequence

from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import FileTree
from hpe_datasets.io.frames import Entry, FileFrames, Frame, Unread


class LabelledFrames:
    """`wanted` are files and frame numbers, in the order in which they will be read."""

    def __init__(self, tree: FileTree, wanted: Sequence[tuple[str, int]]) -> None:
        self._tree, self._wanted = tree, wanted
        self._sizes_wh: dict[str, tuple[int, int]] = {}
        self._reading: tuple[str, Iterator[Frame | Unread]] | None = None

    def _frames(self, name: str, numbers: Sequence[int]) -> Iterator[Frame | Unread]:
        file = self._tree.find(name)
        entries = [Entry(name, name, file).frame(number) for number in numbers] if file else []
        return FileFrames(self._tree.path, entries).frames()

    def read(self, name: str, number: int) -> Frame:
        """Raises `BadSample`."""
        numbers = [n for file, n in self._wanted if file == name and n >= number]
        if self._reading is None or self._reading[0] != name:
            self._reading = name, self._frames(name, numbers)
        frame = next((frame for frame in self._reading[1] if frame.entry.number == number), None)
        if frame is None or len(numbers) == 1:
            self._reading = None  # Which closes the file.
        if frame is None:
            raise BadSample("no_image", f"{name}: no such file")
        if isinstance(frame, Unread):
            raise BadSample(frame.reason, frame.detail)
        return frame

    def size_wh(self, name: str) -> tuple[int, int]:
        """That of a file's first frame; 0 if it has none."""
        if name not in self._sizes_wh:
            sizes = [frame.size_wh for frame in self._frames(name, [0]) if isinstance(frame, Frame)]
            self._sizes_wh[name] = sizes[0] if sizes else (0, 0)
        return self._sizes_wh[name]
