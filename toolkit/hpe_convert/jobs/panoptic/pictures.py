"""The picture that goes with a label: from a still or a video, and checked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpe_convert.jobs.panoptic.directmhp import MIN_JPEG_BYTES_PER_PIXEL
from hpe_convert.pixels import decode_jpeg, is_jpeg, shrink_pixels
from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import MAX_IMAGE_BYTES, FileTree
from hpe_datasets.io.images import check_image, decode_image, encode_image
from hpe_datasets.io.video import read_frames
from hpe_datasets.readers.panoptic.sequence import still_name, video_name

BLANK_RANGE = 24  # Of 255, in every channel.
MAX_GREEN_SHARE = 0.25

Picture = bytes | Array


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


@dataclass(frozen=True)
class PictureReader:
    """`decoded` asks for pixels, as crops need, in place of a still's own bytes."""

    folder: Path
    decoded: bool
    like_directmhp: bool

    def read(self, footage: Footage, frames: list[int], size_wh: Array) -> Iterator[Picture | BadSample]:
        """A picture, or the reason there is none, for each of these ascending frames."""
        video = self.folder / video_name(footage.node)
        if footage.stills is None and not video.exists():
            detail = f"there is no {video_name(footage.node)}, and nothing in hdImgs/00_{footage.node:02d}"
            yield from [BadSample("missing_video", detail)] * len(frames)
            return
        decoder = read_frames(video, frames)
        for frame in frames:
            try:
                picture = next(decoder)[1] if footage.stills is None else self._still(footage.path(frame))
                if isinstance(picture, BadSample):
                    # Stores get shared, so they name no folder above the sequence.
                    raise BadSample(
                        picture.reason, picture.detail.replace(str(video), video_name(footage.node))
                    )
                yield self._checked(picture, footage.path(frame), size_wh)
            except BadSample as bad:
                yield bad

    def _still(self, name: str) -> bytes:
        tree = FileTree(self.folder)
        if not (file := tree.find(name)):
            raise BadSample("missing_image", f"there is no {name}")
        return tree.read(file, MAX_IMAGE_BYTES)

    def _checked(self, picture: Picture, name: str, size_wh: Array) -> Picture:
        width, height = (
            check_image(picture, name).size_wh if isinstance(picture, bytes) else picture.shape[1::-1]
        )
        if [width, height] != size_wh.tolist():
            detail = f"{name} is {width} x {height}, and the calibration is for {size_wh[0]} x {size_wh[1]}"
            raise BadSample("wrong_size", detail)
        if not (self.decoded or self.like_directmhp):
            check_content(_thumbnail(picture, name), name)
            return picture
        pixels = decode_image(picture, name) if isinstance(picture, bytes) else picture
        if not self.like_directmhp:
            check_content(_thumbnail(pixels, name), name)
            return pixels
        jpeg = encode_image(pixels)
        if len(jpeg) < MIN_JPEG_BYTES_PER_PIXEL * width * height:
            raise BadSample("blank_frame", f"{name} makes a JPEG of only {len(jpeg):,} bytes")
        return pixels if self.decoded else picture if isinstance(picture, bytes) else jpeg


def _thumbnail(picture: Picture, name: str) -> Array:
    """The mean of every 8 x 8 pixels as 8-bit BGR, which a JPEG gives without being decoded in full."""
    if isinstance(picture, bytes):
        if is_jpeg(picture):
            return decode_jpeg(picture, 8, name)
        picture = decode_image(picture, name)
    # Not `to_bgr8`, which would stretch the noise of a blank frame over the whole range.
    small = shrink_pixels(picture, 8) >> 8 * (picture.itemsize - 1)
    return np.broadcast_to(np.atleast_3d(small), (*small.shape[:2], 3))


def check_content(thumbnail_bgr: Array, name: str) -> None:
    """Refuse a frame of one colour, or one largely in the green that lost video data turns into."""
    blue, green, red = channels = np.moveaxis(thumbnail_bgr, -1, 0).reshape(3, -1).astype(np.int16, order="C")
    other = np.maximum(blue, red)
    if (share := np.mean((other < 40) & (green - other > 80))) > MAX_GREEN_SHARE:
        raise BadSample("green_frame", f"{name} is {share:.0%} green")
    if np.ptp(channels, axis=1).max() <= BLANK_RANGE:
        raise BadSample("blank_frame", f"{name} is all one colour")
