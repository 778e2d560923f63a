"""Frames that the user wants left out."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hpe_convert.runtime.options import AnyPath
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError
from hpe_datasets.io.id_lists import read_id_list

_RULE = re.compile(r"(?:(?!00_\d\d/)([^/]+)/)?(?:00_(\d\d)/)?(\d{1,9})(?:\s*-\s*(\d{1,9}))?", re.ASCII)


class Exclusion(NamedTuple):
    """The frames from `first` to `last` inclusive. None stands for every sequence, or every camera."""

    sequence: str | None
    node: int | None
    first: int
    last: int


def parse_exclusions(given: Iterable[int | AnyPath]) -> list[Exclusion]:
    """Read rules of the form `[SEQUENCE/][00_CC/]FRAME[-FRAME]`, such as an image's id. A path is a file of them."""
    rules: list[int | str] = []
    for each in given:
        rules += read_id_list(each) if isinstance(each, os.PathLike) else [each]
    exclusions = []
    for rule in rules:
        match = _RULE.fullmatch(str(rule).strip())
        if not match or int(match[3]) > int(match[4] or match[3]):
            raise InputError(
                f"cannot exclude {rule!r}. Give a file that lists frames, or frames as in 25108, "
                "25108-25110, 171204_pose5/25108 or 171204_pose5/00_16/25108."
            )
        sequence, node, first, last = match.groups()
        exclusions.append(Exclusion(sequence, int(node) if node else None, int(first), int(last or first)))
    return sorted(set(exclusions), key=repr)  # One order, so that a run can be resumed.


def excluded_mask(exclusions: Iterable[Exclusion], sequence: str, nodes: Array, frames: Array) -> Array:
    """Which images (C, F) of these cameras and ascending frames are left out."""
    mask = np.zeros((len(nodes), len(frames)), bool)
    for rule in exclusions:
        if rule.sequence in (None, sequence):
            start, end = frames.searchsorted([rule.first, rule.last + 1])
            mask[slice(None) if rule.node is None else nodes == rule.node, start:end] = True
    return mask
