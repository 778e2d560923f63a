"""A photograph as networks take it, and the heads that they see in it."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from hpe_convert.boxes import head_box
from hpe_convert.cube import Pose
from hpe_convert.pixels import MAX_JPEG_SHRINK, decode_jpeg, is_jpeg, shrink_pixels, to_bgr8
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.io.frames import Frame

_LARGEST_PX = 4096  # A larger picture is halved until it fits.
_SETTLED_DEG = 12.0


@dataclass(frozen=True)
class Head:
    """One head. Nine poses in ten are within `expected_error_deg`. `landmarks` (68, 2) are there if a face shows."""

    rotation: Floats
    nose_xy: Floats
    edge_px: float
    score: float
    expected_error_deg: float
    doubtful: bool = False
    landmarks: Floats | None = None

    @property
    def is_settled(self) -> bool:
        """Whether it is so sure that a second opinion would add nothing."""
        return not self.doubtful and self.expected_error_deg <= _SETTLED_DEG

    @property
    def pose(self) -> Pose:
        return Pose(self.rotation, self.nose_xy, np.asarray(self.edge_px))

    @property
    def box_xyxy(self) -> Floats:
        return head_box(*self.pose)


class Picture:
    """8-bit BGR pixels, of which each spans `step` of the source's. The first lies at `origin_xy` there."""

    def __init__(self, pixels_bgr: Array, step: int = 1, origin_xy: Floats | None = None) -> None:
        self.pixels, self.step = pixels_bgr, step
        self.origin_xy = np.full(2, (step - 1) / 2) if origin_xy is None else origin_xy
        self._halves = [pixels_bgr]

    @classmethod
    def of(cls, frame: Frame) -> Self:
        """Raises `BadSample`."""
        step = min(1 << ((max(frame.size_wh) - 1) // _LARGEST_PX).bit_length(), *frame.size_wh)
        if 1 < step <= MAX_JPEG_SHRINK and step.bit_count() == 1 and is_jpeg(data := frame.picture()):
            assert isinstance(data, bytes)
            return cls(decode_jpeg(data, step, frame.entry.name), step)
        pixels = frame.pixels()
        return cls(to_bgr8(pixels) if step == 1 else shrink_pixels(to_bgr8(pixels), step), step)

    def reduced(self, most: float) -> tuple[Array, int]:
        """The pixels, smaller by the largest power of two up to `most`, and that factor."""
        level = max(int(min(most, *self.pixels.shape[:2])).bit_length() - 1, 0)
        while len(self._halves) <= level:
            self._halves.append(shrink_pixels(self._halves[-1], 2))
        return self._halves[level], 1 << level

    def window(self, box_xyxy: Floats) -> Picture | None:
        """The part within a box in the source's pixels; None if it lies outside."""
        corners = (box_xyxy.reshape(2, 2) - self.origin_xy) / self.step
        (left, top), (right, bottom) = corners.round().clip(0, self.pixels.shape[1::-1]).astype(int).tolist()
        if right <= left or bottom <= top:
            return None
        origin_xy = self.origin_xy + self.step * np.array([left, top])
        return Picture(self.pixels[top:bottom, left:right], self.step, origin_xy)

    def in_source(self, head: Head) -> Head:
        """A head that was seen in these pixels, in those of the source."""
        return replace(
            head,
            nose_xy=head.nose_xy * self.step + self.origin_xy,
            edge_px=head.edge_px * self.step,
            landmarks=None if head.landmarks is None else head.landmarks * self.step + self.origin_xy,
        )


class Search(Protocol):
    """Whatever sees heads. Boxes, sizes and heads are all in the picture's own pixels."""

    def __call__(self, picture: Picture, least_head_px: float) -> list[Head]:
        """Every head. It need not search for those with a smaller head box."""

    def within(self, picture: Picture, box_xyxy: Floats) -> Head:
        """Its best guess at the head in a box where it found none."""
