import os
import shutil
from pathlib import Path

import pytest
from support.tables import convert, make_rows

from hpe_convert import relabel
from hpe_convert.finders.at_hand import Models
from hpe_convert.synth.faces import write_aflw2000


@pytest.fixture(scope="session")
def samples():
    """The folder of real files, which cannot be shipped."""
    folder = os.environ.get("HPE_SAMPLES")
    if not folder:
        pytest.skip("HPE_SAMPLES does not name a folder of real files")
    assert Path(folder).is_dir(), f"HPE_SAMPLES names {folder}, which is not a folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def rendered_pairs(tmp_path_factory):
    """Twelve rendered pairs. Tests that change files take `source` instead."""
    return write_aflw2000(tmp_path_factory.mktemp("rendered") / "AFLW2000", 12)


@pytest.fixture(scope="session")
def clean_store(rendered_pairs, tmp_path_factory):
    return relabel(rendered_pairs, tmp_path_factory.mktemp("clean") / "store")


@pytest.fixture
def source(rendered_pairs, tmp_path):
    return shutil.copytree(rendered_pairs, tmp_path / "AFLW2000")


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


@pytest.fixture(scope="session", autouse=True)
def validate_sees_no_models():
    """So results are the same whatever this machine's cache holds. Tests of the pictures' evidence undo it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpe_convert.jobs.validate.pictures.models_at_hand", lambda: Models.NONE)
        yield
