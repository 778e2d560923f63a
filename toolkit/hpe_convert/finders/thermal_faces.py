"""What `CanthusMeter` needs of whatever finds its faces."""

from typing import Any, NamedTuple, Protocol

from hpe_datasets.arrays import Array, Floats

EYES_AND_NOSE = slice(27, 48)  # A mesh's mouth and chin wander on thermal faces.


class FoundFace(NamedTuple):
    """iBUG `landmarks` in pixels: (68, 2) with NaN for unknown ones, or (68, 3) with depth.

    `score` runs from 0 to 1. Under 0.5, only a face that plainly shows bare eyes gives a reading.
    """

    landmarks: Floats
    score: float


class FaceDetector(Protocol):
    """Frames are (h, w) of uint8, uint16 or float32. More is warmer, and every value is finite."""

    def detect(self, frame: Array) -> list[FoundFace]:
        """Every face in a still, from left to right."""

    def track(self, frame: Array) -> list[FoundFace]:
        """The same for the next frame of a recording."""

    def state(self) -> Any:
        """What `track` remembers, as a JSON value."""

    def reset(self, state: Any = None) -> None:
        """Start a new recording, or go on from a `state()`."""
