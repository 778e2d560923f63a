import numpy as np
import pytest

from hpe_convert.metrics import face_size_px, match_nearest, mean_known, mean_or_none


def test_only_missing_jaw_points_are_taken_from_the_fit():
    given, fitted = np.full((2, 68, 2), 50.0)
    given[[0, 8, 16]] = (10, 50), (50, 70), (90, 50)
    given[30] = (500, 500)
    fitted[[0, 8, 16]] = (0, 50), (50, 95), (100, 50)
    assert face_size_px(given, fitted) == face_size_px(given) == 40  # 80 x 20
    given[8] = np.nan
    assert face_size_px(given, fitted) == 60  # 80 x 45
    assert face_size_px(given * np.nan, fitted) == pytest.approx(np.sqrt(100 * 45))


def test_means_pass_over_unknown_values():
    values = np.array([[1, np.nan, 5], [np.inf, np.nan, 6]])
    assert mean_known(values) == mean_or_none(values) == 4
    np.testing.assert_array_equal(mean_known(values, axis=0), [1, np.nan, 5.5])
    assert mean_or_none([]) is mean_or_none([np.nan]) is None


def test_the_nearest_pair_chooses_first_unless_it_is_outranked():
    pairs, distances = [(0, 7), (0, 8), (1, 7), (1, 8), (2, 9)], [2, 3, 1, 9, np.nan]
    assert match_nearest(pairs, distances, 3) == {1: 7, 0: 8}
    assert match_nearest(pairs, distances, 2.9) == {1: 7}
    assert match_nearest(pairs, distances, 5, rank=[0, 0, 1, 1, 0]) == {0: 7}
    assert match_nearest([], [], 5) == {}


@pytest.mark.parametrize("seed", range(10))
def test_matching_is_striking_out_the_least_entry_s_row_and_column(seed):
    table = np.random.default_rng(seed).random((6, 9))
    found = match_nearest(list(np.ndindex(table.shape)), table.ravel(), 0.3)
    expected = {}
    while table.min() <= 0.3:
        row, column = np.unravel_index(table.argmin(), table.shape)
        expected[row] = column
        table[row] = table[:, column] = np.inf
    assert found == expected
