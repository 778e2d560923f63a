"""The two ways input can be wrong, as a whole or in one sample, and faults that are not the input's."""

import errno
from typing import NamedTuple


class InputError(ValueError):
    """Input or options that cannot be used. The message names the file and the cause."""


class BadSample(InputError):
    """One sample cannot be used. A job lists it under `reason`, a short snake_case key, and goes on."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def __str__(self) -> str:
        return self.detail


def raise_if_passing(error: BaseException) -> None:
    """Raise `error` if it is a fault of the moment, such as no memory or a drive gone, and so must stop a job.

    Libraries raise `OSError` for broken content too: with no number, or by seeking to an absurd place.
    """
    if isinstance(error, MemoryError) or (
        isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
    ):
        raise error


class Skip(NamedTuple):
    """A row of skipped.csv, and how many images and heads it stands for.

    A head left out of an image that is kept has `images=0`.
    """

    id: str
    reason: str
    detail: str = ""
    images: int = 1
    heads: int = 1
