import pytest
from exchange.helpers import convert, make_rows

from hpe_convert import relabel
from hpe_convert.demo.faces import write_aflw2000


@pytest.fixture
def rows(tmp_path):
    """A clean table, whose images are under `tmp_path`."""
    return make_rows(tmp_path)


@pytest.fixture
def store(rows, tmp_path):
    return convert(rows, tmp_path)


@pytest.fixture(scope="session")
def faces(tmp_path_factory):
    """A store of rendered heads with landmarks. Tests must not change it."""
    folder = tmp_path_factory.mktemp("faces")
    return relabel(write_aflw2000(folder / "source", 12, max_yaw_deg=60, size_px=200), folder / "store")
