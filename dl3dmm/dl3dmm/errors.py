"""The one error that bad input raises."""


class ModelError(ValueError):
    """A model, mesh or calibration file cannot be used. The message names the file and the cause."""
