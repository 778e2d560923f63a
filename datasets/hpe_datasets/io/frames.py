"""The frames of an image, a video, a stack, or a folder or zip of them, upright and under one set of names.

    File              Frame's id     Frame's path
    a/b.jpg           a/b            a/b.jpg
    clip.mp4          clip/000012    clip.mp4#12      (likewise a page of a TIFF, or a slice of an array)

Files that would share an id go by their paths.
"""

import copy
import hashlib
import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import batched, groupby
from pathlib import Path
from typing import NamedTuple, Self

from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io import video
from hpe_datasets.io.files import MAX_IMAGE_BYTES, File, FileTree, common_folder, distinct_ids, split_suffix
from hpe_datasets.io.images import JPEG, PNG, TIFF, check_image, encode_image
from hpe_datasets.io.matrices import MATRIX_SUFFIXES, is_matrix
from hpe_datasets.io.names import FRAME_SUFFIXES, NameIndex
from hpe_datasets.io.orientation import CLOCKWISE, decode_upright, turn, turn_upright, upright_size
from hpe_datasets.io.radiometric import ThermalImage, decode_thermal, one_channel
from hpe_datasets.io.stacks import NPY, Stack, matrix_stack, npy_stack, tiff_stack

# Labels, notes and what file managers leave. Any other file may hold frames, and so is read or listed.
_SIDECAR_SUFFIXES = frozenset(
    {"", ".json", ".jsonl", ".ndjson", ".ljson", ".pts", ".csv", ".tsv", ".txt", ".mat", ".cal", ".obj"}
    | {".xml", ".xmp", ".aae", ".yaml", ".yml", ".toml", ".ini", ".db", ".log", ".srt"}
    | {".xls", ".xlsx", ".ods", ".md", ".rst", ".html", ".pdf", ".docx", ".py", ".ipynb", ".m", ".sh"}
)
_READ_SUFFIXES = FRAME_SUFFIXES | MATRIX_SUFFIXES
_STACK_SUFFIXES = (".npy", ".tif", ".tiff")
_BIWI_SIDECARS = ("_pose.bin", "_depth.bin")
_JOURNAL = ".journal"  # Marks a folder of results.
_CANTHUS_RECORD, _CANTHUS_OVERLAYS = "canthi.json", "overlays/"  # Version 0.1.0 wrote these with no journal.
_FRAME_ID = re.compile(r"(.+)/\d{6}")


class Entry(NamedTuple):
    """A `file`, or the image in a `row` of a store. With a `number`, one frame of a video or stack."""

    id: str
    path: str
    file: File | None = None
    row: int | None = None
    number: int | None = None

    @property
    def name(self) -> str:
        """What its owner calls it: a file's path, or the id of a store's image."""
        return self.path if self.row is None else self.id

    @property
    def is_video(self) -> bool:
        return self.file is not None and split_suffix(self.file.name)[1] in video.VIDEO_SUFFIXES

    def frame(self, number: int) -> Entry:
        """The entry of one frame of this file."""
        return Entry(f"{self.id}/{number:06d}", f"{self.path}#{number}", self.file, None, number)


class Unread(NamedTuple):
    """An entry that gives no frame, and why."""

    entry: Entry
    reason: str
    detail: str

    def as_skip(self) -> Skip:
        return Skip(self.entry.id, self.reason, self.detail, heads=0)


