"""Which picture goes with a label, and whether it is fit to be stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpe_convert.jobs.panoptic.directmhp import MIN_JPEG_BYTES_PER_PIXEL
from hpe_convert.pixels import MAX_JPEG_SHRINK, decode_jpeg, is_jpeg, shrink_pixels
from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import FileTree
from hpe_datasets.io.frames import Entry, Frame, FrameSource, Unread
from hpe_datasets.io.images import decode_image, encode_image
from hpe_datasets.readers.panoptic.sequence import still_name, video_name

BLANK_RANGE = 24  # Of 255, in every channel.
MAX_GREEN_SHARE = 0.25

type Picture = bytes | Array


@dataclass(frozen=True)
class Footage:
    """Where one camera's frames are. `stills` has a file suffix for each extracted frame; None means video."""

    node: int
    stills: dict[int, str] | None

    def only(self, frames: Sequence[int]) -> Footage:
        stills = self.stills and {frame: self.stills[frame] for frame in frames if frame in self.stills}
        return Footage(self.node, stills)

    def path(self, frame: int) -> str:
        """The source of a frame, under its sequence's folder."""
        if self.stills is None:
            return f"{video_name(self.node)}#{frame}"
        return still_name(self.node, frame, self.stills.get(frame, ".jpg"))

    def entries(self, tree: FileTree) -> list[Entry]:
        """Its files as they are now. One that goes later stops the job, and is never taken for missing."""
        names = [video_name(self.node)] if self.stills is None else map(self.path, self.stills)
        # With a number, a still is one frame even if it should turn out to be a stack.
        number = None if self.stills is None else 0
        return [Entry(name, name, file, number=number) for name in names if (file := tree.find(name))]

    def frames(self, source: FrameSource, numbers: Sequence[int]) -> Iterator[Frame | Unread]:
        """One result for each of these ascending frames, from a source that has this footage's `entries`."""
        found = {entry.path: entry for entry in source.entries}
        if self.stills is not None:
            for path in map(self.path, numbers):
                if path in found:
                    yield from source.part([found[path]]).frames()
                else:
                    yield Unread(Entry(path, path), "missing_image", f"there is no {path}")
        elif (name := video_name(self.node)) in found:
            yield from source.part(map(found[name].frame, numbers)).frames()
        else:
            detail = f"there is no {name}, and nothing in hdImgs/00_{self.node:02d}"
            yield from [Unread(Entry(name, name), "missing_video", detail)] * len(numbers)


def checked_picture(frame: Frame | Unread, size_wh: Array, *, decoded: bool, like_directmhp: bool) -> Picture:
    """Raises `BadSample`. `decoded` asks for pixels, as crops need, in place of a still's own bytes."""
    if isinstance(frame, Unread):
        raise BadSample(frame.reason, frame.detail)
    name, (width, height) = frame.entry.name, frame.size_wh
    if [width, height] != size_wh.tolist():
        detail = f"{name} is {width} x {height}, and the calibration is for {size_wh[0]} x {size_wh[1]}"
        raise BadSample("wrong_size", detail)
    picture = frame.pixels() if decoded else frame.picture()
    if not like_directmhp:
        check_content(_thumbnail(picture, name), name)
        return picture
    jpeg = encode_image(frame.pixels() if isinstance(picture, bytes) else picture)
    if len(jpeg) < MIN_JPEG_BYTES_PER_PIXEL * width * height:
        raise BadSample("blank_frame", f"{name} makes a JPEG of only {len(jpeg):,} bytes")
    return picture if decoded or isinstance(picture, bytes) else jpeg


def _thumbnail(picture: Picture, name: str) -> Array:
    """The mean of every 8 x 8 pixels as 8-bit BGR, which a JPEG gives without being decoded in full."""
    if isinstance(picture, bytes):
        if is_jpeg(picture):
            return decode_jpeg(picture, MAX_JPEG_SHRINK, name)
        picture = decode_image(picture, name)
    # Not `to_bgr8`, which would stretch the noise of a blank frame over the whole range.
    small = shrink_pixels(picture, MAX_JPEG_SHRINK) >> 8 * (picture.itemsize - 1)
    return np.broadcast_to(np.atleast_3d(small), (*small.shape[:2], 3))


def check_content(thumbnail_bgr: Array, name: str) -> None:
    """Refuse a frame of one colour, or one largely in the green that lost video data turns into."""
    blue, green, red = channels = np.moveaxis(thumbnail_bgr, -1, 0).reshape(3, -1).astype(np.int16, order="C")
    other = np.maximum(blue, red)
    if (share := np.mean((other < 40) & (green - other > 80))) > MAX_GREEN_SHARE:
        raise BadSample("green_frame", f"{name} is {share:.0%} green")
    if np.ptp(channels, axis=1).max() <= BLANK_RANGE:
        raise BadSample("blank_frame", f"{name} is all one colour")
