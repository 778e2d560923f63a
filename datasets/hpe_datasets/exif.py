"""Turning a photograph by its EXIF tag. `hpe_datasets.io.orientation` has the whole rule."""

from hpe_datasets.io.orientation import drop_orientation, turn_upright

__all__ = ["drop_orientation", "turn_upright"]
