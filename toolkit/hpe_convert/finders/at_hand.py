"""Which models this machine has, and how to load them or use them without starting a download."""

import threading
from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial

from hpe_convert.finders.labeller import head_in_box
from hpe_convert.finders.picture import Head, Picture, Search
from hpe_convert.finders.weights import detector_is_cached
from hpe_convert.pixels import to_bgr8
from hpe_convert.runtime.extras import has_extra, require_extra
from hpe_convert.train.networks.any_side.weights import backbone_file
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError

_LOCK = threading.Lock()  # A network serves one thread at a time.


class Models(IntEnum):
    """Each includes those before it."""

    NONE = 0
    FACES = 1
    ANY_SIDE = 2


def models_at_hand() -> Models:
    if not detector_is_cached():
        return Models.NONE
    return Models.ANY_SIDE if backbone_file().is_file() and has_extra("train") else Models.FACES


def how_to_get(models: Models) -> str:
    """What is left to do on this machine, as a clause."""
    if models is Models.FACES:
        return "run `hpe-convert model fetch detector`"
    if has_extra("train"):
        return "run `hpe-convert model fetch any-side`"
    whole = "install the train extra and run `hpe-convert model fetch any-side`"
    return (
        whole if detector_is_cached() else f"{how_to_get(Models.FACES)} for faces, or {whole} for every side"
    )


def load_search(models: Models) -> Search:
    """A new search by these models. Only this call fetches any that are missing, with a line that says so."""
    from hpe_convert.finders.faces import FaceFinder

    if models is Models.FACES:
        return FaceFinder()
    require_extra("train")
    from hpe_convert.finders.any_side import AnySideSearch
    from hpe_convert.finders.combined import CombinedSearch

    return CombinedSearch(FaceFinder(), AnySideSearch())


@cache
def _search(models: Models) -> Search:
    if models > models_at_hand():  # As on a cluster's worker.
        raise InputError(f"a worker lacks the models of `annotate`. On its machine, {how_to_get(models)}")
    return load_search(models)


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
    question = partial(head_in_box, picture=picture, box_xyxy=box_xyxy)
    head = ask(Models.FACES, question)  # It spares the seconds that PyTorch takes to load.
    return head if head.is_settled or models is Models.FACES else ask(models, question)
