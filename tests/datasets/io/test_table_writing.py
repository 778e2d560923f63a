import csv
import io

import numpy as np
import pytest

from hpe_datasets.io.tables import format_columns, format_csv


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(
    "odd", ["plain", "", "a,b", "a\tb", 'a "b"', "a\r\nb", "=1+1", "-3", " a", "'=a", "é"]
)
def test_columns_read_back_as_rows_do(odd, separator):
    text = np.array([odd, "b", odd], object)
    numbers = [[1, -0.25], [np.nan, 10.05], [300, np.nan]]
    first, second = np.array(numbers).T
    fast = format_columns({"a": text, "=b": text[::-1]}, {"c": first, "d": second}, separator)
    slow = format_csv(
        ["a", "=b", "c", "d"], [[name, name, *row] for name, row in zip(text, numbers, strict=True)]
    )
    read = csv.reader(io.StringIO(fast.decode(), newline=""), delimiter=separator)
    assert list(read) == list(csv.reader(io.StringIO(slow.decode(), newline="")))


def test_no_rows_and_no_header():
    assert format_columns({"a": np.array([], object)}, {"b": np.array([])}) == b"a,b\r\n"
    assert format_columns({"a": np.array(["x"])}, {"b": np.array([0.1])}, header=False) == b"x,0.1\r\n"