@dataclass(frozen=True)
class Frame:
    """One picture. Its methods give it upright, and raise `BadSample` if it turns out not to decode."""

    entry: Entry
    size_wh: tuple[int, int]
    _content: bytes | Array
    _orientation: int = 1  # A turn that the user asked for, after the file's own.

    @classmethod
    def of(cls, entry: Entry, content: bytes | Array) -> Self:
        """From an image file, or from upright pixels. Raises `BadSample`."""
        if not isinstance(content, bytes):
            return cls(entry, (content.shape[1], content.shape[0]), content)
        header = check_image(content, entry.name, whole=content.startswith((JPEG, PNG)))
        return cls(entry, upright_size(content, header.size_wh), content)

    def turned(self, clockwise_deg: int) -> Self:
        size_wh = self.size_wh[::-1] if clockwise_deg % 180 else self.size_wh
        if isinstance(self._content, bytes):
            return replace(self, size_wh=size_wh, _orientation=CLOCKWISE[clockwise_deg])
        return replace(self, size_wh=size_wh, _content=turn(self._content, CLOCKWISE[clockwise_deg]))

    def pixels(self) -> Array:
        """(h, w) grey or (h, w, 3) BGR, at the source's bit depth."""
        if isinstance(self._content, bytes):
            return turn(decode_upright(self._content, self.entry.name), self._orientation)
        return self._content

    def thermal(self, emissivity: float | None = None) -> ThermalImage:
        """One channel in which more is warmer. An R-JPEG gives its temperatures, often fewer than its pixels."""
        if isinstance(self._content, bytes):
            values, unit = decode_thermal(self._content, self.entry.name, emissivity)
            return ThermalImage(turn(values, self._orientation), unit)
        return ThermalImage(one_channel(self._content, self.entry.name))

    def encoded(self) -> bytes:
        """An image file with no orientation tag: the source's own bytes, where it has such."""
        if isinstance(self._content, bytes):
            check_image(self._content, self.entry.name)
            if self._orientation != 1:
                pixels = self.pixels()
                return encode_image(pixels, lossless=pixels.ndim == 2 or not self._content.startswith(JPEG))
            return turn_upright(self._content, self.entry.name)
        return encode_image(self._content, lossless=self._content.ndim == 2 or not self.entry.is_video)

    def picture(self) -> bytes | Array:
        """`encoded()` for an image file and `pixels()` for anything else: whichever needs no conversion."""
        return self.encoded() if isinstance(self._content, bytes) else self._content


class FrameSource(ABC):
    """Entries in a fixed order, and their frames. It holds no open file, and pickles with its own entries only.

    A fault of a file gives an `Unread`. A fault of the moment raises `OSError` or `MemoryError`.
    """

    clockwise_deg = 0

    def __init__(self, path: Path, entries: Sequence[Entry]) -> None:
        self.path, self.entries = path, entries

    def frames(self, *, start: int = 0, stride: int = 1) -> Iterator[Frame | Unread]:
        """The frames of all entries, in order.

        Of a whole video or stack: those whose number is a multiple of `stride` and not below `start`.
        """
        for frame in self._frames(start, stride):
            yield (
                frame.turned(self.clockwise_deg) if self.clockwise_deg and isinstance(frame, Frame) else frame
            )

    @abstractmethod
    def _frames(self, start: int, stride: int) -> Iterator[Frame | Unread]:
        """`frames`, before the user's turn."""

    def turned(self, clockwise_deg: int) -> Self:
        """The same source with every frame turned, as those of a camera that is mounted sideways need."""
        if clockwise_deg % 90:
            raise InputError(f"--rotate must be 90, 180 or 270, not {clockwise_deg}")
        turned = copy.copy(self)
        turned.clockwise_deg = (self.clockwise_deg + clockwise_deg) % 360
        return turned

    def part(self, entries: Iterable[Entry]) -> Self:
        """The same source with just these entries, which may be single frames in rising order."""
        part = copy.copy(self)
        part.entries = list(entries)
        return part

    def parts(self, most_entries: int) -> Iterator[Self]:
        """The source cut up for workers, in order. A whole video is a part by itself."""
        for is_whole_video, run in groupby(
            self.entries, lambda entry: entry.is_video and entry.number is None
        ):
            yield from map(self.part, batched(run, 1 if is_whole_video else most_entries, strict=False))

    def stamp(self) -> str:
        """Changes when the entries or their files do, and not when the source is moved."""
        digest = hashlib.sha256(bytes(self.clockwise_deg))
        for entry in self.entries:
            digest.update(ascii(entry).encode())
        return digest.hexdigest()

    def inputs(self) -> Iterator[Path]:
        """The files and folders that frames are read from, which no output may replace."""
        yield self.path

    def index(self) -> NameIndex:
        """Finds a position in `entries` by a name."""
        return NameIndex([entry.id for entry in self.entries], [entry.path for entry in self.entries])

    def fps(self, entry: Entry) -> float | None:
        """A video's frames a second; None for anything else, and where it is not known."""
        return None

    def stack_length(self, entry: Entry) -> int:
        """How many frames an array or a TIFF has. 1 for anything else, and where it is not known."""
        return 1


