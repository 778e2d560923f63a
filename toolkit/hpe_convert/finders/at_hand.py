"""Pose the head in a box with whichever models this machine has already. Nothing here starts a download."""

import threading
from collections.abc import Callable
from enum import IntEnum
from functools import cache

from hpe_convert.finders.labeller import head_in_box
from hpe_convert.finders.picture import Head, Picture, Search
from hpe_convert.finders.weights import detector_is_cached
from hpe_convert.pixels import to_bgr8
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError

_LOCK = threading.Lock()  # A network serves one thread at a time.


class Models(IntEnum):
    """Each includes those before it."""

    NONE = 0
    FACES = 1
    ANY_SIDE = 2


def models_at_hand() -> Models:
    return Models.FACES if detector_is_cached() else Models.NONE


def how_to_get(models: Models) -> str:
    """What is left to do on this machine, as a clause."""
    return "run `hpe-convert model fetch detector`"


@cache
def _search(models: Models) -> Search:
    from hpe_convert.finders.faces import FaceFinder

    if models > models_at_hand():  # As on a cluster's worker.
        raise InputError(f"a worker lacks the models of `annotate`. On its machine, {how_to_get(models)}")
    return FaceFinder()


def ask[T](models: Models, question: Callable[[Search], T]) -> T:
    """Put a question to models that are at hand, from any thread. They load on first use, and stay loaded."""
    with _LOCK:
        return question(_search(models))


def pose_in_box(pixels_bgr: Array, box_xyxy: Floats) -> Head | None:
    """The head in a rough box around a head or a face; None if there are no models.

    The pixels may be grey, and of any depth. Where the models see no head, the result is a `doubtful` guess.
    """
    if not (models := models_at_hand()):
        return None
    picture = Picture(to_bgr8(pixels_bgr))
    return ask(models, lambda search: head_in_box(search, picture, box_xyxy))
