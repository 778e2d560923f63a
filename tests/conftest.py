import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def samples():
    """The folder of real files, which cannot be shipped."""
    folder = os.environ.get("HPE_SAMPLES")
    if not folder:
        pytest.skip("HPE_SAMPLES does not name a folder of real files")
    assert Path(folder).is_dir(), f"HPE_SAMPLES names {folder}, which is not a folder"
    return Path(folder).resolve()
