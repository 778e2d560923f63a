"""The rule for several labels of one head: copies count once, and labels that disagree are all left out."""

import numpy as np

from hpe_datasets.arrays import Array, Floats


def find_repeats(head: Array, values: Floats, tolerance: float) -> dict[int, tuple[str, str]]:
    """By row, the labels to leave out: the reason, and a phrase to follow the label's name.

    `head` (N,) is equal for the labels of one head, and `values` (N, ...) is what they say.
    """
    _, first, group = np.unique(head, return_index=True, return_inverse=True)
    values = values.reshape(len(head), -1)
    agrees = np.isclose(values, values[first[group]], 0, tolerance, equal_nan=True).all(axis=1)
    conflicts = np.isin(group, group[~agrees])
    conflict = "conflicting_labels", "differs from another label of the same head"
    duplicate = "duplicate_label", "repeats an earlier one"
    left_out = np.flatnonzero(conflicts | (first[group] != np.arange(len(head))))
    return {row: conflict if conflicts[row] else duplicate for row in left_out.tolist()}
