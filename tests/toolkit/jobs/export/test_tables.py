import csv
import io

import numpy as np
import pytest

from hpe_convert.jobs.export.tables import format_columns
from hpe_datasets.io.tables import format_csv


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(
    "odd", ["plain", "", "a,b", "a\tb", 'a "b"', "a\r\nb", "=1+1", "-3", " a", "'=a", "é"]
)
def test_columns_read_back_as_rows_do(odd, separator):
    text = np.array([odd, "b", odd], object)
    numbers = [[1, -0.25], [np.nan, 10.05], [300, np.nan]]
    fast = format_columns([text, text[::-1]], np.array(numbers, np.float32), separator)
    slow = format_csv([], [[name, name, *row] for name, row in zip(text, numbers, strict=True)])
    read = csv.reader(io.StringIO(fast.decode(), newline=""), delimiter=separator)
    assert list(read) == list(csv.reader(io.StringIO(slow.decode(), newline="")))[1:]
