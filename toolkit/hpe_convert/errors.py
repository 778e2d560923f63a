"""Errors that users are meant to see."""

from hpe_datasets.errors import InputError as InputError


class JobFailed(RuntimeError):
    """A job stopped through no fault of its input: a full disk, a killed worker, another run in the way."""


class DamagedStore(InputError):
    """A store's files are missing, cut short or unreadable."""
