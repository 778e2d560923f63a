import shutil

import pytest

from hpe_convert import relabel
from hpe_convert.demo.faces import write_aflw2000


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    """Twelve rendered pairs. Tests that change files take `source` instead."""
    return write_aflw2000(tmp_path_factory.mktemp("rendered") / "AFLW2000", 12)


@pytest.fixture(scope="session")
def clean_store(rendered, tmp_path_factory):
    return relabel(rendered, tmp_path_factory.mktemp("clean") / "store")


@pytest.fixture
def source(rendered, tmp_path):
    return shutil.copytree(rendered, tmp_path / "AFLW2000")
