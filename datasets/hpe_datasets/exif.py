"""Turning a photograph by its EXIF tag. `hpe_datasets.io.orientation` has the whole rule."""

from hpe_datasets.io.orientation import turn_upright

__all__ = ["turn_upright"]
