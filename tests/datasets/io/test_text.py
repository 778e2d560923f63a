import numpy as np
import pytest

from hpe_datasets.conventions import look_like_radians
from hpe_datasets.io.text import parse_json
from hpe_datasets.readers.repeats import find_repeats


@pytest.mark.parametrize("word", ["NaN", "nan", "-nan", "Infinity", "-Infinity", "inf", "-inf"])
def test_numbers_that_json_lacks_are_unknown_and_text_stays(word):
    data = f'\ufeff{{"a": {word}, "b": [1,{word}], "c": "x\\", {word}, y"}}'.encode()
    assert parse_json(data) == {"a": None, "b": [1, None], "c": f'x", {word}, y'}


@pytest.mark.parametrize(
    "data", [b"", b"[1,", b"[nano]", b'"nan' + b'\\"' * 100_000, "[1]".encode("utf-16")], ids=len
)
def test_broken_json_is_refused(data):
    with pytest.raises(ValueError, match="line 1"):
        parse_json(data)


def test_copies_count_once_and_a_disagreement_costs_all():
    values = np.array([[1, np.nan], [5, 5], [1.001, np.nan], [5, 5], [7, 7], [5, 6]])
    found = find_repeats(np.array([0, 1, 0, 1, 2, 1]), values, 0.01)
    assert {row: reason for row, (reason, _) in found.items()} == {
        2: "duplicate_label",
        **dict.fromkeys([1, 3, 5], "conflicting_labels"),
    }


def test_radians_are_told_by_their_spread():
    degrees = np.random.default_rng(0).uniform(-60, 60, (40, 3))
    assert look_like_radians(np.radians(degrees))
    assert not look_like_radians(np.radians(degrees[:9]))
    assert not look_like_radians(np.vstack([degrees, np.zeros((2000, 3)), np.full((5, 3), np.nan)]))
