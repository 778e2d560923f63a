"""The any-side network as a `Search`. It needs PyTorch, and fetches its backbone on first use.

    search = AnySideSearch()
    heads = search(picture, 24)  # Every head, best first. A doubtful one should not become a label.
    head = search.within(picture, box_xyxy)  # The pose in a rough head box. It is doubtful if no head is there.
    finder = Labeller(search)  # A `HeadFinder`, which also takes given boxes.

It does not pickle, so build it in the worker. `train.networks.any_side.weights` says whether the backbone is there.
"""

from hpe_convert.finders.picture import Head, Picture
from hpe_convert.runtime.options import AnyPath
from hpe_convert.train.inference.any_side import SURE_SCORE, AnySide, Sightings
from hpe_datasets.arrays import Floats


class AnySideSearch:
    """With the shipped heads, or with those of a run of `train --preset any-side`."""

    def __init__(self, checkpoint: AnyPath | None = None, device: str = "cpu") -> None:
        self._network = AnySide(checkpoint, device)

    def __call__(
        self, picture: Picture, least_head_px: float, known_xyxy: Floats | None = None
    ) -> list[Head]:
        return _heads(self._network.find(picture.pixels, least_head_px, known_xyxy=known_xyxy))

    def within(self, picture: Picture, box_xyxy: Floats) -> Head:
        return _heads(self._network.pose(picture.pixels, box_xyxy))[0]


def _heads(found: Sightings) -> list[Head]:
    rotation, nose_xy, edge_px = found.pose
    columns = (edge_px, found.score, found.expected_error_deg, found.score < SURE_SCORE)
    return [Head(*values) for values in zip(rotation, nose_xy, *(x.tolist() for x in columns), strict=True)]