class FileFrames(FrameSource):
    """Listing opens only text that may be a matrix. Whether a TIFF or an array is a stack shows when it is read."""

    def __init__(self, path: str | os.PathLike[str], entries: Sequence[Entry] | None = None) -> None:
        """Given `entries`, it lists nothing."""
        self.tree = FileTree(path)
        super().__init__(self.tree.path, _entries(self.tree) if entries is None else entries)

    def inputs(self) -> Iterator[Path]:
        if self.tree.is_folder:
            yield from (self.path / entry.file.name for entry in self.entries if entry.file)
        else:
            yield self.path

    def fps(self, entry: Entry) -> float | None:
        try:
            return (
                video.probe_video(self._video_path(entry.file)).fps if entry.file and entry.is_video else None
            )
        except InputError:
            return None  # Reading its frames gives the reason.

    def stack_length(self, entry: Entry) -> int:
        if not (file := entry.file) or not file.size or split_suffix(file.name)[1] not in _STACK_SUFFIXES:
            return 1
        try:
            with self._stack(file) as stack:
                return stack.length if stack else 1
        except BadSample:
            return 1  # Reading its frames gives the reason.

    def _frames(self, start: int, stride: int) -> Iterator[Frame | Unread]:
        start += -start % stride
        for (file, is_whole), run in groupby(self.entries, lambda entry: (entry.file, entry.number is None)):
            assert file is not None
            entries = list(run)
            try:
                if not entries[0].is_video:
                    yield from self._pictures(file, entries, start, stride)
                elif is_whole:
                    yield from self._whole_video(file, entries[0], start, stride)
                else:
                    yield from self._chosen_frames(file, entries)
            except BadSample as bad:
                yield from (Unread(entry, bad.reason, bad.detail) for entry in entries)

    def _pictures(
        self, file: File, entries: list[Entry], start: int, stride: int
    ) -> Iterator[Frame | Unread]:
        if split_suffix(file.name)[1] not in _READ_SUFFIXES:
            raise BadSample("unsupported_format", f"{file.name}: files of this format are not read")
        with self._stack(file) as stack:
            if stack and stack.length > 1 and entries[0].number is None:
                yield from _from_stack(stack, map(entries[0].frame, range(start, stack.length, stride)))
                return
            if stack and (stack.length > 1 or not stack.is_image):
                yield from _from_stack(stack, entries)
                return
        data = self.tree.read(file, MAX_IMAGE_BYTES)
        yield from [Frame.of(entry, data) for entry in entries]

    @contextmanager
    def _stack(self, file: File) -> Iterator[Stack | None]:
        """The frames of a file of a kind that may hold many."""
        if split_suffix(file.name)[1] in MATRIX_SUFFIXES:
            yield matrix_stack(self.tree.read(file, MAX_IMAGE_BYTES), file.name)
        elif (magic := self.tree.read_start(file, min(file.size, len(NPY)))) == NPY:
            with self.tree.open(file) as stream:
                yield npy_stack(stream, file.size, file.name)
        elif not magic.startswith(TIFF):
            yield None
        elif self.tree.is_zip:  # Going back in a zip member means unpacking it again.
            yield tiff_stack(io.BytesIO(self.tree.read(file, MAX_IMAGE_BYTES)), file.name)
        else:
            with self.tree.open(file) as stream:
                yield tiff_stack(stream, file.name)

    def _whole_video(self, file: File, entry: Entry, start: int, stride: int) -> Iterator[Frame | Unread]:
        path, number = self._video_path(file), start
        try:
            for pixels in video.iter_frames(path, start, stride):
                yield Frame.of(entry.frame(number), pixels)
                number += stride
        except InputError as error:
            cause = str(error).removeprefix(f"{path}: ")
            if number == 0:
                yield Unread(entry, "unreadable_video", f"{file.name}: {cause}")
            else:
                yield Unread(
                    entry.frame(number), "damaged_frame", f"{file.name}, from frame {number} on: {cause}"
                )

    def _chosen_frames(self, file: File, entries: list[Entry]) -> Iterator[Frame | Unread]:
        path, by_number = self._video_path(file), {entry.number or 0: entry for entry in entries}
        for number, pixels in video.read_frames(path, by_number):
            if isinstance(pixels, BadSample):
                # Results get shared, so they name no folder above the source.
                yield Unread(by_number[number], pixels.reason, pixels.detail.replace(str(path), file.name))
            else:
                yield Frame.of(by_number[number], pixels)

    def _video_path(self, file: File) -> Path:
        if self.tree.is_zip:
            raise BadSample("unreadable_video", f"{file.name}: a video is not read from a zip. Unpack it.")
        if not self.tree.read_start(file, min(file.size, 1)):
            raise BadSample("unreadable_video", f"{file.name}: the file is empty")
        return self.tree.root / file.name


def _from_stack(stack: Stack, entries: Iterable[Entry]) -> Iterator[Frame | Unread]:
    for entry in entries:
        try:
            if not 0 <= (number := entry.number or 0) < stack.length:
                raise BadSample("short_video", f"{entry.path}: the file has only {stack.length} frames")
            yield Frame.of(entry, stack.read(number))
        except BadSample as bad:
            yield Unread(entry, bad.reason, bad.detail)


def _entries(tree: FileTree) -> list[Entry]:
    results = _result_folders(tree)
    own = [file for file in tree.files if not file.name.startswith(results)]
    files = [file for file in own if not _is_sidecar(file.name) or is_matrix(tree, file)]
    paths = [file.name for file in files if split_suffix(file.name)[1] in _READ_SUFFIXES]
    if not paths:
        other = f" ({files[0].name} is in a format that is not read)" if files else ""
        if not files and (text := [f.name for f in own if split_suffix(f.name)[1] in MATRIX_SUFFIXES]):
            other = f" ({text[0]} is text, but no matrix with a number for each pixel)"
        raise InputError(
            f"{tree.path}: found no images or videos{other}. Expected {', '.join(sorted(_READ_SUFFIXES))}"
        )
    ids = distinct_ids([split_suffix(path)[0] for path in paths], paths)
    # Beside clip/000012.png, the frames of clip.mp4 need other ids.
    taken = {match[1] for name in ids if (match := _FRAME_ID.fullmatch(name))}
    id_of = {path: name for path, name in zip(paths, ids, strict=True) if name not in taken}
    return [Entry(id_of.get(file.name, file.name), file.name, file) for file in files]


def _is_sidecar(name: str) -> bool:
    return split_suffix(name)[1] in _SIDECAR_SUFFIXES or name.endswith(_BIWI_SIDECARS)


def _result_folders(tree: FileTree) -> tuple[str, ...]:
    """Earlier results within a source, with their final slashes. A result that is the whole source is read."""
    own = common_folder(file.name for file in tree.files) if tree.is_zip else ""
    folders = {
        folder[: slash.end()]
        for folder in {f"{file.folder}/" for file in tree.files if file.folder}
        for slash in re.finditer("/", folder)
    }
    results = [folder for folder in folders if not own.startswith(folder) and tree.find(folder + _JOURNAL)]
    records = (file.name for file in tree.files if file.name.rpartition("/")[2] == _CANTHUS_RECORD)
    return (*results, *(name.removesuffix(_CANTHUS_RECORD) + _CANTHUS_OVERLAYS for name in records))
